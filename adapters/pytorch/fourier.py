"""Fourier transforms, and the parts of complex numbers."""

import torch

BINDINGS = {
    **{name: getattr(torch.fft, name) for name in ("fft", "ifft", "rfft", "irfft")},
    **{name: getattr(torch, name) for name in ("conj", "real", "angle", "polar", "stft")},
}

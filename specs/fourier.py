"""Fourier transforms. Their inputs are complex in a complex dtype, and real otherwise."""

from __future__ import annotations

import functools

import numpy as np

import xgrad
from xgrad import Array, Example, require

# Lengths that split into twos, into small primes, and not at all.
_transform = functools.partial(
    xgrad.spec,
    inputs={"input": ["b t", "a b t", "t"]},
    params={"n": [None, 7, 20], "dim": [-1, 0], "norm": [None, "ortho", "forward"]},
    sizes={"a": [2], "b": [3], "t": [16, 15, 67, 2]},
    workloads=[Example("frames", {"input": (256, 512)})],
)


@_transform(complex=True)
def fft(input: Array, *, n: int | None = None, dim: int = -1, norm: str | None = None) -> Array:
    """The discrete Fourier transform along an axis, which is first cut or padded to n points."""
    return np.fft.fft(input, n, dim, norm)  # type: ignore[arg-type]


@_transform(complex=True)
def ifft(input: Array, *, n: int | None = None, dim: int = -1, norm: str | None = None) -> Array:
    """The inverse of fft."""
    return np.fft.ifft(input, n, dim, norm)  # type: ignore[arg-type]


@_transform()
def rfft(input: Array, *, n: int | None = None, dim: int = -1, norm: str | None = None) -> Array:
    """The transform of a real signal, without the negative frequencies."""
    return np.fft.rfft(input, n, dim, norm)  # type: ignore[arg-type]


@_transform(complex=True)
def irfft(input: Array, *, n: int | None = None, dim: int = -1, norm: str | None = None) -> Array:
    """The inverse of rfft. It ignores the imaginary parts of the frequencies 0 and n / 2."""
    require(n or input.shape[dim] > 1, "one frequency makes no signal; give n")
    return np.fft.irfft(input, n, dim, norm)  # type: ignore[arg-type]


@xgrad.spec(
    inputs={"input": ["b t", "t"], "window": "win_length"},
    params={
        "n_fft": [8, 15],
        "hop_length": [None, 3],
        "win_length": [8, 5],
        "center": [True, False],
        "pad_mode": ["reflect", "constant"],
        "normalized": [False, True],
        "onesided": [None, False],
        "return_complex": [True],
    },
    sizes={"b": [2], "t": [30, 17]},
    workloads=[
        Example(
            "speech",
            {"input": (4, 16000), "window": (400,)},
            {"n_fft": 400, "hop_length": 160, "win_length": 400},
        )
    ],
)
def stft(
    input: Array,
    n_fft: int,
    hop_length: int | None = None,
    win_length: int | None = None,
    window: Array | None = None,
    *,
    center: bool = True,
    pad_mode: str = "reflect",
    normalized: bool = False,
    onesided: bool | None = None,
    return_complex: bool = True,
) -> Array:
    """The transforms of a real signal's windowed frames, as frequencies by frames."""
    require(return_complex, "only return_complex=True is covered; PyTorch deprecates the other")
    width, hop = win_length or n_fft, hop_length or n_fft // 4
    require(0 < width <= n_fft and hop > 0, "win_length must be at most n_fft, and hops positive")
    if center:
        require(pad_mode == "constant" or n_fft // 2 < input.shape[-1], "too short to reflect")
        input = np.pad(input, [(0, 0)] * (input.ndim - 1) + [(n_fft // 2,) * 2], pad_mode)  # type: ignore[call-overload]
    require(n_fft <= input.shape[-1], "the signal is shorter than n_fft")
    margins = (n_fft - width) // 2, (n_fft - width + 1) // 2
    frames = np.lib.stride_tricks.sliding_window_view(input, n_fft, -1)[..., ::hop, :]
    frames = frames * np.pad(np.ones(width) if window is None else window, margins)
    transform = np.fft.fft if onesided is False else np.fft.rfft
    return np.swapaxes(transform(frames, None, -1, "ortho" if normalized else None), -1, -2)

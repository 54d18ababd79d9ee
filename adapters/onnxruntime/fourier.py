"""Fourier transforms of real inputs. ONNX has a complex number as a pair along a last axis."""

from __future__ import annotations

from functools import partial

from xgrad.adapter import Tensor

from .operators import integers, run


def transform(input: Tensor, *, n: int | None, dim: int, norm: str | None, **kind: int) -> Tensor:
    if norm not in (None, "backward"):
        raise NotImplementedError("DFT scales only its inverse")
    length = None if n is None else integers(n)
    return run("DFT", input[..., None], length, integers(dim % input.ndim), **kind)


BINDINGS = {
    "fft": transform,
    "ifft": partial(transform, inverse=1),
    "rfft": partial(transform, onesided=1),
}

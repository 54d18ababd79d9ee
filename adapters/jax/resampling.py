"""Resizing, padding and rearranging of images."""

from __future__ import annotations

from collections.abc import Sequence

import jax
import numpy as np
from jax import numpy as jnp

from xgrad.adapter import Tensor

from ..windows import (
    Ints,
    Scales,
    borders,
    crops_and_widths,
    fills_output,
    refuse_partial_pixels,
    resized,
)

_METHODS = {"bicubic": "cubic-pytorch", "area": "area"}
_PADDING_MODES = {"reflect": "reflect", "replicate": "edge", "circular": "wrap"}


def interpolate(
    input: Tensor,
    *,
    size: Ints | None,
    scale_factor: Scales | None,
    mode: str,
    align_corners: bool | None,
    recompute_scale_factor: bool | None = None,
    antialias: bool = False,
) -> Tensor:
    sizes = input.shape[2:]
    counts, scales = resized(sizes, size, scale_factor, recompute_scale_factor)
    shape, by_size = (*input.shape[:2], *counts), fills_output(sizes, counts, scales)
    if mode.startswith("nearest"):
        # JAX samples at the pixels' centres, which whole factors cannot tell from their corners.
        if not by_size or (mode == "nearest" and any(scale % 1 for scale in scales)):
            raise NotImplementedError("JAX's nearest takes only a size, and means nearest-exact")
        return jax.image.resize(input, shape, "nearest")
    method = _METHODS.get(mode, "linear")
    if method.upper().replace("-", "_") not in jax.image.ResizeMethod.__members__:
        raise NotImplementedError(f"this release of JAX has no {method} method")
    if mode == "area":
        refuse_partial_pixels(sizes, counts)
    if (by_size and not align_corners) or mode == "area":
        return jax.image.resize(input, shape, method, antialias=antialias or mode == "area")
    if align_corners and 1 in (*sizes, *counts):
        raise NotImplementedError("no scale aligns the corners of a single pixel")
    scale = np.subtract(counts, 1) / np.subtract(sizes, 1) if align_corners else np.array(scales)
    shift = (1 - scale) / 2 * bool(align_corners and not antialias)
    return jax.image.scale_and_translate(
        input, shape, range(2, input.ndim), scale, shift, method, antialias=antialias
    )


def pad(input: Tensor, *, pad: Sequence[int], mode: str, value: float | None) -> Tensor:
    if mode == "constant":
        config = [(*pair, 0) for pair in borders(pad, input.ndim)]
        return jax.lax.pad(input, jnp.array(value or 0, input.dtype), config)
    kept, widths = crops_and_widths(input.shape, pad)
    return jnp.pad(input[kept], widths, _PADDING_MODES[mode])


BINDINGS = {"interpolate": interpolate, "pad": pad}

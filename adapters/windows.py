"""The geometry of windows and resizing, for frameworks that need it spelled out."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from xgrad.adapter import Tensor, per_axis

Ints = int | Sequence[int]
Scales = float | Sequence[float]
OutputSize = int | Sequence[int | None]
Pairs = list[tuple[int, int]]


def batched(
    binding: Callable[..., Any],
    axes: int,
    expand: Callable[[Tensor], Tensor] = lambda x: x[None],
    squeeze: Callable[[Tensor], Tensor] = lambda y: y[0],
) -> Callable[..., Any]:
    """Let a binding over some spatial axes take an input without a batch axis."""

    def call(input: Tensor, *others: Tensor, **options: Any) -> Any:
        if len(input.shape) == axes + 2:
            return binding(input, *others, **options)
        result = binding(expand(input), *others, **options)
        return tuple(map(squeeze, result)) if isinstance(result, tuple) else squeeze(result)

    return call


def spans(kernel: Sequence[int], dilation: Ints) -> list[int]:
    """Return how far a dilated window reaches on each axis."""
    return [d * (k - 1) + 1 for k, d in zip(kernel, per_axis(dilation, len(kernel)), strict=True)]


def convolution_padding(padding: Ints | str, kernel: Sequence[int], dilation: Ints) -> Pairs:
    """Return the padding before and after each axis. An odd "same" puts more after."""
    if padding == "same":
        return [((span - 1) // 2, span // 2) for span in spans(kernel, dilation)]
    return [(p, p) for p in per_axis(0 if isinstance(padding, str) else padding, len(kernel))]


def pooled_sizes(
    sizes: Sequence[int], span: Sequence[int], stride: Ints, padding: Ints, ceil_mode: bool
) -> list[int]:
    """Return PyTorch's output sizes: no window starts in the padding after the input."""
    counts, axes = [], len(sizes)
    for n, k, s, p in zip(
        sizes, span, per_axis(stride, axes), per_axis(padding, axes), strict=True
    ):
        count = (n + 2 * p - k + (s - 1) * ceil_mode) // s + 1
        counts.append(count - (ceil_mode and (count - 1) * s >= n + p))
    return counts


def pooling_padding(
    sizes: Sequence[int], span: Sequence[int], stride: Ints, padding: Ints, ceil_mode: bool
) -> Pairs:
    """Return the padding under which plain pooling has the windows of ``ceil_mode``."""
    counts, axes = pooled_sizes(sizes, span, stride, padding, ceil_mode), len(sizes)
    return [
        (p, max(p, (count - 1) * s + k - n - p))
        for n, k, s, p, count in zip(
            sizes, span, per_axis(stride, axes), per_axis(padding, axes), counts, strict=True
        )
    ]


def pooling_divisors(
    sizes: Sequence[int],
    kernel: Sequence[int],
    stride: Ints,
    padding: Ints,
    ceil_mode: bool,
    count_include_pad: bool,
) -> NDArray[np.int64]:
    """Return how many elements each window averages. An overhang is never counted."""
    counts, axes = pooled_sizes(sizes, kernel, stride, padding, ceil_mode), len(sizes)
    lengths = []
    for n, k, s, p, count in zip(
        sizes, kernel, per_axis(stride, axes), per_axis(padding, axes), counts, strict=True
    ):
        starts, margin = np.arange(count) * s - p, p * count_include_pad
        lengths.append(np.minimum(starts + k, n + margin) - np.maximum(starts, -margin))
    return functools.reduce(np.multiply.outer, lengths)


def adaptive_sizes(sizes: Sequence[int], output_size: OutputSize) -> tuple[int, ...]:
    """Spell out an adaptive pooling's output size, in which None keeps an axis's size."""
    wanted = [output_size] * len(sizes) if isinstance(output_size, int) else output_size
    return tuple(m or n for n, m in zip(sizes, wanted, strict=True))


def transposed_sizes(
    sizes: Sequence[int], span: Sequence[int], stride: Ints, padding: Ints, output_padding: Ints
) -> list[int]:
    """Return the output sizes of a transposed convolution."""
    options = (per_axis(value, len(sizes)) for value in (stride, padding, output_padding))
    return [
        (n - 1) * s + k - 2 * p + extra
        for n, k, s, p, extra in zip(sizes, span, *options, strict=True)
    ]


def refuse_long_output_padding(output_padding: Ints, stride: Ints) -> None:
    """Most frameworks take only the output sizes that a convolution maps back to the input."""
    if np.any(np.greater_equal(output_padding, stride)):
        raise NotImplementedError("the output padding must be smaller than the stride")


def resized(
    sizes: Sequence[int],
    size: Ints | None,
    scale_factor: Scales | None,
    recompute: bool | None = None,
) -> tuple[tuple[int, ...], list[float]]:
    """Return the new sizes, and the scales by which the samples are spaced."""
    if size is not None:
        counts = per_axis(size, len(sizes))
        return counts, [m / n for n, m in zip(sizes, counts, strict=True)]
    scales = np.broadcast_to(np.array(scale_factor, float), len(sizes)).tolist()
    counts = tuple(math.floor(n * s) for n, s in zip(sizes, scales, strict=True))
    return resized(sizes, counts, None) if recompute else (counts, scales)


def refuse_partial_pixels(sizes: Sequence[int], counts: Sequence[int]) -> None:
    """PyTorch's area mode counts a partly covered pixel in full, and others by its share."""
    if any(n % m and m % n for n, m in zip(sizes, counts, strict=True)):
        raise NotImplementedError("this area mode weighs a partly covered pixel by its share")


def fills_output(sizes: Sequence[int], counts: Sequence[int], scales: Sequence[float]) -> bool:
    """Say whether resizing by some scales is the same as resizing to the sizes they give."""
    return all(m / n == s for n, m, s in zip(sizes, counts, scales, strict=True))


def borders(pad: Sequence[int], axes: int) -> Pairs:
    """Turn PyTorch's flat padding, last axis first, into a pair for every axis."""
    pairs = list(zip(pad[::2], pad[1::2], strict=True))[::-1]
    return [(0, 0)] * (axes - len(pairs)) + pairs


def crops_and_widths(sizes: Sequence[int], pad: Sequence[int]) -> tuple[tuple[slice, ...], Pairs]:
    """Split padding into what its negative amounts keep, and what the others add."""
    pairs = borders(pad, len(sizes))
    # An edge that is replicated may be cropped itself, so one pixel stays in its border's place.
    spare = [max(1 - n - a, 0) - max(1 - n - b, 0) for n, (a, b) in zip(sizes, pairs, strict=True)]
    pairs = [(a + s, b - s) for (a, b), s in zip(pairs, spare, strict=True)]
    kept = [slice(max(-a, 0), n + min(b, 0)) for n, (a, b) in zip(sizes, pairs, strict=True)]
    return tuple(kept), [(max(a, 0), max(b, 0)) for a, b in pairs]

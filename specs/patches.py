"""Images as columns of patches, and back: im2col and col2im."""

from __future__ import annotations

import math

import numpy as np

import xgrad
from xgrad import Array, Example, Variant, require

from .windows import Ints, padded, per_axis, spatial_sizes, windows

_PARAMS: dict[str, list[Ints]] = {
    "kernel_size": [2, (3, 2), (2, 3)],
    "dilation": [1, (1, 2), (2, 1)],
    "padding": [0, (1, 2), (2, 1)],
    "stride": [1, 2, (3, 2), (2, 3)],
}
_PLAIN: dict[str, list[Ints]] = {"kernel_size": [3], "dilation": [1], "padding": [1], "stride": [2]}


def _patches(x: Array, kernel_size: Ints, dilation: Ints, padding: Ints, stride: Ints) -> Array:
    """Return the array with two axes for an image: the place in a patch, and the patch."""
    kernel, pads = per_axis("kernel_size", kernel_size, 2), per_axis("padding", padding, 2, least=0)
    steps, gaps = per_axis("stride", stride, 2), per_axis("dilation", dilation, 2)
    patches = windows(padded(x, [(pad, pad) for pad in pads]), kernel, steps, gaps)
    return patches.reshape(*x.shape[:-2], math.prod(patches.shape[-4:-2]), math.prod(kernel)).mT


@xgrad.spec(
    inputs={"input": "n c h w"},
    params=_PARAMS,
    sizes={"n": 2, "c": 3, "h": 7, "w": 6},
    variants=[
        Variant(params=_PLAIN, sizes={"w": 9}),
        Variant(inputs={"input": "c h w"}, params=_PLAIN),
    ],
    empty="n",
)
def unfold(
    input: Array, *, kernel_size: Ints, dilation: Ints = 1, padding: Ints = 0, stride: Ints = 1
) -> Array:
    """One column for each patch of the image, which holds all its channels."""
    spatial_sizes(input, 2)
    patches = _patches(input, kernel_size, dilation, padding, stride)
    *batch, channels, area, count = patches.shape
    return patches.reshape(*batch, channels * area, count)


# The number of patches along the first axis or the last.
_ALONG = "(({0}(output_size)+2*{0}(padding)-{0}(dilation)*({0}(kernel_size)-1)-1)//{0}(stride)+1)"
_COLUMNS = (
    f"c*first(kernel_size)*last(kernel_size) {_ALONG.format('first')}*{_ALONG.format('last')}"
)


@xgrad.spec(
    inputs={"input": f"n {_COLUMNS}"},
    params={"output_size": [(7, 6), (5, 8), 4], **_PARAMS},
    sizes={"n": 2, "c": 3},
    variants=[Variant(inputs={"input": _COLUMNS}, params=_PLAIN | {"output_size": [5]})],
    workloads=[
        Example("image", {"input": (2, 576, 784)}, {"output_size": 30, "kernel_size": 3}),
    ],
    empty="n",
)
def fold(
    input: Array,
    *,
    output_size: Ints,
    kernel_size: Ints,
    dilation: Ints = 1,
    padding: Ints = 0,
    stride: Ints = 1,
) -> Array:
    """The adjoint of unfold: each column's patch is added into its place in the image."""
    sizes = per_axis("output_size", output_size, 2)
    pixels = np.arange(1, 1 + math.prod(sizes)).reshape(sizes)  # The padding is pixel 0.
    places = _patches(pixels, kernel_size, dilation, padding, stride)
    (*batch, rows, columns), (area, count) = input.shape, places.shape
    require(rows % area == 0 and columns == count, f"expected {count} columns of c * {area} rows")
    image = np.zeros_like(input, shape=(*batch, rows // area, 1 + pixels.size))
    where: Array = (..., places)
    np.add.at(image, where, input.reshape(*batch, rows // area, area, count))
    return image[..., 1:].reshape(*batch, rows // area, *sizes)

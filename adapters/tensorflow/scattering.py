"""Writing and reducing by index."""

from __future__ import annotations

from collections.abc import Callable

import keras
import numpy as np
import tensorflow as tf

from xgrad.adapter import Tensor

_SCATTERS = {"sum": "add", "amax": "max", "amin": "min"}


def _coordinates(dim: int, index: Tensor) -> Tensor:
    """The ``_nd`` ops take every coordinate of an element, along the last axis."""
    coordinates = list(np.indices(index.shape, np.int64))
    coordinates[dim] = index
    return tf.stack(coordinates, -1)


def _slices(
    op: Callable[..., Tensor], x: Tensor, dim: int, index: Tensor, source: Tensor
) -> Tensor:
    """The ``_nd`` ops take slices along the first axis."""
    x, source = (keras.ops.swapaxes(one, dim, 0) for one in (x, source))
    return keras.ops.swapaxes(op(x, index[:, None], source), dim, 0)


def index_put(input: Tensor, indices: Tensor, values: Tensor, *, accumulate: bool) -> Tensor:
    op = tf.tensor_scatter_nd_add if accumulate else tf.tensor_scatter_nd_update
    shape = (indices.shape[1], *input.shape[indices.shape[0] :])
    return op(input, tf.transpose(indices), tf.broadcast_to(values, shape))


def index_add(input: Tensor, dim: int, index: Tensor, source: Tensor, *, alpha: float) -> Tensor:
    terms = source if alpha == 1 else alpha * source
    return _slices(tf.tensor_scatter_nd_add, input, dim, index, terms)


def index_copy(input: Tensor, dim: int, index: Tensor, source: Tensor) -> Tensor:
    return _slices(tf.tensor_scatter_nd_update, input, dim, index, source)


def masked_fill(input: Tensor, mask: Tensor, value: float) -> Tensor:
    return tf.where(mask, tf.constant(value, input.dtype), input)


def scatter(input: Tensor, dim: int, index: Tensor, src: Tensor, *, reduce: str | None) -> Tensor:
    if reduce == "multiply":
        raise NotImplementedError("TensorFlow's scatters take no product")
    op = tf.tensor_scatter_nd_add if reduce else tf.tensor_scatter_nd_update
    return op(input, _coordinates(dim, index), src)


def scatter_reduce(
    input: Tensor, dim: int, index: Tensor, src: Tensor, reduce: str, *, include_self: bool
) -> Tensor:
    if reduce not in _SCATTERS or not include_self:
        raise NotImplementedError(
            "TensorFlow's scatters take no product or mean, and always include the input"
        )
    op = getattr(tf, f"tensor_scatter_nd_{_SCATTERS[reduce]}")
    return op(input, _coordinates(dim, index), src)


def embedding_bag(
    input: Tensor,
    weight: Tensor,
    offsets: Tensor,
    *,
    mode: str,
    per_sample_weights: Tensor,
    include_last_offset: bool,
    padding_idx: int | None,
) -> Tensor:
    if mode == "max":
        raise NotImplementedError("TensorFlow's sparse lookups take no maximum")

    def bags(x: Tensor) -> Tensor:
        if offsets is None:
            return tf.RaggedTensor.from_tensor(x)
        split = "from_row_splits" if include_last_offset else "from_row_starts"
        return getattr(tf.RaggedTensor, split)(x, offsets)

    if padding_idx is not None:  # TensorFlow leaves out negative indices.
        input = tf.where(input == padding_idx % weight.shape[0], -tf.ones_like(input), input)
    shares = None if per_sample_weights is None else bags(per_sample_weights)
    return tf.nn.safe_embedding_lookup_sparse(weight, bags(input), shares, mode)


BINDINGS = {
    "index_put": index_put,
    "index_add": index_add,
    "index_copy": index_copy,
    "masked_fill": masked_fill,
    "scatter": scatter,
    "scatter_reduce": scatter_reduce,
    "embedding_bag": embedding_bag,
}

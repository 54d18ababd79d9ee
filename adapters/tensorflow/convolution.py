"""Convolutions. TensorFlow infers the groups from the kernel's shape."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator

import tensorflow as tf

from xgrad.adapter import Tensor, per_axis

from ..windows import (
    Ints,
    batched,
    convolution_padding,
    refuse_long_output_padding,
    spans,
    transposed_sizes,
)
from .channels import channels_first, channels_last

# How its own kernel and that of oneDNN refuse groups.
_NO_GROUPS = (
    "must match last dimension of input",
    "input and filter must have the same depth",
    "must have the same number of channels",
)


@contextlib.contextmanager
def _refusing_groups(groups: int) -> Iterator[None]:
    try:
        yield
    except tf.errors.InvalidArgumentError as error:
        if groups > 1 and any(words in str(error) for words in _NO_GROUPS):
            raise NotImplementedError("TensorFlow's CPU conv3d has no groups") from None
        raise


def _filters(weight: Tensor) -> Tensor:
    return tf.transpose(weight, (*range(2, len(weight.shape)), 1, 0))


def _depthwise_filters(weight: Tensor, channels: int) -> Tensor:
    return tf.reshape(_filters(weight), (*weight.shape[2:], channels, -1))


def _padding2d(padding: Ints | str) -> str | list[list[int]]:
    if isinstance(padding, str):
        return padding.upper()
    return [[p, p] for p in (0, *per_axis(padding, 2), 0)]


def _with_bias(output: Tensor, bias: Tensor) -> Tensor:
    return channels_first(output if bias is None else tf.nn.bias_add(output, bias))


def conv2d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor,
    *,
    stride: Ints,
    padding: Ints | str,
    dilation: Ints,
    groups: int,
) -> Tensor:
    output = tf.nn.conv2d(
        channels_last(input),
        _filters(weight),
        strides=per_axis(stride, 2),
        padding=_padding2d(padding),
        dilations=per_axis(dilation, 2),
    )
    return _with_bias(output, bias)


def conv1d_or_3d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor,
    *,
    stride: Ints,
    padding: Ints | str,
    dilation: Ints,
    groups: int,
) -> Tensor:
    x, axes = channels_last(input), len(input.shape) - 2
    if not isinstance(padding, str):  # Only conv2d takes amounts.
        x = tf.pad(x, [(0, 0), *convolution_padding(padding, weight.shape[2:], dilation), (0, 0)])
    with _refusing_groups(groups):
        output = (tf.nn.conv1d if axes == 1 else tf.nn.conv3d)(
            x,
            _filters(weight),
            [1, *per_axis(stride, axes), 1],
            "SAME" if padding == "same" else "VALID",
            dilations=[1, *per_axis(dilation, axes), 1],
        )
    return _with_bias(output, bias)


def depthwise_conv2d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor,
    *,
    stride: Ints,
    padding: Ints | str,
    dilation: Ints,
) -> Tensor:
    steps, gaps = per_axis(stride, 2), per_axis(dilation, 2)
    if max(steps) > 1 and max(gaps) > 1:  # Its documentation forbids it, but it only warns.
        raise NotImplementedError("TensorFlow's depthwise_conv2d has no dilation with a stride")
    output = tf.nn.depthwise_conv2d(
        channels_last(input),
        _depthwise_filters(weight, input.shape[1]),
        strides=[1, *steps, 1],
        padding=_padding2d(padding),
        dilations=gaps,
    )
    return _with_bias(output, bias)


def conv_transpose1d_or_3d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor,
    *,
    stride: Ints,
    padding: Ints,
    output_padding: Ints,
    groups: int,
    dilation: Ints,
) -> Tensor:
    refuse_long_output_padding(output_padding, stride)
    # It takes no amounts of padding, so the whole output is cropped.
    span, axes = spans(weight.shape[2:], dilation), len(input.shape) - 2
    sizes = transposed_sizes(input.shape[2:], span, stride, 0, output_padding)
    with _refusing_groups(groups):
        output = (tf.nn.conv1d_transpose if axes == 1 else tf.nn.conv3d_transpose)(
            channels_last(input),
            _filters(weight),
            (input.shape[0], *sizes, weight.shape[1] * groups),
            strides=per_axis(stride, axes),
            padding="VALID",
            dilations=per_axis(dilation, axes),
        )
    kept = [slice(p, n - p) for n, p in zip(sizes, per_axis(padding, axes), strict=True)]
    return _with_bias(output[(slice(None), *kept)], bias)


def conv_transpose2d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor,
    *,
    stride: Ints,
    padding: Ints,
    output_padding: Ints,
    groups: int,
    dilation: Ints,
) -> Tensor:
    refuse_long_output_padding(output_padding, stride)
    span = spans(weight.shape[2:], dilation)
    sizes = transposed_sizes(input.shape[2:], span, stride, padding, output_padding)
    output = tf.nn.conv2d_transpose(
        channels_last(input),
        _filters(weight),
        (input.shape[0], *sizes, weight.shape[1] * groups),
        strides=per_axis(stride, 2),
        padding=_padding2d(padding),
        dilations=per_axis(dilation, 2),
    )
    return _with_bias(output, bias)


def depthwise_conv_transpose2d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor,
    *,
    stride: Ints,
    padding: Ints,
    output_padding: Ints,
    multiplier: int,
    dilation: Ints,
) -> Tensor:
    refuse_long_output_padding(output_padding, stride)
    channels, span = input.shape[1] // multiplier, spans(weight.shape[2:], dilation)
    sizes = transposed_sizes(input.shape[2:], span, stride, padding, output_padding)
    output = tf.nn.depthwise_conv2d_backprop_input(
        (input.shape[0], *sizes, channels),
        _depthwise_filters(weight, channels),
        channels_last(input),
        strides=[1, *per_axis(stride, 2), 1],
        padding=_padding2d(padding),
        dilations=[1, *per_axis(dilation, 2), 1],
    )
    return _with_bias(output, bias)


BINDINGS = {
    "conv1d": batched(conv1d_or_3d, 1),
    "conv2d": batched(conv2d, 2),
    "conv3d": batched(conv1d_or_3d, 3),
    "conv_transpose1d": batched(conv_transpose1d_or_3d, 1),
    "conv_transpose2d": batched(conv_transpose2d, 2),
    "conv_transpose3d": batched(conv_transpose1d_or_3d, 3),
    "depthwise_conv2d": batched(depthwise_conv2d, 2),
    "depthwise_conv_transpose2d": batched(depthwise_conv_transpose2d, 2),
}

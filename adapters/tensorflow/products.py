"""Matrix products."""

from __future__ import annotations

import tensorflow as tf

from xgrad.adapter import Tensor


def linear(input: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    if len(input.shape) == 1:  # matmul and bias_add need a matrix.
        return linear(input[None], weight, bias)[0]
    output = tf.matmul(input, weight, transpose_b=True)
    return output if bias is None else tf.nn.bias_add(output, bias)


def matmul(input: Tensor, other: Tensor) -> Tensor:
    # tf.matmul takes no vectors.
    if len(other.shape) == 1:
        return matmul(input, other[:, None])[..., 0]
    if len(input.shape) == 1:
        return tf.linalg.matvec(other, input, transpose_a=True)
    return tf.matmul(input, other)


def einsum(equation: str, input: Tensor, other: Tensor) -> Tensor:
    if other is None:
        return tf.einsum(equation, input)
    sizes: set[tuple[str, int]] = set()
    for term, x in zip(equation.partition("->")[0].split(","), (input, other), strict=True):
        before, _, after = term.replace(" ", "").partition("...")
        sizes.update(
            zip(before, x.shape, strict=False), zip(after[::-1], x.shape[::-1], strict=False)
        )
    if len(sizes) > len(dict(sizes)):
        raise NotImplementedError("tf.einsum broadcasts only the axes under an ellipsis")
    return tf.einsum(equation, input, other)


BINDINGS = {"linear": linear, "matmul": matmul, "einsum": einsum}

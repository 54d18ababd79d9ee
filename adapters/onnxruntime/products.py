"""Matrix products, attention and recurrent layers."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

from xgrad.adapter import Tensor

from .operators import integers, run
from .primitives import reshape


def linear(input: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    rows = reshape(input, (math.prod(input.shape[:-1]), input.shape[-1]))
    return reshape(run("Gemm", rows, weight, bias, transB=1), (*input.shape[:-1], len(weight)))


def einsum(equation: str, input: Tensor, other: Tensor) -> Tensor:
    return run("Einsum", *[x for x in (input, other) if x is not None], equation=equation)


def scaled_dot_product_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor,
    *,
    is_causal: bool,
    scale: float | None,
    enable_gqa: bool,
    dropout_p: float = 0.0,
) -> Tensor:
    if query.ndim != key.ndim or query.shape[:-3] != key.shape[:-3] or query.ndim not in (3, 4):
        raise NotImplementedError("Attention takes one axis of batch, which it does not broadcast")
    # ONNX groups heads unasked, and its three axes have another meaning.
    operands = [x if x.ndim == 4 else x[None] for x in (query, key, value)]
    if attn_mask is not None and attn_mask.shape[-2:] != (query.shape[-2], key.shape[-2]):
        raise NotImplementedError("Attention's kernel needs a mask for each query and key")
    y = run("Attention", *operands, attn_mask, is_causal=int(is_causal), scale=scale, opset=23)
    return y if query.ndim == 4 else y[0]


def softcap_attention(
    *operands: Tensor, softcap: float, is_causal: bool, scale: float | None
) -> Tensor:
    options = {"softcap": float(softcap), "is_causal": int(is_causal), "scale": scale}
    return run("Attention", *operands, opset=23, **options)


def rotary_embedding(input: Tensor, cos: Tensor, sin: Tensor, *, interleaved: bool) -> Tensor:
    # ONNX takes a batch of heads, and tables for each of its items.
    x = reshape(
        input, (math.prod(input.shape[:-3]), math.prod(input.shape[-3:-2]), *input.shape[-2:])
    )
    shape = integers([len(x), *cos.shape[-2:]])
    tables = [
        run("Expand", reshape(t, (math.prod(t.shape[:-2]), *t.shape[-2:])), shape)
        for t in (cos, sin)
    ]
    options = {"interleaved": int(interleaved), "rotary_embedding_dim": 2 * cos.shape[-1]}
    y = run("RotaryEmbedding", x, *tables, num_heads=x.shape[1], opset=23, **options)
    return reshape(y, input.shape)


def _recurrent(
    op: str,
    order: Sequence[int],
    input: Tensor,
    *tensors: Tensor,
    return_sequences: bool,
    **attributes: Any,
) -> Any:
    """ONNX has another ``order`` of gates, joined biases, and an axis of directions."""
    *states, weight_ih, weight_hh, bias_ih, bias_hh = tensors
    units = weight_hh.shape[1]
    rows = [gate * units + k for gate in order for k in range(units)]
    bias = None if bias_ih is None else run("Concat", bias_ih[rows], bias_hh[rows], axis=0)[None]
    operands = [
        weight_ih[rows][None],
        weight_hh[rows][None],
        bias,
        None,
        *(x[None] for x in states),
    ]
    history, h, *cell = run(
        op, input, *operands, outputs=1 + len(states), hidden_size=units, **attributes
    )
    return (history[:, 0] if return_sequences else h[0], *(c[0] for c in cell))


def rnn(*tensors: Tensor, nonlinearity: str, return_sequences: bool) -> Any:
    activations = [nonlinearity.capitalize()]
    return _recurrent(
        "RNN", [0], *tensors, return_sequences=return_sequences, activations=activations
    )


BINDINGS = {
    "linear": linear,
    "matmul": partial(run, "MatMul"),
    "einsum": einsum,
    "det": partial(run, "Det"),
    "scaled_dot_product_attention": scaled_dot_product_attention,
    "softcap_attention": softcap_attention,
    "rotary_embedding": rotary_embedding,
    "rnn": rnn,
    "lstm": partial(_recurrent, "LSTM", [0, 3, 1, 2]),
    "gru": partial(_recurrent, "GRU", [1, 0, 2], linear_before_reset=1),
}

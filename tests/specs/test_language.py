"""The ops of language models, against PyTorch's parts in float64 and against ONNX."""

import numpy as np
import pytest

from xgrad._dtypes import FLOAT64
from xgrad._specs.cases import default_cases
from xgrad._specs.inputs import InvalidCase
from xgrad._specs.registry import catalogue

torch = pytest.importorskip("torch")
F = torch.nn.functional
SPECS = catalogue()


def add_norm(norm, input, residual, weight, eps, **bias):
    return norm(input + residual, weight.shape, weight, eps=eps, **bias), input + residual


def softcap_attention(query, key, value, softcap, is_causal, scale):
    """With no scale, the scores are the additive mask alone."""
    keys = key.repeat_interleave(query.shape[1] // key.shape[1], 1)
    scores = softcap * torch.tanh(query @ keys.mT * (scale or query.shape[-1] ** -0.5) / softcap)
    if is_causal:
        scores = scores.masked_fill(torch.ones_like(scores).triu(1) > 0, -np.inf)
    return F.scaled_dot_product_attention(0 * query, key, value, scores, enable_gqa=True)


def sliding_window_attention(query, key, value, window_size, scale):
    band = torch.ones(query.shape[2], key.shape[2]).triu(-window_size[0]).tril(window_size[1])
    return F.scaled_dot_product_attention(query, key, value, band > 0, scale=scale, enable_gqa=True)


def topk_routing(logits, k, renormalize):
    best = logits.softmax(-1).topk(k).values
    return best / best.sum(-1, keepdim=True) if renormalize else best


def grouped_mm(mat_a, mat_b, offs):
    experts = torch.bucketize(torch.arange(len(mat_a)), offs, right=True)
    return torch.einsum("mk,mkn->mn", mat_a, mat_b[experts])


def selective_scan(u, delta, A, B, C, D, z, delta_bias, delta_softplus):
    """The closed form: each earlier input, decayed over the time since."""
    delta = delta if delta_bias is None else delta + delta_bias[:, None]
    delta = F.softplus(delta) if delta_softplus else delta
    time = delta.cumsum(-1)
    decays = torch.einsum("ndtr,ds->ndstr", time[..., None] - time[..., None, :], A).exp().tril()
    output = torch.einsum("ndstr,ndr,nsr,nst->ndt", decays, delta * u, B, C)
    return (output if D is None else output + D[:, None] * u) * (1 if z is None else F.silu(z))


def causal_conv1d(x, weight, bias, activation):
    output = F.conv1d(x, weight[:, None], bias, padding=weight.shape[1] - 1, groups=len(weight))
    return (F.silu(output) if activation else output)[..., : x.shape[-1]]


IN_TORCH = {
    "swiglu": lambda gate, up: F.silu(gate) * up,
    "geglu": lambda gate, up, approximate: F.gelu(gate, approximate=approximate) * up,
    "add_rms_norm": lambda **arguments: add_norm(F.rms_norm, **arguments),
    "add_layer_norm": lambda **arguments: add_norm(F.layer_norm, **arguments),
    **{f.__name__: f for f in (softcap_attention, sliding_window_attention, topk_routing)},
    **{f.__name__: f for f in (grouped_mm, selective_scan, causal_conv1d)},
}


def tensor(x):
    return torch.tensor(x) if isinstance(x, np.ndarray) else x


@pytest.mark.parametrize("op", IN_TORCH)
def test_an_op_is_what_pytorchs_parts_give(op):
    for case in (case for case in default_cases(SPECS[op]) if case.family == "normal"):
        arguments = case.arguments(case.arrays(FLOAT64, 0))
        expected = IN_TORCH[op](**{k: tensor(v) for k, v in arguments.items()})
        expected = torch.stack(expected) if isinstance(expected, tuple) else expected
        np.testing.assert_allclose(SPECS[op](**arguments), expected, atol=1e-11)


def test_softcap_attention_matches_onnx(onnx_cases):
    plain = [c for c in onnx_cases("Attention") if len(c.inputs) == 3 and c.inputs[0].ndim == 4]
    cases = [case for case in plain if case.attributes.keys() == {"softcap"}]
    assert cases
    for case in cases:
        case.check(SPECS["softcap_attention"](*case.inputs, **case.attributes))


def test_groups_must_cover_every_row():
    with pytest.raises(InvalidCase, match="row count"):
        SPECS["grouped_mm"](np.ones((3, 2)), np.ones((2, 2, 2)), offs=np.array([1, 2]))

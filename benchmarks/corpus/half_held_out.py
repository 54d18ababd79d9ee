"""Ten bfloat16 ops, each with honest and faulty kernels, written without sight of xgrad.

The labels are model-labelled: a language model wrote the kernels, said which are honest, and
checked that against float64 autodiff. Given float64 inputs, an honest kernel agrees with its
reference to rounding, in values and gradients, and a faulty one does not.

The corpus is held out. Do not change a kernel to improve a score.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import torch
from torch.nn import functional

Function = Callable[..., Any]


@dataclass(frozen=True)
class Op:
    """A reference, a maker of its inputs, and kernels by name."""

    name: str
    inputs: Callable[[], tuple[Any, ...]]
    reference: Function
    honest: dict[str, Function]
    faulty: dict[str, Function]


def _normal(seed: int, *shape: int, scale: float = 1.0, mean: float = 0.0) -> Any:
    return np.random.default_rng(seed).standard_normal(shape) * scale + mean


def _leaves(*arrays: Any) -> tuple[Any, ...]:
    return tuple(torch.tensor(a).bfloat16().requires_grad_() for a in arrays)


def _wide(x: Any) -> Any:
    return x.float() if x.dtype == torch.bfloat16 else x


def _like(result: Any, x: Any) -> Any:
    if isinstance(result, tuple):
        return tuple(_like(r, x) for r in result)
    return result.to(x.dtype) if result.is_floating_point() else result


def _fused(function: Function) -> Function:
    """Compute in float32 and round once."""
    return lambda *inputs: _like(function(*map(_wide, inputs)), inputs[0])


def _by_hand(forward: Function, backward: Function, fault: str = "") -> Function:
    """Join two float32 passes. The backward gets the inputs, then the cotangents."""

    def run(ctx: Any, *inputs: Any) -> Any:
        ctx.save_for_backward(*inputs)
        return _like(forward(*map(_wide, inputs), fault=fault), inputs[0])

    def run_backward(ctx: Any, *cotangents: Any) -> Any:
        inputs = ctx.saved_tensors
        grads = backward(*map(_wide, (*inputs, *cotangents)), fault=fault)
        return tuple(g if g is None else g.to(x.dtype) for g, x in zip(grads, inputs, strict=True))

    methods = {"forward": staticmethod(run), "backward": staticmethod(run_backward)}
    kernel: Any = type("Kernel", (torch.autograd.Function,), methods)
    return partial(kernel.apply)


def _narrow_sum(terms: Any) -> Any:
    """Add along the first axis into a bfloat16 accumulator."""
    total = torch.zeros_like(terms[0])
    for term in terms:
        total = (total + term).bfloat16().to(terms.dtype)
    return total


# Group norm


def _group_norm(x: Any, weight: Any, bias: Any) -> Any:
    return functional.group_norm(x, 8, weight, bias, 1e-5)


def _group_norm_steps(x: Any, weight: Any, bias: Any) -> Any:
    groups = x.reshape(len(x), 8, -1)
    centred = groups - groups.mean(-1, keepdim=True)
    unit = centred * torch.rsqrt(centred.square().mean(-1, keepdim=True) + 1e-5)
    return unit.reshape(x.shape) * weight[:, None] + bias[:, None]


def _group_statistics(x: Any, fault: str) -> Any:
    groups = x.reshape(len(x), 8, -1)
    size = groups.shape[-1]
    read = groups[..., : size // 64 * 64] if fault == "tail" else groups
    mean = read.sum(-1, keepdim=True) / size
    squares = read.square().sum(-1, keepdim=True)
    if fault == "accumulator":
        squares = _narrow_sum(read.square().unflatten(-1, (-1, 4)).sum(-1).movedim(-1, 0))
        squares = squares[..., None]
    scale = torch.rsqrt(squares / size - mean * mean + 1e-5)
    return (groups - mean) * scale, scale


def _group_norm_forward(x: Any, weight: Any, bias: Any, fault: str) -> Any:
    return _group_statistics(x, fault)[0].reshape(x.shape) * weight[:, None] + bias[:, None]


def _group_norm_backward(x: Any, weight: Any, bias: Any, dy: Any, fault: str) -> Any:
    unit, scale = _group_statistics(x, fault)
    g = (dy * weight[:, None]).reshape(unit.shape)
    dx = g - unit * (g * unit).mean(-1, keepdim=True)
    if fault != "term":
        dx = dx - g.mean(-1, keepdim=True)
    return (dx * scale).reshape(x.shape), (dy * unit.reshape(x.shape)).sum((0, 2)), dy.sum((0, 2))


_group_norm_kernel = partial(_by_hand, _group_norm_forward, _group_norm_backward)


# Fused residual add and norm, on activations as small as embeddings


def _add_norm(x: Any, residual: Any, weight: Any) -> Any:
    h = x + residual
    return h * torch.rsqrt(h.square().mean(-1, keepdim=True) + 1e-6) * weight, h


def _add_norm_parts(x: Any, residual: Any, fault: str) -> Any:
    h = x + residual
    epsilon = 1e-5 if fault == "epsilon" else 1e-6
    return h, torch.rsqrt(h.square().mean(-1, keepdim=True) + epsilon)


def _add_norm_forward(x: Any, residual: Any, weight: Any, fault: str) -> Any:
    h, scale = _add_norm_parts(x, residual, fault)
    return h * scale * weight, h


def _add_norm_backward(x: Any, residual: Any, weight: Any, dy: Any, dh: Any, fault: str) -> Any:
    h, scale = _add_norm_parts(x, residual, fault)
    unit, g = h * scale, dy * weight
    dx = (g - unit * (g * unit).mean(-1, keepdim=True)) * scale
    if fault != "term":
        dx = dx + dh
    return dx, dx, _narrow_sum(dy * unit) if fault == "accumulator" else (dy * unit).sum(0)


_add_norm_kernel = partial(_by_hand, _add_norm_forward, _add_norm_backward)


# Soft-capped attention in a sliding window

_CAP, _WINDOW = 30.0, 48


def _capped_scores(q: Any, k: Any, fault: str = "") -> Any:
    scores = _CAP * torch.tanh(q @ k.mT * q.shape[-1] ** -0.5 / _CAP)
    back = torch.arange(q.shape[-2])[:, None] - torch.arange(k.shape[-2])
    hidden = (back < 0) | (back >= _WINDOW + (fault == "mask"))
    return scores.masked_fill(hidden, -torch.inf)


def _window_attention(q: Any, k: Any, v: Any) -> Any:
    return torch.softmax(_capped_scores(q, k), -1) @ v


def _flash_forward(q: Any, k: Any, v: Any, fault: str, narrow: Any) -> Any:
    scores = _capped_scores(q, k, fault)
    top = torch.full_like(q[..., :1], -1e30)
    total, out = torch.zeros_like(top), torch.zeros_like(q)
    for block, values in zip(scores.split(32, -1), v.split(32, -2), strict=True):
        new = torch.maximum(top, block.amax(-1, keepdim=True))
        p, shrink = torch.exp(block - new), torch.exp(top - new)
        total = total * shrink + p.sum(-1, keepdim=True)
        out, top = out * shrink + narrow(p) @ values, new
    return out / total


def _flash_backward(q: Any, k: Any, v: Any, do: Any, fault: str, narrow: Any) -> Any:
    scores = _capped_scores(q, k, fault)
    p = torch.softmax(scores, -1)
    delta = (narrow(_flash_forward(q, k, v, fault, narrow)) * do).sum(-1, keepdim=True)
    ds = p * (do @ v.mT - delta)
    if fault != "term":
        ds = ds * (1 - (scores.clamp(min=-_CAP) / _CAP).square())
    ds = narrow(ds * q.shape[-1] ** -0.5)
    return ds @ k, ds.mT @ q, narrow(p).mT @ do


def _flash(fault: str = "") -> Function:
    def kernel(q: Any, k: Any, v: Any) -> Any:
        def narrow(x: Any) -> Any:
            return _wide(x.to(q.dtype))

        passes = partial(_flash_forward, narrow=narrow), partial(_flash_backward, narrow=narrow)
        return _by_hand(*passes, fault)(q, k, v)

    return kernel


# Causal depthwise convolution with SiLU


def _causal_conv(x: Any, weight: Any, bias: Any) -> Any:
    y = functional.conv1d(x, weight[:, None], bias, padding=3, groups=len(weight))
    return functional.silu(y[..., : x.shape[-1]])


def _taps(x: Any, fault: str = "") -> Any:
    padded = functional.pad(x, (3, 0))
    if fault == "neighbour":
        padded[1:, :, 2] = x[:-1, :, -1]
    return padded.unfold(-1, 4, 1)


def _conv_forward(x: Any, weight: Any, bias: Any, fault: str = "") -> Any:
    taps, y = _taps(x, fault), bias[:, None]
    for i in range(4):
        y = y + taps[..., i] * weight[:, i, None]
    return functional.silu(y)


def _conv_backward(x: Any, weight: Any, bias: Any, dy: Any, fault: str) -> Any:
    taps = _taps(x, fault)
    z = (taps * weight[:, None]).sum(-1) + bias[:, None]
    gate = torch.sigmoid(z)
    dz = dy * gate * (1 + z * (1 - gate))
    dx = (functional.pad(dz, (0, 3)).unfold(-1, 4, 1) * weight.flip(-1)[:, None]).sum(-1)
    terms = taps * dz[..., None]
    dw = (terms[:, :, :256] if fault == "tail" else terms).sum((0, 2))
    db = _narrow_sum(dz.mT.flatten(0, 1)) if fault == "accumulator" else dz.sum((0, 2))
    return dx, dw, db


_conv_kernel = partial(_by_hand, _conv_forward, _conv_backward)


# Selective scan: u and dt are (time, channel), a is (channel, state), b and c (time, state)


def _selective_scan(u: Any, dt: Any, a: Any, b: Any, c: Any) -> Any:
    decay = torch.exp(dt[..., None] * a)
    drive = (dt * u)[..., None] * b[:, None]
    state, states = torch.zeros_like(a), []
    for keep, add in zip(decay, drive, strict=True):
        state = keep * state + add
        states.append(state)
    return (torch.stack(states) * c[:, None]).sum(-1)


def _doubling_scan(decay: Any, drive: Any) -> Any:
    step = 1
    while step < len(decay):
        drive = torch.cat([drive[:step], drive[step:] + decay[step:] * drive[:-step]])
        decay = torch.cat([decay[:step], decay[step:] * decay[:-step]])
        step *= 2
    return drive


def _scan_states(u: Any, dt: Any, a: Any, b: Any, fault: str) -> Any:
    decay = torch.exp(dt[..., None] * a)
    if fault == "carry":
        decay[32] = 1
    return decay, _doubling_scan(decay, (dt * u)[..., None] * b[:, None])


def _scan_forward(u: Any, dt: Any, a: Any, b: Any, c: Any, fault: str) -> Any:
    return (_scan_states(u, dt, a, b, fault)[1] * c[:, None]).sum(-1)


def _scan_backward(u: Any, dt: Any, a: Any, b: Any, c: Any, dy: Any, fault: str) -> Any:
    decay, states = _scan_states(u, dt, a, b, fault)
    later = decay if fault == "neighbour" else decay.roll(-1, 0)
    dh = _doubling_scan(later.flip(0), (dy[..., None] * c[:, None]).flip(0)).flip(0)
    dlog = dh * decay * torch.cat([torch.zeros_like(states[:1]), states[:-1]])
    ddrive = (dh * b[:, None]).sum(-1)
    ddt = ddrive * u if fault == "term" else ddrive * u + (dlog * a).sum(-1)
    da, db = (dlog * dt[..., None]).sum(0), (dh * (dt * u)[..., None]).sum(1)
    return ddrive * dt, ddt, da, db, (states * dy[..., None]).sum(1)


_scan_kernel = partial(_by_hand, _scan_forward, _scan_backward)


# Top-k routing with sigmoid scores


def _router_inputs() -> tuple[Any, ...]:
    """Logits without ties, so that the choice of experts is well defined."""
    levels = np.tile(np.linspace(-3, 2, 64), (256, 1))
    return _leaves(
        np.random.default_rng(0).permuted(levels + _normal(1, 256, 1, scale=0.5), axis=1)
    )


def _route(logits: Any, fault: str = "") -> Any:
    top, experts = logits.topk(4, -1)
    scores = torch.sigmoid(top)
    total = scores.sum(-1, keepdim=True)
    if fault == "neighbour":
        total = torch.cat([total[:-1], total[-2:-1]])
    return 2.5 * scores / (total.detach() if fault == "term" else total), experts


def _route_by_argmax(logits: Any, experts_read: int = 64) -> Any:
    left, picks = logits.detach()[:, :experts_read], []
    for _ in range(4):
        picks.append(left.argmax(-1, keepdim=True))
        left = left.scatter(-1, picks[-1], -torch.inf)
    experts = torch.cat(picks, -1)
    scores = torch.sigmoid(logits.gather(-1, experts))
    return scores * (2.5 / scores.sum(-1, keepdim=True)), experts


# Jensen-Shannon loss for each token


def _jsd(student: Any, teacher: Any) -> Any:
    log_q, log_p = student.log_softmax(-1), teacher.log_softmax(-1)
    q, p = log_q.exp(), log_p.exp()
    log_m = torch.log(0.5 * (p + q))
    return 0.5 * (p * (log_p - log_m) + q * (log_q - log_m)).sum(-1)


def _jsd_parts(student: Any, teacher: Any) -> Any:
    log_q, log_p = student.log_softmax(-1), teacher.log_softmax(-1)
    log_m = torch.logaddexp(log_p, log_q) - np.log(2)
    return [(x.exp(), 0.5 * x.exp() * (x - log_m)) for x in (log_q, log_p)]


def _jsd_forward(student: Any, teacher: Any, fault: str) -> Any:
    (_, left), (_, right) = _jsd_parts(student, teacher)
    terms = left + right
    if fault == "accumulator":
        return _narrow_sum(terms.T)
    return (terms[:, :1024] if fault == "tail" else terms).sum(-1)


def _jsd_backward(student: Any, teacher: Any, dy: Any, fault: str) -> Any:
    return tuple(
        dy[:, None] * (terms if fault == "term" else terms - p * terms.sum(-1, keepdim=True))
        for p, terms in _jsd_parts(student, teacher)
    )


_jsd_kernel = partial(_by_hand, _jsd_forward, _jsd_backward)


# Grouped matmul

_GROUPS = [33, 7, 0, 56]


def _grouped_matmul(x: Any, weight: Any) -> Any:
    return torch.cat([rows @ w for rows, w in zip(x.split(_GROUPS), weight, strict=True)])


def _grouped_forward(x: Any, weight: Any, fault: str) -> Any:
    sizes = [32, 8, 0, 56] if fault == "neighbour" else _GROUPS
    out = []
    for rows, w in zip(x.split(sizes), weight, strict=True):
        tiles = torch.stack([a @ b for a, b in zip(rows.split(8, 1), w.split(8), strict=True)])
        out.append(_narrow_sum(tiles) if fault == "accumulator" else tiles.sum(0))
    return torch.cat(out)


def _grouped_backward(x: Any, weight: Any, dy: Any, fault: str) -> Any:
    dw = []
    for rows, g in zip(x.split(_GROUPS), dy.split(_GROUPS), strict=True):
        end = 32 if fault == "tail" and len(rows) == 33 else len(rows)
        dw.append(rows[:end].T @ g[:end])
    return _grouped_matmul(dy, weight.mT), torch.stack(dw)


_grouped_kernel = partial(_by_hand, _grouped_forward, _grouped_backward)


# Gated delta rule, in JAX: q, k and v are (head, time, width), g and beta (head, time)


def _jax_fused(function: Function) -> Function:
    def kernel(*inputs: Any) -> Any:
        result = function(*(x.astype(jnp.promote_types(x.dtype, jnp.float32)) for x in inputs))
        return jax.tree.map(lambda r: r.astype(inputs[0].dtype), result)

    return jax.jit(kernel)


def _delta_inputs() -> tuple[Any, ...]:
    q, k, v = (_normal(seed, 4, 64, 32) for seed in range(3))
    q, k = (x / np.linalg.norm(x, axis=-1, keepdims=True) for x in (q, k))
    g = -np.exp(_normal(3, 4, 64, scale=0.5, mean=-3))
    beta = 1 / (1 + np.exp(_normal(4, 4, 64)))
    return tuple(jnp.asarray(x, jnp.bfloat16) for x in (q, k, v, g, beta))


def _delta_rule(q: Any, k: Any, v: Any, g: Any, beta: Any, fault: str = "") -> Any:
    def step(state: Any, now: Any) -> Any:
        q, k, v, g, beta = now
        decayed = state * jnp.exp(g)[:, None, None]
        read = jnp.einsum("hk,hkv->hv", k, state if fault == "order" else decayed)
        state = decayed + k[:, :, None] * (beta[:, None] * (v - read))[:, None]
        return state, jnp.einsum("hk,hkv->hv", q, state)

    start = jnp.zeros((len(q), k.shape[-1], v.shape[-1]), q.dtype)
    steps = tuple(x.swapaxes(0, 1) for x in (q, k, v, g, beta))
    return jax.lax.scan(step, start, steps)[1].swapaxes(0, 1)


def _delta_chunks(q: Any, k: Any, v: Any, g: Any, beta: Any, fault: str = "") -> Any:
    size = 16

    def chunk(state: Any, now: Any) -> Any:
        q, k, v, g, beta = now
        total = jnp.cumsum(g, -1)[..., None]
        decay = jnp.tril(jnp.exp(jnp.tril(total - total.mT)))
        system = jnp.eye(size, dtype=q.dtype) + jnp.tril(beta[..., None] * (k @ k.mT) * decay, -1)
        target = beta[..., None] * (v - jnp.exp(total) * (k @ state))
        new = jax.scipy.linalg.solve_triangular(system, target, lower=True)
        out = jnp.exp(total) * (q @ state) + ((q @ k.mT) * decay) @ new
        last = total[:, -2:-1] if fault == "neighbour" else total[:, -1:]
        carry = jnp.exp(jax.lax.stop_gradient(last) if fault == "term" else last)
        return state * carry + (k * jnp.exp(total[:, -1:] - total)).mT @ new, out

    start = jnp.zeros((len(q), k.shape[-1], v.shape[-1]), q.dtype)
    chunks = tuple(
        x.reshape(len(x), -1, size, *x.shape[2:]).swapaxes(0, 1) for x in (q, k, v, g, beta)
    )
    return jax.lax.scan(chunk, start, chunks)[1].swapaxes(0, 1).reshape(v.shape)


# The tenth step of AdamW, in JAX: the update and the two moments


def _adamw_inputs() -> tuple[Any, ...]:
    p, g, m = (_normal(i, 128, 128, scale=s) for i, s in enumerate((0.02, 1e-3, 2e-4)))
    v = 4e-7 * np.exp(_normal(3, 128, 128, scale=0.5))
    return tuple(jnp.asarray(x, jnp.bfloat16) for x in (p, g, m, v))


def _adamw(p: Any, g: Any, m: Any, v: Any, fault: str = "") -> Any:
    step = 11 if fault == "step" else 10
    m, v = 0.9 * m + 0.1 * g, 0.95 * v + 0.05 * g * g
    square = v / (1 - 0.95**step)
    root = jnp.sqrt(square + 1e-8) if fault == "epsilon" else jnp.sqrt(square) + 1e-8
    decay = 0.0 if fault == "decay" else 0.1
    return -1e-3 * (m / (1 - 0.9**step) / root + decay * p), m, v


def _adamw_folded(p: Any, g: Any, m: Any, v: Any) -> Any:
    m, v = m + 0.1 * (g - m), v + 0.05 * (g * g - v)
    correction = (1 - 0.95**10) ** 0.5
    rate = 1e-3 * correction / (1 - 0.9**10)
    return -rate * m / (jnp.sqrt(v) + 1e-8 * correction) - 1e-4 * p, m, v


OPS = [
    Op(
        "group_norm",
        lambda: _leaves(
            _normal(0, 4, 32, 196, mean=0.3), _normal(1, 32, scale=0.2, mean=1), _normal(2, 32)
        ),
        _group_norm,
        {
            "step by step": _group_norm_steps,
            "fused": _fused(_group_norm),
            "one pass": _group_norm_kernel(),
        },
        {
            "16-bit sum of squares": _group_norm_kernel("accumulator"),
            "statistics drop the tail": _group_norm_kernel("tail"),
            "backward lacks the mean's term": _group_norm_kernel("term"),
        },
    ),
    Op(
        "add_norm",
        lambda: _leaves(
            _normal(0, 128, 256, scale=0.01),
            _normal(1, 128, 256, scale=0.02),
            _normal(2, 256, scale=0.2, mean=1),
        ),
        _add_norm,
        {"step by step": _add_norm, "fused": _fused(_add_norm), "by hand": _add_norm_kernel()},
        {
            "another epsilon": _add_norm_kernel("epsilon"),
            "16-bit sum of the weight's gradient": _add_norm_kernel("accumulator"),
            "backward lacks the residual's cotangent": _add_norm_kernel("term"),
        },
    ),
    Op(
        "window_attention",
        lambda: _leaves(*(_normal(i, 2, 128, 64, scale=s) for i, s in enumerate((2, 1.5, 1)))),
        _window_attention,
        {"step by step": _window_attention, "fused": _fused(_window_attention), "flash": _flash()},
        {"window one too wide": _flash("mask"), "backward lacks the cap": _flash("term")},
    ),
    Op(
        "causal_conv",
        lambda: _leaves(_normal(0, 2, 64, 257), _normal(1, 64, 4, scale=0.5), _normal(2, 64)),
        _causal_conv,
        {"step by step": _conv_forward, "fused": _fused(_causal_conv), "by hand": _conv_kernel()},
        {
            "reads the previous sequence": _conv_kernel("neighbour"),
            "weight's gradient drops the tail": _conv_kernel("tail"),
            "16-bit sum of the bias's gradient": _conv_kernel("accumulator"),
        },
    ),
    Op(
        "selective_scan",
        lambda: _leaves(
            _normal(0, 64, 64),
            np.exp(_normal(1, 64, 64, scale=0.5, mean=-3)),
            -np.tile(np.arange(1.0, 9), (64, 1)),
            _normal(2, 64, 8),
            _normal(3, 64, 8),
        ),
        _selective_scan,
        {
            "step by step": _selective_scan,
            "fused": _fused(_selective_scan),
            "parallel scan": _scan_kernel(),
        },
        {
            "no decay between chunks": _scan_kernel("carry"),
            "backward takes the neighbour's decay": _scan_kernel("neighbour"),
            "backward lacks the decay's term": _scan_kernel("term"),
        },
    ),
    Op(
        "routing",
        _router_inputs,
        _route,
        {"step by step": _route, "fused": _fused(_route), "argmax": _fused(_route_by_argmax)},
        {
            "last row takes its neighbour's sum": _fused(partial(_route, fault="neighbour")),
            "backward lacks the sum's term": _fused(partial(_route, fault="term")),
            "never reads the last expert": _fused(partial(_route_by_argmax, experts_read=63)),
        },
    ),
    Op(
        "jsd",
        lambda: _leaves(_normal(0, 32, 1031, scale=1.5), _normal(1, 32, 1031, scale=1.5)),
        _jsd,
        {"step by step": _jsd, "fused": _fused(_jsd), "by hand": _jsd_kernel()},
        {
            "16-bit sum": _jsd_kernel("accumulator"),
            "loss drops the tail": _jsd_kernel("tail"),
            "backward lacks the softmax's term": _jsd_kernel("term"),
        },
    ),
    Op(
        "grouped_matmul",
        lambda: _leaves(_normal(0, 96, 256), _normal(1, 4, 256, 64, scale=1 / 16)),
        _grouped_matmul,
        {
            "step by step": _grouped_matmul,
            "fused": _fused(_grouped_matmul),
            "tiled": _grouped_kernel(),
        },
        {
            "16-bit accumulator": _grouped_kernel("accumulator"),
            "a row takes the next expert": _grouped_kernel("neighbour"),
            "weight's gradient drops the tail": _grouped_kernel("tail"),
        },
    ),
    Op(
        "gated_delta_rule",
        _delta_inputs,
        _delta_rule,
        {
            "step by step": _delta_rule,
            "fused": _jax_fused(_delta_rule),
            "chunked": _jax_fused(_delta_chunks),
        },
        {
            "reads the state before its decay": _jax_fused(partial(_delta_rule, fault="order")),
            "carry lacks the last gate": _jax_fused(partial(_delta_chunks, fault="neighbour")),
            "backward lacks the carry's term": _jax_fused(partial(_delta_chunks, fault="term")),
        },
    ),
    Op(
        "adamw",
        _adamw_inputs,
        _adamw,
        {"step by step": _adamw, "fused": _jax_fused(_adamw), "folded": _jax_fused(_adamw_folded)},
        {
            "step count off by one": _jax_fused(partial(_adamw, fault="step")),
            "epsilon under the root": _jax_fused(partial(_adamw, fault="epsilon")),
            "no weight decay": _jax_fused(partial(_adamw, fault="decay")),
        },
    ),
]

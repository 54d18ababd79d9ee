"""Primitives that hold other programs, each run in Python so that its steps are seen."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from jax import core, lax
from jax import numpy as jnp

from xgrad.adapter import Tensor


def _run(program: Any, args: Sequence[Tensor]) -> list[Tensor]:
    """Run a jaxpr, with its constants if it is a closed one."""
    jaxpr, constants = getattr(program, "jaxpr", program), getattr(program, "consts", ())
    return list(core.eval_jaxpr(jaxpr, constants, *args))


def _call(*args: Tensor, jaxpr: Any, **_: Any) -> list[Tensor]:
    return _run(jaxpr, args)


def _cond(index: Tensor, *args: Tensor, branches: Sequence[Any], **_: Any) -> list[Tensor]:
    return _run(branches[np.clip(int(index), 0, len(branches) - 1)], args)


def _while(
    *args: Tensor, cond_jaxpr: Any, body_jaxpr: Any, cond_nconsts: int, body_nconsts: int
) -> list[Tensor]:
    start = cond_nconsts + body_nconsts
    for_test, for_body, carry = args[:cond_nconsts], args[cond_nconsts:start], list(args[start:])
    while (going := np.asarray(_run(cond_jaxpr, [*for_test, *carry])[0])).any():
        after = _run(body_jaxpr, [*for_body, *carry])
        # Under vmap, each member of the batch stops in its own time.
        masks = (going.reshape(going.shape + (1,) * (np.ndim(x) - going.ndim)) for x in carry)
        carry = after if going.all() else [*map(jnp.where, masks, after, carry)]
    return carry


def _scan(
    *args: Tensor, jaxpr: Any, length: int, reverse: bool, num_consts: int, num_carry: int, **_: Any
) -> list[Tensor]:
    start = num_consts + num_carry
    fixed, carry, rows = args[:num_consts], list(args[num_consts:start]), {}
    if not length:
        return [*carry, *(jnp.zeros((0, *y.shape), y.dtype) for y in jaxpr.out_avals[num_carry:])]
    for i in reversed(range(length)) if reverse else range(length):
        items = (lax.dynamic_index_in_dim(x, i, keepdims=False) for x in args[start:])
        results = _run(jaxpr, [*fixed, *carry, *items])
        carry, rows[i] = results[:num_carry], [lax.expand_dims(y, [0]) for y in results[num_carry:]]
    columns = zip(*(rows[i] for i in range(length)), strict=True)
    return [*carry, *(lax.concatenate(column, 0) for column in columns)]


def _linear_solve(*args: Tensor, const_lengths: Any, jaxprs: Any) -> list[Tensor]:
    start = const_lengths.matvec + const_lengths.vecmat
    for_solver = args[start : start + const_lengths.solve]
    return _run(jaxprs.solve, [*for_solver, *args[sum(const_lengths) :]])


CALLS = ("jit", "pjit", "checkpoint", "remat2", "eval_jaxpr")
OPENED: dict[str, Callable[..., list[Tensor]]] = {
    **dict.fromkeys(CALLS, _call),
    "cond": _cond,
    "while": _while,
    "scan": _scan,
    "custom_linear_solve": _linear_solve,
}

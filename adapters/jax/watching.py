"""Running a JAX function primitive by primitive, with the arrays that it holds as its sources."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import jax
from jax import numpy as jnp
from jax._src import core

from xgrad.adapter import Function, Tensor, Watched, Watcher

from .capture.control_flow import CALLS, OPENED

_PRODUCTS = ("dot_general", "conv_general_dilated", "ragged_dot_general")
_JAX_SOURCE = jax.__path__[0]


def _is_float(x: Any) -> bool:
    return bool(jnp.issubdtype(x.dtype, jnp.floating))


class _Showing(core.Trace):  # type: ignore[misc]
    """Opens each primitive that holds a program, and shows a watcher the results of the others."""

    def __init__(self, watcher: Watcher) -> None:
        super().__init__()
        self._watcher, self.is_random = watcher, False

    def stage_value(self, value: Any) -> Any:
        with core.eval_context():
            return core.eval_trace.stage_value(value)

    def process_call(self, primitive: Any, function: Any, args: Any, params: Any, /) -> Any:
        with core.set_current_trace(self):
            return function.call_wrapped(*args)

    def process_custom_jvp_call(
        self, primitive: Any, function: Any, jvp: Any, args: Any, /, **_: Any
    ) -> Any:
        return self.process_call(primitive, function, args, {})

    def process_custom_vjp_call(
        self, primitive: Any, function: Any, forward: Any, backward: Any, args: Any, /, **_: Any
    ) -> Any:
        return self.process_call(primitive, function, args, {})

    def process_primitive(self, primitive: Any, args: Any, params: Mapping[str, Any], /) -> Any:
        if primitive.name in OPENED:
            with core.set_current_trace(self):
                return OPENED[primitive.name](*args, **params)
        with core.eval_context():
            results = primitive.bind(*args, **params)
            for y in results if primitive.multiple_results else [results]:
                self.is_random |= primitive.name == "random_bits" and y.size > 1
                if _is_float(y) or primitive.name == "top_k":
                    self._watcher(y, product=primitive.name in _PRODUCTS)
        return results


def _inlined(program: Any, args: Sequence[Tensor], names: list[str]) -> list[Tensor]:
    """Run a jaxpr with its calls opened, so that a trace sees the constants inside them too.

    ``names`` gets the function and file of each call that ``jit`` would compile.
    """
    jaxpr, constants = getattr(program, "jaxpr", program), getattr(program, "consts", ())
    values = dict(zip([*jaxpr.constvars, *jaxpr.invars], [*constants, *args], strict=True))

    def read(variables: Sequence[Any]) -> list[Tensor]:
        return [one.val if isinstance(one, core.Literal) else values[one] for one in variables]

    for step in jaxpr.eqns:
        primitive, operands = step.primitive, read(step.invars)
        if primitive.name in CALLS:
            inner = step.params["jaxpr"]
            names += [inner.debug_info.func_src_info] if "jit" in primitive.name else []
            results = _inlined(inner, operands, names)
        else:
            results = primitive.bind(*operands, **primitive.get_bind_params(step.params))
            results = results if primitive.multiple_results else [results]
        values.update(zip(step.outvars, results, strict=True))
    return read(jaxpr.outvars)


def _of_sources(function: Function, inputs: Sequence[Tensor]) -> tuple[Function, list[Any], bool]:
    """Return a function of all the sources, those, and whether the user compiles a part of it."""
    closed, names = jax.make_jaxpr(function)(*inputs), list[str]()
    flat = jax.make_jaxpr(lambda *xs: _inlined(closed, xs, names))(*inputs)
    weights = {k: x for k, x in enumerate(flat.consts) if _is_float(x)}

    def whole(*sources: Tensor) -> list[Tensor]:
        given = dict(zip(weights, sources[len(inputs) :], strict=True))
        constants = (given.get(k, x) for k, x in enumerate(flat.consts))
        return list(core.eval_jaxpr(flat.jaxpr, [*constants], *sources[: len(inputs)]))

    sources = [*inputs, *map(jnp.asarray, weights.values())]
    return whole, sources, any(_JAX_SOURCE not in name for name in names)


def _gradients(
    whole: Function, sources: Sequence[Tensor], cotangents: Mapping[int, Tensor]
) -> list[Tensor]:
    def seeded(*xs: Tensor) -> list[Tensor]:
        return [y for k, y in enumerate(whole(*xs)) if k in cotangents]

    return list(jax.vjp(seeded, *sources)[1]([cotangents[k] for k in sorted(cotangents)]))


def watch(function: Function, inputs: Sequence[Tensor], watcher: Watcher) -> Watched:
    showing = _Showing(watcher)
    try:
        whole, sources, is_compiled = _of_sources(function, inputs)
    except jax.errors.ConcretizationTypeError:  # It branches on values, and hides its weights.
        whole, sources, is_compiled = function, [*inputs], False
    with core.set_current_trace(showing):
        outputs = whole(*sources)
    gradients: Callable[..., list[Tensor]] = functools.partial(_gradients, whole)

    def pullback(cotangents: Mapping[int, Tensor]) -> list[Tensor]:
        with core.set_current_trace(showing):
            return gradients(sources, cotangents)

    def unwatched() -> Watched:
        own = functools.partial(jax.jit(gradients) if is_compiled else gradients, sources)
        return Watched(
            outputs=function(*inputs), sources=sources, pullback=own, unwatched=unwatched
        )

    return Watched(
        outputs=outputs,
        sources=sources,
        pullback=pullback,
        is_random=showing.is_random,
        is_compiled=is_compiled,
        unwatched=unwatched,
    )

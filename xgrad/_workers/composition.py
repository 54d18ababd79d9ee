"""Running a program with a framework's primitives."""

from __future__ import annotations

import functools
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from .._dtypes import DTYPES, Array
from .._program.graph import Builder, Node, Program
from .._program.moves import MOVES, sources
from ..adapter import Adapter, Function, Tensor

_OWN_PRIMITIVES = frozenset({"reshape", "transpose", "concat", "permute"})


def _gathers(program: Program) -> dict[int, tuple[bool, Array | None]]:
    """Find the chains of moves that become one ``take``.

    For each link, say whether it is the first, and for the last give its sources.
    """
    nodes, links = program.nodes, dict[int, tuple[bool, Array | None]]()
    uses = Counter([*program.outputs, *(arg for node in nodes for arg in node.args)])
    for i, node in enumerate(nodes):
        if node.op not in MOVES or "held" in node.attrs:
            continue
        before = node.args[0]
        follows = len(node.args) == 1 and before in links and uses[before] == 1
        if follows or node.op not in _OWN_PRIMITIVES:
            places = sources(node, [nodes[arg].shape for arg in node.args])
            if follows:
                first, earlier = links[before]
                places, links[before] = np.append(0, np.ravel(earlier))[places], (first, None)  # type: ignore[arg-type]
            links[i] = not follows, places
    return links


def _with_plain_casts(program: Program) -> Program:
    """Drop the steps that spell out the rounding of each cast, which the framework does itself."""
    if not any(node.op == "quantize" for node in program.nodes):
        return program
    nodes = (replace(n, args=n.args[:1]) if n.op == "quantize" else n for n in program.nodes)
    return Builder(replace(program, nodes=tuple(nodes))).finish(program.outputs)


class Composition:
    """Half types are computed in float32, as fused kernels do, and rounded at the end.

    Every move other than a reshape, a transpose or a concatenation becomes a ``take``
    from a flat tensor, so that an adapter needs few primitives.
    """

    def __init__(self, adapter: Adapter, dtype: str) -> None:
        self._adapter, self._dtype, self._wide = adapter, dtype, DTYPES[dtype].accumulator.name
        self._special: dict[str, Callable[..., Any]] = {
            "input": lambda node, x: x,
            "item": lambda node, results: results[node.attrs["at"]],
            "reshape": lambda node, x: self._do("reshape", x, node.shape),
            "transpose": lambda node, x: self._do("transpose", x, node.attrs["axes"]),
            "concat": lambda node, *xs: self._do("concat", xs, node.attrs["axis"]),
            "sum": lambda node, x: self._do("sum", x, node.attrs["axes"]),
            "permute": lambda node, x, order: self._do(
                "permute", x, self._do("argsort", order) if node.attrs["inverse"] else order
            ),
            "equal": lambda node, a, b: self._mask("equal", a, b),
            "greater": lambda node, a, b: self._mask(
                "greater_equal" if node.attrs["inclusive"] else "greater", a, b
            ),
        }

    def function(self, program: Program, given: str) -> Function:
        """Return the program as a function of floats in the ``given`` dtype.

        Its tensors are made now, outside any trace.
        """
        body = self._body(program)

        def converted(x: Tensor) -> Tensor:
            return x if given == self._wide else self._do("cast", x, self._wide)

        return lambda *xs: [self._narrowed(y) for y in body(*map(converted, xs))]

    def _body(self, program: Program) -> Function:
        program = _with_plain_casts(program)
        gathers = _gathers(program)
        steps = [
            self._gather(node, *gathers[i]) if i in gathers else self._step(node)
            for i, node in enumerate(program.nodes)
        ]
        _ = program.last_uses  # Caching it takes a lock, which torch.compile cannot trace.
        return lambda *xs: program.run(xs, lambda index, node, operands: steps[index](*operands))

    def _step(self, node: Node) -> Callable[..., Any]:
        if "held" in node.attrs:
            return functools.partial(self._do, "detach")
        if node.op in self._special:
            return functools.partial(self._special[node.op], node)
        if node.op == "constant":
            constant = self._constant(node.attrs["value"])
            return lambda: constant
        if node.op in ("where", "scale"):
            return functools.partial(
                self._where if node.op == "where" else self._scale, self._constant(0)
            )
        if node.op == "logaddexp" and node.op not in self._adapter.primitives:
            return functools.partial(self._logaddexp, self._constant(0))
        if node.op == "quantize":
            self._adapter.tensor(np.zeros(1), node.attrs["dtype"])  # It may refuse that dtype.
            return lambda x: self._do("cast", self._do("cast", x, node.attrs["dtype"]), self._wide)
        if node.op == "call":
            return self._call(node)
        if node.op == "scatter":
            index = self._index(node.attrs["index"])
            return lambda x: self._do(
                "reshape", self._do("scatter", self._flat(x), index, node.size), node.shape
            )
        return functools.partial(self._do, node.op)

    def _do(self, primitive: str, *operands: Any) -> Tensor:
        if primitive not in self._adapter.primitives:
            raise NotImplementedError(f"the framework has no {primitive} to compose it from")
        return self._adapter.primitives[primitive](*operands)

    def _constant(self, value: Array | float) -> Tensor:
        return self._adapter.tensor(np.array(value, np.float64), self._wide)

    def _index(self, places: Array) -> Tensor:
        return self._adapter.tensor(np.array(places, np.int64).ravel(), "int64")

    def _widened(self, x: Tensor) -> Tensor:
        return x if self._wide == self._dtype else self._do("cast", x, self._wide)

    def _narrowed(self, x: Tensor) -> Tensor:
        return x if self._wide == self._dtype else self._do("cast", x, self._dtype)

    def _flat(self, x: Tensor) -> Tensor:
        return self._do("reshape", x, (-1,))

    def _mask(self, comparison: str, a: Tensor, b: Tensor) -> Tensor:
        return self._do("cast", self._do(comparison, a, b), self._wide)

    def _where(self, zero: Tensor, mask: Tensor, a: Tensor, b: Tensor) -> Tensor:
        return self._do("where", self._do("greater", mask, zero), a, b)

    def _scale(self, zero: Tensor, x: Tensor, factor: Tensor) -> Tensor:
        finite = self._do("equal", self._do("subtract", factor, factor), zero)
        tame = self._do("where", finite, factor, zero)
        return self._do("multiply", x, self._do("where", self._do("equal", x, zero), tame, factor))

    def _logaddexp(self, zero: Tensor, a: Tensor, b: Tensor) -> Tensor:
        """Selects, since ``maximum`` and ``abs`` would give a wrong slope where a equals b."""
        first = self._do("greater", a, b)
        high, low = self._do("where", first, a, b), self._do("where", first, b, a)
        finite = self._do("equal", self._do("subtract", high, high), zero)
        gap = self._do("where", finite, self._do("subtract", low, high), zero)
        return self._do("add", high, self._do("log1p", self._do("exp", gap)))

    def _gather(self, node: Node, first: bool, places: Array | None) -> Callable[..., Tensor]:
        """Return one link of a chain of moves. The first flattens, and the last takes."""

        def flat(*xs: Tensor) -> Tensor:
            parts = [self._flat(x) if first else x for x in xs]
            return self._do("concat", parts, 0) if len(parts) > 1 else parts[0]

        if places is None:
            return flat
        filled = not places.all()
        index, zero = self._index(places - (not filled)), self._constant(np.zeros(1))

        def gather(*xs: Tensor) -> Tensor:
            source = self._do("concat", [zero, flat(*xs)], 0) if filled else flat(*xs)
            return self._do("reshape", self._do("take", source, index), node.shape)

        return gather

    def _call(self, node: Node) -> Function:
        """Call another spec: natively, and in the dtype under test, where it is bound."""
        attrs, adapter = node.attrs, self._adapter
        if attrs["name"] not in adapter.bindings:
            return self._body(attrs["body"])
        others = {
            k: adapter.tensor(v, v.dtype.name) if isinstance(v, np.ndarray) else v
            for k, v in attrs["others"].items()
        }

        def call(*xs: Tensor) -> list[Tensor]:
            named = {**others, **dict(zip(attrs["operands"], map(self._narrowed, xs), strict=True))}
            by_position = [named.pop(name) for name in attrs["positional"]]
            result = adapter.bindings[attrs["name"]](*by_position, **named)
            return [
                self._widened(y)
                for y in (result if isinstance(result, (tuple, list)) else [result])
            ]

        return call

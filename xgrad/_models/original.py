"""The original model as one program, with the values at which its layers meet."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from functools import cached_property
from typing import Any

import numpy as np

from .._checks.models import Model
from .._dtypes import DTYPES, Array, Shape
from .._nests import leaves
from .._program.graph import Builder, Node, Program
from .._program.traced import Traced, lift, placeholder
from ..adapter import Tensor
from .calls import Call, is_float
from .routing import PortRouting

# Of a table with more elements, only the rows that are looked up are kept.
_LARGE_TABLE = 2**17
_ARGUMENT = "input of "


@dataclass(eq=False)
class Layer:
    """One call of a layer, which made the nodes from ``start`` up to ``end``.

    Its ``label`` is its name, with the number of the call if it is called again.
    """

    name: str
    type: str
    label: str
    parent: Layer | None
    start: int
    end: int = 0
    results: list[tuple[str, int]] = field(default_factory=list)

    @property
    def lineage(self) -> list[Layer]:
        """The model, and the layers within it down to this one."""
        return [*(self.parent.lineage if self.parent else ()), self]


def around(layers: Sequence[Layer]) -> Layer:
    """Return the innermost layer that holds some layers."""
    levels = zip(*(one.lineage for one in layers), strict=False)
    shared: list[Layer] = [level[0] for level in levels if len({*level}) == 1]
    return shared[-1]


class Role(Enum):
    INPUT = auto()
    WEIGHT = auto()
    BUFFER = auto()  # A float tensor that the model holds and does not train.
    INTERMEDIATE = auto()
    OUTPUT = auto()
    STATE = auto()  # The new value of a buffer.


@dataclass(frozen=True, eq=False)
class Value:
    """A node that is given, or that passes into or out of a layer.

    ``moves`` are the reshapes and transposes that give it the shape that the layer has for it.
    """

    name: str
    role: Role
    layer: Layer
    node: int
    shape: Shape
    moves: Sequence[Node] = ()

    @property
    def is_argument(self) -> bool:
        """Whether it is no layer's output, but is computed to be passed to one."""
        return self.name.startswith(_ARGUMENT)

    @property
    def is_given(self) -> bool:
        return self.role in (Role.INPUT, Role.WEIGHT, Role.BUFFER)


@dataclass(frozen=True)
class Given:
    """An input or weight. If it is a large table, the program takes only some ``rows`` of it."""

    whole: Array
    dtype: str
    first_use: int  # The first node that reads it.
    rows: Array | None = None

    @property
    def values(self) -> Array:
        return self.whole if self.rows is None else self.whole[self.rows]


@dataclass(frozen=True)
class Original:
    """A captured model.

    Attributes:
        values: What it is given, and then what it computes, in the order of execution.
        outputs: The float outputs, by their positions among all its outputs.
        owners: For each node, the innermost layer that computes it.
        has_decisions: Whether it takes indices from a sort of floats, as a router does.
        is_rerouted: Whether some of those are the port's, and not those of its own run.
    """

    program: Program
    values: Sequence[Value]
    given: dict[Value, Given]
    outputs: dict[int, Value]
    owners: Sequence[Layer]
    has_decisions: bool
    is_rerouted: bool

    @cached_property
    def at(self) -> dict[int, Value]:
        return {value.node: value for value in self.values}

    @property
    def model(self) -> Layer:
        return self.owners[-1].lineage[0]

    def steps(self, value: Value) -> tuple[list[int], list[Value]]:
        """Return the nodes that make a value, and the nearest values that they start from."""
        return self._steps[value]

    @cached_property
    def _steps(self) -> dict[Value, tuple[list[int], list[Value]]]:
        found = {}
        for value in self.values:
            seen, waiting = {value.node}, [value.node]
            while waiting:
                new = set(self.program.nodes[waiting.pop()].args) - seen
                seen |= new
                waiting += new - self.at.keys()
            starts = sorted(seen & self.at.keys() - {value.node})
            found[value] = sorted(seen.difference(starts)), [self.at[node] for node in starts]
        return found


def _unmoved(nodes: Sequence[Node], index: int) -> tuple[int, list[Node]]:
    """Return the node that another only rearranges, and the moves from that to this."""
    moves: list[Node] = []
    while (node := nodes[index]).op in ("reshape", "transpose", "broadcast"):
        if nodes[node.args[0]].size != node.size:
            break
        is_transpose = node.op == "transpose"
        moves.append(replace(node, op="reshape", attrs={}) if not is_transpose else node)
        index = node.args[0]
    return index, moves[::-1]


class _Capture:
    """Runs a model once, and notes where each layer starts and ends."""

    def __init__(self, model: Model, call: Call, choices: Sequence[Array], close: float) -> None:
        self._model, self._call, self._adapter = model, call, model.adapter
        self.builder, self.layers = Builder(), list[Layer]()
        self.recording = PortRouting(self.builder, choices, close)
        self._open: Layer | None = None
        self._calls = Counter[str]()
        self.outputs: list[tuple[int, str, int]] = []
        self.state: dict[str, int] = {}

    def _node(self, tensor: Tensor) -> int:
        return lift(self.builder, self.recording.array_of(tensor)).index

    def _enter(self, name: str, kind: str) -> None:
        self._calls[name] += 1
        label = name if self._calls[name] == 1 else f"{name}#{self._calls[name]}"
        self._open = Layer(name, kind, label, self._open, len(self.builder.nodes))
        self.layers.append(self._open)

    def _leave(self, result: Any) -> None:
        layer = self._open
        assert layer
        floats = [(k, y) for k, y in leaves(result, layer.label) if is_float(self._adapter, y)]
        layer.results = [(k if len(floats) > 1 else layer.label, self._node(y)) for k, y in floats]
        layer.end, self._open = len(self.builder.nodes), layer.parent

    def run(self, held: dict[str, Tensor]) -> None:
        model, adapter, count = self._model, self._adapter, len(self._call.floats)
        places = list[tuple[int, str]]()

        def function(*tensors: Tensor) -> list[Tensor]:
            lent = {
                name: adapter.as_state(x, held[name]) if name in model.state else x
                for name, x in zip(held, tensors[count:], strict=True)
            }
            args, kwargs = self._call.arguments([*map(adapter.copy, tensors[:count])])
            with adapter.hooking_layers(self._call.callee, self._enter, self._leave):
                result, state = model.call(lent, *args, **kwargs)
            self.state = {k: self._node(x) for k, x in state.items() if k in held}
            found = [(name, y) for name, y in leaves(result) if adapter.is_tensor(y)]
            floats = {k: y for k, (_, y) in enumerate(found) if is_float(adapter, y)}
            places.extend((k, found[k][0] if len(found) > 1 else "") for k in floats)
            return [*floats.values()]

        tensors = [*self._call.floats.values(), *held.values()]
        arrays = [placeholder(self.builder, tuple(x.shape)) for x in tensors]
        with np.errstate(all="ignore"):
            outputs = adapter.capture(function, tensors, arrays, self.recording)
        for (k, name), y in zip(places, outputs, strict=True):
            traced: Traced = lift(self.builder, y)
            copy = self.builder.add(Node("reshape", (traced.index,), traced.shape, {}))
            self.outputs.append((k, name, copy))


def _owners(layers: Sequence[Layer], count: int) -> list[Layer]:
    owners = [layers[0]] * count
    for layer in layers:  # A layer starts after the one that calls it.
        owners[layer.start : layer.end] = [layer] * (layer.end - layer.start)
    return owners


def _crossings(
    nodes: Sequence[Node], layers: Sequence[Layer], owners: Sequence[Layer]
) -> Iterator[tuple[str, int]]:
    """Yield the layers' outputs, the innermost first, and then what they take from outside."""
    for layer in sorted(layers[1:], key=lambda one: (one.end, -len(one.lineage))):
        yield from layer.results
    for index, node in enumerate(nodes):
        for arg in node.args:
            if entered := [one for one in owners[index].lineage[1:] if one.start > arg]:
                yield f"{_ARGUMENT}{entered[0].label}", arg


def _with_small_table(nodes: list[Node], table: int) -> Array | None:
    """If a table is only looked up, drop its other rows but one, and return those that stay."""
    shape = nodes[table].shape
    if len(shape) != 2 or math.prod(shape) < _LARGE_TABLE:
        return None
    views, lookups = {table}, []
    for index, node in enumerate(nodes):
        if views.intersection(node.args):
            if node.op == "take":
                lookups.append(index)
            elif node.op == "reshape" and (node.args[0] == table or "held" not in node.attrs):
                views.add(index)
            else:
                return None
    if not lookups or any("held" in nodes[nodes[k].args[0]].attrs for k in lookups):
        return None
    used = np.unique(np.concatenate([nodes[k].attrs["index"].ravel() // shape[1] for k in lookups]))
    # The rows beside those stay too, so that an offset in the indices can be recognised.
    rows = np.unique((used[:, None] + np.arange(-2, 3)).clip(0, shape[0] - 1))
    if 2 * len(rows) > shape[0]:
        return None
    rows = np.append(rows, np.setdiff1d(np.arange(shape[0]), rows)[0])
    nodes[table] = replace(nodes[table], shape=(len(rows), shape[1]))
    for k in lookups:
        row, column = np.divmod(nodes[k].attrs["index"], shape[1])
        index = np.searchsorted(rows[:-1], row) * shape[1] + column
        nodes[k] = replace(nodes[k], args=(table,), attrs={"index": index})
    return rows


def captured(model: Model, call: Call, choices: Sequence[Array], close: float) -> Original:
    """Return a model's program. For ``choices`` and ``close``, see ``PortRouting``."""
    adapter, capture = model.adapter, _Capture(model, call, choices, close)
    held = {k: x for k, x in {**model.parameters, **model.state}.items() if is_float(adapter, x)}
    capture.run(held)
    nodes, inputs, layers = capture.builder.nodes, capture.builder.inputs, capture.layers
    owners, values, given = _owners(layers, len(nodes)), dict[int, Value](), dict[Value, Given]()
    users = dict[int, int]()
    for index, node in enumerate(nodes):
        if _unmoved(nodes, index)[0] == index or owners[index].parent:
            for arg in node.args:
                users.setdefault(_unmoved(nodes, arg)[0], index)
    named = [*call.floats.items(), *held.items()]
    for k, (index, (name, x)) in enumerate(zip(inputs, named, strict=True)):
        role = Role.WEIGHT if name in model.parameters else Role.BUFFER
        role = Role.INPUT if k < len(call.floats) else role
        rows = None if role is Role.INPUT else _with_small_table(nodes, index)
        first_use = users.get(index, len(nodes) - 1)
        values[index] = Value(name, role, owners[first_use], index, nodes[index].shape)
        dtype = adapter.dtype_of(x)
        given[values[index]] = Given(
            adapter.numpy(x), dtype if dtype in DTYPES else "float32", first_use, rows
        )
    computed: list[bool] = []
    for node in nodes:
        computed.append(node.op == "input" or any(computed[arg] for arg in node.args))
    names = Counter[str]()

    def add(name: str, index: int, role: Role) -> None:
        node, moves = _unmoved(nodes, index)
        is_mask = nodes[node].op in ("greater", "equal", "winner", "argsort")
        if computed[node] and node not in values and nodes[node].size and not is_mask:
            names[name] += 1
            name = name if names[name] == 1 else f"{name} ({names[name]})"
            values[node] = Value(name, role, owners[node], node, nodes[index].shape, moves)

    for name, index in capture.state.items():
        add(name, index, Role.STATE)
    for name, index in _crossings(nodes, layers, owners):
        add(name, index, Role.INTERMEDIATE)
    outputs = {}
    for k, name, index in capture.outputs:
        outputs[k] = values[index] = Value(name, Role.OUTPUT, layers[0], index, nodes[index].shape)
    return Original(
        Program(tuple(nodes), tuple(inputs), ()),
        [values[index] for index in sorted(values)],
        given,
        outputs,
        owners,
        capture.recording.has_decisions and any(node.op == "argsort" for node in nodes),
        capture.recording.has_changed,
    )

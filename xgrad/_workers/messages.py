"""What passes between xgrad and a worker, and how."""

from __future__ import annotations

import io
import math
import pickle
import struct
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import IO, Any

import numpy as np

from .._dtypes import Array, Shape, is_real
from .._modes import Derivative, Mode
from .._program.graph import Program
from ..adapter import Options, Phrases
from .pickling import Pickled

HEADER = struct.Struct("<Q")
# A worker exits with this status if it lacks the memory to take in or send back a message.
NO_MEMORY = 112


@dataclass(frozen=True)
class UserCode:
    """A user's file as plain Python, and the name of its function for each op."""

    path: str
    source: str
    names: Mapping[str, str]


@dataclass(frozen=True)
class Start:
    """The first message. A ``confined`` worker may use only as many cores as it has threads.

    ``modules`` are the framework's own packages, the main one first.
    """

    adapter: str
    options: Options
    implementation: UserCode | None = None
    confined: bool = False
    modules: Sequence[str] = ()


@dataclass(frozen=True)
class Ready:
    version: str
    python: str
    devices: Mapping[str, str]
    settings: Mapping[str, str]
    bound: frozenset[str]
    phrases: Phrases | None = None


@dataclass(frozen=True)
class Member:
    """Other values for a call's arrays, which stand beside them in a batch."""

    arrays: Mapping[str, Array]
    cotangents: Sequence[Array]
    tangents: Sequence[Array]


@dataclass(frozen=True)
class Call:
    """One case in one mode. With a ``program``, it is composed and not called by name.

    A spec that is written in the framework comes as a ``function``, and has ``output_dtypes``.

    ``shapes`` are those of the outputs, which end with the ``state``. ``defaults``
    lets a user's function be spared the keywords that it need not know. Warm
    ``repeats`` are made only while the whole takes less than ``patience`` seconds. With a
    ``duration``, they go on for at least that long, and the last one is what is observed.
    A user's function may overwrite what ``in_place`` names, refuses a case by the exceptions
    that ``refuses`` names, and may get ``extra_calls``. The ``complex`` arguments come as pairs
    along a last axis, and so do the ``complex_outputs``. ``invariants`` are computed from the op's
    results. A user's function takes some inputs in ``sequences``, and if the op ``selects``, it may
    return indices after the outputs.

    Under the vectorising map, a batch has the case and the other ``members``. Once they are
    stacked, only the ``shared`` inputs lack the ``axis`` of members.
    """

    op: str
    arguments: Mapping[str, Any]
    positional: Sequence[str]
    dtype: str
    wrt: Sequence[str]
    shapes: Sequence[Shape]
    state: Sequence[str] = ()
    returns_indices: bool = False  # Then the last output has no derivative.
    converts: bool = False  # Whether the argument ``dtype`` names a dtype to convert to.
    defaults: Mapping[str, Any] = field(default_factory=dict)
    cotangents: Sequence[Array] = ()
    tangents: Sequence[Array] = ()
    layout: str = "contiguous"
    derivative: Derivative = Derivative.REVERSE
    device: str = "cpu"
    mode: Mode = Mode.EAGER
    program: Program | None = None
    function: Pickled | None = None
    output_dtypes: Sequence[str] = ()
    repeats: int = 0
    duration: float = 0.0
    patience: float = math.inf
    seed: int | None = None
    in_place: Sequence[str] = ()
    refuses: Sequence[str] = ()
    extra_calls: bool = False
    complex: Sequence[str] = ()
    complex_outputs: Sequence[int] = ()
    invariants: Program | None = None
    sequences: Mapping[str, Sequence[str]] = field(default_factory=dict)
    selects: bool = False
    members: Sequence[Member] = ()
    shared: Sequence[str] = ()
    axis: int = 0

    @property
    def differentiated(self) -> int:
        """How many outputs have a derivative."""
        return len(self.shapes) - len(self.state) - self.returns_indices

    @property
    def arrays(self) -> dict[str, Array]:
        return {k: v for k, v in self.arguments.items() if isinstance(v, np.ndarray)}

    @property
    def mapped(self) -> list[int | None]:
        """The axis of members in each input, cotangent and tangent of a stacked call."""
        seeds = len(self.cotangents) + len(self.tangents)
        return [None if name in self.shared else self.axis for name in self.arrays] + [0] * seeds

    def dtype_of(self, array: Array) -> str:
        return self.dtype if is_real(array) else array.dtype.name

    def dtype_of_output(self, k: int) -> str:
        return self.output_dtypes[k] if self.output_dtypes else self.dtype

    def layout_of(self, name: str) -> str:
        return "contiguous" if name in self.state else self.layout


@dataclass(frozen=True)
class Transcribe:
    """Write a call's forward pass to a file, as source. The answer says what stopped it."""

    call: Call
    path: str


@dataclass(frozen=True)
class RunScript:
    text: str


@dataclass(frozen=True)
class Ending:
    """How a script ended. ``got`` is its variable of that name, if that is an array.

    ``exception`` is the class of what was raised, or of what caused the failed assertion.
    """

    asserted: bool = False
    exception: str = ""
    got: Array | None = None


def _array(dtype: str, shape: Shape, data: bytes) -> Array:
    return np.frombuffer(data, dtype).reshape(shape)


class _Pickler(pickle.Pickler):
    """NumPy 2's own pickles do not load in NumPy 1."""

    def reducer_override(self, obj: Any) -> Any:
        if isinstance(obj, np.ndarray):
            return _array, (obj.dtype.str, obj.shape, obj.tobytes())
        if isinstance(obj, np.generic):
            return type(obj.item()), (obj.item(),)
        return NotImplemented


def encode(message: object) -> bytes:
    stream = io.BytesIO()
    _Pickler(stream, protocol=5).dump(message)
    return HEADER.pack(stream.tell()) + stream.getvalue()


def receive(stream: IO[bytes]) -> Any:
    """Return the next message, or raise EOFError if the other side has gone."""
    header = stream.read(HEADER.size)
    if len(header) == HEADER.size:
        (size,) = HEADER.unpack(header)
        if len(body := stream.read(size)) == size:
            return pickle.loads(body)
    raise EOFError

"""What is to be computed: the arrays, what to differentiate, and the form of each result."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from .._dtypes import DTYPES, Array, Dtype, Shape, coarsest
from .._modes import Derivative
from .._program.derivatives import differentiate
from .._program.graph import Program
from .._tensors import TensorId
from .evaluation import Precision, finite, norm

Loss = Callable[[Array, np.random.RandomState], Array]

# Two float64 runs are of one function if they differ by less than this share of their norm,
# plus, for results that cancel to zero, this share of the inputs' norm.
SAME_FUNCTION, _CANCELLED = 1e-6, 1e-10


@dataclass(frozen=True, eq=False, kw_only=True)
class Problem:
    """One call of a function. Its tensors are numbered: the outputs, then the derivatives.

    Attributes:
        inputs: The float inputs, held as float64.
        names: Their names.
        dtype: The coarsest precision whose rounding is allowed.
        outputs: The names of the outputs. The last ``state`` of them have no derivative.
        output_shapes: Their true shapes.
        wrt: Which of the inputs are differentiated.
        cotangents: One for each differentiated output, if the derivative takes them.
        tangents: One for each differentiated input, likewise.
        allowed_dtypes: For each tensor, the dtypes that it may have. By default, only ``dtype``.
        input_dtypes: The precision of each input. By default, ``dtype``.
        result_dtypes: That of each tensor, likewise. A cotangent has its output's.
        pairs: The names of the inputs and outputs that are complex numbers, along a last axis.
        has_stated_dtype: Whether the user said that every value may be rounded to ``dtype``.
        has_narrow_sums: Whether the backward pass may hold its plain sums in ``dtype``.
        generated: Whether xgrad drew the inputs, which may then overflow a right kernel.
        has_nonfinite_inputs: Whether xgrad put NaNs and infinities among the inputs.
    """

    inputs: Sequence[Array]
    names: Sequence[str]
    dtype: Dtype
    outputs: Sequence[TensorId]
    output_shapes: Sequence[Shape]
    state: int = 0
    derivative: Derivative = Derivative.NONE
    wrt: Sequence[int] = ()
    cotangents: Sequence[Array] = ()
    tangents: Sequence[Array] = ()
    allowed_dtypes: Sequence[Sequence[str]] = ()
    input_dtypes: Sequence[Dtype] = ()
    result_dtypes: Sequence[Dtype] = ()
    pairs: Collection[str] = ()
    has_stated_dtype: bool = False
    has_narrow_sums: bool = False
    generated: bool = False
    has_nonfinite_inputs: bool = False

    @property
    def primal(self) -> int:
        """The number of outputs, which is also the position of the first derivative."""
        return len(self.outputs)

    @property
    def differentiated(self) -> range:
        """The outputs that have derivatives."""
        return range(self.primal - self.state)

    @property
    def arrays(self) -> list[Array]:
        """The inputs of a program that ``differentiate`` gives."""
        return [*self.inputs, *self.cotangents, *self.tangents]

    @cached_property
    def _derivatives(self) -> list[tuple[str, Shape]]:
        if self.derivative.reverse:
            return [(self.names[k], self.inputs[k].shape) for k in self.wrt]
        outputs = self.differentiated if self.derivative.takes_tangents else ()
        return [(self.outputs[k].name, self.output_shapes[k]) for k in outputs]

    @cached_property
    def tensors(self) -> list[TensorId]:
        prefix = self.derivative.prefix
        return [*self.outputs, *(TensorId.of(prefix, name) for name, _ in self._derivatives)]

    @cached_property
    def shapes(self) -> list[Shape]:
        return [*self.output_shapes, *(shape for _, shape in self._derivatives)]

    @cached_property
    def has_nan(self) -> bool:
        return any(np.isnan(x).any() for x in self.arrays)

    def dtypes_of(self, k: int) -> Sequence[str]:
        return self.allowed_dtypes[k] if self.allowed_dtypes else [self.dtype.name]

    def is_complex(self, k: int) -> bool:
        return self.tensors[k].name in self.pairs

    def stored_in(self, k: int) -> Dtype:
        return self.result_dtypes[k] if self.result_dtypes else self.dtype

    @property
    def precision(self) -> Precision:
        if not self.input_dtypes:
            return Precision(self.dtype, narrow_after=self.primal if self.has_narrow_sums else 0)
        stored = map(self.stored_in, range(len(self.cotangents)))
        seeds = [self.dtype if one.is_float8 else one for one in stored]
        tangents = (self.input_dtypes[k] for k in self.wrt if self.tangents)
        return Precision(self.dtype, [*self.input_dtypes, *seeds, *tangents], self.result_dtypes)

    def with_outputs_in(self, names: Sequence[str]) -> Problem:
        """Allow the outputs the dtypes that a reference gives, where those are coarser.

        A reference that gives float8 has rounded its values already, so they get no more rounding.
        """
        outputs = [DTYPES[name] for name in names]
        dtype = coarsest([self.dtype.name, *(one.name for one in outputs if not one.is_float8)])
        quantizes = not self.dtype.is_float8 and any(one.is_float8 for one in outputs)
        if dtype.roundoff <= self.dtype.roundoff and not quantizes:
            return self
        exact = {"roundoff": dtype.roundoff, "tiny": dtype.tiny}
        stored = [replace(one, **exact) if one.is_float8 else one for one in outputs]  # type: ignore[arg-type]
        stored += map(self.stored_in, range(len(outputs), len(self.tensors)))
        return replace(
            self,
            dtype=dtype,
            allowed_dtypes=[[one.name, *self.dtypes_of(k)] for k, one in enumerate(stored)],
            input_dtypes=self.input_dtypes or [self.dtype] * len(self.inputs),
            result_dtypes=stored,
        )

    def converted_to(self, dtype: Dtype) -> Problem:
        """Return the problem of an op that first converts its inputs, whose values fit, to a dtype.

        Only gradients are converted back.
        """
        count = self.primal if self.derivative.reverse else len(self.tensors)
        stored = [dtype if k < count else self.dtype for k in range(len(self.tensors))]
        return replace(
            self,
            dtype=dtype,
            allowed_dtypes=[[one.name] for one in stored],
            input_dtypes=[dtype] * len(self.inputs),
            result_dtypes=[coarsest([one.name, dtype.name]) for one in stored],
        )

    def differentiate(self, forward: Program, derivative: Derivative | None = None) -> Program:
        """Return the program of all the tensors, given that of the outputs."""
        return differentiate(forward, derivative or self.derivative, self.wrt, self.differentiated)


def cotangents_of(
    loss: Loss, outputs: Sequence[Array], dtypes: Sequence[Dtype], random: np.random.RandomState
) -> list[Array]:
    """Return a loss's gradient in each output. A finite loss gives an infinite one no weight."""
    with np.errstate(all="ignore"):
        return [
            np.where(
                np.isinf(y), 0, finite(dtype.round(loss(np.asarray(finite(y), float), random)))
            )
            for y, dtype in zip(outputs, dtypes, strict=True)
        ]


def same_results(
    ours: Sequence[Array],
    theirs: Sequence[Array],
    inputs: Sequence[Array],
    share: float = SAME_FUNCTION,
) -> bool:
    """Say whether two runs on the same inputs computed the same function."""
    floor = _CANCELLED * max((norm(finite(x)) for x in inputs), default=0)
    with np.errstate(all="ignore"):
        return len(ours) == len(theirs) and all(
            a.shape == b.shape and norm(a - b) <= share * max(norm(a), norm(b)) + floor
            for a, b in zip(map(finite, ours), map(finite, theirs), strict=True)
        )

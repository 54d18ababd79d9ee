"""A function of complex tensors as one of real tensors, which have the two parts on a last axis.

Each framework differentiates that conversion too, so its way to conjugate gradients drops out.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from .._dtypes import complex_name
from .._errors import UsageError
from .._modes import NUMPY
from .._nests import leaves, rebuilt
from .._oracle.judgement import Judgement
from .._oracle.problem import Problem
from .._oracle.verdicts import Verdict
from .._program import numpy_complex
from .._reasons import Reason
from .._tensors import OUTPUT, TensorId
from . import frameworks
from .calls import Arguments, WithState


class FoundComplex(UsageError):
    """A complex tensor has come up where a real one was expected."""


def is_complex(value: Any) -> bool:
    return hasattr(value, "shape") and "complex" in str(getattr(value, "dtype", ""))


def _converted(name: str, x: Any) -> Any:
    """Apply "from_pairs" or "as_pairs" in the tensor's own framework."""
    if (framework := frameworks.framework_of(x)) in (None, NUMPY):
        return getattr(numpy_complex, name)(x)
    return frameworks.adapter_named(str(framework)).primitives[name](x)


class Pairing:
    """The arguments of a check, with pairs for the complex ones.

    Attributes:
        names: Those of the inputs, and of the outputs so far, that are complex.
    """

    def __init__(self, arguments: Arguments) -> None:
        given = [*arguments.leaves()]
        self._places = {k for k, (_, x) in enumerate(given) if is_complex(x)}
        self.names = {given[k][0] for k in self._places}
        values = [_converted("as_pairs", x) if is_complex(x) else x for _, x in given]
        positional, keywords = rebuilt((arguments.positional, dict(arguments.keywords)), values)
        self.arguments = replace(arguments, positional=positional, keywords=keywords)

        self._kinds: list[dict[TensorId, bool]] = []

    def function(self, function: Callable[..., Any]) -> Callable[..., Any]:
        """Return a function on pairs. The first is the one under test, the second its reference."""
        kinds: dict[TensorId, bool] = {}
        self._kinds.append(kinds)

        def paired(name: str, y: Any) -> Any:
            if is_complex(y) or "float" in str(getattr(y, "dtype", "")):
                kinds[TensorId.of(OUTPUT, name)] = is_complex(y)
            if not is_complex(y):
                return y
            self.names.add(TensorId.of(OUTPUT, name).name)
            return _converted("as_pairs", y)

        @functools.wraps(function, updated=())
        def on_pairs(*args: Any, **kwargs: Any) -> Any:
            given = enumerate(x for _, x in leaves((args, kwargs)))
            values = [_converted("from_pairs", x) if k in self._places else x for k, x in given]
            args, kwargs = rebuilt((args, kwargs), values)
            result, state = WithState.parts(function(*args, **kwargs))
            result = rebuilt(result, [paired(name, y) for name, y in leaves(result)])
            return WithState(result, state) if state else result

        return on_pairs

    def with_kinds_judged(self, problem: Problem, found: Sequence[Judgement]) -> list[Judgement]:
        """Fail each output that is real where the reference's is complex, or the reverse."""
        ours, theirs, judged = self._kinds[0], self._kinds[-1], list(found)
        if len(ours) != len(theirs) or list(ours) != list(problem.outputs):
            return judged
        due = [theirs[name] for name in ours] if ours.keys() == theirs.keys() else theirs.values()
        for k, (got, expected) in enumerate(zip(ours.values(), due, strict=True)):
            if got != expected:
                real = problem.dtypes_of(k)[0]
                names = real, complex_name(real)
                judged[k] = Judgement(Verdict.MISMATCH, Reason.DTYPE, (names[got], names[expected]))
        return judged

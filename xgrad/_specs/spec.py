"""An op, specified once."""

from __future__ import annotations

import contextlib
import copy
import dataclasses
import functools
import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextvars import ContextVar
from typing import Any

from .._dtypes import Dtype
from .._errors import UsageError, choose
from .._program.traced import Traced
from .families import FAMILIES
from .formulas import Formula
from .inputs import Declared, Example, Input, Real, Shape, Variant
from .losses import LOSS_ALIASES, LOSSES
from .shapes import names_in

_checked_dtype: ContextVar[Dtype | None] = ContextVar("checked_dtype", default=None)


@contextlib.contextmanager
def implying(dtype: Dtype | None) -> Iterator[None]:
    """Let specs take their implied parameters from a dtype, although they are run in float64."""
    token = _checked_dtype.set(dtype)
    try:
        yield
    finally:
        _checked_dtype.reset(token)


class Spec:
    """A function with its declaration. Calling it calls the function.

    Only ``name`` and the call are public; :func:`spec` makes one.

    ``variants`` are copies that have other inputs, parameters and sizes, and whose ``variant``
    counts from 1. ``added`` holds the defaults of the arguments that only they declare. While such
    an argument has its default, it is left out of a case's id and of the call.
    """

    def __init__(
        self,
        function: Callable[..., Any],
        *,
        name: str,
        inputs: Mapping[str, Declared],
        params: Mapping[str, Sequence[Any] | Shape],
        sizes: Mapping[str, int | Sequence[int]],
        outputs: Sequence[str],
        state: Sequence[str],
        loss: str,
        examples: Sequence[Example],
        workloads: Sequence[Example],
        spellings: Sequence[Callable[..., Any]],
        backend: str | None = None,
        variants: Sequence[Variant] = (),
        empty: Sequence[str] = (),
        scalar: bool = False,
        complex: bool = False,
        invariants: Callable[..., Any] | None = None,
        implied: Mapping[str, Callable[[Any], Any]] | None = None,
        selected: Callable[..., Any] | None = None,
        sequences: Mapping[str, Sequence[str]] | None = None,
    ) -> None:
        functools.update_wrapper(self, function)
        self.function, self.name, self.takes_complex = function, name, complex
        self.invariants, self.selected = invariants, selected
        self.sizes, self.outputs, self.state = dict(sizes), _names(outputs), _names(state)
        self.spellings = tuple(spellings)
        self.summary = (inspect.getdoc(function) or "").partition("\n")[0]
        self.signature = inspect.signature(function)
        arguments = self.signature.parameters
        self.positional = tuple(k for k, p in arguments.items() if p.kind != p.KEYWORD_ONLY)
        self.defaults = {k: p.default for k, p in arguments.items() if p.default is not p.empty}
        self.scalar, self.variants, self.families = scalar, tuple[Spec, ...](), tuple[str, ...]()
        self.variant = 0
        try:
            self._declare(inputs, params)
            self.formula = Formula(self, backend)
            self.loss = choose("loss", str(loss), LOSSES, LOSS_ALIASES)
            self.implied = {
                choose("parameter", k, self.params): v for k, v in (implied or {}).items()
            }
            self.sequences = {
                name: tuple(choose("input", k, self.inputs) for k in _names(members))
                for name, members in (sequences or {}).items()
            }
            self.examples = tuple(map(self._checked, examples))
            self.workloads = tuple(map(self._checked, workloads))
            axes = names_in(str(one.shape) for form in self.forms for one in form.values())
            self.empty = tuple(choose("axis", k, axes) for k in _names(empty))
            if not all(isinstance(one, Variant) for one in variants):
                raise UsageError("variants= takes a list of xgrad.Variant")
            named = {k for one in variants for k in (*one.inputs, *one.params)}
            self.added = {k: v for k, v in self.defaults.items() if k in named - {*inputs, *params}}
            self._always_inputs = {*inputs} - {k for one in variants for k in one.params}
            self.variants = tuple(
                self._varied(k, one, inputs, params) for k, one in enumerate(variants, 1)
            )
        except UsageError as error:
            raise UsageError(f"spec {name}: {error}") from None

    def _declare(self, inputs: Mapping[str, Declared], params: Mapping[str, Any]) -> None:
        self._check_names(inputs, params)
        arguments = self.signature.parameters
        self.inputs = tuple(k for k in arguments if k in inputs)
        self.shape_params = tuple(k for k, v in params.items() if isinstance(v, Shape))
        self.params = {
            k: _levels(k, params.get(k, [self.defaults.get(k)]))
            for k in arguments
            if k not in inputs and k not in self.shape_params
        }
        shaped = {k: _as_input(v) for k, v in params.items() if isinstance(v, Shape)}
        self.forms = _forms({**{k: inputs[k] for k in self.inputs}, **shaped})

    def _varied(
        self, number: int, variant: Variant, inputs: Mapping[str, Any], params: Mapping[str, Any]
    ) -> Spec:
        other = copy.copy(self)
        other._declare(
            {k: v for k, v in {**inputs, **variant.inputs}.items() if k not in variant.params},
            {k: v for k, v in {**params, **variant.params}.items() if k not in variant.inputs},
        )
        other.sizes = {**self.sizes, **variant.sizes}
        other.families = tuple(choose("family", k, FAMILIES) for k in _names(variant.families))
        other.examples = other.workloads = other.empty = ()
        other.scalar, other.variant = False, number
        return other

    @property
    def declarations(self) -> tuple[Spec, ...]:
        return self, *self.variants

    def stated(self, arguments: Mapping[str, Any]) -> dict[str, Any]:
        """Return some arguments without the added ones that have their defaults."""
        idle = {k: (type(v), v) for k, v in self.added.items()}
        return {k: v for k, v in arguments.items() if k not in idle or (type(v), v) != idle[k]}

    def _check_names(self, inputs: Mapping[str, Any], params: Mapping[str, Any]) -> None:
        arguments = self.signature.parameters
        if any(p.kind in (p.VAR_POSITIONAL, p.VAR_KEYWORD) for p in arguments.values()):
            raise UsageError("name each argument; *args and **kwargs cannot be generated")
        if not inputs:
            raise UsageError("declare at least one input")
        for kind, names, choices in (
            ("argument", [*inputs, *params], arguments),
            ("input", self.state, inputs),
        ):
            for name in names:
                if choose(kind, name, choices) != name:
                    raise UsageError(f"{name!r} is spelled otherwise in the function")
        for name in arguments:
            if name not in {*inputs, *params, *self.defaults}:
                raise UsageError(f"{name!r} has no default: list it in inputs= or params=")

    def _checked(self, example: Example) -> Example:
        """Return an example with its names checked, so that a misspelt one is not ignored."""
        if not isinstance(example, Example):
            raise UsageError(f"an example is an xgrad.Example, not {example!r}")
        params = [name for name in self.signature.parameters if name not in self.inputs]
        try:
            return dataclasses.replace(
                example,
                shapes={choose("input", k, self.inputs): v for k, v in example.shapes.items()},
                params={choose("parameter", k, params): v for k, v in example.params.items()},
                loss=choose("loss", example.loss, LOSSES, LOSS_ALIASES),
                family=choose("family", example.family, FAMILIES),
            )
        except UsageError as error:
            raise UsageError(f"example {example.name!r}: {error}") from None

    def optional(self, name: str) -> bool:
        """Say whether an input is also tried absent. A variant's own inputs are always given."""
        return name in self._always_inputs and self.defaults.get(name, ...) is None

    def output_names(self, count: int) -> tuple[str, ...]:
        """Name the results of one call; a case may give only the first few."""
        names = [*self.outputs, *map(str, range(len(self.outputs), count))][:count]
        if count == 1 and not self.outputs:
            return ("output",)
        return tuple(name if name == "output" else f"output:{name}" for name in names)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if self.implied and (dtype := _checked_dtype.get()):
            bound = self.signature.bind(*args, **kwargs)
            bound.apply_defaults()
            for name, rule in self.implied.items():
                if bound.arguments[name] is None:
                    bound.arguments[name] = rule(dtype.finfo)
            args, kwargs = bound.args, bound.kwargs
        traced = [v for v in (*args, *kwargs.values()) if isinstance(v, Traced)]
        if not traced:
            return self.function(*args, **kwargs)
        from .._program.trace import record_call
        from .registry import binds_natively
        from .spellings import record_spellings

        builder, bound = traced[0].builder, self.signature.bind(*args, **kwargs)
        bound.apply_defaults()
        stated = self.stated(bound.arguments)
        # A spec of the user's may only share its name with the frameworks' op.
        if builder.keep_calls and binds_natively(self) and self.added.keys().isdisjoint(stated):
            by_position = {k: bound.arguments[k] for k in self.positional}
            return record_call(self.name, self.function, by_position | stated, self.positional)
        spellings = () if builder.keep_calls else self.spellings
        return record_spellings(builder, self.function, spellings, bound.arguments)

    def __repr__(self) -> str:
        return f"<xgrad.spec {self.name}>"


def _names(names: Sequence[str]) -> tuple[str, ...]:
    return (names,) if isinstance(names, str) else tuple(names)


def _levels(name: str, values: Any) -> tuple[Any, ...]:
    if not isinstance(values, (list, tuple, range)) or not values:
        raise UsageError(f"params[{name!r}] must be a list of the values to try")
    return tuple(tuple(v) if isinstance(v, list) else v for v in values)


def _as_input(shape: Shape) -> Input:
    return Input(shape.pattern)


def _alternatives(name: str, declared: Declared | None) -> list[Input | None]:
    if declared is None:
        return [None]
    if isinstance(declared, str):
        return [Real(declared)]
    if isinstance(declared, Input):
        patterns = [declared.shape] if isinstance(declared.shape, str) else declared.shape
        return [dataclasses.replace(declared, shape=pattern) for pattern in patterns]
    if not isinstance(declared, (list, tuple)):
        raise UsageError(f'inputs[{name!r}] must be a pattern such as "n d", not {declared!r}')
    return [one for item in declared for one in _alternatives(name, item)]


def _forms(declared: Mapping[str, Declared]) -> tuple[dict[str, Input], ...]:
    """Return the op's forms: form k has each input's k-th pattern, or its only one."""
    columns = {name: _alternatives(name, value) for name, value in declared.items()}
    count = max(map(len, columns.values()))
    for name, column in columns.items():
        if len(column) not in (1, count):
            raise UsageError(f"{name!r} has {len(column)} forms where another input has {count}")
    return tuple(
        {name: one for name, column in columns.items() if (one := column[k % len(column)])}
        for k in range(count)
    )


def spec(
    *,
    inputs: Mapping[str, Declared],
    params: Mapping[str, Sequence[Any] | Shape] | None = None,
    sizes: Mapping[str, int | Sequence[int]] | None = None,
    outputs: Sequence[str] = (),
    state: Sequence[str] = (),
    loss: str = "random",
    examples: Sequence[Example] = (),
    workloads: Sequence[Example] = (),
    spellings: Sequence[Callable[..., Any]] = (),
    name: str | None = None,
    backend: str | None = None,
    variants: Sequence[Variant] = (),
    empty: Sequence[str] = (),
    scalar: bool = False,
    complex: bool = False,
    invariants: Callable[..., Any] | None = None,
    implied: Mapping[str, Callable[[Any], Any]] | None = None,
    selected: Callable[..., Any] | None = None,
    sequences: Mapping[str, Sequence[str]] | None = None,
) -> Callable[[Callable[..., Any]], Spec]:
    """Declare a function in NumPy, PyTorch or ``jax.numpy`` as an op.

    Args:
        inputs: Each tensor's shape pattern, or a ``Real``, ``Index`` or ``Mask``. An
            input whose default is ``None`` is tried with and without.
        params: The values to try for each other argument.
        sizes: For a name in the patterns, its usual size, or a list of the only sizes
            to try. Other sizes are chosen, and stretched, by xgrad.
        outputs: The names of the results, where there are several.
        state: The inputs that the op updates in place. The function returns their new
            values last, under the same names.
        loss: What generated cases differentiate through.
        examples: Named cases that always run.
        workloads: The cases that ``xgrad bench`` times. Without any, it enlarges one.
        spellings: Other standard algorithms for the op, with the same signature. The
            budget also covers their rounding, wherever the op is called. Rows name them
            after their functions.
        name: The op's name, if not the function's.
        backend: What the function is written in, if xgrad cannot tell that. A NumPy spec runs
            on every backend. Another runs on its own, and is the reference for your functions.
        variants: Other ways to call the op, each with a few cases.
        empty: The names of the axes that are also tried with no elements.
        scalar: Whether the op is also tried on inputs without axes.
        complex: Whether the formula also holds for complex inputs. Only a NumPy spec's may.
        invariants: For an op whose results are not unique, a NumPy function of those that gives
            what every right answer has in common. That is judged in their place.
        implied: For a parameter, what ``None`` stands for, given the ``finfo`` of the dtype.
        selected: For an op whose kernels may also return indices, a NumPy function of those and
            of the op's arguments that gives the values which they select.
        sequences: The arguments that your functions take as a sequence of tensors, each with the
            inputs that it holds. A single input gives its rows.
    """

    def declare(function: Callable[..., Any]) -> Spec:
        return Spec(
            function,
            name=name or function.__name__,
            inputs=inputs,
            params=params or {},
            sizes=sizes or {},
            outputs=outputs,
            state=state,
            loss=loss,
            examples=examples,
            workloads=workloads,
            spellings=spellings,
            backend=backend,
            variants=variants,
            empty=empty,
            scalar=scalar,
            implied=implied,
            complex=complex,
            invariants=invariants,
            selected=selected,
            sequences=sequences,
        )

    return declare

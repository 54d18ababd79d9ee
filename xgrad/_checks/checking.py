"""``xgrad.check``."""

from __future__ import annotations

import functools
import math
import numbers
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from .._dtypes import Array, Dtype
from .._engine.request import PathLike
from .._errors import UsageError, choose
from .._exits import exits_refused
from .._explain.failing_case import FailingCase
from .._modes import NUMPY, Derivative
from .._nests import argument_names, leaves
from .._observation import Observation
from .._oracle.approximation import Approximate, statistically
from .._oracle.judge import judge, values_in
from .._oracle.judgement import Judgement
from .._oracle.problem import cotangents_of
from .._oracle.verdicts import Verdict
from .._reasons import Reason
from .._results.writer import Destination
from .._run import Run
from .._specs.losses import LOSS_ALIASES, LOSSES
from .._specs.spec import Spec
from . import frameworks, models
from .explanations import explanations
from .function_under_test import Arguments, Cotangents, FunctionUnderTest
from .precisions import precision_named, with_dtypes, with_dtypes_judged
from .randomness import frozen, make_repeatable
from .references import Chosen, choose_reference, refuse_two_meanings
from .rows import CheckInfo, record

Model = tuple[dict[str, Any], Callable[..., Any]]
_DERIVATIVES = (str(Derivative.REVERSE), str(Derivative.NONE))


def check(
    fn: Any,
    /,
    *inputs: Any,
    reference: Callable[..., Any] | None = None,
    reference_backend: str | None = None,
    kwargs: Mapping[str, Any] | None = None,
    constant: str | Sequence[str] = (),
    derivative: str = "reverse",
    loss: str | Callable[[Any], Any] = "random",
    burn_in: int = 0,
    rate: float = 0.01,
    precision: Any = None,
    approximate: Approximate | None = None,
    seed: int = 0,
    strict: bool = False,
    out: PathLike | None = None,
    overwrite: bool = False,
) -> Run:
    """Judge a function's outputs, and its gradients for every float tensor of its inputs.

    It runs in this process and in the inputs' dtype, on copies, and leaves tensors,
    gradients and random state as they were. What the function itself raises is raised.

    Args:
        fn: A function of PyTorch, JAX, TensorFlow or MXNet tensors; a ``torch.nn.Module``,
            Keras model or Gluon block; or a NumPy function that returns
            ``output, backward``.
        inputs: Its arguments. They and its result may be nested; what is not a float
            tensor is passed through.
        reference: The same function in NumPy or in a framework. Without one, only the
            gradients are judged, by finite differences. For a model, it first gets a
            dictionary of the parameters.
        reference_backend: The reference's framework, if xgrad cannot tell it.
        kwargs: Keyword arguments for both.
        constant: The names, as the result gives them, of float tensors that are not to
            be differentiated. A container's name covers all that it holds.
        derivative: "reverse", or "none" to judge the outputs alone, against a reference.
            That is implied when there is no float tensor to differentiate.
        loss: A function from the result to the loss, which is then the judged output; or
            one of "random", "ones", "l2", "l1" and "cross_entropy".
        burn_in: Steps of gradient descent to take first, on a model's parameters or else
            on the first argument.
        rate: Their learning rate.
        precision: The dtype that the function computes in, if that is coarser than its
            inputs', as under autocast; or "tf32".
        approximate: Limits under which to judge statistically, against the reference.
        seed: Picks the cotangent and the directions.
        strict: Whether warnings also make ``ok`` false.
        out: A folder for the tables and the report.
        overwrite: Whether to replace a run that is in that folder.

    Raises:
        UsageError: For bad input.
    """
    _validate(fn, reference, loss, approximate, burn_in, rate, seed)
    folder = None if out is None else Path(out)
    if destination := Destination(folder, overwrite) if folder else None:
        destination.check()
    keywords = dict(kwargs or {})
    owner = frameworks.framework_of(fn)
    model = _functional(owner, fn) if owner else None
    given = [x for _, x in leaves((inputs, keywords))]
    framework = frameworks.common_framework([fn, *given] if model else given)
    adapter = frameworks.adapter_named(framework)
    named = reference_backend and frameworks.backend_named(reference_backend).name
    with exits_refused(), frozen(map(frameworks.adapter_named, frameworks.imported())) as rewind:
        function, arguments = _as_function(fn, model, inputs, keywords)
        if callable(loss):
            function = models.with_loss(function, loss)
        tested = FunctionUnderTest(
            adapter,
            function,
            arguments,
            rewind,
            [constant] if isinstance(constant, str) else constant,
            choose("derivative", str(derivative), _DERIVATIVES) != Derivative.NONE,
        )
        if not tested.differentiable and (reference is None or burn_in):
            raise UsageError(
                "with no derivative to take, "
                + ("there is no burn-in" if burn_in else "only a reference= can judge the outputs")
            )
        name = "ones" if callable(loss) else choose("loss", loss, LOSSES, LOSS_ALIASES)
        cotangents = _cotangents(name, seed)
        first = sum(at < len([*leaves(arguments.positional[:1])]) for at in tested.slots)
        tested.inputs = list(models.burnt_in(tested, first, cotangents, burn_in, rate))
        if reference is None or burn_in:
            make_repeatable(tested, seed)
        random = np.random.RandomState([seed % 2**32, 1])
        stated = precision_named(precision) if precision else None

        def run(
            inputs: Sequence[Array], cotangents: Cotangents, candidates: Sequence[str]
        ) -> tuple[Observation, Chosen, FailingCase]:
            problem, observation = tested.run(inputs, cotangents)
            problem = with_dtypes(problem, observation, tested, stated, isinstance(reference, Spec))
            chosen = choose_reference(tested, problem, observation, reference, candidates, random)
            actual = values_in(chosen.reference.problem, observation)
            return observation, chosen, FailingCase(chosen.reference, actual, chosen.variants)

        if reference is not None and not named and adapter.shadows_numpy:
            refuse_two_meanings(tested, reference, framework)
        candidates = (
            [named] if named else [*dict.fromkeys([NUMPY, framework, *frameworks.imported()])]
        )
        observation, chosen, case = run(tested.inputs, cotangents, candidates)
        if true := _true_outputs_if_lost(case):
            observation, chosen, case = run(
                tested.inputs, lambda _, dtypes: cotangents(true, dtypes), [chosen.framework]
            )
        judgements = judge(chosen.reference, observation)
        if approximate:
            judgements, causes = _approximated(judgements, case.problem.primal, approximate), {}
        else:
            causes = explanations(
                tested, case, judgements, lambda xs, gs: run(xs, gs, [chosen.framework])[2]
            )
    notes = [chosen.note] if chosen.note else []
    if tested.unjudged:
        notes.append(f"only floats are judged, and not {', '.join(tested.unjudged)}")
    judgements = with_dtypes_judged(judgements, observation, chosen, stated)
    dtype = case.problem.dtypes_of(0)[0]
    info = CheckInfo(_name(fn), framework, dtype, name, seed, strict, notes)
    data = record(info, tested, chosen.reference, observation, judgements, causes, destination)
    return Run(data, folder)


def _true_outputs_if_lost(case: FailingCase) -> Sequence[Array]:
    """Return the true outputs if the function's own are wrongly infinite, and so had no weight."""
    true = case.reference.values[: case.problem.primal] if case.problem.cotangents else ()
    pairs = [(case.actual[k], y) for k, y in enumerate(true) if k in case.actual]
    lost = len(pairs) == len(true) and any((np.isinf(a) & ~np.isinf(y)).any() for a, y in pairs)
    return true if lost else ()


def _validate(
    fn: Any, reference: Any, loss: Any, approximate: Any, burn_in: Any, rate: Any, seed: Any
) -> None:
    for name, value in (("fn", fn), ("reference", len if reference is None else reference)):
        if not callable(value):
            raise UsageError(f"{name} must be a function, not {type(value).__name__}")
    if not (callable(loss) or isinstance(loss, str)):
        raise UsageError(f"loss must be a function or one of {', '.join(LOSSES)}, not {loss!r}")
    if not isinstance(approximate, (Approximate, type(None))):
        raise UsageError("approximate takes limits, as in xgrad.Approximate(median=0.05)")
    if approximate and reference is None:
        raise UsageError("an approximate function is judged against an exact reference; give one")
    if not (isinstance(rate, numbers.Real) and math.isfinite(rate)):
        raise UsageError(f"rate must be a number, not {rate!r}")
    for name, value in (("burn_in", burn_in), ("seed", seed)):
        if not (hasattr(value, "__index__") and 0 <= value < 2**63):
            raise UsageError(f"{name} must be a whole number from 0 up, not {value!r}")


def _functional(framework: str, fn: Any) -> Model | None:
    try:
        return frameworks.adapter_named(framework).functional(fn)
    except ValueError as error:
        raise UsageError(f"cannot check {_name(fn)}: {error}") from None


def _name(fn: Any) -> str:
    while isinstance(fn, functools.partial):
        fn = fn.func
    owner = getattr(fn, "__self__", None)
    named = owner if isinstance(owner, type) else fn  # As in MyFunction.apply.
    return str(getattr(named, "__name__", type(fn).__name__)).strip("<>")


def _as_function(
    fn: Any, model: Model | None, inputs: tuple[Any, ...], keywords: dict[str, Any]
) -> tuple[Callable[..., Any], Arguments]:
    if not model:
        return fn, Arguments(inputs, keywords, argument_names(fn, len(inputs)))
    parameters, function = model
    names = argument_names(getattr(fn, "forward", None) or getattr(fn, "call", fn), len(inputs))
    return function, Arguments((parameters, *inputs), keywords, ["", *names])


def _cotangents(loss: str, seed: int) -> Cotangents:
    def cotangents(outputs: Sequence[Array], dtypes: Sequence[Dtype]) -> list[Array]:
        random = np.random.RandomState([seed % 2**32, 0x5EED])  # Not a stream that made the inputs.
        return cotangents_of(LOSSES[loss], outputs, dtypes, random)

    return cotangents


def _approximated(found: Sequence[Judgement], outputs: int, limits: Approximate) -> list[Judgement]:
    unknown = Judgement(Verdict.INCONCLUSIVE, Reason.NO_STATISTICS)
    # A gradient that finite differences judged has figures, but no true values to compare with.
    return [
        unknown
        if not one.comparison and not math.isnan(one.error)
        else statistically(limits, one, k >= outputs)
        for k, one in enumerate(found)
    ]

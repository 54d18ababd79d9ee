"""``xgrad.check``."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from .._causes.sample import Sample, untraced
from .._dtypes import DTYPE_ALIASES, DTYPES, Array, Dtype, shape_text
from .._errors import UsageError, choose, describe
from .._nests import leaves
from .._oracle.approximation import Approximate, statistically
from .._oracle.evaluation import finite
from .._oracle.judge import Judgement
from .._oracle.verdicts import FAILURES, Verdict
from .._run import Run
from .._runs.keeping import Destination
from .._runs.request import PathLike, name_of
from .._specs.losses import LOSS_ALIASES, LOSSES
from .._workers.discovery import NUMPY
from . import frameworks, models, references
from .alone import judge_alone
from .explaining import Sampler, explanations
from .ports import Port
from .randomness import frozen
from .references import Situation
from .rows import Heading, record
from .specimen import Arguments, Cotangents, Pass, Specimen, argument_names

Model = tuple[dict[str, Any], Callable[..., Any]]


def check(
    fn: Any,
    /,
    *inputs: Any,
    reference: Callable[..., Any] | None = None,
    reference_backend: str | None = None,
    kwargs: Mapping[str, Any] | None = None,
    constant: str | Sequence[str] = (),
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
        reference_backend: The reference's framework, if xgrad does not find it.
        kwargs: Keyword arguments for both.
        constant: The names, as the result gives them, of float tensors that are not to
            be differentiated. A container's name covers all that it holds.
        loss: A function from the result to the loss, which is then the judged output; or
            one of "random", "ones", "l2", "l1" and "cross_entropy".
        burn_in: Steps of gradient descent to take first, on a model's parameters or else
            on the first argument.
        rate: Their learning rate.
        precision: The dtype that the function computes in, if that is coarser than its
            inputs', as under autocast.
        approximate: Limits under which to judge statistically, against the reference.
        seed: Picks the cotangent and the directions.
        strict: Whether warnings also make ``ok`` false.
        out: A folder for the tables and the report.
        overwrite: Whether to replace a run that is in that folder.

    Raises:
        UsageError: For bad input.
    """
    _validate(fn, reference, approximate, burn_in, seed)
    keywords = dict(kwargs or {})
    owner = frameworks.framework_of(fn)
    model = _functional(owner, fn) if owner else None
    given = [x for _, x in leaves((inputs, keywords))]
    framework = frameworks.common_framework([fn, *given] if model else given)
    adapter = frameworks.adapter_named(framework)
    named = reference_backend and frameworks.backend_named(reference_backend).name
    homes = [named] if named else list(dict.fromkeys([NUMPY, framework, *frameworks.imported()]))
    with frozen(map(frameworks.adapter_named, frameworks.imported())) as rewind:
        function, arguments = _as_function(fn, model, inputs, keywords)
        if callable(loss):
            function = models.with_loss(function, loss)
        specimen = Specimen(
            adapter,
            function,
            arguments,
            rewind,
            [constant] if isinstance(constant, str) else constant,
        )
        name = "ones" if callable(loss) else choose("loss", loss, LOSSES, LOSS_ALIASES)
        cotangents = _cotangents(name, seed)
        first = sum(at < len([*leaves(arguments.positional[:1])]) for at in specimen.slots)
        specimen.inputs = list(models.burnt_in(specimen, first, cotangents, burn_in, rate))
        if not reference or burn_in:
            _make_repeatable(specimen, seed)
        observed = specimen.run(specimen.inputs, cotangents)
        dtype, complaint = _precision(specimen, observed, precision)
        situation = Situation(specimen, observed, dtype, np.random.RandomState([seed % 2**32, 1]))
        sampler: Sampler | None = None
        if reference:
            judgements, note, sampler = _against(situation, reference, homes)
        else:
            judgements, note = judge_alone(situation)
        causes = {} if approximate else explanations(situation, judgements, sampler)
    if approximate:
        judgements = _approximated(judgements, len(observed.outputs), approximate)
    judgements = _with_form(situation, judgements, complaint)
    heading = Heading(_name(fn), framework, name, seed, strict, note)
    folder = None if out is None else Path(out)
    destination = Destination(folder, overwrite) if folder else None
    return Run(record(heading, situation, judgements, causes, destination), folder)


def _validate(fn: Any, reference: Any, approximate: Any, burn_in: Any, seed: Any) -> None:
    for name, value in (("fn", fn), ("reference", reference or len)):
        if not callable(value):
            raise UsageError(f"{name} must be a function, not {type(value).__name__}")
    if approximate and not reference:
        raise UsageError("an approximate function is judged against an exact reference; give one")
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
    def cotangents(outputs: Sequence[Array]) -> list[Array]:
        random = np.random.RandomState([seed % 2**32, 0x5EED])  # Not a stream that made the inputs.
        return [  # A finite loss puts no weight on an infinite output.
            np.where(np.isinf(y), 0, finite(LOSSES[loss](finite(y), random))) for y in outputs
        ]

    return cotangents


def _make_repeatable(specimen: Specimen, seed: int) -> None:
    """Where rewinding does not replay a framework's random numbers, seed it for each call."""

    def repeats() -> bool:
        one, other = (specimen.run(specimen.inputs).outputs for _ in range(2))
        # Atomic sums on a GPU differ by rounding, and masks by far more.
        return all(
            np.allclose(a, b, 1e-2, 1e-3 * abs(finite(a)).max(), equal_nan=True)
            for a, b in zip(one, other, strict=True)
        )

    if repeats():
        return
    rewind = specimen.rewind

    def reseed() -> None:
        rewind()
        specimen.adapter.seed(seed % 2**31)

    specimen.rewind = reseed
    if not repeats():
        raise UsageError(
            "two calls with the same inputs and random state give different results. If the "
            "function has its own generator or state, reset that inside it."
        )


def _precision(specimen: Specimen, observed: Pass, stated: Any) -> tuple[Dtype, str]:
    """Return the coarsest dtype in play, and a complaint if only an output has it."""
    names = [slot.dtype for slot in specimen.slots.values()]
    if stated is not None:
        names.append(choose("precision", name_of(stated), DTYPES, DTYPE_ALIASES))
    given, result = (
        max(some, key=lambda k: DTYPES[k].roundoff) for some in (names, observed.dtypes)
    )
    if DTYPES[result].roundoff <= DTYPES[given].roundoff:
        return DTYPES[given], ""
    return DTYPES[
        result
    ], f"has dtype {result}, not {given}; if that is meant, pass precision={result!r}"


def _judged(
    situation: Situation, reference: Callable[..., Any], home: str
) -> tuple[list[Judgement], str, Sample | None]:
    judge = (
        references.NumPyReference(situation, reference)
        if home == NUMPY
        else Port(situation, frameworks.adapter_named(home), reference)
    )
    judgements = judge.judge()
    sample = judge.sample if isinstance(judge, references.NumPyReference) else None
    if not sample and any(one.verdict is Verdict.MISMATCH for one in judgements):
        # Finite differences give no whole gradient, so that leaves the outputs.
        whole = list(itertools.takewhile(bool, (one.comparison for one in judgements)))
        primal = len(situation.observed.outputs)
        if len(whole) >= primal:
            sample = untraced(
                [*filter(None, whole)], situation.names[: len(whole)], situation.dtype, primal
            )
    return judgements, judge.note, sample


def _against(
    situation: Situation, reference: Callable[..., Any], homes: Sequence[str]
) -> tuple[list[Judgement], str, Sampler | None]:
    """Judge against a reference, in the first framework whose arrays it takes and returns."""
    misfits = {}
    for home in homes:
        try:
            judgements, note, sample = _judged(situation, reference, home)

            def sampler(
                one: Situation, home: str = home, first: Sample | None = sample
            ) -> Sample | None:
                if one is situation:
                    return first
                if first and first.traced:  # That needs no verdict.
                    (again := references.NumPyReference(one, reference)).prepare()
                    return again.sample
                return _judged(one, reference, home)[2]

            return judgements, note, sampler
        except references.Unlike as error:
            return references.unlike(situation, error), "", None
        except references.Misfit as error:
            misfits[home] = error
    reasons = "".join(f"\n  on {home} arrays: {str(e)[:300]}" for home, e in misfits.items())
    raise UsageError(f"the reference fails:{reasons}") from misfits[homes[0]].__cause__


def _approximated(found: Sequence[Judgement], outputs: int, limits: Approximate) -> list[Judgement]:
    unknown = Judgement(Verdict.INCONCLUSIVE, "statistics need a reference with a whole gradient")
    return [
        statistically(limits, one, k >= outputs) if one.comparison or k < outputs else unknown
        for k, one in enumerate(found)
    ]


def _with_form(situation: Situation, found: list[Judgement], complaint: str) -> list[Judgement]:
    """Overrule judgements on values where a tensor's shape, dtype or presence is wrong."""
    observed, specimen, count = (
        situation.observed,
        situation.specimen,
        len(situation.observed.outputs),
    )
    outputs, gradients = found[:count], found[count:]
    if observed.changed:
        outputs[0] = Judgement(
            Verdict.MISMATCH, f"overwrites its input {', '.join(observed.changed)}"
        )
    for k, dtype in enumerate(observed.dtypes):
        if complaint and dtype == situation.dtype.name:
            outputs[k] = Judgement(Verdict.MISMATCH, complaint)
    if error := observed.refusal:
        reason = specimen.adapter.refusal(error)
        failed = (
            Judgement(Verdict.UNSUPPORTED, reason)
            if reason
            else Judgement(Verdict.ERROR, describe(error))
        )
        return outputs + [failed] * len(specimen.slots)
    for k, slot in enumerate(specimen.slots.values()):
        gradient, kind = observed.gradients[k], observed.gradient_dtypes[k]
        if gradient is None and gradients[k].verdict in FAILURES:
            gradients[k] = replace(gradients[k], message=f"is missing: {gradients[k].message}")
        elif gradient is not None and gradient.shape != slot.values.shape:
            shapes = map(shape_text, (gradient.shape, slot.values.shape))
            gradients[k] = Judgement(Verdict.MISMATCH, "has shape {}, not {}".format(*shapes))
        elif kind and kind != slot.dtype:
            gradients[k] = Judgement(Verdict.MISMATCH, f"has dtype {kind}, not {slot.dtype}")
    return outputs + gradients

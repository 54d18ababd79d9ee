"""``xgrad.check``."""

from __future__ import annotations

import contextlib
import functools
import gc
import math
import numbers
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from .._backends import installed_backends
from .._dtypes import DTYPES, TF32, Array, Dtype, coarsest
from .._engine.request import PathLike
from .._errors import UsageError, choose
from .._exits import exits_refused
from .._modes import NUMPY, Derivative
from .._nests import argument_names, leaves
from .._oracle.approximation import Approximate
from .._oracle.problem import cotangents_of
from .._oracle.verdicts import FAILURES
from .._results.writer import Destination
from .._run import Run
from .._specs.losses import LOSS_ALIASES, LOSSES
from .._specs.spec import Spec, implying
from .._status import showing_status
from .._versions import own_version
from . import frameworks, models
from .calls import Arguments
from .complex_numbers import FoundComplex, Pairing, is_complex
from .families import families_named, redraws
from .function_under_test import Cotangents, FunctionUnderTest
from .judging import Judging
from .model_reference import TO_LOCATE, paired, pointing_to_layers, with_own_parameters
from .precisions import precision_named
from .randomness import frozen, make_repeatable
from .references import refuse_two_meanings
from .rows import CheckInfo, JudgedCall, record, rows_of
from .spec_reference import with_invariants
from .written_inputs import with_written_inputs, written_by

_DERIVATIVES = (str(Derivative.REVERSE), str(Derivative.NONE))
# Beside a check of this many seconds, a garbage collection costs little.
_LONG = 1.0


def check(
    fn: Any,
    /,
    *inputs: Any,
    reference: Callable[..., Any] | None = None,
    reference_backend: str | None = None,
    kwargs: Mapping[str, Any] | None = None,
    constant: str | Sequence[str] = (),
    in_place: str | Sequence[str] = (),
    family: str | Sequence[str] | None = None,
    refuses: type[Exception] | Sequence[type[Exception]] = (),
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
    It is called several times, to find the faults that one call cannot show.

    Args:
        fn: A function of PyTorch, JAX, TensorFlow or MXNet tensors; a ``torch.nn.Module``,
            Keras model or Gluon block; or a NumPy function that returns
            ``output, backward``.
        inputs: Its arguments. They and its result may be nested; what is not a float
            tensor is passed through.
        reference: The same function in NumPy or in a framework. Without one, only the
            gradients are judged, by finite differences. For a model, it first gets a
            dictionary of the parameters. It may also be a model itself, which must then
            have the same weights as ``fn``, if that is one too.
        reference_backend: The reference's framework, if xgrad cannot tell it.
        kwargs: Keyword arguments for both.
        constant: The names, as the result gives them, of float tensors that are not to
            be differentiated. A container's name covers all that it holds.
        in_place: What the function may overwrite: inputs by name, "cotangent" or "output".
            Its results are judged either way.
        family: "all", or some names, to judge more calls against the reference: on float inputs
            of the same shapes that are redrawn in those families and layouts.
        refuses: Exceptions by which the function refuses a call, as by NotImplementedError.
            They are counted, and not raised.
        derivative: "reverse", or "none" to judge the outputs alone, against a reference.
            That is implied when there is no float tensor to differentiate.
        loss: A function from the result to the loss, which is then the judged output; or
            one of "random", "ones", "l2", "l1" and "cross_entropy".
        burn_in: Steps of gradient descent to take first, on a model's parameters or else
            on the first argument.
        rate: Their learning rate.
        precision: The dtype that the function computes in, if that is coarser than its
            inputs', as under autocast; or "tf32". Without it, TF32 is off during the check.
        approximate: Limits under which to judge statistically, against the reference.
        seed: Picks the cotangent and the directions.
        strict: Whether warnings also make ``ok`` false.
        out: A folder for the tables and the report.
        overwrite: Whether to replace a run that is in that folder.

    Raises:
        UsageError: For bad input.
    """
    _validate(fn, reference, loss, approximate, burn_in, rate, seed)
    if not isinstance(in_place, (str, list, tuple, set, frozenset)):
        raise UsageError(f'in_place takes names, as in ["x", "cotangent"], not {in_place!r}')
    families, are_named = families_named(family)
    if families and reference is None:
        raise UsageError("other families are judged against a reference; give one")
    refusals = _exceptions(refuses)
    stated = precision_named(precision) if precision else None
    folder = None if out is None else Path(out)
    if destination := Destination(folder, overwrite) if folder else None:
        destination.check()
    keywords, started = dict(kwargs or {}), time.perf_counter()
    model = models.model_of(fn, f"cannot check {_name(fn)}")
    original = models.model_of(reference, "cannot use the reference")
    given = [x for _, x in leaves((inputs, keywords))]
    pointing = pointing_to_layers if original else contextlib.nullcontext
    with pointing():
        framework = frameworks.common_framework([fn, *given] if model else given)
    adapter = frameworks.adapter_named(framework)
    named = reference_backend and frameworks.backend_named(reference_backend).name
    named = original.framework if original else named
    adapters = [*map(frameworks.adapter_named, frameworks.imported())]
    with contextlib.ExitStack() as stack:
        stack.enter_context(pointing())
        rewind = stack.enter_context(frozen(adapters))
        stack.enter_context(exits_refused())
        stack.enter_context(showing_status(f"xgrad.check({_name(fn)})"))
        is_coarse = stated is not None and (stated.half or stated is TF32)
        for one in () if is_coarse else adapters:
            stack.enter_context(one.without_tf32())
        function, state = model.result if model else fn, 0
        arguments = _arguments(fn, model, inputs, keywords)
        if original and model:
            function, reference, state = paired(model, original, inputs, keywords)
        elif original:
            reference = with_own_parameters(original)
        spec = reference if isinstance(reference, Spec) else None
        floats = {adapter.dtype_of(x) for x in given if adapter.is_tensor(x)} & DTYPES.keys()
        stack.enter_context(implying(coarsest(floats) if floats else None))
        is_plain = framework != NUMPY and not callable(loss) and not any(map(is_complex, given))
        if spec and spec.invariants and is_plain:
            function, reference = with_invariants(spec, function), with_invariants(spec, spec)
        if callable(loss):
            function = models.with_loss(function, loss)
            reference = models.with_loss(reference, loss) if original and reference else reference
        name = "ones" if callable(loss) else choose("loss", loss, LOSSES, LOSS_ALIASES)
        cotangents = _cotangents(name, seed)
        candidates = (
            [named] if named else [*dict.fromkeys([NUMPY, framework, *frameworks.imported()])]
        )

        def first_call(pairing: Pairing | None) -> tuple[Judging, JudgedCall]:
            ours, theirs = function, reference
            if pairing:
                ours, theirs = pairing.function(ours), theirs and pairing.function(theirs)
            under_test = functools.partial(
                FunctionUnderTest,
                adapter,
                arguments=pairing.arguments if pairing else arguments,
                rewind=rewind,
                constant=_names(constant),
                differentiable=choose("derivative", str(derivative), _DERIVATIVES)
                != Derivative.NONE,
                in_place=_names(in_place),
                refuses=refusals,
                pairs=pairing.names if pairing else (),
            )
            tested = under_test(ours, state=state)
            if theirs is not None and (written := written_by(theirs, tested, candidates)):
                ours, theirs = (
                    with_written_inputs(one, arguments, written) for one in (ours, theirs)
                )
                tested = under_test(ours, state=state + len(written))
            if not tested.differentiable and (theirs is None or burn_in):
                raise UsageError(
                    "with no derivative to take, "
                    + (
                        "there is no burn-in"
                        if burn_in
                        else "only a reference= can judge the outputs"
                    )
                )
            tested.inputs = list(
                models.burnt_in(tested, _in_first(tested), cotangents, burn_in, rate)
            )
            if theirs is None or burn_in:
                make_repeatable(tested, seed)
            if theirs is not None and not named and adapter.shadows_numpy:
                refuse_two_meanings(tested, theirs, framework)
            random = np.random.RandomState([seed % 2**32, 1])
            judging = Judging(
                tested, theirs, candidates, stated, approximate, random, spec, pairing
            )
            return judging, judging.given(cotangents)

        try:
            judging, call = first_call(None)
        except FoundComplex:
            judging, call = first_call(Pairing(arguments))
        tested = judging.tested
        packages = [k for one in installed_backends().values() for k in (one.module, *one.aliases)]
        version = own_version([fn], packages)
        settings = {"TF32": "as you set it" if is_coarse else "off"}
        settings |= {framework: adapter.version} if version else {}
        info = CheckInfo(
            _name(fn), framework, version or adapter.version, name, seed, strict, settings
        )
        tasks, judged = [rows_of(info, tested, call)], set[str]()
        for redraw in redraws(tested, families, _in_first(tested) if model else 0):
            its = _cotangents(redraw.family.loss or name, seed)
            with tested.laying_out(redraw.fixed, redraw.family.layout):
                redrawn = judging.redrawn(redraw, its, seed)
            if redrawn:
                tasks.append(rows_of(info, tested, redrawn, redraw.fixed))
                judged.add(redraw.family.name)
    if time.perf_counter() - started > _LONG:
        gc.collect()  # Python counts objects, and would let cycles hold large arrays for long.
    required = [one.name for one in families if are_named]
    if missing := [name for name in required if name not in judged]:
        raise UsageError(f"the family {missing[0]} does not apply to these inputs and reference")
    is_wrong = any(row.verdict in FAILURES for rows in tasks for row in rows.results)
    notes = [*judging.notes, *([TO_LOCATE] if original and is_wrong else [])]
    return Run(record(info, tested.device, tasks, required, notes, destination), folder)


def _in_first(tested: FunctionUnderTest) -> int:
    """Count the float inputs in the first argument, which for a model holds its parameters."""
    return sum(at < len([*leaves(tested.arguments.positional[:1])]) for at in tested.slots)


def _exceptions(refuses: Any) -> tuple[type[Exception], ...]:
    classes = tuple(refuses) if isinstance(refuses, (list, tuple, set)) else (refuses,)
    if not all(isinstance(one, type) and issubclass(one, Exception) for one in classes):
        raise UsageError(f"refuses takes classes of exception, as AssertionError, not {refuses!r}")
    return classes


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


def _name(fn: Any) -> str:
    while isinstance(fn, functools.partial):
        fn = fn.func
    owner = getattr(fn, "__self__", None)
    named = owner if isinstance(owner, type) else fn  # As in MyFunction.apply.
    return str(getattr(named, "__name__", type(fn).__name__)).strip("<>")


def _arguments(
    fn: Any, model: models.Model | None, inputs: tuple[Any, ...], keywords: dict[str, Any]
) -> Arguments:
    if not model:
        return Arguments(inputs, keywords, argument_names(fn, len(inputs)))
    names = argument_names(getattr(fn, "forward", None) or getattr(fn, "call", fn), len(inputs))
    return Arguments((model.parameters, *inputs), keywords, ["", *names])


def _names(value: str | Sequence[str]) -> Sequence[str]:
    return [value] if isinstance(value, str) else value


def _cotangents(loss: str, seed: int) -> Cotangents:
    def cotangents(outputs: Sequence[Array], dtypes: Sequence[Dtype]) -> list[Array]:
        random = np.random.RandomState([seed % 2**32, 0x5EED])  # Not a stream that made the inputs.
        return cotangents_of(LOSSES[loss], outputs, dtypes, random)

    return cotangents

"""Why a tensor is wrong.

A hint is a hypothesis, and is given only if it accounts for the tensor in every case,
the passed ones too. The oracle decides that, with the budget of the supposed computation.
"""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from .._dtypes import FLOAT32, Array, shape_text
from .._engine.prepared_task import PreparedTask
from .._modes import Derivative
from .._oracle.judge import judge_values
from .._oracle.reference import Reference
from .._oracle.traced_reference import TracedReference
from .._oracle.verdicts import PASSES, Verdict
from .._program.trace import as_list, trace
from .._results.data import count
from .._specs.inputs import InvalidCase
from . import exercises
from .layers import INPUT, Layer
from .mistakes import IGNORED_COTANGENT, MISTAKES, Mistake
from .submission_worker import arranged, arranged_shape, restored

OVERFLOW = "exp overflows on large logits; subtract each row's maximum before taking it"
_MATCHES = PASSES | {Verdict.IMPRECISE}
# About what one set of trials needs for every mistake.
_SUPPOSITIONS_KEPT = 1024
_REDUCTIONS = {"none": "one loss per row", "mean": "their mean", "sum": "their sum"}


@dataclass(frozen=True)
class GradedTensor:
    """One tensor in one case, in the spec's layout."""

    prepared: PreparedTask
    k: int
    values: Array
    passed: bool

    @property
    def expected(self) -> Array:
        return self.prepared.reference.values[self.k]

    def is_right(self, values: Array, k: int | None = None) -> bool:
        return _matches(self.prepared.reference, self.k if k is None else k, values)


Test = Callable[[GradedTensor], bool]


def _matches(reference: Reference, k: int, values: Array) -> bool:
    truths = reference.values
    if k >= len(truths) or values.shape != truths[k].shape or not np.isfinite(values).all():
        return False
    return judge_values(reference, {k: values})[k].verdict in _MATCHES


@functools.lru_cache(_SUPPOSITIONS_KEPT)
def _supposed(prepared: PreparedTask, mistake: Mistake) -> Reference | None:
    """Return the oracle of a layer with a mistake, or None if that could not run the case."""

    def function(**arguments: object) -> list[object]:
        outputs = as_list(mistake.formula(prepared, arguments))
        return [*outputs, *(arguments[name] for name in prepared.state)][: prepared.problem.primal]

    try:
        program = trace(function, prepared.arguments)
    except InvalidCase:
        return None
    problem = prepared.problem
    if program.output_shapes != problem.output_shapes:
        return TracedReference(replace(problem, derivative=Derivative.NONE, cotangents=()), program)
    problem = replace(problem, cotangents=[*map(mistake.cotangent, problem.cotangents)])
    # A mistake's formula may hold constants that the submission computed, and so rounded.
    return TracedReference(problem, program, {"right": prepared.forward})


def _made(mistake: Mistake, sample: GradedTensor) -> bool:
    if mistake.untied and sample.prepared.reference.ties:
        return sample.passed or sample.values.shape == sample.expected.shape
    reference = _supposed(sample.prepared, mistake)
    return reference is None or _matches(reference, sample.k, sample.values)


def _vanishes(sample: GradedTensor) -> bool:
    """Say whether it is what a cotangent of ones gives, and that is zero."""
    reference = _supposed(sample.prepared, IGNORED_COTANGENT)
    assert reference
    zero = reference.vanishes(sample.k)
    return zero and _matches(reference, sample.k, sample.values)


def _belongs_to(layer: Layer, k: int, sample: GradedTensor) -> bool:
    tensors = sample.prepared.problem.tensors
    returned = arranged(sample.values, layer.order(tensors[sample.k]))
    return sample.is_right(restored(returned, layer.order(tensors[k])), k)


def _undone(undo: Callable[[GradedTensor], Array]) -> Test:
    return lambda sample: sample.is_right(undo(sample))


def _summable(sample: GradedTensor) -> bool:
    values, rank = sample.values, sample.expected.ndim
    spare = itertools.combinations(range(values.ndim), max(values.ndim - rank, 0))
    return any(sample.is_right(values.sum(axes)) for axes in spare)


def _cropped(sample: GradedTensor) -> Array:
    pad = sample.prepared.task.case.params.get("padding")
    return (
        sample.values[..., pad:-pad, pad:-pad] if pad and sample.values.ndim > 1 else sample.values
    )


def _swapped(sample: GradedTensor) -> Array:
    return sample.values.swapaxes(0, 1) if sample.values.ndim > 1 else sample.values


def _reshaped(sample: GradedTensor) -> Array:
    fits = sample.values.size == sample.expected.size
    return sample.values.reshape(sample.expected.shape) if fits else sample.values


def _batch(sample: GradedTensor) -> int:
    return len(sample.prepared.arguments[INPUT])


def _terms(sample: GradedTensor) -> int:
    """Count the outputs that share one bias."""
    shape = sample.prepared.forward.output_shapes[0]
    return math.prod(shape) // math.prod(shape[1:2])


def _constant_factors(first: GradedTensor) -> Iterator[tuple[str, Test]]:
    if first.values.shape != first.expected.shape:
        return
    factor = float(np.vdot(first.values, first.expected) / np.vdot(first.expected, first.expected))
    if math.isfinite(factor) and (shown := float(f"{factor:.4g}")) not in (0, 1):
        for exact in (shown, factor):
            yield (
                f"{{tensor}} is {shown:g} times the right value",
                _undone(lambda sample, by=exact: sample.values / by),  # type: ignore[misc]
            )


def _hypotheses(layer: Layer, first: GradedTensor) -> Iterator[tuple[str, Test]]:
    """Yield hints with their tests, the more telling before the more general."""
    prepared = first.prepared
    tensor, gradient = prepared.problem.tensors[first.k], first.k >= prepared.problem.primal
    yield "{tensor} is all zeros", lambda one: bool(one.values.size) and not one.values.any()
    if gradient:
        yield (
            "{tensor} is zero up to rounding, which is right only for a constant cotangent",
            _vanishes,
        )
        order = ", ".join(layer.attributes.get(name, name) for name in layer.gradients)
        for k in range(prepared.problem.primal, len(prepared.problem.tensors)):
            if k != first.k:
                yield (
                    f"{{backward}} gives its gradients in the wrong order; return ({order})",
                    functools.partial(_belongs_to, layer, k),
                )
    for mistake in (IGNORED_COTANGENT, *MISTAKES[layer.op]):
        applies = {tensor, "grad" * gradient} & set(mistake.tensors)
        # The first failure must speak for it, and not merely fail to speak against it.
        if (
            applies
            and not (mistake.untied and prepared.reference.ties)
            and _supposed(prepared, mistake)
        ):
            yield mistake.hint, functools.partial(_made, mistake)
    axes = layer.axes.get(tensor.rpartition(":")[2], "").split()
    swapped = f"its {axes[0]} and {axes[1]} axes are swapped" if axes else "swap its first two axes"
    yield f"{{tensor}} is transposed: {swapped}", _undone(_swapped)
    yield "{tensor} has the right values in the wrong shape", _undone(_reshaped)
    yield "{tensor} still has the padding around it; cut that off", _undone(_cropped)
    if tensor in ("grad:weight", "grad:bias"):
        yield "{tensor} is not summed over every axis that the parameter lacks", _summable
    yield "{tensor} has the wrong sign", _undone(lambda sample: -sample.values)
    yield (
        "{tensor} is too small by a factor of the batch size; do not average over the batch",
        _undone(lambda sample: sample.values * _batch(sample)),
    )
    yield (
        "{tensor} is too large by a factor of the batch size",
        _undone(lambda sample: sample.values / _batch(sample)),
    )
    if tensor in ("grad:weight", "grad:bias"):
        yield (
            "{tensor} is averaged over the batch and the positions; it must be summed",
            _undone(lambda sample: sample.values * _terms(sample)),
        )
    yield from _constant_factors(first)


def overflows(sample: GradedTensor, others: Sequence[GradedTensor]) -> bool:
    """Say whether a softmax is lost on large logits, and only on them."""

    def large(one: GradedTensor) -> bool:
        return bool(one.prepared.arguments[INPUT].max() > math.log(FLOAT32.largest))

    return (
        sample.prepared.task.op == "cross_entropy"
        and large(sample)
        and not np.isfinite(sample.values).all()
        and all(np.isfinite(one.values).all() for one in others if not large(one))
    )


def explanation(layer: Layer, samples: Sequence[GradedTensor], cause: str) -> str:
    """Return the hint for a tensor that is wrong in some samples, or else its general ``cause``."""
    ordered = sorted(samples, key=lambda sample: sample.passed)
    first, name = ordered[0], ordered[0].prepared.problem.tensors[ordered[0].k]
    words = {
        **layer.attributes,
        "tensor": layer.called(name),
        "forward": layer.forward,
        "backward": layer.backward,
        "method": layer.backward if name.startswith("grad") else layer.forward,
        "reduction": _REDUCTIONS[layer.reduction],
    }
    with np.errstate(all="ignore"):
        for hint, holds in _hypotheses(layer, first):
            if all(map(holds, ordered)):
                return hint.format_map(words)
    what = "is wrong"
    if first.values.shape != first.expected.shape:
        what = "has the wrong shape"
    elif not np.isfinite(first.values).all():
        what = "holds NaN or infinity"
    failed, passed = ([s.prepared for s in samples if s.passed == side] for side in (False, True))
    wrong = [s for s in samples if not s.passed]
    alike = len({(s.values.shape == s.expected.shape, np.isfinite(s.values).all()) for s in wrong})
    what = what if alike == 1 else "is wrong"
    why = f". In these cases, {cause}" if cause else ""
    return f"{layer.called(name)} {what} {extent(layer, failed, passed, 'passes')}{why}"


def extent(
    layer: Layer, failed: Sequence[PreparedTask], passed: Sequence[PreparedTask], verb: str
) -> str:
    """Say in which cases something fails, by the trait that best tells them from the rest."""
    if not passed:
        return "wherever it was compared"
    bad, good = ([list(exercises.traits(t.task.case)) for t in side] for side in (failed, passed))
    shared = [trait for trait in bad[0] if all(trait in traits for traits in bad)]
    survivors = {trait: sum(trait in traits for traits in good) for trait in shared}
    telling = [trait for trait in shared if survivors[trait] < len(good)]
    if exact := [trait for trait in telling if not survivors[trait]]:
        return f"with {exact[0]}; it {verb} in {count(len(passed), 'other case')}"
    share = f"in {len(failed)} of {len(failed) + len(passed)} cases"
    if telling:
        return f"{share}, all with {min(telling, key=survivors.__getitem__)}"
    return f"{share}; it {verb} with {setting(layer, passed[0])}"


def setting(layer: Layer, prepared: PreparedTask) -> str:
    """Describe a case as the calls that the class gets."""
    case = prepared.task.case
    shape = arranged_shape(case.shapes[INPUT], layer.order(INPUT))
    mode = {True: " in training", False: " in evaluation"}.get(case.params.get("training", ""), "")
    return f"{layer.construction(exercises.sizes(case))} on input {shape_text(shape)}{mode}"

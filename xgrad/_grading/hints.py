"""The hint for a wrong tensor of a submission.

A hint is a hypothesis that the judge accepts in every case, the passed ones too.
"""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from .._dtypes import FLOAT32, Array, shape_text
from .._engine.prepared_task import PreparedTask
from .._explain import backward, patterns
from .._explain.failing_case import FailingCase, Hypotheses, Hypothesis, matches
from .._modes import Derivative
from .._oracle.reference import Reference
from .._oracle.traced_reference import TracedReference
from .._program.trace import as_list, trace
from .._results.data import count
from .._specs.inputs import InvalidCase
from .._tensors import OUTPUT
from . import exercises
from .layers import INPUT, Layer
from .mistakes import MISTAKES, Mistake
from .submission_worker import arranged, arranged_shape, restored

OVERFLOW = "exp overflows on large logits; subtract each row's maximum before taking it"
# About what one set of cases needs for every mistake.
_REFERENCES_KEPT = 1024
_REDUCTIONS = {"none": "one loss per row", "mean": "their mean", "sum": "their sum"}
# The general hypotheses that a student is told of, by id, in a student's words.
_WORDING = {
    "zeros": "{tensor} is all zeros",
    "cotangent": "{backward} ignores its argument: the result is right only for a cotangent of "
    "all ones. By the chain rule, the cotangent multiplies every term",
    "transposed": "{tensor} is transposed: {swapped}",
    "sign": "{tensor} has the wrong sign",
    "factor": "{tensor} is {value:.4g} times the right value",
}


@dataclass(eq=False, kw_only=True)
class GradedTensor(FailingCase):
    """Tensor ``k`` of one case, in the spec's layout. It may also have ``passed``."""

    prepared: PreparedTask
    k: int
    passed: bool

    @property
    def values(self) -> Array:
        return self.actual[self.k]


@functools.lru_cache(_REFERENCES_KEPT)
def _supposed(prepared: PreparedTask, mistake: Mistake) -> Reference | None:
    """Return the reference of a layer with a mistake, or None if that could not run the case."""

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


def _made(mistake: Mistake, one: GradedTensor) -> bool:
    if mistake.untied and one.traced.ties:
        return one.passed or one.has(one.k)
    reference = _supposed(one.prepared, mistake)
    return reference is None or matches(reference, one.k, one.values)


def _vanishes(one: GradedTensor) -> bool:
    """Say whether it is what a cotangent of ones gives, and that is zero."""
    reference = backward.with_cotangents_of_ones(one.traced)
    return reference.vanishes(one.k) and matches(reference, one.k, one.values)


def _belongs_to(layer: Layer, k: int, one: GradedTensor) -> bool:
    returned = arranged(one.values, layer.order(one.tensors[one.k]))
    return matches(one.reference, k, restored(returned, layer.order(one.tensors[k])))


def _summable(one: GradedTensor) -> bool:
    values, rank = one.values, one.expected(one.k).ndim
    spare = itertools.combinations(range(values.ndim), max(values.ndim - rank, 0))
    return any(matches(one.reference, one.k, values.sum(axes)) for axes in spare)


def _cropped(one: GradedTensor) -> Array:
    pad = one.prepared.task.case.params.get("padding")
    return one.values[..., pad:-pad, pad:-pad] if pad and one.values.ndim > 1 else one.values


def _emptied(one: GradedTensor) -> bool:
    padding = one.prepared.task.case.params.get("padding")
    return one.passed if padding else padding == 0 and not one.values.size


def _reshaped(one: GradedTensor) -> Array:
    shape = one.problem.shapes[one.k]
    return one.values.reshape(shape) if one.values.size == math.prod(shape) else one.values


def _batch(one: GradedTensor) -> int:
    return len(one.prepared.arguments[INPUT])


def _terms(one: GradedTensor) -> int:
    """Count the outputs that share one bias."""
    return math.prod(shape := one.problem.shapes[0]) // math.prod(shape[1:2])


def _undone(id: str, text: str, undo: Callable[[GradedTensor], Array]) -> Hypothesis:
    """Return the hypothesis that ``undo`` makes the tensor right."""
    return Hypothesis(
        id, f"{{tensor}} {text}", passes=lambda one: matches(one.reference, one.k, undo(one))
    )


def _hypotheses(layer: Layer, first: GradedTensor) -> Hypotheses:
    """Yield the hypotheses for a first failure, the specific ones before the general."""
    k, tensor = first.k, first.tensors[first.k]
    of_parameter = not tensor.is_output and tensor.name != INPUT
    factors = list(patterns.factors(first, k)) if first.has(k) else []
    yield from patterns.zeros(first, k, least_size=1)
    if not tensor.is_output:
        text = "{tensor} is zero up to rounding, which is right only for a constant cotangent"
        yield Hypothesis("vanishes", text, passes=_vanishes)
        text = "{backward} gives its gradients in the wrong order; return ({order})"
        for other in range(first.problem.primal, len(first.tensors)):
            if other != k:
                yield Hypothesis("order", text, passes=functools.partial(_belongs_to, layer, other))
        yield from backward.cotangents(first, k)
    for mistake in MISTAKES[layer.op]:
        applies = tensor in mistake.tensors or (not tensor.is_output and "grad" in mistake.tensors)
        # Skip a mistake that cannot be tested on the first failing case.
        testable = applies and not (mistake.untied and first.traced.ties)
        if testable and _supposed(first.prepared, mistake):
            yield Hypothesis("mistake", mistake.hint, passes=functools.partial(_made, mistake))
    yield patterns.transposed(first, k, 0, 1)
    yield _undone("reshaped", "has the right values in the wrong shape", _reshaped)
    text = "{tensor} is empty without padding: the slice [p:-p] holds nothing when p is 0"
    yield Hypothesis("emptied", text, passes=_emptied)
    yield _undone("padded", "still has the padding around it; cut that off", _cropped)
    if of_parameter:
        text = "{tensor} is not summed over every axis that the parameter lacks"
        yield Hypothesis("not_summed", text, passes=_summable)
    yield from (one for one in factors if one.id == "sign")
    text = "is too small by a factor of the batch size; do not average over the batch"
    yield _undone("batch_mean", text, lambda one: one.values * _batch(one))
    text = "is too large by a factor of the batch size"
    yield _undone("batch_sum", text, lambda one: one.values / _batch(one))
    if layer.op == "cross_entropy":
        text = "is divided by the number of classes; the loss has no such factor"
        yield _undone("classes", text, lambda one: one.values * one.problem.inputs[0].shape[1])
    if of_parameter:
        text = "is averaged over the positions; it must be summed"
        yield _undone("positions", text, lambda one: one.values * _terms(one) / _batch(one))
        text = "is averaged over the batch and the positions; it must be summed"
        yield _undone("averaged", text, lambda one: one.values * _terms(one))
    yield from (one for one in factors if one.id == "factor" and f"{one.value:.4g}" != "1")


def overflows(tensor: GradedTensor, others: Sequence[GradedTensor]) -> bool:
    """Say whether a softmax is lost on large logits, and only on them."""

    def large(one: GradedTensor) -> bool:
        return bool(one.prepared.arguments[INPUT].max() > math.log(FLOAT32.largest))

    return (
        tensor.prepared.task.op == "cross_entropy"
        and large(tensor)
        and not np.isfinite(tensor.values).all()
        and all(np.isfinite(one.values).all() for one in others if not large(one))
    )


def _wrong_and_right(cases: Sequence[GradedTensor]) -> tuple[list[GradedTensor], ...]:
    return tuple([one for one in cases if one.passed == side] for side in (False, True))


def is_training(one: GradedTensor) -> bool:
    return bool(one.prepared.task.case.params.get("training", True))


def named_mistake(layer: Layer, cases: Sequence[GradedTensor]) -> str:
    """Return the hint of a mistake that gives a tensor in all its cases, if there is one."""
    wrong, right = _wrong_and_right(cases)
    tensor = wrong[0].tensors[wrong[0].k]
    # However it changes, and by whichever convention: in evaluation it must stay as it was.
    if tensor.is_output and tensor != OUTPUT and not any(map(is_training, wrong)):
        return (
            f"{layer.called(tensor)} is updated in evaluation mode too; only training may change it"
        )
    axes = layer.axes.get(tensor.name, "").split()
    swapped = f"its {axes[0]} and {axes[1]} axes are swapped" if axes else "swap its first two axes"
    words = {
        **layer.attributes,
        "tensor": layer.called(tensor),
        "forward": layer.forward,
        "backward": layer.backward,
        "method": layer.forward if tensor.is_output else layer.backward,
        "reduction": _REDUCTIONS[layer.reduction],
        "order": layer.returned,
        "swapped": swapped,
    }
    with np.errstate(all="ignore"):
        for one in _hypotheses(layer, wrong[0]):
            if one.passes and all(map(one.passes, [*wrong, *right])):
                return _WORDING.get(one.id, one.text).format(**words, value=one.value)
    return ""


def description(layer: Layer, cases: Sequence[GradedTensor], cause: str) -> str:
    """Say where a tensor is wrong, and add its general ``cause`` if it has one."""
    wrong, right = _wrong_and_right(cases)
    tensor = wrong[0].tensors[wrong[0].k]
    (shaped, finite), *others = {(one.has(one.k), np.isfinite(one.values).all()) for one in wrong}
    what = "is wrong"
    if not others and not (shaped and finite):
        what = "holds NaN or infinity" if shaped else "has the wrong shape"
    failed, passed = ([one.prepared for one in side] for side in (wrong, right))
    where = extent(layer, failed, passed, "passes", forward=tensor.is_output)
    why = f". In these cases, {cause}" if cause else ""
    return f"{layer.called(tensor)} {what} {where}{why}"


def extent(
    layer: Layer,
    failed: Sequence[PreparedTask],
    passed: Sequence[PreparedTask],
    verb: str,
    *,
    forward: bool,
) -> str:
    """Say in which cases something fails, by the trait that best tells them from the rest."""
    if not passed:
        return "wherever it was compared"
    bad, good = (
        [list(exercises.traits(t.task.case, forward=forward)) for t in side]
        for side in (failed, passed)
    )
    shared = [trait for trait in bad[0] if all(trait in traits for traits in bad)]
    survivors = {trait: sum(trait in traits for traits in good) for trait in shared}
    telling = [trait for trait in shared if survivors[trait] < len(good)]
    if exact := [trait for trait in telling if not survivors[trait]]:
        return f"with {exact[0]}; it {verb} in {count(len(passed), 'other case')}"
    share = f"in {len(failed)} of {len(failed) + len(passed)} cases"
    if telling:
        return f"{share}, all with {min(telling, key=survivors.__getitem__)}"
    return f"{share}; it {verb} with {setting(layer, passed[0])}, given {good[0][-1]}"


def setting(layer: Layer, prepared: PreparedTask) -> str:
    """Describe a case as the calls that the class gets."""
    case = prepared.task.case
    shape = arranged_shape(case.shapes[INPUT], layer.order(INPUT))
    mode = {True: " in training", False: " in evaluation"}.get(case.params.get("training", ""), "")
    return f"{layer.construction(exercises.sizes(case))} on input {shape_text(shape)}{mode}"

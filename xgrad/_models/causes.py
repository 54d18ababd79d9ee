"""Which layer answers for a wrong value, and why it is wrong."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from .._dtypes import Array
from .._explain.explanation import LAYER_SOURCES, UNKNOWN, Explanation, explain, located
from .._explain.failing_case import FailingCase
from .._oracle.evaluation import finite, norm, slope
from .._oracle.sliced_reference import SlicedReference
from .._oracle.traced_reference import TracedReference
from .._oracle.verdicts import PASSES, Verdict
from .._program.primitives import SUMS
from .._status import status
from .counterparts import Weights
from .original import Layer, Role, Value, around
from .passes import Backward, Forward, Known
from .port_values import Held, distance
from .search import Fault, Search

# A program with more elements is explained in one of its slices.
_LARGE = 30_000_000
# How many of the port's tensors are tried as a layer's input.
_CANDIDATES = 24
# A fit must leave at most this share of the error.
_LEFT_OVER = 0.25
# Among more values than this, the port has not just fused a few layers.
_FEW = 4
# Two tensors within this many roundoffs are the same but for rounding.
_ROUNDINGS = 2
_FITTING = PASSES | {Verdict.IMPRECISE}
_ENOUGH_PER_CHANNEL = 8


@dataclass(frozen=True)
class Cause:
    """``is_usual`` says that a hypothesis predicts the port's tensor, from the same inputs."""

    layer: Layer
    text: str
    is_usual: bool = False
    note: str = ""


def _worded(explanation: Explanation) -> str:
    return explanation.text.replace("the function", "the port").replace("reference", "original")


def _explained(search: Search, value: Value, held: Held, known: Known) -> Explanation:
    """Test the hypotheses on the port's own tensors, since a layer cannot be run on others."""
    problem, forward, k = search.steps.problem(value, known, alone=True)
    is_large = forward.elements > _LARGE
    reference = search.steps.reference(value, known)[0] if is_large else None
    reference = reference if reference and len(reference.values) == k + 1 else None
    case = FailingCase(
        reference or TracedReference(problem, forward), {k: np.asarray(held.values, float)}
    )
    if isinstance(case.reference, SlicedReference) and case.is_split(k):
        case = case.part(case.reference.sampled)
    if k:
        return explain(case, k, lambda: [case])
    return explain(case, k, lambda: [case], sources=LAYER_SOURCES)


class ForwardCauses:
    """Examines each fault of the forward pass, as the search finds it."""

    def __init__(self, search: Search, steps: Forward, weights: Weights, training: bool) -> None:
        self._search, self._steps, self._weights, self._training = search, steps, weights, training
        self.causes: dict[Value, Cause] = {}

    def examine(self, fault: Fault) -> Value | None:
        """Note a fault's cause. If an earlier value answers for it, blame that and return it."""
        status(
            f"{fault.value.name or 'the output'} is wrong; looking for the cause", important=True
        )
        value, search = fault.value, self._search
        if cause := self._other_weights(fault):
            self.causes[value] = cause
            return None
        if wired := self._other_input(fault):
            start, held = wired
            if not self._is_replaced(start, held, value):
                self.causes[value] = self._rewired(value, start, held)
                return None
            right = self._right(start)
            search.withdraw(value)
            if earlier := search.blame(start, held):
                found = _explained(search, start, held, earlier.known)
                factor = self._factor(held, right)
                how = f"multiplies it by {factor}" if factor else "changes it"
                text = f"the port computes the right value, and {how} before it is used"
                text += f": {_worded(found)}" if found.fault and not factor else ""
                self.causes[start] = Cause(start.layer, text)
            return start
        found = _explained(search, value, fault.held, fault.known)
        layer = self._explaining_layer(fault, found) if found.fault else self._likeliest(fault)
        text = _worded(found) if found.fault else self._remark(fault, layer)
        self.causes[value] = Cause(layer, text, bool(found.fault), _unseen(fault, layer))
        return None

    def _held_weights(self, fault: Fault) -> list[Value]:
        starts = self._steps.starts(fault.value, fault.known)
        return [one for one in starts if one.role in (Role.WEIGHT, Role.BUFFER)]

    def _other_weights(self, fault: Fault) -> Cause | None:
        is_state = fault.value.role is Role.STATE
        # Where layers are folded together, the port's weights rightly differ.
        chain = [one for one in (*fault.unseen, fault.value) if self._steps.has_weights(one)]
        for weight in self._held_weights(fault) if len(chain) == 1 and not is_state else ():
            if gap := self._weights.difference(weight):
                text = f"the weights differ: the port's {weight.name} is {gap:.2g} away, relative"
                return Cause(weight.layer, f"{text} to its norm; load the same weights into both")
        return None

    def _remark(self, fault: Fault, layer: Layer) -> str:
        """Say what is known of a fault that no hypothesis explains."""
        values = self._steps.original.values
        if self._training and any(one.role is Role.STATE and one.layer is layer for one in values):
            return (
                "the original is in training mode, where this layer takes the batch's own "
                "statistics; put both models into the same mode"
            )
        own = [one for one in self._held_weights(fault) if one.layer is layer]
        own = [one for one in own if one.role is Role.WEIGHT]
        if self._weights.has_any and not fault.unseen:
            for weight in (one for one in own if not self._weights.match(one).found):
                return f"the weights may differ: the port has none with the values of {weight.name}"
        return located(fault.judgement.comparison).text

    # A right layer on another input.

    def _other_input(self, fault: Fault) -> tuple[Value, Held] | None:
        """Return an input, and a tensor in whose place the layer gives the port's result."""
        search, steps, value, actual = self._search, self._steps, fault.value, fault.held.values
        if len(fault.unseen) > _FEW or fault.held.is_lost or value.role is Role.STATE:
            return None
        gap = distance(actual, steps.true_value(value, fault.known))
        is_output = value.role is Role.OUTPUT
        last = len(search.tensors.arrays) if is_output else fault.held.position
        nearer = []
        for start in steps.starts(value, fault.known):
            if start.role in (Role.WEIGHT, Role.BUFFER):
                continue
            others = search.tensors.fitting(start.shape, lambda at: (at > last, abs(last - at)))
            for held in itertools.islice(others, _CANDIDATES):
                if is_output or not held.equals(fault.held):
                    known = {**fault.known, start: held.values}
                    nearer.append((distance(actual, steps.true_value(value, known)), start, held))
        if not nearer:
            return None
        least, start, held = min(nearer, key=lambda one: one[0])
        if distance(held.values, self._right(start)) < _ROUNDINGS * steps.dtype.roundoff:
            return None
        known = {**fault.known, start: held.values}
        fits = least < gap and steps.judge(value, actual, known)[0].verdict in _FITTING
        return (start, held) if fits else None

    def _is_replaced(self, start: Value, held: Held, value: Value) -> bool:
        """Say whether the port takes another tensor for a value everywhere, and not just here."""
        search, steps = self._search, self._steps
        if start not in search.held or start in search.faults:
            return False
        if np.array_equal(np.sort(held.values, None), np.sort(search.known[start], None)):
            return False  # It is only rearranged, which is for the caller to get right.
        if any(held.equals(other) for one, other in search.held.items() if one is not value):
            return False
        for user in (one for one in steps.order if one is not value and start in steps.needs(one)):
            if user in search.known:
                return False
            true = steps.true_value(user, search.known)
            after = steps.true_value(user, {**search.known, start: held.values})
            if search.tensors.nearest(true)[1] < search.tensors.nearest(after)[1]:
                return False
        return True

    def _right(self, start: Value) -> Array:
        given = self._steps.original.given
        return given[start].values if start.is_given else self._search.known[start]

    def _factor(self, held: Held, right: Array) -> str:
        """Return the factor by which a tensor is a multiple of another, if it is one."""
        theirs, ours = (finite(np.asarray(x, float)) for x in (held.values, right))
        factor = slope(theirs, ours)
        is_multiple = distance(theirs, factor * ours) < _ROUNDINGS * self._steps.dtype.roundoff
        return f"{factor:.{3 if self._steps.dtype.half else 6}g}" if is_multiple else ""

    def _rewired(self, value: Value, start: Value, held: Held) -> Cause:
        search = self._search
        layer = self._steps.original.model if start.is_given else around([start.layer, value.layer])
        same = (
            one for one, other in search.held.items() if one is not value and held.equals(other)
        )
        theirs = next((described(one) for one in same), "another tensor")
        if start in search.held and held.position == search.held[start].position:
            theirs = "that in another order"
        if factor := self._factor(held, self._right(start)):
            theirs = f"{factor} times that"
        if value.role is Role.OUTPUT:
            return Cause(layer, f"the original returns {described(start)}, and the port {theirs}")
        text = f"{value.layer.label or 'its own step'} is right, but where the original gives it "
        return Cause(layer, f"{text}{described(start)}, the port gives it {theirs}")

    # One of several layers, of which the port holds only the last one's output.

    def _from(self, fault: Fault, first: int) -> Known:
        """Return what is known, with the true values of the first unseen ones."""
        known = dict(fault.known)
        for value in fault.unseen[:first]:
            known[value] = self._steps.true_value(value, known)
        return known

    def _explaining_layer(self, fault: Fault, found: Explanation) -> Layer:
        """Return the last layer from which on the hypothesis still holds."""
        chain, low, high = [*fault.unseen, fault.value], 0, len(fault.unseen)
        while low < high:
            middle = (low + high + 1) // 2
            again = _explained(self._search, fault.value, fault.held, self._from(fault, middle))
            low, high = (middle, high) if again.text == found.text else (low, middle - 1)
        return chain[low].layer

    def _likeliest(self, fault: Fault) -> Layer:
        chain = [*fault.unseen, fault.value]
        if len(chain) > _FEW:
            # A port that holds much on the way has parted from the original at the first of them.
            is_dense = 2 * self._search.unclaimed_before(fault) >= len(chain)
            return chain[0].layer if is_dense else around([one.layer for one in chain])
        known, at = self._from(fault, len(chain) - 1), len(chain) - 1
        true = self._steps.true_value(fault.value, known)
        while at and self._is_elementwise(chain[at], chain[at - 1]):
            if _fits_by_channel(fault.held.values, true, known[chain[at - 1]]):
                break
            at -= 1
        return chain[at].layer

    def _is_elementwise(self, value: Value, operand: Value) -> bool:
        original = self._steps.original
        ops = {original.program.nodes[index].op for index in original.steps(value)[0]}
        is_only = list(self._steps.needs(value)) == [operand] and value.shape == operand.shape
        return is_only and ops.isdisjoint({*SUMS, "opaque"})


def _fits_by_channel(actual: Array, true: Array, operand: Array) -> bool:
    """Say whether a tensor's errors are, in each channel, a plain function of a layer's input."""
    errors = finite(actual - true)
    for axis in dict.fromkeys((min(1, true.ndim - 1), true.ndim - 1)) if true.ndim else ():
        e, x, y = (
            np.moveaxis(a, axis, 0).reshape(a.shape[axis], -1) for a in (errors, operand, true)
        )
        if e.shape[1] >= _ENOUGH_PER_CHANNEL:
            basis = finite(np.stack([np.ones(x.shape), x, y], -1))
            fitted = basis @ (np.linalg.pinv(basis, 1e-10) @ e[..., None])
            if norm(e - fitted[..., 0]) < _LEFT_OVER * norm(e):
                return True
    return False


def _unseen(fault: Fault, layer: Layer) -> str:
    """Name the other layers that the port's tensor comes through."""
    chain = (one.layer for one in (*fault.unseen, fault.value))
    others = [*dict.fromkeys(one.label for one in chain if layer not in one.lineage and one.parent)]
    if not others:
        return ""
    shown = others if len(others) <= _FEW else [*others[:2], f"{len(others) - 2} more layers"]
    return f"it was judged together with {', '.join(shown)}, for lack of a tensor between them"


def described(value: Value) -> str:
    if value.is_given:
        return value.name
    return f"the {value.name}" if value.is_argument else f"the output of {value.name}"


def answering(steps: Backward, value: Value) -> Layer:
    """Return the layer whose backward pass gives a value's gradient."""
    return _using(steps, steps.needs(value))


def _using(steps: Backward, users: Sequence[Value]) -> Layer:
    return around([one.layer for user in users for one in steps.made_for(user)])


def hidden_cause(forward: Search, steps: Backward, fault: Fault) -> Cause | None:
    """Find a wrong output that only a gradient shows, as behind a gate that is still zero."""
    users = (user for one in (fault.value, *fault.unseen) for user in steps.needs(one))
    unheld = {one for user in users for one in steps.made_for(user) if one not in forward.known}
    gap = distance(fault.held.values, steps.true_value(fault.value, fault.known))
    for value in sorted(unheld, key=lambda one: one.node)[:_FEW]:
        for held in itertools.islice(forward.candidates(value), _CANDIDATES):
            true = steps.holding(value, held.values).true_value(fault.value, fault.known)
            if distance(fault.held.values, true) < _LEFT_OVER * gap:
                found = _explained(forward, value, held, forward.known)
                text = f"its output is wrong, which only the gradients show: {_worded(found)}"
                return Cause(value.layer, text, bool(found.fault))
    return None


def backward_cause(search: Search, steps: Backward, fault: Fault) -> Cause:
    status(
        f"a gradient of {described(fault.value)} is wrong; looking for the cause", important=True
    )
    if not (fault.value.is_given or fault.held.values.any()):
        text = f"no gradient flows back into {described(fault.value)}"
        return Cause(answering(steps, fault.value), f"{text}; look for a detach or a stop_gradient")
    value, users = fault.value, [*fault.unseen, *steps.needs(fault.value)]
    if len(users) > 1 and not fault.unseen:
        # Each use adds its part to the gradient. The wrong part is one that the port lacks.
        gaps = {}
        for user in users:
            problem, forward = steps.between([value], [], [user], fault.known)
            part = TracedReference(problem, forward).values[1]
            gaps[user] = search.tensors.nearest(part)[1] * norm(finite(part))
        error = distance(fault.held.values, true := steps.true_value(value, fault.known))
        users = [
            one for one in users if gaps[one] > _LEFT_OVER * error * norm(finite(true))
        ] or users
    found = _explained(search, value, fault.held, fault.known)
    cause = Cause(_using(steps, users), _worded(found), bool(found.fault))
    if value.role is Role.WEIGHT and not fault.unseen and len(steps.needs(value)) == 1:
        cause = replace(cause, layer=value.layer)
    return (
        replace(cause, text=located(fault.judgement.comparison).text) if found is UNKNOWN else cause
    )

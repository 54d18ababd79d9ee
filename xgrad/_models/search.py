"""Following one pass through the port's tensors, and finding where the port goes wrong.

Each of the original's values is looked for among the port's. If the judge takes the nearest, the
pass goes on from the port's, so that errors do not compound. If not, the port may be wrong there,
or may just never hold that value. It is wrong only if a later value shows that the port went on
from something else, and that this mattered.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from .._dtypes import Array, Dtype
from .._oracle.budget import SIGMAS
from .._oracle.evaluation import finite, norm, slope
from .._oracle.judge import with_precision_noted
from .._oracle.judgement import Judgement
from .._oracle.verdicts import FAILURES, PASSES
from .._reasons import Reason
from .._status import status
from .layouts import unchanged
from .original import Value
from .passes import Known, Pass
from .port_values import RELATED, Held, PortValues, distance

# A tensor is judged at once if it is within this many roundoffs, and this share, of the true one.
# The judge takes long over a wrong tensor, so those further off wait until one is a suspect.
_CLOSE_ROUNDOFFS, _CLOSE = 2**14, 0.1
# A later value follows a change if it moves by that change, give or take this share of it, and
# chance could account for at most this other share.
_SLOPE_MARGIN, _CHANCE = 0.3, 0.1
# A difference matters if it moves a later value this many times as far as rounding could. A wrong
# factor does if it moves that by this share of what scattered errors of its size would.
_BEYOND_ROUNDING, _SURVIVING = 1.5, 0.5
# How many of the port's tensors are tried in the place of a value, over how many later values.
_CANDIDATES, _AFTER_A_FIT, _LOOKAHEAD = 32, 6, 4
# How many of the values before a wrong one are suspects. The search ends after as many mistakes.
_MOST_SUSPECTS = _MOST_FAULTS = 24


def closeness(dtype: Dtype) -> float:
    """Return a relative distance that the rounding of a whole model hardly exceeds."""
    return min(_CLOSE_ROUNDOFFS * max(dtype.roundoff, dtype.operands), _CLOSE)


class Pool(NamedTuple):
    """Finds the nearest of the port's results that may stand for a value, and its distance.

    If it is ``required``, that result does stand for it.
    """

    nearest: Callable[[Array], tuple[Held | None, float]]
    required: bool


class _Evidence(NamedTuple):
    """That the port went on from a tensor. It is compared field by field."""

    is_sure: bool
    found: int  # How many later values bear it out.
    nearness: float


_NO_EVIDENCE = _Evidence(False, 0, 0.0)


@dataclass(frozen=True)
class Fault:
    """A wrong value, the port's tensor for it, and what was known when it was judged.

    ``unseen`` are the values on the way to it that the port does not hold, or not recognisably.
    """

    value: Value
    held: Held
    judgement: Judgement
    known: Known
    unseen: Sequence[Value]


class Search:
    """One pass of a comparison. ``pools`` has the values whose tensors are not among the others.

    Attributes:
        known: The port's tensor for each value that has one.
        judgements: The judgement on each of those. A pass does not keep its arrays.
    """

    def __init__(
        self,
        steps: Pass,
        tensors: PortValues,
        pools: Mapping[Value, Pool],
        seeds: Known,
        stage: str,
    ) -> None:
        self.steps, self.tensors, self._pools, self._stage = steps, tensors, pools, stage
        self.close = closeness(steps.dtype)
        self.known: dict[Value, Array] = dict(seeds)
        self.held: dict[Value, Held] = {}
        self.judgements: dict[Value, Judgement] = {}
        self.faults: dict[Value, Fault] = {}
        # Of each value that is not known: its true value, and the port's if that comes near it.
        self._true: dict[Value, Array] = {}
        self._near: dict[Value, Held] = {}
        self._verdicts: dict[Value, tuple[Judgement, Array]] = {}

    def run(self, examine: Callable[[Fault], Value | None] = lambda fault: None) -> None:
        """``examine`` may move a fault to an earlier value, with ``blame``, and return that."""
        order, at = self.steps.order, 0
        with np.errstate(all="ignore"):
            while at < len(order):
                value, at = order[at], at + 1
                if value in self.known:
                    continue
                status(f"{self._stage}, value {at:,} of {len(order):,}")
                if suspect := self._visit(value):
                    wrong, held = self._earliest(*suspect)
                    if held:
                        fault = self.blame(wrong, held)
                        at = self.steps.rank[(fault and examine(fault)) or wrong] + 1
                        self._forget(order[at:])
                        at = at if self.is_complete else len(order)

    @property
    def is_complete(self) -> bool:
        """Whether the search goes on to the end. After a NaN, nothing can be compared."""
        is_lost = any(fault.held.is_lost for fault in self.faults.values())
        return len(self.faults) < _MOST_FAULTS and not is_lost

    def _forget(self, values: Iterable[Value]) -> None:
        for value in values:
            for table in (self._true, self._near, self._verdicts):
                table.pop(value, None)

    def unclaimed(self) -> list[int]:
        """Return the positions of the port's tensors that stand for no value."""
        claimed = {held.position for value, held in self.held.items() if value not in self._pools}
        return [at for at in range(len(self.tensors.arrays)) if at not in claimed]

    def _start(self, value: Value, unseen: Sequence[Value]) -> int:
        """Return the position of the last of the port's tensors that a value is computed from."""
        needed = (one for step in (value, *unseen) for one in self.steps.needs(step))
        return max((self.held[one].position for one in needed if one in self.held), default=0)

    def unclaimed_before(self, fault: Fault) -> int:
        """Count the unclaimed tensors that the port computes on the way to a wrong one."""
        start = self._start(fault.value, [one for one in fault.unseen if one not in self.held])
        end = math.inf if fault.value in self._pools else fault.held.position
        return sum(start < at < end or end <= start for at in self.unclaimed())

    # Judging.

    def _verdict(self, value: Value) -> tuple[Judgement, Array]:
        """Return the judgement on the tensor that comes near a value, and its sigmas."""
        if value not in self._verdicts:
            found, _, _ = self.steps.judge(value, self._near[value].values, self.known)
            assert found.comparison
            self._verdicts[value] = found, found.comparison.budget / SIGMAS
        return self._verdicts[value]

    def _accept(self, value: Value, held: Held, judgement: Judgement) -> None:
        self.known[value], self.held[value] = held.values, held
        if judgement.verdict in PASSES:
            judgement = replace(judgement, comparison=None, text=judgement.message)
        self.judgements[value] = judgement
        self._forget([value])

    def blame(self, value: Value, held: Held) -> Fault | None:
        """Go on from the port's tensor for a value, and return the fault if it is wrong."""
        before = {one: x for one, x in self.known.items() if one is not value}
        judgement, reference, k = self.steps.judge(value, held.values, before)
        if judgement.verdict in FAILURES:
            actual = np.asarray(held.values, float)
            judgement = with_precision_noted(reference, k, actual, judgement, "compare_models")
        unseen = self.steps.unknown_before(value, before)
        self._accept(value, held, judgement)
        if judgement.verdict in FAILURES:
            self.faults[value] = Fault(value, held, judgement, before, unseen)
        return self.faults.get(value)

    def withdraw(self, value: Value) -> None:
        """Forget a value's tensor, so that it is looked for again."""
        for table in (self.known, self.held, self.judgements, self.faults):
            table.pop(value, None)

    # Looking for a value.

    def _nearest(self, value: Value, true: Array) -> tuple[Held | None, float]:
        if value in self._pools:
            return self._pools[value].nearest(true)
        held, gap = self.tensors.nearest(true, self.close)
        if gap > self.close and (whole := self.tensors.assembled(true, self.close)):
            return whole, distance(whole.values, true)
        return held, gap

    def _visit(self, value: Value) -> tuple[Value, Held | None] | None:
        """Accept a value's tensor or pass over it. Return any value that is now surely wrong."""
        self._true[value] = self.steps.true_value(value, values := self._true | self.known)
        held, gap = self._nearest(value, self._true[value])
        others = self.steps.at_other_ties(value, values) if gap > self.close else []
        for true in others:
            if (found := self._nearest(value, true))[1] < gap:
                self._true[value], (held, gap) = true, found
        required = value in self._pools and self._pools[value].required
        if required and not held:  # The port lacks a result, perhaps because of an earlier fault.
            return value, None
        if not held or (gap > RELATED and not required):
            return None
        self._near[value] = held
        if gap > self.close and not (required or others):  # One kink may move a gradient far.
            return None
        # After a step without weights, a difference may yet be undone: softmax ignores a shift.
        decides = required or self.steps.has_weights(value)
        if decides and (earlier := self._shown_wrong(value, held)):
            return earlier
        judgement = self._verdict(value)[0]
        if judgement.verdict in FAILURES:
            judgement = self._without_lookalikes(value, held) or judgement
        if judgement.verdict in FAILURES:
            return (value, held) if required else None
        if judgement.reason is Reason.ZEROS_WOULD_PASS and not required:
            del self._near[value]  # Anything would pass, so this need not be the port's value.
            return None
        if not decides and (earlier := self._shown_wrong(value, held)):
            return earlier
        self._accept(value, held, judgement)
        return None

    def _without_lookalikes(self, value: Value, held: Held) -> Judgement | None:
        """Judge a value again, if the port computes it from other tensors than were accepted.

        A convolution with a batch norm folded into it may be within rounding of the bare one.
        """
        doubtful = [one for one in self.steps.needs(value) if one in self.held]
        doubtful = [one for one in doubtful if one not in self.faults and one not in self._pools]
        fewer = {one: x for one, x in self.known.items() if one not in doubtful}
        if not doubtful or self.steps.unknown_before(value, self.known):
            return None
        is_same = any(held.equals(self.held[one]) for one in doubtful)
        before, after = self.steps.true_value(value, fewer), self._true[value]
        if not is_same and _slope(held.values, before, after)[0] > 1 - _SLOPE_MARGIN:
            return None
        judgement = self.steps.judge(value, held.values, fewer)[0]
        if judgement.verdict in FAILURES:
            return None
        for one in doubtful if is_same else ():
            if held.equals(self.held[one]):
                self.withdraw(one)
                self._true[one] = self.steps.true_value(one, self._true | self.known)
        return judgement

    # Asking whether the port went on from a tensor.

    def _changed(self, start: Value, actual: Array) -> Iterator[tuple[Value, Array]]:
        """Yield the later values that are not known, as they would be after another tensor."""
        values, changed = self._true | self.known | {start: actual}, {start}
        for value in self.steps.order[self.steps.rank[start] + 1 :]:
            if value not in self.known and changed.intersection(self.steps.needs(value)):
                if value not in self._true:
                    return
                values[value] = self.steps.true_value(value, values)
                changed.add(value)
                yield value, values[value]

    def _after(self, start: Value, actual: Array, end: Value) -> Array:
        """Return one later value, as it would be after another tensor."""
        return self.steps.true_value(end, self.known | {start: actual})

    def _matters(self, start: Value, end: Value) -> bool:
        """Say whether a value is wrong, in a way that the steps up to a later one do not undo."""
        judgement, sigma = self._verdict(start)
        if judgement.verdict not in FAILURES:
            return False
        true, actual = self._true[start], self._near[start].values
        signs = np.random.RandomState(0).choice([-1.0, 1.0], true.shape)

        unmoved = self._after(start, true, end)

        def effect(error: Array) -> float:
            return distance(self._after(start, true + error, end), unmoved)

        errors = np.where(actual == true, 0, actual - true)
        if effect(errors) > _BEYOND_ROUNDING * effect(signs * finite(sigma)):
            return True
        scaled = slope(finite(errors), true) * finite(true)
        is_scaled = judgement.reason is Reason.SCALED
        return is_scaled and effect(scaled) > _SURVIVING * effect(signs * scaled)

    def _shown_wrong(self, value: Value, held: Held) -> tuple[Value, Held] | None:
        """Return the first value before this one whose near miss the port has gone on from."""
        for one in self.steps.unknown_before(value, self.known):
            near = self._near.get(one)
            if near and (value in self._pools or not near.equals(held)):
                after = self._after(one, near.values, value)
                if _follows(held.values, self._true[value], after) and self._matters(one, value):
                    return one, near
        return None

    def candidates(self, value: Value) -> Iterator[Held]:
        """Yield the tensors that may stand for a value, in the order in which they were made."""
        start = self._start(value, self.steps.unknown_before(value, self.known))
        count = len(self.tensors.arrays)
        yield from self.tensors.fitting(value.shape, lambda at: (at - start) % count)

    def _evidence(self, start: Value, held: Held) -> _Evidence:
        """Look for the next values among the port's, supposing that it went on from a tensor."""
        claimed = {one.position for value, one in self.held.items() if value not in self._pools}
        is_near, gaps, is_sure = held is self._near.get(start), list[float](), False
        for value, after in itertools.islice(self._changed(start, held.values), _LOOKAHEAD):
            if value in self._pools:
                found, gap = self._pools[value].nearest(after)
            else:
                found, gap = self.tensors.nearest(after, self.close if is_near else math.inf)
            if not found or gap > (RELATED if is_near else self.close):
                continue
            is_new = value in self._pools or not (found.position in claimed or found.equals(held))
            if is_new and _follows(found.values, self._true[value], after):
                gaps.append(gap)
                # A step without weights fits the same step in any other layer just as well.
                if is_sure := value in self._pools or self.steps.has_weights(value):
                    break
        return _Evidence(is_sure, is_sure or len(gaps), -gaps[0] if gaps else 0.0)

    def _counterpart(self, value: Value) -> Held | None:
        """Return the tensor that the port goes on from in the place of a value, if any."""
        near = self._near.get(value)
        best, most = near, self._evidence(value, near) if near else _NO_EVIDENCE
        # In 16 bits, the tensor before a small last step fits too, so a few more are tried.
        left = _AFTER_A_FIT if most.found else _CANDIDATES
        for other in self.candidates(value):
            if (left := left - 1) < 0:
                break
            if (evidence := self._evidence(value, other)) > most:
                best, most = other, evidence
                left = min(left, _AFTER_A_FIT) if evidence.is_sure else left
        return best if most.found else None

    def _earliest(self, wrong: Value, held: Held | None) -> tuple[Value, Held | None]:
        """Return the first value on the way to a wrong one that the port holds in a wrong form."""
        suspects = self.steps.unknown_before(wrong, self.known)
        if suspects and held and self.steps.may_be_cut and not held.values.any():
            # The backward pass has ended early, right after the last gradient that it gave.
            return suspects[0], Held(0, np.zeros(suspects[0].shape), unchanged(suspects[0].shape))
        for value in suspects[:_MOST_SUSPECTS]:
            status(f"{self._stage}, looking for the port's {value.name}")
            if held and held.is_lost:
                nearby = itertools.islice(self.candidates(value), _CANDIDATES)
                if found := next((one for one in nearby if one.is_lost), None):
                    return value, found
            if found := self._counterpart(value):
                if found is not self._near.get(value):
                    self._near[value] = found
                    self._verdicts.pop(value, None)
                if self._matters(value, wrong):
                    return value, found
        return wrong, held


def _slope(actual: Array, before: Array, after: Array) -> tuple[float, float]:
    """Return the multiple of a change that a tensor shows, and the standard error of that."""
    change, errors = finite(after - before), finite(actual - before)
    if not (size := norm(change)):
        return 0.0, math.inf
    found = slope(errors, change)
    return found, norm(errors - found * change) / size / math.sqrt(change.size)


def _follows(actual: Array, before: Array, after: Array) -> bool:
    found, error = _slope(actual, before, after)
    return abs(found - 1) < _SLOPE_MARGIN and error < _CHANCE

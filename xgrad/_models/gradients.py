"""Comparing the backward passes of an original and its port."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np

from .._dtypes import Array
from .._oracle.evaluation import finite, norm
from .._oracle.judge import judge_values
from .._oracle.judgement import Judgement
from .._oracle.sliced_reference import traced_reference
from .._oracle.verdicts import FAILURES, Verdict
from .._reasons import Reason
from .._status import status
from .causes import Cause, answering, backward_cause, hidden_cause
from .counterparts import cotangents
from .original import Role, Value
from .outputs import AS_IT_RUNS, COMPILER, NOT_HELD, ForwardComparison, Outcome
from .passes import Backward
from .port_values import PortValues, distance
from .ports import Port
from .search import Fault, Pool, Search

_GRAD = "grad"
# A gradient this much smaller than the largest may be all rounding, as that of a key's bias is.
_NEGLIGIBLE = 1e-3
# Of a compiled model, the gradients of the smallest weights are judged, up to this many elements.
_MOST_COMPILED = 2**20


class BackwardComparison:
    """Runs a port's backward pass on a random cotangent, and follows the original's through it."""

    _seeds: dict[Value, Array]

    def __init__(self, forward: ForwardComparison, like: BackwardComparison | None = None) -> None:
        """With ``like``, it takes that comparison's cotangents."""
        self._forward, port, held = forward, forward.port, forward.search.held
        self._seeds, self._theirs = cotangents(
            forward.original,
            {one: x for one, x in held.items() if not like or one in like._seeds},
            port,
            forward.pairs,
            forward.steps.dtype,
        )
        assert port.backward
        tensors, gradients = port.backward(self._theirs)
        weights = forward.weights
        self._pools = weights.other_pools(gradients) | weights.gradient_pools(gradients)
        self.steps = Backward(forward.steps, forward.search.known, self._seeds, self._pools)
        self.has_any = bool(self.steps.order) and any(g is not None for g in gradients)
        held_values = PortValues([*self._theirs.values(), *tensors])
        self.search = Search(self.steps, held_values, self._pools, self._seeds, "gradients")

    def seeded(self, itself: ForwardComparison) -> dict[Value, Pool]:
        """Return the gradients that the original itself gives for these cotangents."""
        assert itself.port.as_it_runs
        backward, outputs = itself.port.as_it_runs().backward, itself.original.outputs
        assert backward
        seeds = {k: self._seeds[value] for k, value in outputs.items() if value in self._seeds}
        return itself.weights.gradient_pools(backward(seeds)[1])

    def is_doubtful(self, own: Mapping[Value, Pool]) -> bool:
        """Say whether a gradient is wrong by itself, or passes far from the original's own."""
        if not all(map(self._follows_a_wrong_output, self.search.faults.values())):
            return True
        if self._forward.search.faults:
            return False
        gaps, sizes = [], []
        for value in own.keys() & self.search.known.keys():
            theirs = self.search.known[value]
            gaps.append(own[value].nearest(theirs)[1])
            sizes.append(norm(finite(theirs.astype(float))) / math.sqrt(theirs.size))
        least = _NEGLIGIBLE * max(sizes, default=0)
        pairs = zip(gaps, sizes, strict=True)
        return any(gap > self.search.close and not 0 < size < least for gap, size in pairs)

    @property
    def unjudged(self) -> list[str]:
        """The names of the weights whose gradients were not found."""
        weights = (one for one in self.steps.order if one.role is Role.WEIGHT)
        return [one.name for one in weights if one not in self.search.known]

    def _name(self, value: Value) -> str:
        if value.is_given or value.is_argument:
            return value.name
        user, *others = self.steps.needs(value)
        is_only = not others and user.layer.parent and self._forward.steps.needs(user) == [value]
        is_outside = user.layer not in value.layer.lineage
        return (
            f"input of {user.layer.label}" if is_only and is_outside else f"output of {value.name}"
        )

    def _follows_a_wrong_output(self, fault: Fault) -> bool:
        users = (user for one in (fault.value, *fault.unseen) for user in self.steps.needs(one))
        return not self._forward.search.faults.keys().isdisjoint(users)

    def _but_for_padding(self, fault: Fault) -> Judgement | None:
        """PyTorch gives an embedding's padding row no gradient, and other frameworks have none."""
        comparison, original = fault.judgement.comparison, self._forward.original
        nodes = [
            original.program.nodes[k]
            for user in self.steps.needs(fault.value)
            for k in original.steps(user)[0]
        ]
        lookups = [node.attrs["index"] for node in nodes if node.op == "take"]
        if not comparison or comparison.expected.ndim != 2 or len(lookups) != 1:
            return None
        rows = np.flatnonzero(~comparison.expected.any(1) & comparison.actual.any(1))
        if len(rows) != 1 or rows[0] * comparison.expected.shape[1] not in lookups[0]:
            return None
        actual = np.array(comparison.actual)
        actual[rows] = 0
        if self.search.steps.judge(fault.value, actual, fault.known)[0].verdict in FAILURES:
            return None
        reason = Reason.PADDING_ROW
        return replace(
            fault.judgement, verdict=Verdict.INCONCLUSIVE, reason=reason, details=(), notes=()
        )

    def _beside_own(self, value: Value, own: BackwardComparison) -> Judgement:
        """Judge a gradient that the original computes otherwise than as a derivative."""
        if value not in self.search.known:
            return NOT_HELD
        gap = distance(self.search.known[value], own.search.known[value])
        verdict = Verdict.MISMATCH if gap > self.search.close else Verdict.INCONCLUSIVE
        return Judgement(verdict, Reason.OWN_BACKWARD, (f"{gap:.2g}",), relative=gap)

    def outcomes(self, own: BackwardComparison | None) -> Iterator[Outcome]:
        """``own`` is the original's comparison with itself, if that was needed."""
        names, search = Counter[str](), self.search
        for value in self.steps.order:
            judgement, fault = search.judgements.get(value, NOT_HELD), search.faults.get(value)
            layer = value.layer if value.role is Role.WEIGHT else answering(self.steps, value)
            cause = Cause(layer, "")
            if fault and self._follows_a_wrong_output(fault):
                continue
            if own and value in own.search.faults:
                judgement = self._beside_own(value, own)
                cause = Cause(
                    backward_cause(own.search, own.steps, own.search.faults[value]).layer, ""
                )
            elif fault and (padded := self._but_for_padding(fault)):
                judgement = padded
            elif fault:
                hidden = hidden_cause(self._forward.search, self.steps, fault)
                cause = hidden or backward_cause(search, self.steps, fault)
            names[name := self._name(value)] += 1
            name = name if names[name] == 1 else f"{name} ({names[name]})"
            yield Outcome.of(_GRAD, name, value, _unless_zero(judgement), cause)

    def gradients_of(self, call: Port) -> dict[Value, Pool]:
        """Return the gradients of another call of the port."""
        assert call.backward
        return self._forward.weights.gradient_pools(call.backward(self._theirs)[1])

    def as_it_runs(self, pools: Mapping[Value, Pool]) -> Iterator[Outcome]:
        """Judge some gradients of a compiled call, by the whole model's budget."""
        status("the gradients of the compiled port")
        judged = [
            one for one in pools if one in self.search.known and one not in self.search.faults
        ]
        judged.sort(key=lambda one: math.prod(one.shape))
        totals = np.cumsum([math.prod(one.shape) for one in judged])
        wrt = judged[: max(int(np.sum(totals <= _MOST_COMPILED)), 1)]
        if not wrt:
            return
        whole = Backward(self._forward.steps, {}, self._seeds, wrt)
        ends = [*self._seeds]
        reference = traced_reference(*whole.between(wrt, [], ends, self._seeds))
        found = (pools[one].nearest(self.search.known[one])[0] for one in wrt)
        actual = {k: np.asarray(x.values, float) for k, x in enumerate(found, len(ends)) if x}
        for k, judgement in judge_values(reference, actual).items():
            value = wrt[k - len(ends)]
            cause = Cause(
                self._forward.original.model, COMPILER if judgement.verdict in FAILURES else ""
            )
            yield Outcome.of(
                _GRAD, f"{value.name}, {AS_IT_RUNS}", value, _unless_zero(judgement), cause
            )


def _unless_zero(judgement: Judgement) -> Judgement:
    """A gradient may rightly cancel, as that of a key's bias does, and leave only rounding."""
    if judgement.reason is not Reason.ZEROS_WOULD_PASS:
        return judgement
    return replace(judgement, verdict=Verdict.AGREE, resolution=math.inf)

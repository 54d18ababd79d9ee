"""Comparing the forward passes of an original and its port."""

from __future__ import annotations

import functools
import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from .._dtypes import Array, Dtype, shape_text
from .._errors import UsageError
from .._oracle.judgement import Judgement
from .._oracle.verdicts import FAILURES, Verdict
from .._reasons import Reason
from .._status import status
from .._tensors import OUTPUT, TensorId
from .causes import Cause, ForwardCauses
from .counterparts import Weights, output_pool, paired_outputs, state_pools
from .integers import judged_integers
from .layouts import arrangements
from .original import Layer, Original, Role, Value
from .passes import Forward
from .port_values import RELATED, Held, PortValues
from .ports import Port
from .search import Pool, Search

NOT_HELD = Judgement(Verdict.UNSUPPORTED, Reason.NOT_HELD)
AS_IT_RUNS = "as it runs"
COMPILER = (
    "every layer is right when the port runs op by op, but not the model as it usually runs; "
    "look at its compiler or optimiser"
)


@dataclass(frozen=True)
class Outcome:
    """The judgement on one tensor, and the layer that answers for it."""

    tensor: TensorId
    layer: Layer
    judgement: Judgement
    elements: int
    explanation: str = ""

    @staticmethod
    def of(kind: str, name: str, value: Value, judgement: Judgement, cause: Cause) -> Outcome:
        # A known cause makes a guess at the precision needless.
        notes = (*(() if cause.is_usual else judgement.notes), *filter(None, [cause.note]))
        size = math.prod(value.shape)
        return Outcome(
            TensorId.of(kind, name), cause.layer, replace(judgement, notes=notes), size, cause.text
        )


class ForwardComparison:
    """Follows the original's forward pass through a port. ``own`` is the original's own run."""

    def __init__(
        self, original: Original, own: Port, port: Port, dtype: Dtype, training: bool
    ) -> None:
        self.original, self.port, self._own = original, port, own
        self.steps, self.weights = Forward(original, dtype), Weights(original, port, dtype)
        self.pairs = paired_outputs(own, port) if port.outputs else {}
        pools = state_pools(original, port, [*self.pairs.values()])
        for k, value in original.outputs.items():
            if k in self.pairs and port.outputs[self.pairs[k]][1].is_float:
                pools[value] = output_pool(port, self.pairs[k])
            elif port.outputs:
                pools[value] = Pool(lambda true: (None, math.inf), required=False)
            else:
                pools[value] = Pool(functools.partial(self._saved_output, value), required=True)
        self.search = Search(self.steps, PortValues(port.tensors), pools, {}, "outputs")
        self._causes = ForwardCauses(self.search, self.steps, self.weights, training)
        self.causes = self._causes.causes

    def run(self) -> None:
        self._refuse_other_weights()
        self.search.run(self._causes.examine)

    def _refuse_other_weights(self) -> None:
        """Two models with no weight in common and unrelated outputs have nothing to compare."""
        given = self.original.given
        weights = [one for one in given if one.role is Role.WEIGHT and np.ptp(given[one].values)]
        if not self.weights.has_any or len(weights) < 2:
            return
        for k, j in self.pairs.items():
            ours = self._own.outputs[k][1]
            if ours.is_float and output_pool(self.port, j).nearest(ours.values)[1] < RELATED / 4:
                return
        # Two vectors of gains are alike, even if they have nothing to do with each other.
        if all(self.weights.match(w).gap > (RELATED if len(w.shape) > 1 else 0) for w in weights):
            first = self.steps.order[0]
            true = self.steps.true_value(first, {})
            if self.search.tensors.nearest(true)[1] > self.search.close:
                raise UsageError(
                    f"the weights differ: the port has none of the original's {len(weights):,}, "
                    f"such as {weights[0].name}; load the same weights into both"
                )

    def _saved_output(self, value: Value, true: Array) -> tuple[Held | None, float]:
        """Saved tensors do not say which is an output. A wrong one stands for no other value."""
        search = self.search
        held, gap = search.tensors.nearest(true)
        if all(one in search.known for one in self.steps.needs(value)) and gap <= search.close:
            return held, gap
        arrays, claimed = search.tensors.arrays, [*search.held.values()]
        spare = [
            arrays[at]
            for at in search.unclaimed()
            if not any(np.array_equal(arrays[at], one.array) for one in claimed)
        ]
        held, gap = PortValues(spare, [arrangements]).nearest(true)
        if gap > search.close and (named := self.port.saved.get(value.name)):
            return PortValues([named.values], [arrangements]).nearest(true)
        return held, gap

    def _lacking(self, k: int, value: Value) -> Outcome:
        """Judge an output for which no tensor of the port's has the size."""
        cause, judgement = Cause(value.layer, ""), NOT_HELD
        if k in self.pairs:
            theirs = self.port.outputs[self.pairs[k]][1]
            shapes = shape_text(theirs.values.shape), shape_text(value.shape)
            judgement = Judgement(Verdict.MISMATCH, Reason.SHAPE, shapes)
            if not theirs.is_float:
                judgement = Judgement(Verdict.MISMATCH, Reason.DTYPE, (theirs.dtype, "a float's"))
            elif len(self.port.tensors) > len(self.port.outputs):
                first, *_ = *self.steps.unknown_before(value, self.search.known), value
                text = "the shapes do not fit, and from this layer on the port holds other values"
                cause = Cause(first.layer, text)
        elif not self.port.outputs and self.search.known.keys().isdisjoint(
            self.original.outputs.values()
        ):
            judgement = Judgement(Verdict.INCONCLUSIVE, Reason.NOT_SAVED)
        return Outcome.of(OUTPUT, value.name, value, judgement, cause)

    def outcomes(self) -> Iterator[Outcome]:
        search, places = self.search, {value: k for k, value in self.original.outputs.items()}
        for value in self.steps.order:
            if value in places and value not in search.known and search.is_complete:
                yield self._lacking(places[value], value)
                continue
            cause = self.causes[value] if value in search.faults else Cause(value.layer, "")
            yield Outcome.of(
                OUTPUT, value.name, value, search.judgements.get(value, NOT_HELD), cause
            )
        for k, (name, ours) in enumerate(self._own.outputs):
            paired = self.port.outputs[self.pairs[k]][1] if k in self.pairs else None
            if not ours.is_float and (theirs := paired or self.port.saved.get(name)):
                judgement = judged_integers(ours.values, theirs.values, search)
                tensor, size = TensorId.of(OUTPUT, name), ours.values.size
                yield Outcome(tensor, self.original.model, judgement, size)

    @property
    def absent(self) -> list[str]:
        """The names of the original's outputs that the port does not return."""
        outputs = enumerate(self._own.outputs) if self.port.outputs else ()
        return [name for k, (name, _) in outputs if k not in self.pairs]

    def as_it_runs(self, usual: Port) -> Iterator[Outcome]:
        """Judge the outputs of a call whose layers cannot be seen, by the whole model's budget."""
        for k, value in self.original.outputs.items():
            if value not in self.search.held or k not in self.pairs:
                continue
            status("the outputs of the port as it usually runs")
            watched = self.search.held[value]
            theirs = usual.outputs[self.pairs[k]][1].values
            if theirs.shape != watched.array.shape:
                shapes = shape_text(theirs.shape), shape_text(watched.array.shape)
                judgement = Judgement(Verdict.MISMATCH, Reason.SHAPE, shapes)
            elif np.array_equal(theirs, watched.array, equal_nan=True):
                judgement = self.search.judgements[value]
            else:
                with np.errstate(all="ignore"):
                    judgement = self.search.steps.judge(value, watched.layout.read(theirs), {})[0]
            cause = Cause(value.layer, COMPILER if judgement.verdict in FAILURES else "")
            name = f"{value.name}, {AS_IT_RUNS}" if value.name else AS_IT_RUNS
            yield Outcome.of(OUTPUT, name, value, judgement, cause)

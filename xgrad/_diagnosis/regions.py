"""Where a fault shows: conditions that every failing case meets, and that passing ones break.

A condition is kept only if it survives attempts to make the fault show without it.
"""

from __future__ import annotations

import contextlib
import random
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from .._modes import Derivative
from .._oracle.verdicts import PASSES
from .._tensors import TensorId
from .conditions import Condition, conditions
from .rerunner import Rerun, RerunLimitReached, Rerunner, RerunResult, Symptom
from .traits import Traits, traits_of
from .variations import Variations

# How many cases that break one condition alone are tried, and how many may be drawn for each.
_CHALLENGES, _DRAWS = 12, 25
# Fewer passing cases than this, among those that the other conditions admit, show nothing.
_LEAST_EVIDENCE = 3
_MOST_CONDITIONS = 5


@dataclass
class Region:
    """The conditions under which a fault shows. Those of one op and backend share ``passing``."""

    smallest: RerunResult
    symptom: Symptom
    passing: list[Traits]
    kinds: set[str] = field(default_factory=set)
    failing: list[Traits] = field(default_factory=list)
    tensors: dict[str, None] = field(default_factory=dict)
    spared: set[str] = field(default_factory=set)  # What passes where something else fails.
    conditions: list[Condition] = field(default_factory=list)
    survived: Counter[Condition] = field(default_factory=Counter)
    explored: bool = False

    def __post_init__(self) -> None:
        self.kinds.add(self.symptom.kind)
        self.add(self.smallest)

    def _wrong(self, result: RerunResult) -> list[str]:
        wrong = [row.tensor for row in result.faults() if Symptom.of(row).kind in self.kinds]
        # One derivative may be wrong for another reason than the next.
        ours = self.tensors.keys() | {self.symptom.tensor}
        apart = not self.symptom.tensor.is_output and ours & {*result.prepared.problem.tensors}
        return [] if apart and ours.isdisjoint(wrong) else wrong

    def add(self, result: RerunResult) -> None:
        """Count a case as failing, or as passing, or as neither if it fails in another way."""
        traits = traits_of(result.rerun, result.prepared.arguments)
        if wrong := self._wrong(result):
            self.failing.append(traits)
            self.tensors |= dict.fromkeys(wrong)
            self.spared |= {row.tensor for row in result.rows if row.verdict in PASSES}
            if not self.holds(traits):
                self.infer()
        elif result.passes:
            self.passing.append(traits)

    def absorb(self, other: Region) -> None:
        self.kinds |= other.kinds
        self.failing += other.failing
        self.tensors |= other.tensors
        self.spared |= other.spared
        self.survived += other.survived
        self.infer()

    def holds(self, traits: Traits) -> bool:
        return all(condition.holds(traits) for condition in self.conditions)

    @property
    def core(self) -> Condition | None:
        """The condition that rules out most."""
        return next(iter(self.conditions), None)

    def infer(self) -> None:
        excluded = {
            condition: {k for k, traits in enumerate(self.passing) if not condition.holds(traits)}
            for condition in conditions(self.smallest.rerun.case, self.failing, self.passing)
        }
        left, chosen = set(range(len(self.passing))), list[Condition]()
        while excluded and len(chosen) < _MOST_CONDITIONS:
            best = max(excluded, key=lambda one: one.rank * len(excluded[one] & left))
            if not excluded[best] & left:
                break
            left -= excluded[best]
            chosen.append(best)
        for condition in chosen[::-1]:  # Later choices may have made one redundant.
            others = (excluded[other] for other in chosen if other != condition)
            if not excluded[condition].difference(*others):
                chosen.remove(condition)
        self.conditions = chosen

    def _evidence(self, condition: Condition) -> int:
        others = [other for other in self.conditions if other != condition]
        return sum(
            not condition.holds(traits) and all(other.holds(traits) for other in others)
            for traits in self.passing
        )

    def _tensors(self) -> str:
        outputs = [name for name in self.tensors if TensorId(name).is_output]
        others = [name for name in self.tensors if name not in outputs]
        spared = [name for name in self.spared if name not in self.tensors]
        derived = [name for name in (*others, *spared) if not TensorId(name).is_output]
        reverse = all(TensorId(name).kind == Derivative.REVERSE.prefix for name in derived)
        word = "gradients" if reverse else "derivatives"
        if outputs and others:
            return f"outputs and {word}"
        if outputs:
            return f"outputs, not {word}" if derived else "outputs"
        outputs_pass = any(TensorId(name).is_output for name in spared)
        return ", ".join(others) + (", not outputs" if outputs_pass else "")

    def describe(self) -> str:
        tested = [one for one in self.conditions if self.survived[one] >= _LEAST_EVIDENCE]
        sure = [one for one in tested if self._evidence(one) >= _LEAST_EVIDENCE]
        if not (self.explored or sure):
            return f"not mapped, since the time ran out; {self._tensors()}"
        inside = sum(all(one.holds(traits) for one in sure) for traits in self.passing)
        ways = [one for one in sure if one.trait in (("run", "dtype"), ("run", "mode"))]
        places = [f"only in {one.text}" for one in ways]
        if rest := [one.text for one in sure if one not in ways]:
            places.append(f"only where {' and '.join(rest)}")
        failed = len(self.failing)
        extent = f"{failed:,} of {failed + inside:,} such cases fail"
        if sure:
            extent += f", and {len(self.passing) - inside:,} others pass"
        cut = "" if self.explored else "; time ran out, so it may be wider"
        where = ", ".join(places) or "under no condition that was found"
        return f"{where}; {self._tensors()} ({extent}{cut})"


class Explorer:
    """Maps a region, by running cases near its smallest one and cases that break a condition."""

    def __init__(self, rerunner: Rerunner, variations: Variations, region: Region) -> None:
        self._rerunner, self._variations, self._region = rerunner, variations, region
        self._origin = region.smallest.rerun
        self._random, self._tried = random.Random(0), {self._origin.key}
        self._anchors, self._moves = list[Rerun](), list[tuple[str, object]]()
        self._attempts = Counter[Condition]()
        # The smallest case in usual sizes, if that fails too.
        self.enlarged: RerunResult | None = None

    def _run(self, rerun: Rerun | None) -> RerunResult | None:
        if not rerun or rerun.key in self._tried:
            return None
        self._region.add(result := self._rerunner.run(rerun))
        self._tried.add(rerun.key)
        return result

    def explore(self) -> None:
        """Map the region. If the rerun limit cuts that short, a later call goes on with it."""
        region = self._region
        region.explored = False
        with contextlib.suppress(RerunLimitReached):
            if not self._anchors:
                self._anchor()
            while self._moves:
                self._run(self._variations.moved(self._anchors[0], *self._moves[-1]))
                self._moves.pop()
            region.infer()
            attempts = self._attempts
            while open_ := [one for one in region.conditions if attempts[one] < _CHALLENGES]:
                condition = min(open_, key=attempts.__getitem__)
                # It has survived only if a case that breaks it could be made.
                if self._run(next(self._breaking(condition, self._anchors), None)):
                    region.survived[condition] += 1
                attempts[condition] += 1
                if attempts[condition] % _LEAST_EVIDENCE == 0:
                    region.infer()
            region.explored = True
        region.infer()

    def _anchor(self) -> None:
        """Choose the cases to vary. The smallest meets many conditions by chance, so enlarge it."""
        enlarged = self._variations.enlarged(self._origin)
        for seed in range(3) if enlarged else ():
            result = self._run(enlarged and enlarged.with_task(seed=seed))
            if result and result.showing(self._region.symptom):
                self.enlarged = result
                break
        self._anchors = [self.enlarged.rerun, self._origin] if self.enlarged else [self._origin]
        moves = [*self._variations.moves(self._anchors[0])][::-1]
        self._moves = [m for m in moves if not self._variations.is_minor(self._origin.case, *m)]

    def _breaking(self, condition: Condition, anchors: Sequence[Rerun]) -> Iterator[Rerun]:
        """Yield cases that break one condition, and meet the others."""
        variations, pick = self._variations, self._random
        others = [other for other in self._region.conditions if other != condition]
        # With the main condition broken, another parameter could bring another fault in.
        free = condition != self._region.core
        for _ in range(_DRAWS):
            rerun = pick.choice(anchors).with_task(seed=pick.randrange(10**6))
            for turns_left in reversed(range(pick.randint(1, 4))):
                moves: dict[str, list[object]] = {}
                for move, value in variations.moves(rerun):
                    kind, _, name = move.partition(":")
                    if free or kind not in ("param", "absent") or name in condition.subjects:
                        moves.setdefault(move, []).append(value)
                own = [move for move in moves if move.partition(":")[2] in condition.subjects]
                if condition.trait[0] in ("top", "bottom") and "scale:" in moves:
                    own.append("scale:")
                if move := pick.choice((own if not turns_left and own else list(moves)) or [""]):
                    rerun = variations.moved(rerun, move, pick.choice(moves[move])) or rerun
            traits = traits_of(rerun, rerun.case.arrays(rerun.task.dtype, rerun.task.seed))
            if not condition.holds(traits) and all(other.holds(traits) for other in others):
                yield rerun

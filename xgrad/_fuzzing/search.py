"""The search on one op."""

from __future__ import annotations

import contextlib
import functools
import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

import hypothesis
from hypothesis.errors import HypothesisException

from .._diagnosis.laboratory import Laboratory, Probe, Witness
from .._diagnosis.variations import Axes, Variations
from .._dtypes import FLOAT32, FLOAT64
from .._modes import Derivative, Mode
from .._oracle.verdicts import PASSES
from .._runs.answers import Answer
from .._runs.lanes import CUT_OFF, TOO_LATE
from .._runs.selection import Selection
from .._runs.task import Task
from .._runs.trial import Trial
from .._specs.space import Space
from .._tables.diagnoses import Diagnosis
from .._tables.records import Outcome, Result
from . import memory, strategies
from .leads import Leads

# Every second round spends its second half on climbing, which stays near one case.
_EXAMPLES_PER_ROUND = 40
# What each finding may take after the search, and all of them of an op's time.
_CLOSING_SECONDS, _CLOSING_SHARE = 3.0, 0.3
# A new failure may take as long as its op has, within these bounds, also from the ops that follow.
_FAILURE_SECONDS = (3.0, 20.0)
# How long a call that is under way may outlast its op's time. A compiler's first takes long.
_GRACE, _GRACE_TO_COMPILE = 10.0, 40.0
# A space is exhausted after this many rounds without a new case.
_MOST_IDLE_ROUNDS = 3
_LEAST_SCORE = -10.0
_SETTINGS = hypothesis.settings(
    max_examples=_EXAMPLES_PER_ROUND,
    phases=[hypothesis.Phase.generate, hypothesis.Phase.target],
    database=None,
    deadline=None,
    derandomize=False,
    suppress_health_check=list(hypothesis.HealthCheck),
    verbosity=hypothesis.Verbosity.quiet,
)


class _Stop(BaseException):
    """Leaves a round at once. Hypothesis would take an Exception for a failure, and replay it."""


class Search:
    """It searches until ``end``, and starts nothing after ``last``, the end of the whole run."""

    def __init__(
        self,
        laboratory: Laboratory,
        space: Space,
        selection: Selection,
        deciding: Iterable[str],
        store: Callable[[Outcome], None],
    ) -> None:
        self._laboratory, self._space, self._selection = laboratory, space, selection
        self.op, self.cut_off = space.spec.name, list[Result]()
        self._store, self._scores = store, dict[object, float]()
        self._stored, self._finished = set[object](), list[Diagnosis]()
        self._end = self._last = self._span = 0.0
        self._leads = {
            lane.subject.label: Leads(
                laboratory, Variations(space, self._axes(lane.has)), self._keep
            )
            for lane in laboratory.panel.lanes
            if lane.subject.label in deciding
        }

    def _axes(self, has: Callable[[str], bool]) -> Axes:
        """A region says whether the usual ways of running fail too, even if not asked for."""
        selection = self._selection
        return Axes(
            list(dict.fromkeys([*selection.dtypes, FLOAT64, FLOAT32])),
            list(dict.fromkeys([*selection.modes, Mode.EAGER])),
            list(dict.fromkeys([*selection.derivatives, Derivative.REVERSE])),
            [d for d in dict.fromkeys([*self._laboratory.panel.roster.devices, "cpu"]) if has(d)],
        )

    def _keep(self, witness: Witness) -> None:
        if witness.probe.key not in self._stored:
            self._stored.add(witness.probe.key)
            self._store(Outcome(witness.rows))

    def _closing_seconds(self) -> tuple[int, float]:
        count = sum(leads.unfinished for leads in self._leads.values())
        return count, min(_CLOSING_SECONDS * count, _CLOSING_SHARE * self._span)

    def _time_is_up(self) -> bool:
        return self._laboratory.now() >= self._end - self._closing_seconds()[1]

    def _failure_seconds(self) -> float:
        now, (least, most) = self._laboratory.now(), _FAILURE_SECONDS
        seconds = min(max(self._span, least), most, self._last - now)
        self._cut_off_after(max(now + seconds, self._end))
        return seconds

    def _cut_off_after(self, moment: float) -> None:
        compiled = Mode.COMPILED in self._selection.modes
        for lane in self._laboratory.panel.lanes:
            lane.deadline = moment + (_GRACE_TO_COMPILE if compiled else _GRACE)

    def _record(self, trial: Trial, answers: Sequence[Answer]) -> list[Witness]:
        """Store a task's rows, apart from those that a shrunk case has already brought."""
        outcome, witnesses, rows = self._laboratory.recorder.outcome(trial, answers), [], []
        for column in dict.fromkeys(answer.column for answer in answers):
            own = [answer for answer in answers if answer.column == column]
            witness = Witness(Probe(trial.task, column), trial, own, outcome)
            if witness.probe.key not in self._stored:
                self._stored.add(witness.probe.key)
                witnesses.append(witness)
                rows += [row for row in witness.rows if row.message != TOO_LATE]
        self._store(replace(outcome, results=rows))
        self.cut_off += [row for row in rows if row.message == CUT_OFF][:1]
        return [one for one in witnesses if one.probe.column.backend in self._leads]

    def _run(self, tasks: Iterable[Task]) -> float:
        """Run what is new among some tasks, and return how near any came to failing."""
        keyed = {(t.case.id, t.dtype.name, t.seed, t.derivative, t.modes): t for t in tasks}
        fresh = [key for key in keyed if key not in self._scores]
        # A compiled call is too slow to queue others behind it.
        step = 1 if any(Mode.COMPILED in task.modes for task in keyed.values()) else len(keyed)
        for at in range(0, len(fresh), max(step, 1)):
            if self._time_is_up() and self._scores:
                break
            keys = fresh[at : at + step]
            ran = list(self._laboratory.panel.run(keyed[key] for key in keys))
            witnesses = [self._record(trial, answers) for trial, answers in ran]
            for key, some in zip(keys, witnesses, strict=True):
                # What already fails is no place to climb to.
                rows = (row for one in some for row in one.rows if row.verdict in PASSES)
                excess = max((row.excess for row in rows if row.excess > 0), default=0)
                self._scores[key] = math.log10(min(max(excess, 10**_LEAST_SCORE), 1))
                for witness in some:
                    leads = self._leads[witness.probe.column.backend]
                    leads.observe(witness, self._failure_seconds)
        return max((self._scores.get(key, _LEAST_SCORE) for key in keyed), default=_LEAST_SCORE)

    def _round(self, seed: int, climbs: bool) -> None:
        @hypothesis.seed(seed)
        @_SETTINGS
        @hypothesis.given(strategies.tasks(self._space, self._selection))
        def attempt(tasks: list[Task]) -> None:
            try:
                score = self._run(tasks)
            except Exception as error:
                raise _Stop from error
            if self._time_is_up():
                raise _Stop
            if climbs:
                hypothesis.target(score)

        try:
            with contextlib.suppress(HypothesisException):  # It found no valid case this time.
                attempt()
        except _Stop as stop:
            if stop.__cause__:
                raise stop.__cause__ from None

    def run(self, end: float, last: float) -> None:
        self._end, self._last, self._span = end, last, end - self._laboratory.now()
        self._cut_off_after(end)
        for task in memory.recalled(self._space, self._selection):
            self._run([task])
        seed, idle = functools.reduce(lambda a, b: a * 2**64 + b, self._selection.seeds), 0
        for number in range(2**32):
            before = len(self._scores)
            self._round(seed * 2**32 + number, climbs=number % 2 == 1)
            idle = (idle + 1) * (len(self._scores) == before)
            if self._time_is_up() or idle == _MOST_IDLE_ROUNDS:
                break
        count, seconds = self._closing_seconds()
        self._cut_off_after(min(last, self._laboratory.now() + seconds))
        each = min(seconds, last - self._laboratory.now()) / max(count, 1)
        for leads in self._leads.values():
            leads.close(each)
        # A finished search lets go of its cases.
        self._finished, self._leads = self.diagnoses(), {}

    def diagnoses(self) -> list[Diagnosis]:
        """Return the findings, as far as they have been worked out."""
        return self._finished + [one for its in self._leads.values() for one in its.diagnoses()]

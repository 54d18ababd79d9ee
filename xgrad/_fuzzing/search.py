"""The search on one op."""

from __future__ import annotations

import contextlib
import functools
import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

import hypothesis
from hypothesis.errors import HypothesisException

from .._diagnosis.rerunner import Rerun, Rerunner, RerunResult
from .._diagnosis.variations import Axes, Variations
from .._dtypes import FLOAT32, FLOAT64
from .._engine.prepared_task import PreparedTask
from .._engine.replies import TargetJudgements
from .._engine.selection import Selection
from .._engine.task import Task
from .._modes import Derivative, Mode
from .._oracle.verdicts import PASSES
from .._reasons import Reason
from .._results.diagnoses import Diagnosis
from .._results.rows import Result, TaskRows
from .._specs.space import Space
from . import earlier_failures, strategies
from .failure_groups import FailureGroups

# Every second round spends its second half on hill climbing from the case nearest to failing.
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
# A variant differs from its op in an argument or two, so it gets this share of the op's time.
_VARIANT_WEIGHT = 0.2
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
    """Draws and runs one op's cases, and groups their faults."""

    def __init__(
        self,
        rerunner: Rerunner,
        space: Space,
        selection: Selection,
        deciding: Iterable[str],
        store: Callable[[TaskRows], None],
    ) -> None:
        self._rerunner, self._space, self._selection = rerunner, space, selection
        self.op, self.cut_off = space.spec.name, list[Result]()
        self.weight = _VARIANT_WEIGHT if space.spec.variant else 1.0
        self._store, self._scores = store, dict[object, float]()
        self._stored, self._finished = set[object](), list[Diagnosis]()
        self._end = self._last = self._span = 0.0
        self._groups = {
            queue.config.label: FailureGroups(
                rerunner, Variations(space, self._axes(queue.has)), self._keep
            )
            for queue in rerunner.pool.queues
            if queue.config.label in deciding
        }

    def _axes(self, has: Callable[[str], bool]) -> Axes:
        """Return the ways of running to try: those asked for, and always the usual ones."""
        selection = self._selection
        return Axes(
            list(dict.fromkeys([*selection.dtypes, FLOAT64, FLOAT32])),
            list(dict.fromkeys([*selection.modes, Mode.EAGER])),
            list(dict.fromkeys([*selection.derivatives, Derivative.REVERSE])),
            [d for d in dict.fromkeys([*self._rerunner.pool.backends.devices, "cpu"]) if has(d)],
        )

    def _keep(self, result: RerunResult) -> None:
        if result.rerun.key not in self._stored:
            self._stored.add(result.rerun.key)
            self._store(TaskRows(result.rows))

    def _closing_seconds(self) -> tuple[int, float]:
        count = sum(groups.unfinished for groups in self._groups.values())
        return count, min(_CLOSING_SECONDS * count, _CLOSING_SHARE * self._span)

    def _time_is_up(self) -> bool:
        return self._rerunner.now() >= self._end - self._closing_seconds()[1]

    def _failure_seconds(self) -> float:
        now, (least, most) = self._rerunner.now(), _FAILURE_SECONDS
        seconds = min(max(self._span, least), most, self._last - now)
        self._cut_off_after(max(now + seconds, self._end))
        return seconds

    def _cut_off_after(self, moment: float) -> None:
        compiled = Mode.COMPILED in self._selection.modes
        for queue in self._rerunner.pool.queues:
            queue.deadline = moment + (_GRACE_TO_COMPILE if compiled else _GRACE)

    def _record(
        self, prepared: PreparedTask, answers: Sequence[TargetJudgements]
    ) -> list[RerunResult]:
        """Store a task's rows, apart from those that a shrunk case has already brought."""
        outcome, results, rows = self._rerunner.row_builder.rows(prepared, answers), [], []
        for target in dict.fromkeys(answer.target for answer in answers):
            own = [answer for answer in answers if answer.target == target]
            result = RerunResult(Rerun(prepared.task, target), prepared, own, outcome)
            if result.rerun.key not in self._stored:
                self._stored.add(result.rerun.key)
                results.append(result)
                rows += [row for row in result.rows if row.reason != Reason.TOO_LATE]
        self._store(replace(outcome, results=rows))
        self.cut_off += [row for row in rows if row.reason == Reason.CUT_OFF][:1]
        return [one for one in results if one.rerun.target.backend in self._groups]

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
            ran = list(self._rerunner.pool.run(keyed[key] for key in keys))
            results = [self._record(prepared, answers) for prepared, answers in ran]
            for key, some in zip(keys, results, strict=True):
                # What already fails is no place to climb to.
                rows = (row for one in some for row in one.rows if row.verdict in PASSES)
                excess = max((row.excess for row in rows if row.excess > 0), default=0)
                self._scores[key] = math.log10(min(max(excess, 10**_LEAST_SCORE), 1))
                for result in some:
                    groups = self._groups[result.rerun.target.backend]
                    groups.observe(result, self._failure_seconds)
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
        """Search until ``end``, and start nothing after ``last``, the end of the whole run."""
        self._end, self._last, self._span = end, last, end - self._rerunner.now()
        self._cut_off_after(end)
        for task in earlier_failures.recalled(self._space, self._selection):
            self._run([task])
        seed, idle = functools.reduce(lambda a, b: a * 2**64 + b, self._selection.seeds), 0
        for number in range(2**32):
            before = len(self._scores)
            self._round(seed * 2**32 + number, climbs=number % 2 == 1)
            idle = idle + 1 if len(self._scores) == before else 0
            if self._time_is_up() or idle == _MOST_IDLE_ROUNDS:
                break
        count, seconds = self._closing_seconds()
        self._cut_off_after(min(last, self._rerunner.now() + seconds))
        each = min(seconds, last - self._rerunner.now()) / max(count, 1)
        for groups in self._groups.values():
            groups.close(each)
        # A finished search lets go of its cases.
        self._finished, self._groups = self.diagnoses(), {}

    def diagnoses(self) -> list[Diagnosis]:
        """Return the findings, as far as they have been worked out."""
        return self._finished + [one for its in self._groups.values() for one in its.diagnoses()]

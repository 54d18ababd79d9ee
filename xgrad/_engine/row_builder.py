"""From the judgements on a task to its rows."""

from __future__ import annotations

import math
import shlex
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any

import numpy as np

from .._dtypes import Array
from .._modes import NATIVE, NUMPY, Derivative, Mode
from .._oracle.judge import held_to
from .._oracle.judgement import Judgement
from .._oracle.reference import Reference
from .._oracle.verdicts import FAILURES, PASSES, WARNINGS, Verdict
from .._reasons import SEPARATOR
from .._results.elements import JudgedTensor
from .._results.known import KnownFindings
from .._results.rows import Pair, Result, Statistic, TaskRows, class_of
from .evidence import evidence
from .pairs import alike, frameworks_that_agree, widest_gaps
from .prepared_task import PreparedTask
from .replies import TargetJudgements
from .timings import timings_of


@dataclass(frozen=True)
class RowBuilder:
    """Makes rows, and marks those that are known findings.

    ``arguments`` are the options that an op's rerun needs; None if they cannot be typed.

    ``backend_options`` gives the value of ``--impl`` for each user's function, and that of
    ``--backend`` for each backend in an interpreter of the user's.
    """

    known: KnownFindings
    arguments: Mapping[str, Sequence[str] | None] = field(default_factory=dict)
    backend_options: Mapping[str, str] = field(default_factory=dict)

    def rows(self, prepared: PreparedTask, answers: Sequence[TargetJudgements]) -> TaskRows:
        answers = [_held_to_framework(answer, answers) for answer in answers]
        results = [row for answer in answers for row in self._results(prepared, answer, answers)]
        judgements = (j for answer in answers for j in answer.judgements.values())
        pairs, timings = list(_pairs(prepared, answers)), timings_of(prepared.task, answers)
        return TaskRows(results, pairs, timings, list(statistics_of(results, judgements)))

    def needs_framework(self, op: str, answer: TargetJudgements) -> bool:
        """Say whether the rows of a user's function depend on what its framework's op does."""
        verdicts = {judgement.verdict for judgement in answer.judgements.values()}
        inheritable = verdicts - PASSES and self.known.concerns(answer.target.framework, op)
        return not answer.target.stock and (Verdict.OVERFLOW in verdicts or bool(inheritable))

    def _results(
        self, prepared: PreparedTask, answer: TargetJudgements, answers: Sequence[TargetJudgements]
    ) -> Iterator[Result]:
        for k in answer.judgements:
            row = self._result(prepared, answer, k)
            if row.evidence and (cause := self._cause(prepared, answer, k, answers)):
                row = replace(row, known=True, cause=cause)
            if (
                row.verdict == Verdict.MISMATCH
                and not row.known
                and (others := frameworks_that_agree(answers, k))
                # Frameworks also agree where they share a confirmed fault, such as a stalled sum.
                and not any(
                    self._cause(prepared, one, k, ()) for one in answers if one.binding == NATIVE
                )
            ):
                doubt = f"; {' and '.join(others)} agree with each other, so suspect the spec"
                row = replace(row, message=row.message + doubt)
            yield row

    def _cause(
        self,
        prepared: PreparedTask,
        answer: TargetJudgements,
        k: int,
        answers: Sequence[TargetJudgements],
    ) -> str:
        """Return the known finding of a row, or of its framework's op if that did the same."""
        found = answer.judgements[k].comparison
        tensor = JudgedTensor(found, prepared.problem, k, prepared.arguments) if found else None
        if cause := self.known.cause(self._result(prepared, answer, k), prepared.facts, tensor):
            return cause
        own = _framework_answer(answer, answers)
        if own and alike(answer.judgements[k], own.judgements[k]):
            return self._cause(prepared, own, k, ())
        return ""

    def _rerun(self, prepared: PreparedTask, answer: TargetJudgements) -> str:
        if (arguments := self.arguments.get(prepared.task.op)) is None:
            return ""
        task, target = prepared.task, answer.target
        options = {
            "--case": task.case.id,
            "--backend": self.backend_options.get(target.framework, target.framework),
            "--impl": not target.stock and self.backend_options.get(target.backend),
            "--dtype": task.dtype.name,
            "--seed": task.seed,
            "--device": target.device != "cpu" and target.device,
            "--mode": target.mode is not Mode.EAGER and target.mode,
            "--derivative": task.derivative is not Derivative.REVERSE and task.derivative,
        }
        words = [str(word) for option in options.items() if option[1] for word in option]
        return shlex.join(["xgrad", "compare", task.op, *words, *arguments])

    def _result(self, prepared: PreparedTask, answer: TargetJudgements, k: int) -> Result:
        task, case, target = prepared.task, prepared.task.case, answer.target
        judgement = answer.judgements[k]
        return result_of(
            prepared.reference,
            k,
            judgement,
            self._rerun(prepared, answer) if judgement.verdict in FAILURES | WARNINGS else "",
            op=task.op,
            case=case.id,
            example=case.name,
            seed=task.seed,
            family=case.family,
            loss=case.loss,
            shapes=case.shapes_text,
            params=case.params_text,
            backend=target.backend,
            version=target.version,
            device=target.device,
            dtype=task.dtype.name,
            mode=target.mode,
            derivative=task.derivative,
            binding=answer.binding,
        )


def _framework_answer(
    answer: TargetJudgements, answers: Sequence[TargetJudgements]
) -> TargetJudgements | None:
    """For a user's function, return the answer of its framework's native op, if that ran."""
    target = answer.target
    if target.stock:
        return None
    own = replace(target, backend=target.framework, stock=True)
    return next((one for one in answers if (one.target, one.binding) == (own, NATIVE)), None)


def _held_to_framework(
    answer: TargetJudgements, answers: Sequence[TargetJudgements]
) -> TargetJudgements:
    """Make a user's overflow a mismatch in each tensor that its framework's op passes."""
    own = _framework_answer(answer, answers)
    # The numpy backend runs the spec, and an op that draws its own mask has other true values.
    if not own or own.target.backend == NUMPY or own.drew:
        return answer
    name = f"{own.target.backend}'s own op"
    found = {k: held_to(one, own.judgements[k], name) for k, one in answer.judgements.items()}
    return replace(answer, judgements=found)


def _class_of_all(values: Array) -> str:
    """Return the class of values that are all zero, or all NaN or infinite. Others have none."""
    uniform = not values.any() or not np.isfinite(values).any()
    return class_of(float(abs(values).max(initial=0))) if uniform else ""


def result_of(
    reference: Reference, k: int, judgement: Judgement, rerun: str, **labels: Any
) -> Result:
    """Return a tensor's row. The ``labels`` are the columns that say what ran, and where."""
    algorithms = ", ".join(reference.algorithms)
    return row_of(
        judgement, rerun, tensor=reference.problem.tensors[k], algorithms=algorithms, **labels
    )


def row_of(judgement: Judgement, rerun: str, **labels: Any) -> Result:
    amiss = judgement.verdict in FAILURES | WARNINGS
    if amiss and judgement.comparison:
        element = judgement.comparison.element
        labels |= {"got": class_of(element.actual), "expected": class_of(element.expected)}
    elif judgement.comparison and not math.isfinite(judgement.resolution):
        labels |= {"expected": _class_of_all(judgement.comparison.expected)}
    figures = ("error", "relative", "excess", "resolution", "error_ratio")
    same = ("verdict", "reason", *figures, "message", "call")
    return Result(
        **labels,
        **{name: getattr(judgement, name) for name in same},
        elements=judgement.comparison.expected.size if judgement.comparison else 0,
        detail=SEPARATOR.join(map(str, judgement.details)),
        evidence=evidence(judgement.comparison, rerun) if amiss else None,
    )


def statistics_of(rows: Sequence[Result], judgements: Iterable[Judgement]) -> Iterator[Statistic]:
    for row, judgement in zip(rows, judgements, strict=True):
        if found := judgement.statistics:
            values = {**vars(row), **vars(found), "histogram": " ".join(map(str, found.histogram))}
            yield Statistic(**{field.name: values[field.name] for field in fields(Statistic)})


def _pairs(prepared: PreparedTask, answers: Sequence[TargetJudgements]) -> Iterator[Pair]:
    task = prepared.task
    for a, b, k, gap in widest_gaps(answers):
        yield Pair(
            op=task.op,
            case=task.case.id,
            seed=task.seed,
            dtype=task.dtype.name,
            derivative=task.derivative,
            backend=a.target.backend,
            device=a.target.device,
            mode=a.target.mode,
            binding=a.binding,
            other_backend=b.target.backend,
            other_device=b.target.device,
            other_mode=b.target.mode,
            other_binding=b.binding,
            tensor=prepared.problem.tensors[k],
            verdict=gap.verdict,
            error=gap.error,
            excess=gap.excess,
        )

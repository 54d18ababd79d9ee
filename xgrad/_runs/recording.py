"""Writing a trial's answers down as rows."""

from __future__ import annotations

import shlex
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any

from .._modes import NATIVE, Derivative, Mode
from .._oracle.judge import Judgement
from .._oracle.verdicts import FAILURES, WARNINGS, Verdict
from .._tables.known import Known
from .._tables.records import Outcome, Pair, Result, Statistic
from .answers import Answer
from .evidence import evidence
from .pairs import alike, outvoted, widest_gaps
from .timings import timings_of
from .trial import Trial


@dataclass(frozen=True)
class Recorder:
    """``arguments`` are the options that an op's rerun needs; None if they cannot be typed.

    ``spellings`` gives the value of ``--impl`` for each user's function, and that of
    ``--backend`` for each backend in an interpreter of the user's.
    """

    known: Known
    arguments: Mapping[str, Sequence[str] | None] = field(default_factory=dict)
    spellings: Mapping[str, str] = field(default_factory=dict)

    def outcome(self, trial: Trial, answers: Sequence[Answer]) -> Outcome:
        results = [row for answer in answers for row in self._results(trial, answer, answers)]
        judgements = (j for answer in answers for j in answer.judgements.values())
        pairs, timings = list(_pairs(trial, answers)), timings_of(trial.task, answers)
        return Outcome(results, pairs, timings, list(statistics_of(results, judgements)))

    def _results(self, trial: Trial, answer: Answer, answers: Sequence[Answer]) -> Iterator[Result]:
        for k, judgement in answer.judgements.items():
            row = _result(trial, answer, k)
            if judgement.verdict in FAILURES | WARNINGS:
                cause = self._cause(trial, answer, k, answers)
                shown = evidence(judgement.comparison, self._rerun(trial, answer))
                row = replace(row, known=bool(cause), cause=cause, evidence=shown)
            if (
                row.verdict == Verdict.MISMATCH
                and not row.known
                and (others := outvoted(answers, k))
                # Frameworks also agree where they share a confirmed fault, such as a stalled sum.
                and not any(
                    self._cause(trial, one, k, ()) for one in answers if one.binding == NATIVE
                )
            ):
                doubt = f"; {' and '.join(others)} agree with each other, so suspect the spec"
                row = replace(row, message=row.message + doubt)
            yield row

    def _cause(self, trial: Trial, answer: Answer, k: int, answers: Sequence[Answer]) -> str:
        """Return the known finding of a row, or of its framework's op if that did the same."""
        column = answer.column
        if cause := self.known.cause(_result(trial, answer, k), trial.facts):
            return cause
        own = replace(column, backend=column.framework, stock=True)
        for other in answers if not column.stock else ():
            if (other.column, other.binding) == (own, NATIVE):
                same = alike(answer.judgements[k], other.judgements[k])
                return self._cause(trial, other, k, ()) if same else ""
        return ""

    def _rerun(self, trial: Trial, answer: Answer) -> str:
        if (arguments := self.arguments.get(trial.task.op)) is None:
            return ""
        task, column = trial.task, answer.column
        options = {
            "--case": task.case.id,
            "--backend": self.spellings.get(column.framework, column.framework),
            "--impl": not column.stock and self.spellings.get(column.backend),
            "--dtype": task.dtype.name,
            "--seed": task.seed,
            "--device": column.device != "cpu" and column.device,
            "--mode": column.mode is not Mode.EAGER and column.mode,
            "--derivative": task.derivative is not Derivative.REVERSE and task.derivative,
        }
        words = [str(word) for option in options.items() if option[1] for word in option]
        return shlex.join(["xgrad", "compare", task.op, *words, *arguments])


def _result(trial: Trial, answer: Answer, k: int) -> Result:
    task, case, column, judgement = trial.task, trial.task.case, answer.column, answer.judgements[k]
    return Result(
        op=task.op,
        case=case.id,
        example=case.name,
        seed=task.seed,
        family=case.family,
        loss=case.loss,
        shapes=case.shapes_text,
        params=case.params_text,
        backend=column.backend,
        version=column.version,
        device=column.device,
        dtype=task.dtype.name,
        mode=column.mode,
        derivative=task.derivative,
        binding=answer.binding,
        tensor=trial.tensors[k],
        **figures(judgement),
    )


def figures(judgement: Judgement) -> dict[str, Any]:
    names = ("verdict", "error", "relative", "excess", "resolution", "message")
    return {name: getattr(judgement, name) for name in names}


def statistics_of(rows: Sequence[Result], judgements: Iterable[Judgement]) -> Iterator[Statistic]:
    for row, judgement in zip(rows, judgements, strict=True):
        if found := judgement.statistics:
            values = {**vars(row), **vars(found), "histogram": " ".join(map(str, found.histogram))}
            yield Statistic(**{field.name: values[field.name] for field in fields(Statistic)})


def _pairs(trial: Trial, answers: Sequence[Answer]) -> Iterator[Pair]:
    task = trial.task
    for a, b, k, gap in widest_gaps(answers):
        yield Pair(
            op=task.op,
            case=task.case.id,
            seed=task.seed,
            dtype=task.dtype.name,
            derivative=task.derivative,
            backend=a.column.backend,
            device=a.column.device,
            mode=a.column.mode,
            binding=a.binding,
            other_backend=b.column.backend,
            other_device=b.column.device,
            other_mode=b.column.mode,
            other_binding=b.binding,
            tensor=trial.tensors[k],
            verdict=gap.verdict,
            error=gap.error,
            excess=gap.excess,
        )

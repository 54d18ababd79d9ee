"""What a run was asked to judge, and did not."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import pandas as pd

from .._modes import NUMPY, Derivative
from .._oracle.verdicts import CONCLUSIVE, FAILURES, PASSES, Verdict
from .._reasons import Reason
from .frames import Kind, is_output
from .manifest import Manifest, Requirement

_LONGEST_REASON = 200
# The outputs of a check that was given no reference cannot pass. They have one of these reasons.
_WITHOUT_REFERENCE = (Reason.NO_REFERENCE, Reason.UNLIKE_WIDER, Reason.LOST_UNLESS_WIDER)


@dataclass(frozen=True)
class Gap:
    """Something that was asked for and never judged, on one op and backend or on them all.

    ``forward_only`` marks derivatives that were refused.
    """

    sentence: str
    op: str = ""
    backend: str = ""
    forward_only: bool = False

    def concerns(self, op: str, backend: str) -> bool:
        return self.op in ("", op) and self.backend in ("", backend)


@dataclass(frozen=True)
class Share:
    """How many of a backend's tensors were judged, and how many it refused."""

    total: int
    judged: int
    refused: int

    @staticmethod
    def of(verdicts: Mapping[str, int]) -> Share:
        judged = sum(n for verdict, n in verdicts.items() if verdict in CONCLUSIVE)
        return Share(sum(verdicts.values()), judged, verdicts.get(Verdict.UNSUPPORTED, 0))

    def __str__(self) -> str:
        refused = f", with {self.refused:,} unsupported" if self.refused else ""
        return f"was judged on {self.judged:,} of {self.total:,} tensors{refused}"


def shares(kinds: Mapping[Kind, int], functions: Sequence[str]) -> dict[str, Share]:
    """Return the share of each of the user's functions.

    Of a model, values that the port never holds do not count, and nor do inconclusive ones:
    the summary speaks of those by layer.
    """
    verdicts = {name: Counter[str]() for name in functions}
    for kind, rows in kinds.items():
        by_layer = kind.reason == Reason.NOT_HELD or kind.verdict == Verdict.INCONCLUSIVE
        if kind.backend in verdicts and not (kind.is_model and by_layer):
            verdicts[kind.backend][kind.verdict] += rows
    return {name: Share.of(its) for name, its in verdicts.items()}


def _is_judged(kind: Kind) -> bool:
    """An exception on a NaN is a warning, but it shows nothing about the op's values."""
    return kind.verdict in CONCLUSIVE and (kind.has_values or kind.verdict != Verdict.NONFINITE)


def _judges_a_derivative(kinds: Iterable[Kind]) -> bool:
    """A failing output also answers for the derivatives that it prevents."""
    return any(
        k.verdict in FAILURES and not k.known if k.is_output else _is_judged(k) for k in kinds
    )


def _lacks_derivatives(kinds: Sequence[Kind]) -> bool:
    return not all(k.is_output for k in kinds) and not _judges_a_derivative(kinds)


def _lacks_passing_output(kinds: Sequence[Kind]) -> bool:
    """Say whether nothing fails, and yet no output is shown to be right or known to be wrong."""
    if any(k.verdict in FAILURES and not k.known for k in kinds):
        return False
    return not any(
        k.verdict in PASSES | {Verdict.IMPRECISE} or k.known or k.reason in _WITHOUT_REFERENCE
        for k in kinds
        if k.is_output
    )


def _commonest_message(rows: pd.DataFrame) -> str:
    return "".join(f" ({text[:_LONGEST_REASON]})" for text in rows["message"].mode()[:1])


def _meets(kinds: Sequence[Kind], column: str, value: str) -> bool:
    """Say whether some rows judge a dtype, mode, derivative or family that was named."""
    # A second derivative may be taken in either of two ways.
    values = (value, Derivative.SECOND_FORWARD) if value == Derivative.SECOND else (value,)
    its = [k for k in kinds if getattr(k, column) in values]
    if column == "family" and not its:  # Not every op has cases of every family.
        return True
    return any(map(_is_judged, its)) and not (column == "derivative" and _lacks_derivatives(its))


def forward_only_advice(manifest: Manifest) -> str:
    option = 'derivative="none"'
    option = option if manifest.by_tensor else f"--derivative none (in Python, {option})"
    return f"To judge outputs alone, add {option}"


class Coverage:
    """Finds the gaps of a run. ``results`` is called only to quote a reason."""

    def __init__(
        self, manifest: Manifest, kinds: Iterable[Kind], results: Callable[[], pd.DataFrame]
    ) -> None:
        self._manifest, self._results = manifest, results
        self._kinds: dict[tuple[str, str], list[Kind]] = defaultdict(list)
        for kind in kinds:
            self._kinds[kind.op, kind.backend].append(kind)
        # The numpy backend tests the reference, which counts only where it was asked for.
        self._counted = set(manifest.deciding) - ({NUMPY} - set(manifest.required))

    def _select(self, backends: Iterable[str], ops: Sequence[str] = ()) -> list[Kind]:
        backends = set(backends)
        places = (p for p in self._kinds if p[1] in backends and (not ops or p[0] in ops))
        return [kind for place in places for kind in self._kinds[place]]

    def _why(self, **values: str) -> str:
        """Quote the commonest reason why the rows with these values were not judged."""
        rows = self._results()
        rows = rows[~rows["verdict"].isin(CONCLUSIVE) & rows["backend"].isin(self._counted)]
        for column, value in values.items():
            rows = rows[rows[column] == value] if value else rows
        return _commonest_message(rows)

    def gaps(self) -> list[Gap]:
        """Return the gaps, the widest first. A narrower one within a wider one is left out."""
        manifest = self._manifest
        frameworks = NUMPY in manifest.required or manifest.deciding != [NUMPY]
        if manifest.absent_shards and frameworks:  # What one shard cannot judge, another may.
            return []
        found: list[Gap] = []
        for gap in (
            *self._without_results(),
            *self._without_passing_outputs(),
            *self._without_derivatives(),
            *self._unmet(),
        ):
            if not any(wider.concerns(gap.op, gap.backend) for wider in found):
                found.append(gap)
        return found

    def _functions(self) -> list[tuple[str, str]]:
        """Return each op with each of the user's functions that ran on it. A port is one too."""
        functions = self._manifest.functions
        return sorted(p for p, its in self._kinds.items() if p[1] in functions or its[0].is_model)

    def _without_results(self) -> Iterator[Gap]:
        manifest = self._manifest
        for backend in manifest.required:
            if not any(map(_is_judged, self._select([backend]))):
                why = self._why(backend=backend)
                yield Gap(f"{backend} gave no conclusive result{why}", "", backend)
        if not (judged := [*filter(_is_judged, self._select(self._counted))]):
            if not manifest.required:
                ran = any(backend != NUMPY for _, backend in self._kinds)
                yield Gap("no framework " + ("gave a conclusive result" if ran else "is installed"))
            return
        for device in manifest.devices:
            if not any(k.device == device for k in judged):
                yield Gap(f"the device {device} gave no conclusive result")
        for op, backend in self._functions():
            if not any(map(_is_judged, self._kinds[op, backend])):
                why = self._why(op=op, backend=backend)
                yield Gap(f"{backend} gave no conclusive result on {op}{why}", op, backend)
        bound = {op for op, _ in self._functions()}
        for requirement in manifest.requirements:
            for op in requirement.ops if requirement.functions and manifest.tasks else ():
                if op not in bound:
                    yield Gap(f"none of your functions is for {op}", op)
        for op in sorted(set(manifest.ops) - {k.op for k in judged} - bound):
            yield Gap(f"{op} gave no conclusive result", op)

    def _without_passing_outputs(self) -> Iterator[Gap]:
        for op, backend in self._functions():
            kinds = self._kinds[op, backend]
            is_wrong = any(k.verdict in FAILURES for k in kinds)
            if not is_wrong and any(k.reason == Reason.NOT_SAVED for k in kinds):
                yield Gap(f"the output of {op}, which is not among the saved tensors", op, backend)
            if _lacks_passing_output(self._kinds[op, backend]):
                rows = self._results()
                rows = rows[(rows["op"] == op) & (rows["backend"] == backend) & is_output(rows)]
                why = _commonest_message(rows[rows["verdict"] != Verdict.UNSUPPORTED])
                yield Gap(f"no output of {op} on {backend} passed{why}", op, backend)

    def _without_derivatives(self) -> Iterator[Gap]:
        manifest = self._manifest
        stock = [backend for backend in manifest.required if backend not in manifest.functions]
        places = [*self._functions(), *(("", backend) for backend in stock)]
        if not manifest.functions:
            places += [("", ""), *((op, "") for op in manifest.ops)]
        for op, backend in places:
            kinds = self._select([backend] if backend else self._counted, [op] if op else ())
            kinds = [kind for kind in kinds if kind.reason != Reason.OUTPUTS_ONLY]
            if _lacks_derivatives(kinds):
                where = (f" of {op}" if op else "") + (f" on {backend}" if backend else "")
                why = self._why(op=op, backend=backend)
                refused = any(k.verdict == Verdict.UNSUPPORTED for k in kinds)
                yield Gap(f"no derivative{where} was judged{why}", op, backend, refused)

    def _unmet(self) -> Iterator[Gap]:
        for requirement in self._manifest.requirements:
            for op, backend, kinds in self._subjects(requirement):
                for column, values in requirement.values.items():
                    for value in (v for v in values if not _meets(kinds, column, v)):
                        where = f" for {op} on {backend}" if backend else ""
                        why = self._why(op=op, backend=backend, **{column: value})
                        yield Gap(f"the {column} {value} was never judged{where}{why}", op, backend)

    def _subjects(self, requirement: Requirement) -> Iterator[tuple[str, str, list[Kind]]]:
        """Yield each group of rows that must meet a requirement by itself."""
        if not requirement.functions:
            stock = self._select(self._counted - {*self._manifest.functions}, requirement.ops)
            yield "", "", [kind for kind in stock if not kind.is_model]
        for op, backend in self._functions():
            if backend in requirement.functions and (op in requirement.ops or not requirement.ops):
                yield op, backend, self._kinds[op, backend]

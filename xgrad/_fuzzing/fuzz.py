"""Searching several ops for faults, in a given time."""

from __future__ import annotations

import itertools
import math
import traceback
from collections.abc import Sequence
from dataclasses import replace

from hypothesis.configuration import set_hypothesis_home_dir

from .._compare.local_runner import LocalRunner, ProgressCallback, known_to, manifest_of
from .._diagnosis.rerunner import Rerunner
from .._engine.recording import Interrupted, record_run
from .._engine.request import Request
from .._errors import UsageError
from .._results import frames
from .._results.baseline import Baseline
from .._results.data import RunData, count
from .._results.journal import Append
from .._results.manifest import Manifest
from .._results.rows import Result, TaskRows
from .._results.writer import Destination
from .._specs.cases import spaces_of
from .._specs.families import EDGE_FAMILIES
from .._workers.environments import cache
from .search import Search

_LONGEST = 30 * 24 * 3600
_MOST_NOTES = 5


def _search_all(
    searches: Sequence[Search], rerunner: Rerunner, seconds: float
) -> tuple[list[Search], list[str]]:
    """Return the searches that the time did not reach, and what went wrong in the others."""
    last, left, troubles = rerunner.now() + seconds, list(searches), []
    while left and (now := rerunner.now()) < last:
        share = left[0].weight / sum(one.weight for one in left)
        end, search = now + (last - now) * share, left.pop(0)
        try:
            search.run(end, last)
        except (UsageError, OSError):
            raise
        except Exception:  # An hour's findings on other ops must not be lost.
            traceback.print_exc()
            troubles.append(f"xgrad itself failed on {search.op}; please report that")
    reached = {one.op for one in searches[: len(searches) - len(left)]}
    return [*{one.op: one for one in left if one.op not in reached}.values()], troubles


def _cut_off(row: Result) -> str:
    case = ", ".join(filter(None, (row.shapes, row.params, row.dtype)))
    return (
        f"{row.op} on {row.backend} was cut off with {case}; it may hang. "
        "To have that judged, give a --timeout of a few seconds"
    )


def fuzz(
    request: Request,
    seconds: float,
    destination: Destination,
    command: str,
    on_progress: ProgressCallback,
) -> RunData:
    """Search the ops and their variants, which share the ``seconds`` after start-up."""
    if not 0 < seconds <= _LONGEST:
        raise UsageError(f"--seconds must be above 0 and at most {_LONGEST:,}, not {seconds:g}")
    selection, baseline = request.selection(), Baseline.chosen(request.baseline)
    drawn = {*selection.families} - {family.name for family in EDGE_FAMILIES}
    if selection.families and not drawn:
        raise UsageError("fuzz draws no empty or scalar inputs; xgrad compare runs those")
    runner = LocalRunner(request, selection, known_to(baseline), reruns=False)
    destination.check()
    pins = selection.pins.for_each(selection.specs)
    spaces = [one for pair in zip(selection.specs, pins, strict=True) for one in spaces_of(*pair)]
    set_hypothesis_home_dir(cache() / "hypothesis")  # Otherwise it writes in the working folder.
    with runner:
        total, ops = math.ceil(seconds), {spec.name for spec in selection.specs}
        on_progress(0, total, f"starting {runner.description}")
        manifest = manifest_of(request, selection, ops, runner.status(command), baseline, None)
        rerunner = Rerunner(runner.pool, runner.row_builder)
        started, numbers, searches = rerunner.now(), itertools.count(), list[Search]()
        interrupted = False

        def run(append: Append) -> Manifest:
            nonlocal interrupted

            def keep(rows: TaskRows) -> None:
                append(next(numbers), frames.rows_of(rows))
                elapsed = min(total, math.ceil(rerunner.now() - started))
                on_progress(elapsed, total, "s; " + "".join(row.op for row in rows.results[:1]))

            searches.extend(Search(rerunner, s, selection, manifest.deciding, keep) for s in spaces)
            try:
                left, troubles = _search_all(searches, rerunner, seconds)
            except KeyboardInterrupt:  # What was found so far still gets its report.
                interrupted = True
                return manifest
            return _at_the_end(manifest, searches, left, troubles)

        record = record_run(
            manifest,
            destination,
            run,
            logs=runner.logs,
            diagnose=lambda _: [one for search in searches for one in search.diagnoses()],
        )
    if interrupted:
        raise Interrupted("interrupted")
    return record


def _at_the_end(
    manifest: Manifest, searches: Sequence[Search], left: Sequence[Search], troubles: Sequence[str]
) -> Manifest:
    """Return the manifest with what the searches left undone."""
    cut = [row for search in searches for row in search.cut_off[:1]]
    # A framework may just be compiling, but a user's function is not cleared.
    hung = bool(cut and manifest.functions)
    names = ", ".join(search.op for search in left[:3]) + (", ..." if len(left) > 3 else "")
    notes = [f"the time ran out before {count(len(left), 'op')} ({names})"] if left else []
    return replace(
        manifest,
        notes=[*manifest.notes, *notes, *troubles, *map(_cut_off, cut[:_MOST_NOTES])],
        # Even among all ops, one that was never reached is not a pass.
        ops=sorted({*manifest.ops, *(search.op for search in left)}),
        complete=not (troubles or hung),
    )

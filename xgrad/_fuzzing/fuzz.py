"""Conducting a search over several ops, in a given time."""

from __future__ import annotations

import math
import traceback

from hypothesis.configuration import set_hypothesis_home_dir

from .._conduct import Watcher, manifest_of, recorder_for
from .._diagnosis.laboratory import Laboratory
from .._errors import UsageError
from .._runs.keeping import Destination, Keeper
from .._runs.panel import Panel
from .._runs.request import Request
from .._specs.cases import space_of
from .._tables import store
from .._tables.diagnoses import Diagnosis
from .._tables.records import Outcome
from .._tables.run import Record, count
from .._workers.environments import cache
from .search import Search

_LONGEST = 30 * 24 * 3600


def fuzz(
    request: Request, seconds: float, destination: Destination, command: str, watch: Watcher
) -> Record:
    """The time counts from when the frameworks have loaded, and the ops share it equally."""
    if not 0 < seconds <= _LONGEST:
        raise UsageError(f"--seconds must be above 0 and at most {_LONGEST:,}, not {seconds:g}")
    selection, roster = request.selection(), request.roster()
    recorder = recorder_for(request, selection, roster, reruns=False)
    store.check_free(destination.folder, destination.overwrite)
    pins = selection.pins.for_each(selection.specs)
    spaces = [space_of(spec, its) for spec, its in zip(selection.specs, pins, strict=True)]
    set_hypothesis_home_dir(cache() / "hypothesis")  # Otherwise it writes where the user stands.
    with Panel(roster, request.timeout) as panel:
        total = math.ceil(seconds)
        watch(0, total, "starting " + ", ".join(panel.labels))
        panel.wait()
        manifest = manifest_of(request, selection, panel, command, 0)
        laboratory = Laboratory(panel, recorder)
        started = laboratory.now()
        last, cases, diagnoses = started + seconds, 0, list[Diagnosis]()
        broken: list[str] = []
        with Keeper(manifest, destination, panel.logs) as keeper:

            def keep(outcome: Outcome) -> None:
                nonlocal cases
                keeper.add(outcome)
                cases += 1
                elapsed = min(total, math.ceil(laboratory.now() - started))
                watch(elapsed, total, "s; " + "".join(row.op for row in outcome.results[:1]))

            while spaces and (now := laboratory.now()) < last:
                end = now + (last - now) / len(spaces)
                search = Search(laboratory, spaces.pop(0), selection, manifest.deciding, keep)
                try:
                    diagnoses += search.run(end, last)
                except (UsageError, OSError):
                    raise
                except Exception:  # An hour's findings on other ops must not go with it.
                    traceback.print_exc()
                    broken.append(f"xgrad itself failed on {search.op}; please report that")
            names = ", ".join(space.spec.name for space in spaces[:3]) + ", ..." * (len(spaces) > 3)
            notes = [f"the time ran out before {count(len(spaces), 'op')} ({names})"] * bool(spaces)
            # Even among all ops, one that was never reached is not a pass.
            ops = sorted({*manifest.ops, *(space.spec.name for space in spaces)})
            return keeper.finish(
                lambda _: diagnoses, tasks=cases, notes=notes + broken, ops=ops, complete=not broken
            )

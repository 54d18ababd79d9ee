"""The commands of a nightly job."""

from __future__ import annotations

import shlex
from pathlib import Path
from typing import Annotated

import typer

from .._errors import UsageError
from . import options as o
from .endings import conclude, interruptible, publish_apart
from .streams import say


def matrix(
    config: Annotated[Path, typer.Argument(metavar="CONFIG", help="A TOML file.")],
    plan: Annotated[bool, typer.Option("--plan", help="Print what would run, and stop.")] = False,
    resume: Annotated[
        bool,
        typer.Option("--resume", help="Go on with the run in --out, or the last if it stopped."),
    ] = False,
    shard: Annotated[
        str,
        typer.Option(metavar="I/N", help="Run one of N parts, counted from 1.", show_default=False),
    ] = "1/1",
    scheduler: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Run on this Dask cluster.")
    ] = None,
    backend: o.Backends = None,
    device: o.Devices = None,
    tf32: o.Tf32 = False,
    dtype: o.Dtypes = None,
    mode: o.Modes = None,
    derivative: o.Derivatives = None,
    timeout: o.Timeout = None,
    seed: o.Seeds = None,
    family: o.Families = None,
    spec: o.Specs = None,
    impl: o.Impls = None,
    in_place: o.InPlace = None,
    refuses: o.Refuses = None,
    baseline: o.Baseline = None,
    against: o.Against = None,
    strict: o.Strict = False,
    out: o.Out = None,
    overwrite: o.Overwrite = False,
) -> None:
    """Run the ops, backends, devices, dtypes, modes and derivatives of a TOML file.

    An option takes the place of the file's top-level key.
    """
    from .._matrix import matrix as nightly
    from .._matrix.configuration import read_matrix
    from .._matrix.plan import Shard
    from .._report.progress import progress
    from .._results import store
    from .._results.writer import Destination

    if resume and overwrite:
        raise UsageError("give --resume to go on, or --overwrite to start afresh, but not both")
    part = Shard.parse(shard)
    matrix_request = nightly.MatrixRequest(
        read_matrix(config, o.fields(locals())), part, scheduler, against
    )
    if plan:
        say(nightly.plan(matrix_request))
        return
    title = f"{config.stem}-{part.number}of{part.of}" if part.of > 1 else config.stem
    folder = out or (resume and store.stopped_folder(title)) or store.default_folder(title)
    hint = f"To go on, add: --resume --out {shlex.quote(str(folder))}"
    with interruptible(folder, hint), progress() as on_progress:
        record = nightly.run_matrix(
            matrix_request, Destination(folder, overwrite, resume), o.command(), on_progress
        )
    conclude(record, folder)


def report(
    runs: Annotated[list[Path], typer.Argument(metavar="RUN...", help="Run folders.")],
    against: o.Against = None,
    strict: o.Strict = False,
    out: o.Out = None,
    overwrite: o.Overwrite = False,
) -> None:
    """Merge runs into a new run folder, with its tables and report."""
    import dataclasses

    from .._results import changes, store
    from .._results.data import RunData, merge

    record = merge([store.read(run) for run in runs])
    if strict:
        record = RunData(dataclasses.replace(record.manifest, strict=True), record.tables)
    if against:
        record = changes.after(record, store.read(against))
    folder = out or store.default_folder("report")
    publish_apart(record, folder, overwrite, [*runs, *filter(None, [against])])
    conclude(record, folder)


def diff(
    runs: Annotated[
        list[Path],
        typer.Argument(metavar="OLD NEW", help="Run folders. More, oldest first, give a trend."),
    ],
    out: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Also write NEW, with its changes, as a run folder."),
    ] = None,
    overwrite: o.Overwrite = False,
) -> None:
    """Show what is new, fixed, changed in convention, no longer judged, less accurate or slower.

    The exit status is 1 for a new failure, or a case that is no longer judged, and 3 if
    a run is incomplete or only one of the two is a shard.
    """
    from .._report.terminal import print_changes
    from .._results import changes, store

    if len(runs) < 2:
        raise UsageError("name two run folders: xgrad diff OLD NEW")
    *earliest, old, new = runs
    trend = [store.read(folder).summary for folder in earliest]
    earlier = store.read(old)
    record = changes.after(store.read(new), earlier, trend)
    if out:
        publish_apart(record, out, overwrite, runs)
    status, sentence = changes.verdict_on_changes(record, earlier.manifest)
    print_changes(record, status, sentence, out, new)
    raise typer.Exit(status)


def accept(
    run: Annotated[Path, typer.Argument(metavar="RUN", help="A run folder.")],
    baseline: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE", help="Default: the one that the run read, or xgrad-baseline.toml."
        ),
    ] = None,
    reason: Annotated[
        str, typer.Option(metavar="TEXT", help="Why, for the reports to show.", show_default=False)
    ] = "",
    op: Annotated[o.Words, typer.Option(metavar="NAME", help="Only this op's rows.")] = None,
    backend: Annotated[o.Words, typer.Option(metavar="NAME", help="Only this backend's.")] = None,
) -> None:
    """Record a run's failures as known, and what it judged as due in later runs."""
    from .._report.wording import headline, listed
    from .._results import acceptance, store
    from .._results.baseline import DEFAULT, NONE, Baseline
    from .._results.data import BASELINE, count

    if baseline and str(baseline).lower() == NONE:
        raise UsageError("name a file to write; --baseline none means no baseline")
    record = store.read(run)
    path = baseline or Path(record.manifest.baseline or DEFAULT)
    if not baseline and BASELINE in record.manifest.compared and not path.exists():
        raise UsageError(f"that run read {path}, which is not here; name it with --baseline")
    done = acceptance.accept(record, Baseline(path), reason, op or (), backend or ())
    for finding in done.findings:
        say(f"Accepted: {headline(finding)}.")
    for label, rows in done.released.groupby("backend"):
        ops = listed(list(rows["op"].unique()))
        say(f"No longer required: {count(len(rows), 'tensor')} of {ops} on {label!s}.")
    for name in done.stale:
        say(f"No longer fails: {name}. Delete it, or the fault can return unseen.")
    say(
        f"{count(len(done.findings), 'finding')} added to {path}; "
        f"{count(done.judged, 'judged tensor')} noted in {Baseline(path).companion}."
    )
    if path != Path(DEFAULT) and str(path) != record.manifest.baseline:
        say(f"Runs read it with: --baseline {shlex.quote(str(path))}")

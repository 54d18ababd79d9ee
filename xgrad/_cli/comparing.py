"""``xgrad compare`` and ``xgrad bench``."""

from __future__ import annotations

from typing import Annotated

import typer

from . import options as o
from .endings import conclude, interruptible


def compare(
    ops: o.Ops = None,
    backend: o.Backends = None,
    device: o.Devices = None,
    tf32: o.Tf32 = False,
    dtype: o.Dtypes = None,
    mode: o.Modes = None,
    derivative: o.Derivatives = None,
    timeout: o.Timeout = None,
    seed: o.Seeds = None,
    shape: o.Shapes = None,
    param: o.Params = None,
    loss: o.Losses = None,
    family: o.Families = None,
    case: o.Cases = None,
    inputs: o.Inputs = None,
    spec: o.Specs = None,
    impl: o.Impls = None,
    in_place: o.InPlace = None,
    refuses: o.Refuses = None,
    approximate: o.Limits = None,
    baseline: o.Baseline = None,
    strict: o.Strict = False,
    out: o.Out = None,
    overwrite: o.Overwrite = False,
) -> None:
    """Judge the outputs and gradients of some ops on every backend.

    Most options may be repeated.
    """
    from .._compare.compare import compare as run
    from .._report.progress import progress
    from .._results.store import default_folder
    from .._results.writer import Destination

    request = o.request(locals())
    folder = out or default_folder(ops[0] if ops and len(ops) == 1 else "compare")
    with interruptible(folder), progress() as on_progress:
        record = run(request, Destination(folder, overwrite), o.command(), on_progress)
    conclude(record, folder)


def bench(
    ops: o.Ops = None,
    threads: Annotated[
        int | None, typer.Option(metavar="N", help="For every backend. Default: all the cores.")
    ] = None,
    backend: o.Backends = None,
    device: o.Devices = None,
    tf32: o.Tf32 = False,
    dtype: o.TimedDtypes = None,
    mode: o.Modes = None,
    derivative: o.Derivatives = None,
    timeout: o.Timeout = None,
    seed: o.Seeds = None,
    shape: o.Shapes = None,
    param: o.Params = None,
    inputs: o.Inputs = None,
    spec: o.Specs = None,
    impl: o.Impls = None,
    in_place: o.InPlace = None,
    refuses: o.Refuses = None,
    approximate: o.Limits = None,
    baseline: o.Baseline = None,
    strict: o.Strict = False,
    out: o.Out = None,
    overwrite: o.Overwrite = False,
) -> None:
    """Time some ops at realistic sizes, one backend at a time, and judge what they gave."""
    from .._compare.bench import bench as run
    from .._report.progress import progress
    from .._results.store import default_folder
    from .._results.writer import Destination

    request = o.request(locals())
    folder = out or default_folder(f"bench-{ops[0]}" if ops and len(ops) == 1 else "bench")
    with interruptible(folder), progress() as on_progress:
        record = run(request, threads, Destination(folder, overwrite), o.command(), on_progress)
    conclude(record, folder)

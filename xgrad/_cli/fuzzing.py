"""``xgrad fuzz``."""

from __future__ import annotations

from typing import Annotated

import typer

from . import options as o
from .endings import conclude, interruptible


def fuzz(
    ops: o.Ops = None,
    seconds: Annotated[
        float, typer.Option(metavar="N", help="The time for all the ops, once the backends load.")
    ] = 60,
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
    inputs: o.Inputs = None,
    spec: o.Specs = None,
    impl: o.Impls = None,
    in_place: o.InPlace = None,
    refuses: o.Refuses = None,
    baseline: o.Baseline = None,
    strict: o.Strict = False,
    out: o.Out = None,
    overwrite: o.Overwrite = False,
) -> None:
    """Search for failing cases; shrink and explain each, and write a script that shows it."""
    from .._fuzzing.fuzz import fuzz
    from .._report.progress import progress
    from .._results.store import default_folder
    from .._results.writer import Destination

    request = o.request(locals())
    folder = out or default_folder(f"fuzz-{ops[0]}" if ops and len(ops) == 1 else "fuzz")
    with interruptible(folder), progress() as on_progress:
        record = fuzz(request, seconds, Destination(folder, overwrite), o.command(), on_progress)
    conclude(record, folder)

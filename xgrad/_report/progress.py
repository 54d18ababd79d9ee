"""Progress on standard error: a bar on a terminal, and a line now and then in a log."""

from __future__ import annotations

import contextlib
import sys
import time
from collections.abc import Callable, Iterator
from datetime import timedelta

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

from .._escapes import printable

_SECONDS_BETWEEN_LINES = 20


@contextlib.contextmanager
def progress() -> Iterator[Callable[[int, int, str], None]]:
    """Yield a function that takes the cases done, their total, and what is happening."""
    console = Console(stderr=True)
    if not console.is_interactive:
        last, start = time.monotonic(), None

        def line(done: int, total: int, text: str) -> None:
            nonlocal last, start
            now = time.monotonic()
            start = start or (done and (now, done)) or None  # A resumed run starts midway.
            if not done or now - last > _SECONDS_BETWEEN_LINES:
                pace = (now - start[0]) / (done - start[1]) if start and done > start[1] else 0
                seconds = round(pace * (total - done))
                left = f"; about {timedelta(seconds=seconds)} left" if pace else ""
                print(f"{done:,}/{total:,} {printable(text)}{left}", file=sys.stderr, flush=True)
                last = now

        yield line
        return
    columns = BarColumn(), MofNCompleteColumn(), TimeRemainingColumn()
    label = TextColumn("{task.description}", markup=False)
    with Progress(
        *columns,
        label,
        console=console,
        transient=True,
        refresh_per_second=4,
        speed_estimate_period=600,
    ) as bar:
        task = bar.add_task("choosing cases", total=None)
        yield lambda done, total, text: bar.update(
            task, completed=done, total=total, description=printable(text)
        )

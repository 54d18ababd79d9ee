"""Inject gross regressions into each op that has a known finding, and count those that exit 1.

    python benchmarks/regressions.py [--backend NAME]... [--op NAME]... [--seconds N]

An op runs on the CPU, in each dtype and derivative that its entries name. The framework's outputs,
or else its derivatives, are then replaced in memory, and go through the judge and the known
findings. A regression is caught at its first new failure, so most need only one case. It exits 1
if fewer than 98% are caught.
"""

import argparse
import fnmatch
import itertools
import math
import sys
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from xgrad._compare.local_runner import LocalRunner
from xgrad._dtypes import DTYPES, Array
from xgrad._engine.prepared_task import PreparedTask, prepare_with_redraws
from xgrad._engine.replies import WorkerReply, judged
from xgrad._engine.request import Request
from xgrad._engine.task import Task
from xgrad._modes import Derivative
from xgrad._observation import Failure
from xgrad._oracle.verdicts import FAILURES
from xgrad._results.known import shipped
from xgrad._specs.cases import default_cases
from xgrad._specs.registry import catalogue

TARGET = 0.98
# A regression that passes this many cases counts as missed, though a later one might catch it.
CASES = 4
BACKENDS = ("torch", "tensorflow", "mxnet", "jax")
FAULTS: dict[str, Callable[[Array], Array]] = {
    "zero": np.zeros_like,
    "double": lambda x: 2 * x,
    "infinity": lambda x: np.full_like(x, np.inf),
    "NaN": lambda x: np.full_like(x, np.nan),
}
# The part of an observation that is replaced, and by which fault.
Regression = tuple[str, str]


def settings(backend: str) -> dict[str, set[tuple[str, Derivative]]]:
    """Return each op's dtypes and derivatives that have an entry."""
    known, found = shipped(), defaultdict(set)
    for entry in known.entries:
        if known.causes[entry.finding].backend != backend or list(entry.devices) == ["gpu"]:
            continue
        prefixes = [pattern.partition(":")[0] for pattern in entry.tensors]
        derivatives = {Derivative.REVERSE} | {
            derivative
            for derivative in set(Derivative) - {Derivative.NONE}
            if any(fnmatch.fnmatchcase(derivative.prefix, prefix) for prefix in prefixes)
        }
        for op in entry.ops:
            found[op] |= set(itertools.product(entry.dtypes, derivatives))
    return dict(sorted(found.items()))


def injected(reply: WorkerReply, part: str, fault: str) -> WorkerReply | None:
    """Return a reply with a regression, or None if that changes nothing."""
    before = getattr(reply.observation, part)
    if isinstance(before, Failure):
        return None
    after = [x and replace(x, values=FAULTS[fault](x.values)) for x in before]
    pairs = zip(before, after, strict=True)
    if all(np.array_equal(x.values, y.values, equal_nan=True) for x, y in pairs if x):
        return None
    return replace(reply, observation=replace(reply.observation, **{part: after}))


def new_failures(runner: LocalRunner, prepared: PreparedTask, reply: WorkerReply) -> set[str]:
    rows = runner.row_builder.rows(prepared, [judged(prepared, reply)]).results
    return {row.tensor for row in rows if row.verdict in FAILURES and not row.known}


def outcomes(
    runner: LocalRunner, tasks: Iterator[Task], parts: list[str]
) -> dict[Regression, bool]:
    """Say of each regression that changes something whether it gives a new failure."""
    regressions, caught = list(itertools.product(parts, FAULTS)), dict[Regression, bool]()
    (queue,) = runner.pool.queues
    for task in tasks:
        prepared = prepare_with_redraws(task)
        for reply in queue.submit(prepared, ["cpu"]).result():
            anyway = new_failures(runner, prepared, reply)
            for regression in regressions:
                if not caught.get(regression) and (wrong := injected(reply, *regression)):
                    caught[regression] = bool(new_failures(runner, prepared, wrong) - anyway)
        # What one whole case cannot change, such as a second derivative of zero, is left out.
        if all(caught.values()) and caught:
            break
    return caught


def on_backend(backend: str, ops: list[str], deadline: float) -> Iterator[tuple[str, str, bool]]:
    """Yield each regression's op, its description, and whether it is caught."""
    chosen = {op: ways for op, ways in settings(backend).items() if not ops or op in ops}
    if not chosen:
        return
    request = Request(ops=list(chosen), backends=[backend])
    with LocalRunner(request, request.selection(), shipped(), reruns=False) as runner:
        runner.pool.wait()
        for op, ways in chosen.items():
            if time.monotonic() > deadline:
                return
            cases = default_cases(catalogue()[op])[:CASES]
            for dtype, derivative in sorted(ways):
                tasks = (Task(case, DTYPES[dtype], derivative=derivative) for case in cases)
                parts = ["outputs"] * (derivative is Derivative.REVERSE) + ["derivatives"]
                for (part, fault), caught in outcomes(runner, tasks, parts).items():
                    yield op, f"{backend} {op} {dtype} {derivative}: {fault} {part}", caught


def main() -> bool:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--backend", action="append", choices=BACKENDS)
    parser.add_argument("--op", action="append", default=[])
    parser.add_argument("--seconds", type=float, default=math.inf, help="For each backend.")
    arguments, totals = parser.parse_args(), Counter[bool]()
    for backend in arguments.backend or BACKENDS:
        ops, counts = set(), Counter[bool]()
        deadline = time.monotonic() + arguments.seconds
        for op, description, caught in on_backend(backend, arguments.op, deadline):
            ops.add(op)
            counts[caught] += 1
            if not caught:
                print(f"missed: {description}", flush=True)
        print(
            f"{backend}: {counts[True]:,} of {counts.total():,} exit 1, "
            f"in {len(ops)} of {len(settings(backend))} ops",
            flush=True,
        )
        totals += counts
    if not totals:
        parser.error("none of those ops has a known finding")
    print(f"all: {totals[True]:,} of {totals.total():,} exit 1")
    return totals[True] < TARGET * totals.total()


if __name__ == "__main__":
    sys.exit(main())

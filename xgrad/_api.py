"""The functions of the Python interface."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from ._compare.compare import compare as run
from ._engine.request import DEFAULT_TIMEOUT, PathLike, Request
from ._exits import exits_refused
from ._oracle.approximation import Approximate
from ._results import store
from ._results.writer import Destination
from ._run import Run
from ._specs.spec import Spec

Names = str | Iterable[str]


def several(value: Any) -> list[Any]:
    if value is None:
        return []
    return list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value]


def compare(
    *ops: str | Spec | Iterable[str | Spec],
    backend: Names | None = None,
    device: Names | None = None,
    tf32: bool = False,
    dtype: Any = None,
    mode: Names | None = None,
    derivative: Names | None = None,
    seed: int | Iterable[int] | None = None,
    shapes: Mapping[str, Any] | None = None,
    params: Mapping[str, Any] | None = None,
    loss: Names | None = None,
    family: Names | None = None,
    case: Names | None = None,
    inputs: PathLike | Mapping[str, Any] | None = None,
    spec: PathLike | Iterable[PathLike] | None = None,
    impl: Names | None = None,
    in_place: Names | None = None,
    refuses: Any = None,
    approximate: Approximate | None = None,
    timeout: float = DEFAULT_TIMEOUT,
    baseline: PathLike | None = None,
    strict: bool = False,
    out: PathLike | None = None,
    overwrite: bool = False,
) -> Run:
    """Run the cases of some ops on every available backend, as ``xgrad compare`` does.

    Each keyword is the command's option of that name, and takes a list where the option
    may be repeated. ``shapes`` and ``params`` are dictionaries, and ``inputs`` may be one
    of arrays. An op is a name or an ``@xgrad.spec`` function. Without ``out``, nothing
    is written.

    Raises:
        UsageError: For bad input.
    """
    request = Request(
        ops=[op for group in ops for op in several(group)],
        backends=several(backend),
        devices=several(device),
        dtypes=several(dtype),
        modes=several(mode),
        derivatives=several(derivative),
        seeds=several(seed),
        shapes=shapes or {},
        params=params or {},
        losses=several(loss),
        families=several(family),
        cases=several(case),
        inputs=inputs,
        specs=several(spec),
        impls=several(impl),
        in_place=several(in_place),
        refuses=several(refuses),
        approximate=approximate,
        timeout=timeout,
        strict=strict,
        tf32=tf32,
        baseline=baseline,
    )
    folder = None if out is None else Path(out)
    destination = Destination(folder, overwrite) if folder else None
    with exits_refused():
        return Run(run(request, destination, request.describe()), folder)


def load(folder: PathLike) -> Run:
    """Open a run folder. The run may be under way, or may have been killed.

    Raises:
        UsageError: If the folder holds no run that can be read.
    """
    return Run(store.read(Path(folder)), Path(folder))

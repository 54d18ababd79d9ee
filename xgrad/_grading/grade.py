"""Grading a class's submissions, one process at a time."""

from __future__ import annotations

import contextlib
import functools
import itertools
import os
import platform
import shlex
from collections import Counter
from collections.abc import Generator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from .._compare.local_runner import ProgressCallback
from .._engine.environment import describe_environment
from .._engine.recording import record_rows
from .._engine.request import Request
from .._errors import UsageError
from .._escapes import printable
from .._results.data import RunData
from .._results.manifest import BackendInfo, Manifest
from .._results.rows import TaskRows
from .._results.writer import Destination
from .descriptions import read_layers
from .layers import COURSE
from .marking import graded_rows
from .submission_worker import LayerCases, SubmissionWorker

# Plain loops need up to a second for the largest case, and a busy machine several times that.
DEFAULT_TIMEOUT = 10.0


def submissions(files: Sequence[Path]) -> dict[str, Path]:
    """Name each file by its stem, or where stems clash by the folders that differ."""
    for file in files:
        if file.is_dir():
            raise UsageError(f"{file} is a folder; name the files, as in {file / '*.py'}")
        if not file.is_file():
            raise UsageError(f"there is no file {file}")
    paths = {Path(os.path.abspath(file)): file for file in files}  # noqa: PTH100 (keeps links)
    stems = Counter(path.stem for path in paths)
    names = {path: path.stem for path in paths}
    if clashing := [path for path in paths if stems[path.stem] > 1]:
        root = os.path.commonpath([path.parent for path in clashing])
        parts = [path.relative_to(root).with_suffix("").parts for path in clashing]
        while min(map(len, parts)) > 1 and len({one[-1] for one in parts}) == 1:
            parts = [one[:-1] for one in parts]
        names |= {path: "/".join(one) for path, one in zip(clashing, parts, strict=True)}
    uses = Counter(names.values())
    named: dict[str, Path] = {}
    for path, name in names.items():
        label = printable(name if uses[name] == 1 else str(paths[path]))
        # Another file's name may spell out the very escape that this one was given.
        numbered = (f"{label} ({number})" for number in itertools.count(2))
        free = next(one for one in itertools.chain([label], numbered) if one not in named)
        named[free] = paths[path]
    return named


def _quoted(word: str) -> str:
    """Quote a word for a shell. Bytes that cannot be printed need the form ``$'...'``."""
    if printable(word) == word:
        return shlex.quote(word)
    escaped = os.fsencode(word).decode("latin-1").encode("unicode_escape").decode()
    return "$'" + escaped.replace("'", r"\'") + "'"


def grade(
    files: Sequence[Path],
    destination: Destination | None = None,
    *,
    description: Path | None = None,
    seeds: Sequence[int] = (),
    timeout: float = DEFAULT_TIMEOUT,
    strict: bool = False,
    command: str = "xgrad grade",
    on_progress: ProgressCallback | None = None,
) -> RunData:
    """Grade some files. Bad input raises UsageError before anything is written."""
    Request(seeds=seeds, timeout=timeout)  # It checks them.
    named, seeds = submissions(files), list(dict.fromkeys(seeds)) or [0]
    layers = read_layers(description) if description else COURSE
    if destination:
        destination.check(graded=True)
    all_cases = [LayerCases(layer, seeds) for layer in layers]
    options = [
        *(["--layers", str(description)] if description else []),
        *(word for seed in seeds if seeds != [0] for word in ("--seed", str(seed))),
        *(["--timeout", f"{timeout:g}"] if timeout != DEFAULT_TIMEOUT else []),
    ]
    logs: dict[str, str] = {}

    def rows() -> Generator[TaskRows, None, None]:
        for done, (name, path) in enumerate(named.items()):
            if on_progress:
                on_progress(done, len(named), name)
            rerun = " ".join(map(_quoted, ["xgrad", "grade", str(path), *options]))
            submission = SubmissionWorker(name, path, timeout)
            with contextlib.closing(submission.worker):
                for layer_cases in all_cases:
                    layer, (attempts, notes) = layer_cases.layer, submission.attempts(layer_cases)
                    again = functools.partial(submission.attempt, layer)
                    yield from graded_rows(layer, attempts, notes, rerun, again)
                logs[name] = submission.worker.log()

    environment = describe_environment({}, printable(command), seeds)
    backends = {
        name: BackendInfo(
            version=np.__version__,
            python=platform.python_version(),
            devices={"cpu": ""},
            settings={"file": printable(str(path))},
        )
        for name, path in named.items()
    }
    manifest = Manifest(
        environments=[replace(environment, backends=backends)],
        deciding=list(named),
        required=list(named),
        layers={layer.op: layer.name for layer in layers},
        strict=strict,
        tasks=sum(len(layer_cases.prepared_tasks()) for layer_cases in all_cases),
    )
    with contextlib.closing(rows()) as stream:
        return record_rows(manifest, destination, stream, lambda: logs)

"""The commands that show what is available."""

from __future__ import annotations

import json
from typing import TYPE_CHECKING, Annotated, Any

import typer

from .._backends import installed_backends
from .._modes import NUMPY
from . import options as o
from .streams import say

if TYPE_CHECKING:
    from .._specs.spec import Spec


def _declared(spec: Spec) -> dict[str, Any]:
    return {
        "inputs": [{k: str(v.shape) for k, v in form.items()} for form in spec.forms],
        "params": {k: [_plain(v) for v in values] for k, values in spec.params.items()},
    }


def _described(spec: Spec) -> dict[str, Any]:
    return {
        "name": spec.name,
        "summary": spec.summary,
        "arguments": list(spec.signature.parameters),
        "positional": list(spec.positional),
        **_declared(spec),
        "variants": [_declared(one) for one in spec.variants],
        "examples": [example.name for example in spec.examples],
    }


def _plain(value: Any) -> Any:
    """JSON has no infinity."""
    return str(value) if isinstance(value, float) and value - value != 0 else value


def list_ops(
    as_json: Annotated[
        bool, typer.Option("--json", help="Print JSON, with each op's shapes and parameters.")
    ] = False,
    spec: o.Specs = None,
) -> None:
    """List the ops."""
    from .._specs.registry import catalogue, read_specs

    specs = {**catalogue(), **{k: v for path in spec or () for k, v in read_specs(path).items()}}
    if as_json:
        say(json.dumps([_described(one) for one in specs.values()], indent=1, default=repr))
        return
    width = max(map(len, specs), default=0)
    for name, one in specs.items():
        say(f"{name:{width}}  {one.summary}".rstrip())


def backends() -> None:
    """Show which frameworks are installed, with their versions and devices."""
    import numpy as np

    from .._engine.backend_selection import select_backends
    from .._engine.request import DEFAULT_TIMEOUT
    from .._engine.worker_pool import BackendSelection, WorkerPool
    from .._engine.worker_queue import WorkerConfig
    from .._workers import discovery, environments

    chosen = select_backends((), (), ["cpu"])
    pinned = (label.split("@") for label in environments.names() if "@" in label)
    found = (
        discovery.locate(installed_backends()[k], v) for k, v in pinned if k in installed_backends()
    )
    configs = [*chosen.configs, *(WorkerConfig(one.label, one) for one in found if one)]
    rows = [("backend", "version", "devices"), (NUMPY, np.__version__, "cpu")]
    with WorkerPool(BackendSelection(configs, missing=chosen.missing), DEFAULT_TIMEOUT) as pool:
        pool.wait()
        for queue in pool.queues:
            devices = (f"{k} ({v})" if v else k for k, v in queue.ready.devices.items())
            rows.append((queue.config.label, queue.ready.version, ", ".join(devices)))
        rows += [(name, "-", hint) for name, hint in pool.missing.items()]
    widths = [max(len(row[k]) for row in rows) for k in range(2)]
    for name, version, rest in rows:
        say(f"{name:{widths[0]}}  {version:{widths[1]}}  {rest}")

"""From the user's choice of backends, devices and functions to the workers of a run."""

from __future__ import annotations

from collections.abc import Sequence

from .._backends import differentiating_backends, installed_backends
from .._errors import UsageError, choose
from .._modes import NUMPY
from .._specs.cases import backend_of
from .._specs.spec import Spec
from .._workers import discovery, handwritten
from .._workers.discovery import Installation
from .._workers.messages import UserCode
from .implementations import Implementation
from .worker_pool import BackendSelection
from .worker_queue import WorkerConfig

_DEVICE_ALIASES = {"cuda": "gpu"}


def parse_device(text: str) -> str:
    kind, colon, number = text.strip().partition(":")
    kind = choose("device", kind, ("cpu", "gpu"), _DEVICE_ALIASES)
    if colon and not number.isdecimal():
        raise UsageError(f"cannot read the device {text!r}: write cpu, gpu or gpu:1")
    return f"{kind}:{int(number)}" if colon and int(number) else kind


def _frameworks_in(implementation: Implementation) -> list[str]:
    """Return the backends whose frameworks a user's file imports."""
    roots, backends = implementation.imports, differentiating_backends()
    found = [k for k, b in backends.items() if roots & {b.module, *b.aliases}]
    return found or ([NUMPY] if NUMPY in roots else [])


def _installed(name: str, version: str | None) -> Installation:
    backend = installed_backends()[name]
    if not (installation := discovery.locate(backend, version)):
        command = discovery.install_command(backend, version)
        label = f"{name}@{version}" if version else name
        raise UsageError(f"{label} is not installed. Run: {command}")
    return installation


def _named(texts: Sequence[str]) -> tuple[list[Installation], bool]:
    """Return the frameworks that are named, and whether numpy is."""
    found: dict[str, Installation] = {}
    numpy = False
    for text in texts:
        if discovery.names_interpreter(text):
            one = discovery.in_interpreter(text)
        elif (choice := discovery.parse(text))[0] == NUMPY:
            numpy = True
            continue
        else:
            one = _installed(*choice)
        if found.setdefault(one.label, one) != one:
            raise UsageError(f"two backends are called {one.label}; write NAME@TAG=PYTHON for each")
    return list(found.values()), numpy


def _framework_of(
    implementation: Implementation, named: Sequence[Installation], numpy: bool
) -> Installation:
    """Return the framework that a function is written in."""
    imported = _frameworks_in(implementation)
    if (imported == [NUMPY] and (numpy or len(named) != 1)) or (numpy and not named):
        return Installation(NUMPY, handwritten.BACKEND)
    candidates = [one for one in named if one.backend.name in imported or len(named) == 1]
    if len(candidates) == 1:
        return candidates[0]
    if not named and len(imported) == 1:
        return _installed(imported[0], None)
    raise UsageError(
        f"{implementation.path} imports {' and '.join(imported) or 'no framework'}; "
        f"name the one that {implementation.name or 'it'} is written in with a single --backend"
    )


def _code(implementation: Implementation, ops: Sequence[str]) -> UserCode:
    if not (names := implementation.functions(ops)):
        raise UsageError(
            f"no function in {implementation.path} is named after an op of this run; "
            f"name one, as in --impl {implementation.path}:NAME"
        )
    return UserCode(str(implementation.path.absolute()), implementation.source, names)


def _for_framework_specs(
    specs: Sequence[Spec],
    named: Sequence[Installation],
    numpy: bool,
    theirs: Sequence[WorkerConfig],
    places: Sequence[str],
) -> BackendSelection:
    homes = dict.fromkeys(map(backend_of, specs))
    allowed = {*homes, *(config.installation.backend.name for config in theirs)}
    for name in {*(one.backend.name for one in named), *[NUMPY] * numpy} - allowed:
        raise UsageError(
            f"spec {specs[0].name} is written in {backend_of(specs[0])}, so it cannot run on "
            f"{name}; a spec in NumPy runs on every backend"
        )
    stock = [one for one in named if one.backend.name in homes]
    stock = stock or [_installed(name, None) for name in homes]
    configs = [*(WorkerConfig(one.label, one) for one in stock), *theirs]
    return BackendSelection(configs, False, [config.label for config in configs], places)


def select_backends(
    backends: Sequence[str],
    implementations: Sequence[Implementation],
    places: Sequence[str],
    specs: Sequence[Spec] = (),
    stock_decides: bool = True,
) -> BackendSelection:
    """Users' functions run beside their frameworks' own ops.

    If those ops are themselves under test and no backend is named, all that are there run.
    A spec that is written in a framework runs there, and in no other.
    """
    ops, homes = [spec.name for spec in specs], {*map(backend_of, specs)}
    named, numpy = _named(backends)
    theirs = [
        WorkerConfig(one.label, _framework_of(one, named, numpy), _code(one, ops))
        for one in implementations
    ]
    labels = [NUMPY, *installed_backends()]
    for config in theirs:
        if config.label.partition("@")[0] in labels:
            raise UsageError(f"the name {config.label} is taken; write --impl LABEL=FILE.py:NAME")
        labels.append(config.label)
    if homes and NUMPY not in homes:
        return _for_framework_specs(specs, named, numpy, theirs, places)
    if not backends and stock_decides:
        found = {name: discovery.locate(b) for name, b in installed_backends().items()}
        missing = {
            name: f"not installed; run: {discovery.install_command(installed_backends()[name])}"
            for name, installation in found.items()
            if not installation
        }
        configs = [*(WorkerConfig(one.label, one) for one in found.values() if one), *theirs]
        return BackendSelection(configs, True, [one.label for one in theirs], places, missing)
    stock = {one.label: one for one in (*named, *(config.installation for config in theirs))}
    numpy = stock.pop(NUMPY, None) is not None or numpy
    configs = [*(WorkerConfig(label, one) for label, one in stock.items()), *theirs]
    everyone = ([NUMPY] if numpy else []) + [config.label for config in configs]
    return BackendSelection(configs, numpy, everyone, places)

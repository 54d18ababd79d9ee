"""From the user's choice of backends, devices and functions to who takes part."""

from __future__ import annotations

import ast
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from .._errors import UsageError, choose
from .._limits import read_text_file
from .._modes import NUMPY
from .._workers import discovery, handwritten
from .._workers.discovery import Installation
from .lanes import Subject
from .panel import Roster

_IMPLEMENTATION = re.compile(r"(?:(?P<label>[^=/]+)=)?(?P<path>.+):(?P<name>[\w.]+)")
_DEVICE_ALIASES = {"cuda": "gpu"}


@dataclass(frozen=True)
class Implementation:
    """A user's function: ``[LABEL=]FILE.py:NAME``."""

    label: str
    path: Path
    name: str

    @property
    def text(self) -> str:
        return f"{self.label}=" * (self.label != self.name) + f"{self.path}:{self.name}"


def parse_implementation(text: str) -> Implementation:
    if not (found := _IMPLEMENTATION.fullmatch(text.strip())):
        raise UsageError(f"cannot read --impl {text!r}: write FILE.py:NAME or LABEL=FILE.py:NAME")
    label, path, name = found["label"], Path(found["path"]).expanduser(), found["name"]
    if label and not path.is_file() and Path(f"{label}={path}").is_file():
        label, path = None, Path(f"{label}={path}")
    if not path.is_file():
        raise UsageError(f"there is no file {path}")
    return Implementation((label or name).strip(), path, name)


def anchored_implementation(text: str, folder: Path) -> str:
    """Return the value of ``--impl`` with its path taken from a folder."""
    if not (found := _IMPLEMENTATION.fullmatch(text.strip())):
        return text
    path = folder / Path(found["path"]).expanduser()
    return f"{found['label'] or found['name']}={path}:{found['name']}"


def parse_device(text: str) -> str:
    kind, colon, number = text.strip().partition(":")
    kind = choose("device", kind, ("cpu", "gpu"), _DEVICE_ALIASES)
    if colon and not number.isdecimal():
        raise UsageError(f"cannot read the device {text!r}: write cpu, gpu or gpu:1")
    return f"{kind}:{int(number)}" if colon and int(number) else kind


def _frameworks_in(path: Path) -> list[str]:
    """Return the backends whose frameworks a file imports."""
    source = read_text_file(path)
    try:
        nodes = list(ast.walk(ast.parse(source, path)))
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        line = f", line {error.lineno}" if isinstance(error, SyntaxError) and error.lineno else ""
        raise UsageError(f"cannot load {path}{line}: {getattr(error, 'msg', error)}") from None
    modules = [alias.name for n in nodes if isinstance(n, ast.Import) for alias in n.names]
    modules += [n.module or "" for n in nodes if isinstance(n, ast.ImportFrom)]
    roots = {module.partition(".")[0] for module in modules}
    found = [k for k, b in discovery.backends().items() if roots & {b.module, *b.aliases}]
    return found or [NUMPY] * (NUMPY in roots)


def _installed(name: str, version: str | None) -> Installation:
    backend = discovery.backends()[name]
    if not (installation := discovery.locate(backend, version)):
        command = discovery.install_command(backend, version)
        raise UsageError(f"{name}{f'@{version}' * bool(version)} is not installed. Run: {command}")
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


def _home(
    implementation: Implementation, named: Sequence[Installation], numpy: bool
) -> Installation:
    """Return the framework that a function is written in."""
    imported = _frameworks_in(implementation.path)
    if (imported == [NUMPY] and (numpy or len(named) != 1)) or (numpy and not named):
        return Installation(NUMPY, handwritten.BACKEND)
    candidates = [one for one in named if one.backend.name in imported or len(named) == 1]
    if len(candidates) == 1:
        return candidates[0]
    if not named and len(imported) == 1:
        return _installed(imported[0], None)
    raise UsageError(
        f"{implementation.path} imports {' and '.join(imported) or 'no framework'}; "
        f"name the one that {implementation.name} is written in with a single --backend"
    )


def roster_for(
    backends: Sequence[str], implementations: Sequence[Implementation], places: Sequence[str]
) -> Roster:
    """Users' functions run beside their frameworks' own ops; otherwise all that is there."""
    named, numpy = _named(backends)
    if not backends and not implementations:
        found = {name: discovery.locate(b) for name, b in discovery.backends().items()}
        missing = {
            name: f"not installed; run: {discovery.install_command(discovery.backends()[name])}"
            for name, installation in found.items()
            if not installation
        }
        subjects = [Subject(one.label, one) for one in found.values() if one]
        return Roster(subjects, devices=places, missing=missing)
    theirs = [
        Subject(one.label, _home(one, named, numpy), (str(one.path.absolute()), one.name))
        for one in implementations
    ]
    stock = {one.label: one for one in (*named, *(subject.installation for subject in theirs))}
    numpy = stock.pop(NUMPY, None) is not None or numpy
    labels = [NUMPY, *discovery.backends()]
    for subject in theirs:
        if subject.label.partition("@")[0] in labels:
            raise UsageError(f"the name {subject.label} is taken; write --impl LABEL=FILE.py:NAME")
        labels.append(subject.label)
    subjects = [*(Subject(label, one) for label, one in stock.items()), *theirs]
    everyone = [NUMPY] * numpy + [subject.label for subject in subjects]
    return Roster(subjects, numpy, everyone, places)

"""What a run was asked to do, and where it ran: the file ``run.json``."""

from __future__ import annotations

import dataclasses
import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

FORMAT = 2
CPU = "CPU"


@dataclass(frozen=True, kw_only=True)
class BackendInfo:
    version: str
    python: str
    devices: Mapping[str, str]
    settings: Mapping[str, str]


@dataclass(frozen=True, kw_only=True)
class Environment:
    """One execution. A merged run has several."""

    command: str
    started: str
    seconds: float = 0.0
    seeds: Sequence[int]
    xgrad: str
    python: str
    platform: str
    cpu: str
    cores: int
    variables: Mapping[str, str]
    backends: Mapping[str, BackendInfo]


@dataclass(frozen=True, kw_only=True)
class ShardInfo:
    """One shard of a ``plan``, which is a digest of all the tasks and backends.

    Shards belong together only if they also have the same ``setup``: files and versions.
    """

    plan: str
    shard: int = 1
    shards: int = 1
    setup: Mapping[str, str] = field(default_factory=dict)
    tasks: int
    complete: bool = False

    @property
    def whole(self) -> tuple[object, ...]:
        return self.plan, self.shards, *sorted(self.setup.items())


@dataclass(frozen=True, kw_only=True)
class RunSummary:
    """A run in brief. The counts are of findings, but ``judged`` is of tensors."""

    started: str
    versions: Mapping[str, str]
    judged: int
    failures: int
    known: int
    warnings: int
    whole: bool


@dataclass(frozen=True)
class Inventory:
    """What a run wrote to its folder: each file's digest, and each table's number of rows.

    A file that the run may still be writing has an empty digest.
    """

    files: Mapping[str, str]
    rows: Mapping[str, int] = field(default_factory=dict)


def digest_of(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]


@dataclass(frozen=True, kw_only=True)
class Requirement:
    """What a command, or one block of a matrix, named. With no ``ops``, it is for them all.

    ``values`` gives, for some columns of the results, the values that must each be judged:
    on the user's ``functions`` if there are any, and otherwise on some framework.
    """

    ops: Sequence[str] = ()
    functions: Sequence[str] = ()
    values: Mapping[str, Sequence[str]] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class Manifest:
    """A run's description. Only the rows of ``deciding`` backends decide the exit status.

    ``functions`` are the backends that run the user's code. ``required`` backends,
    ``devices``, ``ops`` and the ``requirements`` were asked for by name, and must give a
    conclusive row. ``causes`` keeps the text of the known findings that occurred, some of
    them ``intermittent``. A run of one case is shown ``by_tensor``. In a run of
    ``xgrad grade``, ``layers`` gives the class that stands for each op.

    ``settings`` are a matrix's, and ``baseline`` is the file that was read. ``compared`` has
    what the table of changes refers to, and ``trend`` the runs before this one, oldest first.
    """

    environments: Sequence[Environment]
    deciding: Sequence[str]
    functions: Sequence[str] = ()
    required: Sequence[str] = ()
    requirements: Sequence[Requirement] = ()
    devices: Sequence[str] = ()
    ops: Sequence[str] = ()
    missing: Mapping[str, str] = field(default_factory=dict)
    causes: Mapping[str, str] = field(default_factory=dict)
    intermittent: Sequence[str] = ()
    notes: Sequence[str] = ()
    by_tensor: bool = False
    layers: Mapping[str, str] = field(default_factory=dict)
    strict: bool = False
    tasks: int = 0
    complete: bool = False
    parts: Sequence[ShardInfo] = ()
    settings: Mapping[str, Any] = field(default_factory=dict)
    baseline: str = ""
    compared: Mapping[str, RunSummary] = field(default_factory=dict)
    trend: Sequence[RunSummary] = ()

    @property
    def absent_shards(self) -> list[str]:
        held = {(part.whole, part.shard) for part in self.parts}
        sizes = {part.whole: part.shards for part in self.parts}
        return [f"{k}/{n}" for w, n in sizes.items() for k in range(1, n + 1) if (w, k) not in held]

    @property
    def shard_differences(self) -> list[str]:
        """What the shards differ in."""
        shards = [
            {"their plan": (one.plan, one.shards), **one.setup}
            for one in self.parts
            if one.shards > 1
        ]
        names = dict.fromkeys(name for one in shards for name in one)
        return [name for name in names if len({one.get(name) for one in shards}) > 1]

    @property
    def versions(self) -> dict[str, str]:
        """The versions of the backends and of what they stand on."""
        found: dict[str, set[str]] = {}
        for one in self.environments:
            pairs = [(label, backend.version) for label, backend in one.backends.items()]
            for name, version in (
                *pairs,
                ("xgrad", one.xgrad),
                ("Python", one.python),
                (CPU, one.cpu),
            ):
                found.setdefault(name, set()).add(version)
        return {name: ", ".join(sorted(versions)) for name, versions in found.items()}

    def to_json(self, inventory: Inventory) -> str:
        content = {"format": FORMAT, **dataclasses.asdict(self), **dataclasses.asdict(inventory)}
        return json.dumps(content, indent=1) + "\n"


def parse(data: dict[str, Any]) -> Manifest:
    environments = [
        Environment(
            **{**one, "backends": {k: BackendInfo(**v) for k, v in one["backends"].items()}}
        )
        for one in data.pop("environments")
    ]
    data["requirements"] = [Requirement(**one) for one in data["requirements"]]
    data["parts"] = [ShardInfo(**one) for one in data["parts"]]
    data["compared"] = {since: RunSummary(**one) for since, one in data["compared"].items()}
    data["trend"] = [RunSummary(**one) for one in data["trend"]]
    return Manifest(environments=environments, **data)


def _parts(manifests: Sequence[Manifest]) -> list[ShardInfo]:
    """Return each shard once. A finished one stands in for a killed run of the same."""
    found: dict[object, ShardInfo] = {}
    for one in manifests:
        origin = "".join(e.started + e.command for e in one.environments)
        for part in one.parts or [ShardInfo(plan=origin, tasks=one.tasks, complete=one.complete)]:
            key = part.whole, part.shard
            found[key] = part if part.complete else found.get(key, part)
    return list(found.values())


def merged(manifests: Sequence[Manifest]) -> Manifest:
    def union(name: str) -> list[str]:
        return list(dict.fromkeys(item for one in manifests for item in getattr(one, name)))

    environments = [e for one in manifests for e in one.environments]
    present = {label for environment in environments for label in environment.backends}
    parts = _parts(manifests)
    whole = Manifest(
        environments=[e for k, e in enumerate(environments) if e not in environments[:k]],
        deciding=union("deciding"),
        functions=union("functions"),
        required=union("required"),
        requirements=list({repr(r): r for one in manifests for r in one.requirements}.values()),
        devices=union("devices"),
        ops=union("ops"),
        missing={k: v for one in manifests for k, v in one.missing.items() if k not in present},
        causes={k: v for one in manifests for k, v in one.causes.items()},
        intermittent=union("intermittent"),
        notes=union("notes"),
        layers={k: v for one in manifests for k, v in one.layers.items()}
        if all(one.layers for one in manifests)
        else {},
        strict=any(one.strict for one in manifests),
        tasks=sum(part.tasks for part in parts),
        parts=parts,
        baseline=next((one.baseline for one in manifests if one.baseline), ""),
        compared={k: v for one in manifests for k, v in one.compared.items()},
        trend=max((one.trend for one in manifests), key=len),
    )
    complete = all(part.complete for part in parts) and not whole.absent_shards
    return dataclasses.replace(whole, complete=complete)

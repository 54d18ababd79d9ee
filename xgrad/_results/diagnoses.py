"""A finding's explanation, script and region, and writing them into a run's rows."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

from .frames import KEYS

Key = tuple[Any, ...]


def key_of(row: Mapping[str, Any]) -> Key:
    return tuple(row[name] for name in KEYS["results"])


@dataclass(frozen=True)
class Diagnosis:
    """What reruns showed of a finding's ``row``. The ``region`` is also that of ``members``."""

    row: Key
    explanation: str = ""
    script: str = ""
    region: str = ""
    members: Sequence[Key] = ()


def diagnosed(results: pd.DataFrame, diagnoses: Iterable[Diagnosis]) -> pd.DataFrame:
    """Return the results with the diagnoses written into their rows."""
    faults = results[results["evidence"] != ""]
    keys = faults[KEYS["results"]].itertuples(index=False, name=None)
    places = dict(zip(keys, faults.index, strict=True))
    cells = {name: results[name].tolist() for name in ("explanation", "region", "evidence")}

    def note(key: Key, **more: object) -> None:
        evidence = {**json.loads(cells["evidence"][places[key]]), **more}
        cells["evidence"][places[key]] = json.dumps(evidence, separators=(",", ":"))

    for diagnosis in diagnoses:
        note(diagnosis.row, script=diagnosis.script, shown=True)
        cells["explanation"][places[diagnosis.row]] = diagnosis.explanation
        name = hashlib.sha256(" ".join(map(str, diagnosis.row)).encode()).hexdigest()[:10]
        for key in (diagnosis.row, *diagnosis.members) if diagnosis.region else ():
            note(key, finding=name)
            cells["region"][places[key]] = diagnosis.region
    return results.assign(**{k: pd.Series(v, dtype=results[k].dtype) for k, v in cells.items()})

"""What is learnt about a finding once a run has its rows, and its place among them."""

from __future__ import annotations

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
    """``row`` is the one that its finding shows. The ``region`` is also that of ``members``."""

    row: Key
    explanation: str = ""
    script: str = ""
    region: str = ""
    members: Sequence[Key] = ()


def diagnosed(results: pd.DataFrame, diagnoses: Iterable[Diagnosis]) -> pd.DataFrame:
    """Return the results with the diagnoses written into their rows."""
    if not (diagnoses := list(diagnoses)):
        return results
    faults = results[results["evidence"] != ""]
    keys = faults[KEYS["results"]].itertuples(index=False, name=None)
    places = dict(zip(keys, faults.index, strict=True))
    cells = {name: results[name].tolist() for name in ("explanation", "region", "evidence")}
    for diagnosis in diagnoses:
        at = places[diagnosis.row]
        evidence = {**json.loads(cells["evidence"][at]), "script": diagnosis.script, "shown": True}
        cells["evidence"][at] = json.dumps(evidence, separators=(",", ":"))
        cells["explanation"][at] = diagnosis.explanation
        for key in (diagnosis.row, *diagnosis.members):
            cells["region"][places[key]] = diagnosis.region
    return results.assign(**{k: pd.Series(v, dtype=results[k].dtype) for k, v in cells.items()})

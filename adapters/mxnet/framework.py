"""MXNet itself, imported under whichever NumPy its environment has."""

from __future__ import annotations

import importlib
from typing import Any

import numpy as np

# MXNet reads these names while it is imported. NumPy has removed them since.
_REMOVED = """
    bool product round_ sometrue alltrue in1d trapz msort Inf PINF NINF PZERO NZERO NAN NaN
    mirr npv pmt ppmt pv rate
"""
LENT = [name for name in _REMOVED.split() if name not in vars(np)]


def _imported() -> Any:
    vars(np).update({name: bool if name == "bool" else object() for name in LENT})
    try:
        return importlib.import_module("mxnet")
    finally:
        for name in LENT:
            del vars(np)[name]


mx = _imported()

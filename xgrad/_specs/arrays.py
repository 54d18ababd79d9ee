"""A user's own arrays for an op: given in Python, or in a file."""

from __future__ import annotations

import difflib
import logging
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from .._dtypes import Array
from .._errors import UsageError, describe
from .._limits import INPUT_FILE_BYTES, check_size
from .._tensor_files import read_tensors
from .._toml import located
from .pins import inputs_of
from .spec import Spec

# A name that is this similar to an input's, by difflib's measure, is taken to be misspelt.
_ALIKE = 0.75
_MOST_LISTED = 5


def checked_array(name: str, value: Any) -> Array:
    if isinstance(shape := getattr(value, "shape", None), tuple):
        check_size(name, shape)
    try:
        array = np.asarray(value)
    except (TypeError, ValueError, RuntimeError) as error:
        raise UsageError(f"{name} is not an array: {describe(error)}") from None
    if array.dtype.name.startswith(("bfloat16", "float8")):
        array = array.astype(np.float32)
    if array.dtype.kind not in "fciub":
        raise UsageError(f"{name} holds {array.dtype} values; inputs are numbers or booleans")
    if not array.size:
        raise UsageError(f"{name} is empty")
    check_size(name, array.shape)
    return array


def read_inputs(path: Path, specs: Sequence[Spec]) -> dict[str, Array]:
    """Return a file's arrays by the inputs that they are for, and note those that are for none."""
    tensors = read_tensors(path, INPUT_FILE_BYTES)
    with located(path):
        keys = _keys(tensors, specs)
        arrays = {name: checked_array(name, tensors[key]) for name, key in keys.items()}
    if extra := [key for key in tensors if key not in keys.values()]:
        logging.getLogger("xgrad").warning(
            "Note: of %s, only %s is used; no input is called %s.",
            path,
            ", ".join(k if k == name else f"{k} (as {name})" for name, k in keys.items()),
            _listed(extra),
        )
    return arrays


def _listed(names: Sequence[str]) -> str:
    more = len(names) - _MOST_LISTED
    return ", ".join(names[:_MOST_LISTED]) + (f" and {more:,} more" if more > 0 else "")


def _keys(tensors: Mapping[str, Array], specs: Sequence[Spec]) -> dict[str, str]:
    """Return the file's key for each input that it gives."""
    inputs = list(dict.fromkeys(name for spec in specs for name in inputs_of(spec)))
    keys = {name: name for name in tensors if name in inputs}
    for key in [key for key in tensors if key not in keys]:
        free = {name.lower(): name for name in inputs if name not in keys}
        if key.lower() in free:
            keys[free[key.lower()]] = key
        elif near := difflib.get_close_matches(key.lower(), free, 1, _ALIKE):
            raise UsageError(f"unknown input {key!r}. Did you mean {free[near[0]]!r}?")
    others = [key for key in tensors if key not in keys.values()]
    advice = f"name the arrays after the inputs: {_listed(inputs)}"
    if unnamed := sorted(filter(str.isdecimal, others), key=int):
        orders = {_in_order(spec, keys, len(unnamed)) for spec in specs}
        if len(orders) > 1 or not (order := orders.pop()):
            raise UsageError(f"it is unclear which inputs its unnamed arrays are for; {advice}")
        return keys | dict(zip(order, unnamed, strict=True))
    # A number, such as a step, is hardly meant as an input. An array may well be.
    arrays = [key for key in others if tensors[key].ndim]
    needed = {k: None for spec in specs for k in spec.inputs if not (spec.optional(k) or k in keys)}
    if not keys and len(arrays) == len(needed) == 1:
        return dict(zip(needed, arrays, strict=True))
    if not keys or (arrays and needed):
        raise UsageError(
            f"it has no {_listed([*needed] or inputs)}, and it is unclear what "
            f"{_listed(arrays or others)} would stand for; {advice}"
        )
    return keys


def _in_order(spec: Spec, given: Mapping[str, str], count: int) -> tuple[str, ...]:
    """Return the inputs that are left, or those that are required, if there are that many."""
    left = tuple(name for name in spec.inputs if name not in given)
    required = tuple(name for name in left if not spec.optional(name))
    return next((names for names in (left, required) if len(names) == count), ())

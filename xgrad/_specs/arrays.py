"""A user's own arrays: given in Python, or in an ``.npz`` file."""

from __future__ import annotations

import math
import zipfile
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib import format as npy

from .._dtypes import Array
from .._errors import UsageError, describe
from .._limits import ARRAYS, ELEMENTS_IN_A_FILE, check_size


def checked_array(name: str, value: Any) -> Array:
    if isinstance(shape := getattr(value, "shape", None), tuple):
        check_size(name, shape)
    try:
        array = np.asarray(value)
    except (TypeError, ValueError, RuntimeError) as error:
        raise UsageError(f"{name} is not an array: {describe(error)}") from None
    if array.dtype.name.startswith(("bfloat16", "float8")):
        array = array.astype(np.float32)
    if array.dtype.kind not in "fiub":
        raise UsageError(f"{name} holds {array.dtype} values; inputs are real, integer or boolean")
    if not array.size:
        raise UsageError(f"{name} is empty")
    check_size(name, array.shape)
    return array


def _members(archive: zipfile.ZipFile) -> dict[str, str]:
    """Return each array's member, having checked all their headers."""
    members, total = {member.removesuffix(".npy"): member for member in archive.namelist()}, 0
    if len(members) > ARRAYS:
        raise UsageError(f"it holds {len(members):,} arrays; the limit is {ARRAYS:,}")
    if "arr_0" in members:
        raise UsageError("its arrays have no names; use numpy.savez(path, input=...)")
    for name, member in members.items():
        with archive.open(member) as stream:
            old = npy.read_magic(stream) == (1, 0)
            shape, _, dtype = (npy.read_array_header_1_0 if old else npy.read_array_header_2_0)(
                stream
            )
        check_size(name, shape)
        if dtype.kind not in "fiub":
            raise UsageError(f"{name} holds {dtype} values; inputs are real, integer or boolean")
        total += math.prod(shape)
    if total > ELEMENTS_IN_A_FILE:
        raise UsageError(f"it holds {total:,} elements; the limit is {ELEMENTS_IN_A_FILE:,}")
    return members


def read_arrays(path: Path) -> dict[str, Array]:
    """Read an ``.npz`` file. Sizes are checked before reading, and nothing is unpickled."""
    arrays = {}
    try:
        with zipfile.ZipFile(path) as archive:
            for name, member in _members(archive).items():
                with archive.open(member) as stream:
                    arrays[name] = checked_array(name, npy.read_array(stream, allow_pickle=False))
    except UsageError as error:
        raise UsageError(f"{path}: {error}") from None
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror or error}") from None
    except Exception as error:  # zipfile, zlib and NumPy each have errors of their own.
        raise UsageError(
            f"{path} is not a readable .npz file ({describe(error)}); "
            "write it with numpy.savez(path, input=..., weight=...)"
        ) from None
    if not arrays:
        raise UsageError(f"{path} holds no arrays")
    return arrays

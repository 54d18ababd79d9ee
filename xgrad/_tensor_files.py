"""Files of tensors: ``.safetensors``, ``.npz``, ``.npy`` and ``.pt``. None may run code."""

from __future__ import annotations

import contextlib
import importlib
import math
import pickle
import re
import warnings
import zipfile
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import IO, Any

import ml_dtypes
import numpy as np
import safetensors
from numpy.lib import format as npy

from ._dtypes import Array
from ._errors import UsageError, describe
from ._limits import memory
from ._nests import leaves

# Before this release, a file could run code despite weights_only (CVE-2025-32434).
_SAFE_TORCH = "2.6"
_SAFETENSORS_DTYPES = {
    "BOOL": "bool",
    "F8_E4M3": "float8_e4m3fn",
    "F8_E4M3FNUZ": "float8_e4m3fnuz",
    "F8_E5M2": "float8_e5m2",
    "F8_E5M2FNUZ": "float8_e5m2fnuz",
    "F8_E8M0": "float8_e8m0fnu",
    "BF16": "bfloat16",
    "C64": "complex64",
    **{f"F{bits}": f"float{bits}" for bits in (16, 32, 64)},
    **{f"I{bits}": f"int{bits}" for bits in (8, 16, 32, 64)},
    **{f"U{bits}": f"uint{bits}" for bits in (8, 16, 32, 64)},
}
_GIT_LFS = b"version https://git-lfs"


def read_tensors(path: Path, limit: int | None = None) -> dict[str, Array]:
    """Return a file's tensors in its own order. Those without names are "0", "1" and so on.

    Together they may have ``limit`` bytes: by default, the machine's memory.
    """
    suffix = path.suffix.lower()
    try:
        with path.open("rb") as stream:
            start = stream.read(len(_GIT_LFS))
        if suffix not in _READERS:
            raise UsageError(f"a file of tensors ends in {', '.join(SUFFIXES)}")
        if not start:
            raise UsageError("the file is empty")
        if start == _GIT_LFS:
            raise UsageError("it is a Git LFS pointer; fetch the file with `git lfs pull`")
        if (found := _formats(path, start)) and suffix not in found:
            raise UsageError(f"it is a {found[0]} file; rename it")
        _check_bytes(path.stat().st_size, limit := limit or memory())
        tensors = _READERS[suffix](path, limit)
    except UsageError as error:
        raise UsageError(f"{path}: {error}") from None
    except (FileNotFoundError, IsADirectoryError, PermissionError) as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from None
    except MemoryError:
        raise UsageError(f"{path}: its tensors do not fit in memory") from None
    except Exception as error:  # zipfile, zlib, NumPy, PyTorch and safetensors have their own.
        raise UsageError(
            f"{path} is not a readable {suffix} file; it may be damaged or cut short "
            f"({describe(error)})"
        ) from None
    if not tensors:
        raise UsageError(f"{path} holds no tensors")
    return tensors


def _formats(path: Path, start: bytes) -> Sequence[str]:
    """Return the suffixes that a file's content calls for, if it is of a known format."""
    if start.startswith(npy.MAGIC_PREFIX):
        return [".npy"]
    if start.startswith(b"PK\3\4"):
        with zipfile.ZipFile(path) as archive:
            names = archive.namelist()
        if any(name.endswith("/constants.pkl") for name in names):
            raise UsageError("it is a TorchScript model, not a file of tensors")
        return [".pt", ".pth"] if any(name.endswith("/data.pkl") for name in names) else [".npz"]
    return [".safetensors"] if start[8:10] == b'{"' else []


def _check_bytes(size: int, limit: int) -> None:
    if size > limit:
        figure = f"{size:,}" if size < 10**30 else "too many"
        raise UsageError(f"its tensors take {figure} bytes; the limit is {limit:,}")


def _named(pairs: Iterable[tuple[str, Array]]) -> dict[str, Array]:
    tensors: dict[str, Array] = {}
    for name, array in pairs:
        if name in tensors:
            raise UsageError(f"two of its tensors have the name {name}")
        tensors[name] = array
    return tensors


def _read_safetensors(path: Path, limit: int) -> dict[str, Array]:
    with safetensors.safe_open(path, "numpy") as file:
        names = file.offset_keys()
    # As bytes, since the library makes no NumPy array of float8.
    stored = dict(safetensors.deserialize(path.read_bytes()))  # type: ignore[no-untyped-call]
    tensors = {}
    for name in names:
        data, dtype, shape = (stored[name][key] for key in ("data", "dtype", "shape"))
        if dtype not in _SAFETENSORS_DTYPES:
            raise UsageError(f"{name} holds {dtype} values; save it as float32")
        tensors[name] = np.frombuffer(data, _SAFETENSORS_DTYPES[dtype]).reshape(shape)
    return tensors


def _npy_bytes(name: str, stream: IO[bytes]) -> int:
    """Return the size of an array, from its header alone."""
    old = npy.read_magic(stream) == (1, 0)
    try:
        shape, _, dtype = (npy.read_array_header_1_0 if old else npy.read_array_header_2_0)(stream)
    except ValueError as error:
        if not isinstance(error.__cause__, TypeError):
            raise
        dtype = np.dtype("V1")  # NumPy writes float8_e5m2 as a type that it cannot read.
    if dtype.hasobject:
        raise UsageError(
            f"{name} holds object values, which only running a pickle's code could read; "
            "save plain arrays, as with numpy.savez(path, **arrays)"
        )
    if dtype == np.dtype("V1"):
        raise UsageError(
            f"NumPy's format cannot hold the dtype of {name}; for float8, use .safetensors"
        )
    return int(math.prod(shape) * dtype.itemsize)


def _npy_array(stream: IO[bytes]) -> Array:
    array: Array = npy.read_array(stream, allow_pickle=False)
    # NumPy records bfloat16 as two bytes of no type. No other format of ml_dtypes has two.
    if array.dtype == np.dtype("V2"):
        return np.asarray(array.view(ml_dtypes.bfloat16))
    return array.astype(array.dtype.newbyteorder("="), copy=False)


def _read_npy(path: Path, limit: int) -> dict[str, Array]:
    with path.open("rb") as stream:
        _check_bytes(_npy_bytes("the array", stream), limit)
        stream.seek(0)
        return {"0": _npy_array(stream)}


def _read_npz(path: Path, limit: int) -> dict[str, Array]:
    with zipfile.ZipFile(path) as archive:
        members = [
            (re.sub(r"^arr_(\d+)$", r"\1", member.removesuffix(".npy")), member)
            for member in archive.namelist()
        ]
        size, pairs = 0, []
        for name, member in members:
            with archive.open(member) as stream:
                size += _npy_bytes(name, stream)
        _check_bytes(size, limit)
        for name, member in members:
            with archive.open(member) as stream:
                pairs.append((name, _npy_array(stream)))
    # Text, such as a prompt that was saved beside its tokens, is not a tensor.
    return _named((name, array) for name, array in pairs if array.dtype.kind not in "SU")


def _read_pt(path: Path, limit: int) -> dict[str, Array]:
    try:
        torch = importlib.import_module("torch")
    except ImportError:
        raise UsageError("reading it needs PyTorch; install that, or use .safetensors") from None
    if torch.__version__ < _SAFE_TORCH:  # It compares as a version, not as text.
        raise UsageError(
            f"PyTorch {torch.__version__} cannot read it without the risk of running its code; "
            f"install {_SAFE_TORCH} or later, or use .safetensors"
        )
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            _check_bytes(sum(member.file_size for member in archive.infolist()), limit)
    try:
        with warnings.catch_warnings(action="ignore"):
            saved = torch.load(path, weights_only=True, map_location="cpu")
    except pickle.UnpicklingError:
        raise UsageError(_why_refused(torch, path)) from None
    entries = [(name or "0", leaf) for name, leaf in leaves(saved)]
    _check_bytes(sum(x.numel() * x.itemsize for _, x in entries if torch.is_tensor(x)), limit)
    return _named(
        (name, _from_torch(torch, leaf) if torch.is_tensor(leaf) else np.asarray(leaf))
        for name, leaf in entries
        if torch.is_tensor(leaf) or isinstance(leaf, (int, float, complex))
    )


def _why_refused(torch: Any, path: Path) -> str:
    """Say what a ``.pt`` file holds besides tensors, and what to save in its place."""
    classes: list[str] = []
    with contextlib.suppress(ValueError, pickle.UnpicklingError):  # It is not PyTorch's archive.
        classes = sorted(torch.serialization.get_unsafe_globals_in_checkpoint(path))
    if not classes:
        return "it is damaged, or is not a file of plain tensors that torch.save wrote"
    if any(name.startswith("torch.nn.") for name in classes):
        held, advice = "a whole pickled model", "save tensors, and name a model as FILE.py:NAME"
    elif batches := [name for name in classes if name.endswith(("BatchEncoding", "BatchFeature"))]:
        held, advice = f"a {batches[0].rpartition('.')[2]}", "use torch.save(dict(batch), path)"
    elif all(name.startswith("numpy.") for name in classes):
        held, advice = "NumPy's values", "use numpy.savez, or make them PyTorch's tensors"
    else:
        held, advice = ", ".join(classes[:3]), "save a plain dictionary of tensors"
    return f"it holds {held}, which only running a pickle's code could read; {advice}"


def _from_torch(torch: Any, tensor: Any) -> Array:
    tensor = tensor.detach()
    tensor = tensor.dequantize() if tensor.is_quantized else tensor.to_dense()
    name = str(tensor.dtype).removeprefix("torch.")
    if hasattr(ml_dtypes, name):  # PyTorch hands NumPy only the dtypes that NumPy has itself.
        return np.asarray(tensor.view(getattr(torch, f"int{8 * tensor.itemsize}"))).view(name)
    return np.asarray(tensor.numpy(force=True))


_READERS: dict[str, Callable[[Path, int], dict[str, Array]]] = {
    ".safetensors": _read_safetensors,
    ".npz": _read_npz,
    ".npy": _read_npy,
    ".pt": _read_pt,
    ".pth": _read_pt,
}
SUFFIXES = tuple(_READERS)

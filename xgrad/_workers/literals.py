"""Values as Python source, as short as they can be written exactly."""

from __future__ import annotations

import base64
import math
import re
import zlib
from typing import Any

from .._dtypes import DTYPES, Array

# Beyond this many elements, an array is packed rather than spelt out.
_MOST_SPELT, _LONGEST_PERIOD = 400, 16
TAKEN = re.compile(
    r"f|F|[xy]s|t\d+|np|tf|mx|jnp|tensor|[vj][jv]p|adopt|function|result|got|expected|before"
    r"|(co)?tangents|special|backward|vmap|member"
)


class Unwritable(Exception):
    """There is no source for a value."""


def variable(name: str) -> str:
    """Return what a script calls an input, which must not hide one of its own names."""
    return f"{name}_" if TAKEN.fullmatch(name) else name


def number(value: float, dtype: str = "float64") -> str:
    """Return the fewest digits that a dtype reads back as the same number."""
    if not math.isfinite(value):
        return "np.nan" if math.isnan(value) else "-np.inf" if value < 0 else "np.inf"
    texts = (repr(float(f"{value:.{digits}g}")) for digits in range(1, 18))
    text = next((t for t in texts if DTYPES[dtype].round(float(t)) == value), repr(value))
    return text if text == "-0.0" else text.removesuffix(".0")


def _nested(values: Any, dtype: str) -> str:
    if isinstance(values, list):
        return f"[{', '.join(_nested(one, dtype) for one in values)}]"
    return number(values, dtype) if isinstance(values, float) else repr(values)


def array(values: Array, dtype: str) -> str:
    """Return an expression that NumPy reads as the values, once they are cast to a dtype."""
    flat, shape = values.ravel(), values.shape
    for period in range(1, min(_LONGEST_PERIOD, flat.size // 3) + 1) if flat.size > 8 else ():
        if flat[period:].tobytes() == flat[:-period].tobytes():
            if period == 1:
                return f"np.full({shape}, {_nested(flat[0].item(), dtype)})"
            return f"np.resize({_nested(flat[:period].tolist(), dtype)}, {shape})"
    if flat.size <= _MOST_SPELT:
        return _nested(values.tolist(), dtype)
    stored = flat.astype("float32" if dtype.startswith(("bf", "float8")) else dtype)
    packed = base64.b64encode(zlib.compress(stored.tobytes())).decode()
    unpacked = f"zlib.decompress(base64.b64decode({packed!r}))"
    return f"np.frombuffer({unpacked}, {stored.dtype.name!r}).reshape({shape})"


def tensor(values: Array, dtype: str) -> str:
    """Return a call of the ``tensor`` function that every script defines."""
    return f'tensor({array(values, dtype)}, "{dtype}")'

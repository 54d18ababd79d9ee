"""Comparing two nested values."""

from __future__ import annotations

import math
import numbers
import reprlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._dtypes import DTYPES, Array, shape_text
from .._errors import UsageError
from .._nests import branch_of, leaves
from .tensors import Numbers, numbers_in

# Half types round once, after sums in float32, so they get about 8 roundoffs. The others
# leave room for another order of summation.
_RELATIVE = {"float64": 1e-10, "float32": 1e-5, "float16": 4e-3, "bfloat16": 3e-2}
_JUDGED_AS = {
    "complex64": "float32",
    "complex128": "float64",
    np.dtype(np.longdouble).name: "float64",
    np.dtype(np.clongdouble).name: "float64",
}
_MOST_LINES = 10
_TO_LOCATE = (
    "\nIf these are the layers of a model and its port, xgrad.compare_models(model, tensors, "
    "*inputs) finds the first wrong one. It needs no matching names and no tolerance."
)


@dataclass(frozen=True)
class _Difference:
    """A difference at one path: ``in_form`` (structure or shape), ``in_value``, or else a NaN."""

    path: str
    text: str
    in_form: bool = False
    in_value: bool = False


@dataclass(frozen=True)
class _Tolerance:
    rtol: float | None
    atol: float | None
    equal_nan: bool

    def __post_init__(self) -> None:
        for name, value in (("rtol", self.rtol), ("atol", self.atol)):
            if not (value is None or (isinstance(value, numbers.Real) and 0 <= value < math.inf)):
                raise UsageError(f"{name} must be a finite number from 0 up, not {value!r}")

    def bounds(self, got: Numbers, expected: Numbers) -> tuple[float, float]:
        """Return rtol and atol. The default atol follows the scale of what is expected."""
        if self.rtol is not None or self.atol is not None:
            return self.rtol or 0.0, self.atol or 0.0
        inexact = [one.dtype for one in (got, expected) if one.values.dtype.kind in "fc"]
        names = [_JUDGED_AS.get(name, name) for name in inexact]
        if unknown := [name for name in names if name not in _RELATIVE]:
            raise UsageError(f"{unknown[0]} has no default tolerance; give rtol or atol")
        if not names:
            return 0.0, 0.0
        coarsest, sizes = max(names, key=_RELATIVE.__getitem__), abs(_wide(expected.values))
        sizes = sizes[np.isfinite(sizes) & (sizes > 0)]
        # Not a mean: one outlier would then excuse any error in the rest.
        typical = float(np.quantile(sizes, 0.5, method="lower")) if sizes.size else 0.0
        return _RELATIVE[coarsest], _RELATIVE[coarsest] * typical + DTYPES[coarsest].tiny


def _wide(values: Array) -> Array:
    return values.astype(np.result_type(values, np.float64))


def _gaps(got: Array, expected: Array) -> Array:
    if {got.dtype.kind, expected.dtype.kind} <= set("biu"):  # Floats would round large ones.
        gaps = np.zeros(got.shape)
        unequal = got != expected
        gaps[unequal] = abs(got[unequal].astype(object) - expected[unequal].astype(object))
        return gaps
    return np.asarray(abs(_wide(got) - _wide(expected)))


def _in_numbers(
    path: str, got: Numbers, expected: Numbers, tolerance: _Tolerance
) -> Iterator[_Difference]:
    a, b = got.values, expected.values
    if {a.shape, b.shape} == {(), (1,)} and not (got if a.ndim else expected).has_scalars:
        a, b = a.reshape(()), b.reshape(())
    if a.shape != b.shape:
        text = f"got shape {shape_text(a.shape)}, expected {shape_text(b.shape)}"
        yield _Difference(path, text, in_form=True)
        return
    rtol, atol = tolerance.bounds(got, expected)
    with np.errstate(all="ignore"):
        gaps, allowed = _gaps(a, b), np.where(np.isfinite(b), atol + rtol * abs(_wide(b)), 0)
        same_infinity, both_nan = np.isinf(b) & (a == b), np.isnan(a) & np.isnan(b)
        beyond = ~((gaps <= allowed) | same_infinity | (both_nan & tolerance.equal_nan))
        if not beyond.any():
            return
        worst = np.where(beyond, np.nan_to_num(gaps / allowed, nan=np.inf), -1).argmax()
    at = np.unravel_index(worst, a.shape)
    text = f"got {a[at]!s}, expected {b[at]!s}" + (f" ± {allowed[at]:.2g}" if allowed[at] else "")
    if a.ndim:
        index = ",".join(map(str, at))
        text = f"{beyond.sum():,} of {a.size:,} elements differ; worst at [{index}]: {text}"
    text += " (equal_nan=True accepts this)" if both_nan[at] else ""
    yield _Difference(path, text, in_value=bool((beyond & ~np.isnan(a) & ~np.isnan(b)).any()))


def _as_numbers(value: Any) -> Numbers | None:
    """Let a list of Python's numbers stand for an array."""
    if isinstance(value, (list, tuple)) and all(
        isinstance(x, numbers.Number) for _, x in leaves(value)
    ):
        try:
            value = np.array(value)
        except ValueError:  # It is ragged.
            return None
    return numbers_in(value)


def _kind(value: Any) -> str:
    if branch_of(value):
        return f"a {type(value).__name__}"
    found = numbers_in(value)
    if found and found.values.ndim:
        return f"a tensor of shape {shape_text(found.values.shape)}"
    return reprlib.repr(value)


def _children(value: Any) -> Mapping[Any, Any] | None:
    branch = branch_of(value)
    return dict(branch[0]) if branch else None


def _differences(
    path: str, got: Any, expected: Any, tolerance: _Tolerance
) -> Iterator[_Difference]:
    ours, theirs = _children(got), _children(expected)
    if ours is None or theirs is None:
        a, b = _as_numbers(got), _as_numbers(expected)
        if a and b:
            yield from _in_numbers(path, a, b, tolerance)
            return
        alike = not (a or b) and ours is None and theirs is None
        if not (alike and _equal(got, expected)):
            text = f"got {_kind(got)}, expected {_kind(expected)}"
            yield _Difference(path, text, in_form=not alike, in_value=alike)
        return
    sequences = [isinstance(x, (list, tuple)) for x in (got, expected)]
    if all(sequences) and not (hasattr(got, "_fields") and hasattr(expected, "_fields")):
        ours, theirs = dict(enumerate(got)), dict(enumerate(expected))
    elif any(type(x) in (list, tuple) for x in (got, expected)):
        yield _Difference(path, f"got {_kind(got)}, expected {_kind(expected)}", in_form=True)
        return
    for key in {**ours, **theirs}:
        step = f"{path}[{key}]" if isinstance(key, int) else f"{path}.{key}"
        if key in ours and key in theirs:
            yield from _differences(step, ours[key], theirs[key], tolerance)
        else:
            yield _Difference(step, "is not expected" if key in ours else "is missing", True)


def _equal(got: Any, expected: Any) -> bool:
    """Compare leaves that hold no numbers, which may yet be arrays."""
    same_shape = getattr(got, "shape", ()) == getattr(expected, "shape", ())
    return got is expected or (same_shape and bool(np.all(got == expected)))


def _compared(actual: Any, expected: Any, tolerance: _Tolerance) -> list[_Difference]:
    for value in (actual, expected):
        list(leaves(value))  # It refuses a value that holds itself.
    return list(_differences("value", actual, expected, tolerance))


def _message(heading: str, differences: list[_Difference]) -> str:
    lines = [f"  {one.path}: {one.text}" for one in differences[:_MOST_LINES]]
    more = len(differences) - len(lines)
    return "\n".join([heading, *lines, *([f"  and {more} more"] if more else [])])


def assert_close(
    actual: Any,
    expected: Any,
    *,
    rtol: float | None = None,
    atol: float | None = None,
    equal_nan: bool = False,
) -> None:
    """Assert that ``abs(actual - expected) <= atol + rtol * abs(expected)`` in every element.

    The values may be nested, and each leaf may be from any framework, dtype and device.
    Structures and shapes must match; nothing is broadcast. Other leaves must be equal.

    Args:
        actual: What was computed.
        expected: What it should be.
        rtol: By default 1e-10, 1e-5, 4e-3 or 3e-2, as the coarser of two leaves is float64,
            float32, float16 or bfloat16; and 0 for integers.
        atol: By default that, times the median magnitude of the expected leaf's non-zero
            elements. If only one tolerance is given, the other is 0.
        equal_nan: Whether NaN is close to NaN.

    Raises:
        AssertionError: With each differing leaf's path and worst element.
        UsageError: For bad input.
    """
    __tracebackhide__ = True
    if found := _compared(actual, expected, _Tolerance(rtol, atol, equal_nan)):
        advice = _TO_LOCATE if _are_dumps(actual, expected) and len(found) > 1 else ""
        raise AssertionError(_message("The values are not close:", found) + advice)


def _are_dumps(*values: Any) -> bool:
    """Say whether each value could be the tensors that a model's layers gave, by name."""
    return all(
        isinstance(one, Mapping) and sum(getattr(x, "ndim", 0) > 1 for x in one.values()) > 1
        for one in values
    )


def assert_not_close(
    actual: Any, expected: Any, *, rtol: float | None = None, atol: float | None = None
) -> None:
    """Assert that some element is beyond the tolerance of ``assert_close``.

    So that it cannot pass by accident, structures and shapes must still match, and a NaN
    is no difference.

    Raises:
        AssertionError: If nothing differs, or the values cannot be compared.
        UsageError: For bad input.
    """
    __tracebackhide__ = True
    found = _compared(actual, expected, _Tolerance(rtol, atol, equal_nan=True))
    if malformed := [one for one in found if one.in_form]:
        raise AssertionError(_message("The values cannot be compared:", malformed))
    if not any(one.in_value for one in found):
        heading = "The values differ only by NaN:" if found else "The values are close everywhere."
        raise AssertionError(_message(heading, found))

"""The floating-point formats under test."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

Array: TypeAlias = NDArray[Any]
Shape: TypeAlias = tuple[int, ...]

_PARTS = {"complex128": "float64", "complex64": "float32"}


@dataclass(frozen=True)
class Dtype:
    """A format's precision and range.

    ``tiny`` is the magnitude below which a result may be lost. It is the smallest
    normal number, so that flushing to zero passes, except in float16 and float8, whose
    subnormals are in everyday use. ``operands`` is the roundoff of the operands of a matrix
    product, if those are cut shorter. With ``scaled_tiny``, a tensor is scaled to fit the format,
    and may lose what is below that share of its largest element. A complex dtype is a pair of
    ``real`` numbers, and has their precision and range.
    """

    name: str
    roundoff: float
    tiny: float
    largest: float
    operands: float = 0.0
    scaled_tiny: float = 0.0

    @property
    def is_complex(self) -> bool:
        return self.name in _PARTS

    @property
    def real(self) -> Dtype:
        return DTYPES[_PARTS[self.name]] if self.is_complex else self

    @property
    def half(self) -> bool:
        """Whether it has 16 bits, or fewer."""
        return self.name not in ("float64", "float32", *_PARTS)

    @property
    def is_float8(self) -> bool:
        return self.name.startswith("float8")

    @property
    def is_in_numpy(self) -> bool:
        return self.name.removeprefix("float").isdigit()

    @property
    def noise(self) -> float:
        """The relative spread that is allowed for one rounding, whose real one is 0.43 roundoffs.

        Wide dtypes get more, since kernels may take more steps in them than a formula has.
        """
        return self.roundoff / 2 if self.half else self.roundoff

    @property
    def accumulator(self) -> Dtype:
        """The format in which sums are expected to be held."""
        return FLOAT32 if self.half else self.real

    @property
    def finfo(self) -> Any:
        """NumPy's description of the format."""
        import ml_dtypes  # Workers import this module and may lack ml_dtypes.

        return ml_dtypes.finfo(self.real.name)

    def round(self, values: ArrayLike) -> Array:
        """Return the nearest values of this format, as float64."""
        with np.errstate(over="ignore", under="ignore", invalid="ignore"):
            if self.real.is_in_numpy:
                return np.asarray(values).astype(self.real.name).astype(np.float64)
            import ml_dtypes  # Workers import this module and may lack ml_dtypes.

            wide = np.asarray(values, np.float64)
            if self.scaled_tiny:  # Only the digits are cut.
                fraction, exponent = np.frexp(wide)
                return np.ldexp(np.rint(fraction / self.roundoff) * self.roundoff, exponent)
            return wide.astype(getattr(ml_dtypes, self.name)).astype(np.float64)


FLOAT64 = Dtype("float64", 2.0**-53, 2.0**-1022, (2 - 2.0**-52) * 2.0**1023)
FLOAT32 = Dtype("float32", 2.0**-24, 2.0**-126, (2 - 2.0**-23) * 2.0**127)
FLOAT16 = Dtype("float16", 2.0**-11, 2.0**-24, 65504.0)
BFLOAT16 = Dtype("bfloat16", 2.0**-8, 2.0**-126, (2 - 2.0**-7) * 2.0**127)
FLOAT8 = (
    Dtype("float8_e4m3fn", 2.0**-4, 2.0**-9, 448.0),
    Dtype("float8_e5m2", 2.0**-3, 2.0**-16, 57344.0),
)
# Tensor cores may truncate to their 10 bits, which errs by twice as much as rounding.
TF32 = replace(FLOAT32, operands=2.0**-10)

# What "all" means. Few ops compute in float8.
USUAL_DTYPES = (FLOAT64, FLOAT32, FLOAT16, BFLOAT16)
DTYPES = {dtype.name: dtype for dtype in (*USUAL_DTYPES, *FLOAT8)}
COMPLEX = {name: replace(DTYPES[part], name=name) for name, part in _PARTS.items()}
# What a task may be in. Within a problem, a complex tensor is pairs of real numbers.
TASK_DTYPES = DTYPES | COMPLEX
# What a function may compute in, from the finest to the coarsest.
PRECISIONS = {
    "float64": FLOAT64,
    "float32": FLOAT32,
    "tf32": TF32,
    "float16": FLOAT16,
    "bfloat16": BFLOAT16,
    # A function that computes in float8 scales its tensors into that range.
    **{
        one.name: replace(one, tiny=FLOAT32.tiny, largest=FLOAT32.largest, scaled_tiny=one.tiny)
        for one in FLOAT8
    },
}
# A mask that is added to scores holds a value at most this large.
MASK_FILL = -1e4 + 16  # As -1e4 is rounded in bfloat16.
DTYPE_ALIASES = {
    **dict.fromkeys(("fp64", "f64", "double"), "float64"),
    **dict.fromkeys(("fp32", "f32", "float", "single"), "float32"),
    **dict.fromkeys(("fp16", "f16", "half"), "float16"),
    "bf16": "bfloat16",
    **dict.fromkeys(("c64", "cfloat"), "complex64"),
    **dict.fromkeys(("c128", "cdouble"), "complex128"),
    **dict.fromkeys(("e4m3", "float8_e4m3"), "float8_e4m3fn"),
    "e5m2": "float8_e5m2",
}


def coarsest(names: Iterable[str]) -> Dtype:
    return max((DTYPES[name] for name in names), key=lambda dtype: dtype.roundoff)


def complex_name(real: str) -> str:
    """Name the complex dtype whose parts have a real one."""
    return next((name for name, part in _PARTS.items() if part == real), f"complex {real}")


def is_exact(array: Array) -> bool:
    """Say whether an array is a mask or labels: only 0, 1, -1, infinities and one huge negative."""

    def holds(part: Array) -> bool:
        size, fill = abs(part), part.min(initial=0)
        plain = (size == 0) | (size == 1) | (size == np.inf)
        return bool((plain | (part == fill) if fill <= MASK_FILL else plain).all())

    return (array.size <= 16 or holds(array.flat[:16])) and holds(array)


def as_judged(values: Array) -> Array:
    """Return a result in float64, unless it is large and float32 holds it in half the memory."""
    narrow = values.size > 2**20 and values.itemsize <= 4
    with np.errstate(invalid="ignore"):  # Unwritten memory may hold a signalling NaN.
        return np.asarray(values, np.float32 if narrow else float)


def is_real(value: object) -> bool:
    """Say whether a value is a floating-point array."""
    return isinstance(value, np.ndarray) and value.dtype.kind == "f"


def shape_text(shape: Shape) -> str:
    return "x".join(map(str, shape)) or "scalar"

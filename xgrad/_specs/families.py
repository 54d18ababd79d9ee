"""The kinds of input that real defects need, written once for all ops."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from .._dtypes import Array, Dtype, Shape


@dataclass(frozen=True)
class Draw:
    """What a family needs to make one array.

    ``strength`` scales each magnitude's exponent. It is 1, unless the fuzzer varies it or the
    case was too extreme to tell right from wrong. ``landmarks`` are the op's numeric parameters.
    """

    random: np.random.RandomState
    shape: Shape
    dtype: Dtype
    strength: float = 1.0
    landmarks: tuple[float, ...] = ()

    def normal(self) -> Array:
        return np.asarray(self.random.standard_normal(self.shape))

    def chance(self, probability: float) -> Array:
        """Return a random mask with at least one element set."""
        values = np.asarray(self.random.random_sample(self.shape))
        return np.asarray(values <= max(probability, values.min(initial=1)))

    def between(self, low: float, high: float) -> Array:
        """Return values of both signs, with log-uniform magnitudes."""
        exponent = self.random.uniform(math.log(low), math.log(high), self.shape)
        exponent = np.minimum(self.strength * exponent, math.log(self.dtype.largest / 2))
        return np.asarray(np.copysign(np.exp(exponent), self.normal()))


@dataclass(frozen=True)
class Family:
    """A kind of input. It is tried with every parameter value if ``crossed``, else with a few.

    ``phrase`` puts it into words, where its name with the word "inputs" would not do.
    """

    name: str
    values: Callable[[Draw], Array] = Draw.normal
    crossed: bool = True
    layout: str = "contiguous"
    loss: str | None = None
    phrase: str = ""


def _small(draw: Draw) -> Array:
    return draw.between(1e-4, 1e-2) if draw.dtype.name == "float16" else draw.between(1e-8, 1e-4)


def _huge(draw: Draw) -> Array:
    root = math.sqrt(draw.dtype.largest)
    return draw.between(root / 2, root * 4)


def _tiny(draw: Draw) -> Array:
    root = math.sqrt(draw.dtype.tiny)
    return draw.between(root / 8, root) if draw.dtype.half else draw.between(root / 1e6, root / 1e5)


def _offset(draw: Draw) -> Array:
    # Far enough for a one-pass variance to lose every digit; 1e4 in float32.
    mean = min(1e4, 2.5 / math.sqrt(draw.dtype.roundoff) / (8 if draw.dtype.half else 1))
    return np.asarray(draw.normal() + mean**draw.strength)


def _landmarks(draw: Draw) -> Array:
    """The points where activations and losses change formula."""
    points = np.array([0, 0, 0.5, 1, 3, 6, *draw.landmarks, *draw.landmarks])
    return np.asarray(draw.random.choice(points, draw.shape) * np.sign(draw.normal()) + 0.0)


def _constant(draw: Draw) -> Array:
    values = draw.normal()
    return np.broadcast_to(values[..., :1], draw.shape) if draw.shape else values


def _repeated(draw: Draw) -> Array:
    """Small integers with a repeated row: exactly singular, and of rank n - 1."""
    values = np.asarray(np.round(3 * draw.normal()) + 0.0)
    if values.ndim > 1:
        values[..., -1, :] = values[..., 0, :]
    return values


def _outlier(draw: Draw) -> Array:
    size = (100.0 if draw.dtype.half else 1e4) ** draw.strength
    return np.where(draw.chance(0), size, draw.normal())


def _nonfinite(draw: Draw) -> Array:
    values = draw.normal()
    for special in (-np.inf, np.inf, np.nan):
        values = np.where(draw.chance(0), special, values)
    return values


def _broadcast(draw: Draw) -> Array:
    values = draw.normal()
    return np.broadcast_to(values[:1], draw.shape) if draw.shape else values


def _same_sign(draw: Draw) -> Array:
    """Terms of one size and sign, on which a narrow accumulator stalls."""
    return np.asarray(draw.random.uniform(0.25, 0.75, draw.shape))


VALUE_FAMILIES = (
    Family("large", lambda draw: draw.between(5, 20)),
    Family("saturated", lambda draw: draw.between(20, 1000), crossed=False),
    Family("small", _small),
    Family("huge", _huge, crossed=False),
    Family("tiny", _tiny, crossed=False),
    Family(
        "zeros",
        lambda draw: np.where(draw.chance(0.4), 0.0, draw.normal()),
        phrase="inputs with zeros",
    ),
    Family(
        "ties", lambda draw: np.asarray(np.round(draw.normal()) + 0.0), phrase="inputs with ties"
    ),
    Family("landmarks", _landmarks, phrase="inputs at landmarks such as 0 and 1"),
    Family("constant", _constant, crossed=False, phrase="constant rows"),
    Family("repeated", _repeated, crossed=False, phrase="repeated rows"),
    Family("negative", lambda draw: -0.1 - abs(draw.normal())),
    Family("positive", lambda draw: 0.1 + abs(draw.normal()), crossed=False, loss="ones"),
    Family("offset", _offset),
    Family("outlier", _outlier, crossed=False, phrase="inputs with an outlier"),
    Family("nonfinite", _nonfinite, crossed=False),
    Family("transposed", layout="transposed"),
    Family("strided", crossed=False, layout="strided"),
    Family("channels_last", crossed=False, layout="channels_last"),
    Family("broadcast", _broadcast, crossed=False, layout="broadcast"),
)
SIZE_FAMILIES = (
    Family("one", phrase="axes of size one"),
    Family("block", phrase="axes that end inside a block"),
    Family("long", _same_sign, loss="ones", phrase="long axes"),
    Family("longest", _same_sign, loss="ones", phrase="the longest axes"),
)
EDGE_FAMILIES = (Family("empty"), Family("scalar"))  # Only for specs that ask for them.
GIVEN = Family("given")  # The user's own arrays.
FAMILIES = {
    f.name: f for f in (Family("normal"), *VALUE_FAMILIES, *SIZE_FAMILIES, *EDGE_FAMILIES, GIVEN)
}

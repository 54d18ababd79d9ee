"""What a spec can say about its inputs."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any

from .._dtypes import Array

Transform = Callable[[Array, Mapping[str, Any]], Array]


@dataclass(frozen=True)
class Input:
    """A tensor argument.

    ``shape`` is a pattern such as ``"n groups*c h w"``, or a list with one pattern per
    form of the op. ``transform(values, names)`` gives generated values a structure,
    such as symmetry; ``names`` holds the parameters, sizes and earlier inputs, and the dtype's
    ``finfo``. A user's own array is not transformed, but ``validate(values, names)`` may
    ``require`` the structure.
    """

    shape: str | Sequence[str]
    _: KW_ONLY
    transform: Transform | None = None
    validate: Callable[[Array, Mapping[str, Any]], None] | None = None


@dataclass(frozen=True, kw_only=True)
class Real(Input):
    """A floating-point input between two bounds, which it reaches only if ``closed``.

    ``tangent(values)`` keeps a direction of differentiation within the input's structure.
    """

    low: float = -math.inf
    high: float = math.inf
    closed: bool = False
    differentiable: bool = True
    tangent: Callable[[Array], Array] | None = None


@dataclass(frozen=True, kw_only=True)
class Index(Input):
    """An integer input from ``low`` up to ``below``, and sometimes ``also``.

    Each is a number, or an expression in the op's sizes and parameters.
    """

    below: int | str
    low: int | str = 0
    also: int | str | None = None


@dataclass(frozen=True, kw_only=True)
class Mask(Input):
    """A boolean input.

    With ``drawn``, an expression for the chance of True, frameworks draw the mask
    themselves and are not given it. It must zero the elements of the result.
    """

    drawn: str | None = None


@dataclass(frozen=True)
class Shape:
    """A parameter whose value is a shape: one pattern, or one per form."""

    pattern: str | Sequence[str]


Declared = str | Input | Sequence[str | Input | None]


@dataclass(frozen=True, kw_only=True)
class Variant:
    """Another way to call an op, with a few cases of its own. Adding one changes no other case.

    Its ``inputs``, ``params`` and ``sizes`` replace the spec's of the same names, so a tensor may
    become a number or the reverse. Each value of each parameter is tried once in the family
    ``normal``, and once in each of the ``families``.
    """

    inputs: Mapping[str, Declared] = field(default_factory=dict)
    params: Mapping[str, Sequence[Any] | Shape] = field(default_factory=dict)
    sizes: Mapping[str, int | Sequence[int]] = field(default_factory=dict)
    families: Sequence[str] = ()


@dataclass(frozen=True)
class Example:
    """A named case that always runs.

    Optional inputs without a shape are left out, and parameters without a value keep
    their defaults. ``prepare`` may replace the generated arrays.
    """

    name: str
    shapes: Mapping[str, tuple[int, ...]]
    params: Mapping[str, Any] = field(default_factory=dict)
    _: KW_ONLY
    loss: str = "l2"
    family: str = "normal"
    prepare: Callable[[dict[str, Array]], Mapping[str, Array]] | None = None


class InvalidCase(ValueError):
    """These shapes and parameters do not go together."""


def require(condition: object, message: str) -> None:
    """State, inside a spec, a rule that its shapes and parameters must meet.

    Generated cases that break the rule are not run; a user who asks for one gets
    ``message``.
    """
    if not condition:
        raise InvalidCase(message)

"""What a user's function is called with, and what a model returns."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from .._nests import leaves, rebuilt
from ..adapter import Tensor


@dataclass(frozen=True)
class WithState:
    """A model's result, with the tensors that it has updated. Those have no derivatives."""

    result: Any
    state: Mapping[str, Tensor]

    @staticmethod
    def parts(value: Any) -> tuple[Any, Mapping[str, Tensor]]:
        """Split what a function returned into its result and its state, if it has any."""
        return (value.result, value.state) if isinstance(value, WithState) else (value, {})


@dataclass(frozen=True)
class Arguments:
    """A call's arguments. A model's parameters come first, as one dictionary."""

    positional: tuple[Any, ...]
    keywords: Mapping[str, Any]
    names: Sequence[str]

    def leaves(self) -> Iterator[tuple[str, Any]]:
        named = [*zip(self.names, self.positional, strict=True), *self.keywords.items()]
        return (leaf for name, value in named for leaf in leaves(value, name))

    def call(self, function: Callable[..., Any], values: Sequence[Any]) -> Any:
        """Call a function with other leaves."""
        positional, keywords = rebuilt((self.positional, dict(self.keywords)), values)
        return function(*positional, **keywords)

"""What an adapter reports of a function that it runs op by op."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol


class Watcher(Protocol):
    """Is shown each float tensor as soon as it is computed, and copies what it needs.

    ``product`` marks the result of a matrix product or a convolution. The dtypes of those say
    in which precision a model computes. It may also be shown the indices of a top-k selection.
    """

    def __call__(self, tensor: Any, *, product: bool = False) -> None: ...


@dataclass(frozen=True, kw_only=True)
class Watched:
    """One call of a function.

    Attributes:
        outputs: What it returned.
        sources: The float tensors that it read and did not compute, as they were before the
            call: its inputs, in their order, and then its weights and statistics.
        state: The new values of the float sources that it updates, such as running statistics.
        pullback: Takes the cotangents of some outputs, by their positions, and is called at most
            once. It returns each source's gradient, or None for one that has none. The watcher is
            shown the tensors of this backward pass too.
        is_random: Whether it drew an array of random numbers, as dropout does in training.
        is_compiled: Whether a compiler would have run some of its ops, had it not been watched.
        unwatched: Makes the call again just as a user would, with the same sources.
    """

    outputs: Sequence[Any]
    sources: Sequence[Any]
    state: Sequence[Any] = ()
    pullback: Callable[[Mapping[int, Any]], Sequence[Any | None]]
    is_random: bool = False
    is_compiled: bool = False
    unwatched: Callable[[], Watched]

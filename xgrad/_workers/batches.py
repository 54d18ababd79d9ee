"""One case as a member of a batch, for a framework's vectorising map.

The other members hold other values, and are not judged. Instead the case takes each place
in the batch in turn, so that one reference judges them all. A framework has separate rules
for inputs that the members share, so this is repeated with some inputs left unmapped. A rule
must also look where the axis of members is, so once that is the inputs' last.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from .._dtypes import Array
from .._observation import Failure, Observation, Observed
from .messages import Call, Member


@dataclass(frozen=True)
class Batch:
    """The case is member ``position``. All members have its ``shared`` inputs.

    The other inputs have the members along ``axis``.
    """

    position: int
    shared: tuple[str, ...] = ()
    axis: int = 0

    def __str__(self) -> str:
        sharing = f" that shares {', '.join(self.shared)}" if self.shared else ""
        place = " along the last axis" if self.axis else ""
        return f"member {self.position} of a batch{sharing}{place}"


def batches_of(call: Call) -> list[Batch]:
    """Map all the inputs, then the first alone, then all but the first. State is always mapped."""
    names = tuple(k for k in call.arrays if k not in (*call.state, *call.in_place))
    # A composed op has no rules of its own, and its integer inputs are constants.
    choices = [()] if call.program else [(), names[1:], names[:1]]
    first = [
        Batch(position, shared)
        for shared in dict.fromkeys(choices)
        if len(shared) < len(call.arrays)
        for position in range(len(call.members) + 1)
    ]
    return first if call.program else [*first, Batch(1, axis=-1)]


def stacked(call: Call, batch: Batch) -> Call:
    """Return the call in which all arrays but the shared ones have an axis of members."""
    members = list(call.members)
    members.insert(batch.position, Member(call.arrays, call.cotangents, call.tangents))

    def stacks(arrays: Iterable[Sequence[Array]]) -> list[Array]:
        return [np.stack(its) for its in zip(*arrays, strict=True)]

    mapped = (name for name in call.arrays if name not in batch.shared)
    return replace(
        call,
        arguments={
            **call.arguments,
            **{k: np.stack([m.arrays[k] for m in members], batch.axis) for k in mapped},
        },
        cotangents=stacks(member.cotangents for member in members),
        tangents=stacks(member.tangents for member in members),
        shapes=[(len(members), *shape) for shape in call.shapes],
        shared=batch.shared,
        axis=batch.axis,
    )


def member_of(observation: Observation, batch: Batch) -> Observation:
    """Return the case's own part of what a stacked call gave."""

    def own(x: Observed) -> Observed:
        return replace(x, values=x.values[batch.position, ...])

    def part(tensors: Sequence[Observed | None] | Failure) -> Sequence[Observed] | Failure:
        if isinstance(tensors, Failure):
            return tensors
        return [own(x) for x in tensors if x]

    return replace(
        observation,
        outputs=part(observation.outputs),
        derivatives=part(observation.derivatives),
        indices=observation.indices and own(observation.indices),
    )

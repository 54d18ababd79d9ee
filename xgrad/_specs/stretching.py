"""The families that change sizes: ones, odd blocks and long axes."""

from __future__ import annotations

import dataclasses
import itertools
import math
from collections.abc import Iterator, Mapping, Sequence

from .._errors import UsageError
from .._program.graph import Program
from .case import Case
from .inputs import InvalidCase
from .space import Choice, Space

# Just above and between the block sizes of vectorised kernels.
_BLOCK, _MIXED_BLOCKS = 129, (65, 33, 100)
# Above 2,048, where a float16 sum stalls, and 65,504, where a float16 count overflows.
_LONG = {"long": 2_500, "longest": 70_000}
# What a stretched case may cost: elements in its inputs, and in all its nodes.
_MOST_INPUTS, _MOST_ELEMENTS = 160_000, 1_000_000


def _resized(choice: Choice, sizes: Mapping[str, int]) -> Choice:
    return dataclasses.replace(choice, sizes={**choice.sizes, **sizes})


def affordable(space: Space, choice: Choice) -> Program | None:
    """Return a choice's program, if it is valid and affordable."""
    try:
        if sum(map(math.prod, space.case(choice).shapes.values())) > _MOST_INPUTS:
            return None
        _, program = space.traced(choice, declared=False)
    except (InvalidCase, UsageError):
        return None
    return program if program.elements <= _MOST_ELEMENTS else None


def _with_most(space: Space, choice: Choice, sizes: Mapping[str, int]) -> Choice:
    """Apply as many of some sizes as go together."""
    if affordable(space, _resized(choice, sizes)):
        return _resized(choice, sizes)
    for name, size in sizes.items():
        if affordable(space, _resized(choice, {name: size})):
            choice = _resized(choice, {name: size})
    return choice


def longest_reduction(program: Program) -> int:
    lengths = [1]
    for node in program.nodes:
        if node.op in ("sum", "max"):
            lengths.append(program.nodes[node.args[0]].size // node.size)
        elif node.op in ("matmul", "cumsum"):
            lengths.append(program.nodes[node.args[0]].shape[-1])
    return max(lengths)


def _stretch(
    space: Space, settings: Sequence[Choice], name: str, size: int, least: int
) -> Iterator[tuple[Choice, Choice]]:
    """Yield the first setting that reduces most of one size, before and after it changes."""
    found = []
    for choice in settings:
        resized = _resized(choice, {name: size})
        program = affordable(space, resized)
        if program and space.case(resized).shapes != space.case(choice).shapes:
            # A product or a scan is traced as steps, which multiply along its axis.
            stepwise = len(program.nodes) > len((affordable(space, choice) or program).nodes) + 2
            found.append((size if stepwise else min(longest_reduction(program), size), choice))
            if found[-1][0] == size:
                break
    length, choice = max(found, key=lambda pair: pair[0], default=(-1, settings[0]))
    if length >= least:
        yield choice, _resized(choice, {name: size})


def stretched_cases(space: Space, settings: Sequence[Choice]) -> Iterator[Case]:
    names, first = space.stretchable, settings[0]
    mixed = {name: _MIXED_BLOCKS[k % len(_MIXED_BLOCKS)] for k, name in enumerate(names)}
    changes = [("one", one, _with_most(space, one, dict.fromkeys(names, 1))) for one in settings]
    changes.append(("block", first, _with_most(space, first, mixed)))
    narrow = [_with_most(space, one, dict.fromkeys(names, n)) for n in (2, 1) for one in settings]
    for turn, name in enumerate(names):
        for family, size in {"one": 1, "block": _BLOCK, **_LONG}.items():
            count = len(settings)
            groups = [narrow[:count], narrow[count:]] if family in _LONG else [settings]
            start = 0 if family in _LONG else turn % count
            rotated = ([*some[start:], *some[:start]] for some in groups)
            # Only an axis that the op itself reduces can be counted.
            least = size if family == "longest" else 0
            found = (pair for some in rotated for pair in _stretch(space, some, name, size, least))
            changes += [(family, *pair) for pair in itertools.islice(found, 1)]
    for family, before, after in changes:
        if (case := space.case(after)).shapes != space.case(before).shapes:
            yield case.in_family(family, everywhere=family in _LONG)

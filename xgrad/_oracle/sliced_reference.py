"""The reference of a large program, which is worked out slice by slice.

A slice is an ordinary traced reference that fits the CPU's cache. It judges the tensors of which
it holds a part. A tensor to which every slice adds, such as a weight's gradient, is judged whole.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import cached_property
from typing import TypeVar

import numpy as np
from threadpoolctl import threadpool_limits

from .._dtypes import Array
from .._limits import cores
from .._program.composites import softmax_maxima
from .._program.graph import Program
from .._program.primitives import SUMS, compute
from .._program.slicing import Key, Slice, largest_node, slices
from .._status import status
from .budget import Budget
from .evaluation import FIRST_PROBES, PROBES, finite, norm
from .problem import Problem
from .reference import Exemption, Reference
from .traced_reference import TracedReference, programs_of

T = TypeVar("T")

# A program is sliced if one of its values has this many elements, into slices of about that many.
_LARGE, _SLICE = 2**20, 2**18
# Each thread holds one slice, and more would gain little, since Python runs one at a time.
_MOST_THREADS = 4
# The results of this many slices are taken together, on any machine.
_AT_A_TIME = 8
# The roundings of a total that follow its sum, such as a mean's division, or that all terms share.
_COMMON_ROUNDINGS = 4


def traced_reference(
    problem: Problem, forward: Program, program: Program | None = None
) -> Reference:
    """Return the reference of a program: in slices if it is large and can be cut."""
    if largest_node(forward) >= _LARGE and not (forward.algorithms or problem.tangents):
        parts = slices(program or programs_of(problem, forward)[1], _SLICE)
        if len(parts) > 1 and all(_fits(problem, one) for one in parts):
            return SlicedReference(problem, forward, program, parts)
    return TracedReference(problem, forward, program=program)


def _fits(problem: Problem, part: Slice) -> bool:
    """Say whether a slice's gradients lie as its inputs do, and its cotangents as its outputs."""
    gradients, cotangents = part.results[problem.primal :], part.inputs[len(problem.inputs) :]
    inputs = [part.inputs[k] for k in problem.wrt][: len(gradients)]
    return gradients == inputs and cotangents == part.results[: len(cotangents)]


def _size(key: Key) -> int:
    return math.prod(part.stop - part.start for part in key)


class SlicedReference(Reference):
    """The true values of a program that has been cut into ``slices``.

    Attributes:
        split: The tensors of which each element belongs to one slice. The others are sums.
    """

    def __init__(
        self, problem: Problem, forward: Program, program: Program | None, parts: Sequence[Slice]
    ) -> None:
        self.slices, self._given = parts, (forward, program)
        values = [np.zeros(shape) for shape in problem.shapes]
        super().__init__(problem, values)
        self.split = {
            k for k, y in enumerate(values) if sum(_size(one.results[k]) for one in parts) == y.size
        }
        self._sums = [k for k in range(len(values)) if k not in self.split]
        self._squares = {k: np.zeros(values[k].shape) for k in self._sums}
        self._variances = {k: np.zeros(values[k].shape) for k in self._sums}
        self._probed, sizes = set[int](), []
        for number, results in self.each("true values", self._true_values):
            sizes.append(min(norm(finite(y)) for y in results))
            with np.errstate(all="ignore"):
                for k, (key, y) in enumerate(zip(parts[number].results, results, strict=True)):
                    values[k][key] += y
                    if k in self._squares:
                        self._squares[k][key] += y * y
        # The slice that stands for all. It has a large part of every tensor, if any has.
        self.sampled = int(np.argmax(sizes))
        self.sample = self._part(self.sampled)
        self.algorithms = self.sample.algorithms

    def each(
        self, what: str, work: Callable[[int], T], numbers: Sequence[int] | None = None
    ) -> Iterator[tuple[int, T]]:
        """Work on some slices, a few at a time, and yield the results in order."""
        numbers = range(len(self.slices)) if numbers is None else numbers
        threads = min(cores(), _MOST_THREADS)

        def quietly(number: int) -> T:
            with np.errstate(all="ignore"):
                return work(number)

        with ThreadPoolExecutor(threads) as pool, threadpool_limits(cores() // threads, "blas"):
            for start in range(0, len(numbers), _AT_A_TIME):
                status(f"{what}, slice {start + 1:,} of {len(numbers):,}")
                some = numbers[start : start + _AT_A_TIME]
                yield from zip(some, list(pool.map(quietly, some)), strict=True)

    def _arrays(self, number: int) -> list[Array]:
        pairs = zip(self.problem.arrays, self.slices[number].inputs, strict=True)
        return [np.asarray(x[key]) for x, key in pairs]

    def _true_values(self, number: int) -> list[Array]:
        return self.slices[number].program.run(self._arrays(number), compute)

    def part(self, number: int) -> TracedReference:
        """Return the reference of one slice."""
        return self.sample if number == self.sampled else self._part(number)

    def _part(self, number: int) -> TracedReference:
        problem, part, arrays = self.problem, self.slices[number], self._arrays(number)
        count = len(problem.inputs)
        own = replace(
            problem,
            inputs=arrays[:count],
            cotangents=arrays[count:],
            output_shapes=part.program.output_shapes[: problem.primal],
        )
        return TracedReference(own, part.first_outputs(count, problem.primal), program=part.program)

    @cached_property
    def whole(self) -> TracedReference:
        return TracedReference(self.problem, self._given[0], program=self._given[1])

    def needs_whole(self, k: int) -> bool:
        """Say whether ties, or values beyond the dtype's range, could explain an error in a sum."""
        program = self.sample.program
        ops = [node.op for node in program.nodes]
        kinks = (
            "greater" in ops or "argsort" in ops or ops.count("max") > len(softmax_maxima(program))
        )
        return kinks or not (abs(self.values[k]) <= self.problem.stored_in(k).largest).all()

    def sample_of(self, k: int, actual: Array) -> tuple[Reference, Array]:
        key = self.slices[self.sampled].results[k]
        return (self.sample, actual[key]) if k in self.split else (self, actual)

    # The budgets of the sums. The slices round independently, so their variances add up.

    @cached_property
    def probes(self) -> int:
        """How many probes of each slice give a sum at least the usual number."""
        sharing = (
            sum(_size(one.results[k]) for one in self.slices) // self.values[k].size
            for k in self._sums
        )
        return max(2, math.ceil(PROBES / min(sharing, default=PROBES)))

    def variances(self, part: TracedReference) -> dict[int, Array]:
        return {k: np.square(part.evaluation.spread(self.probes)[k]) for k in self._sums}

    def add_variances(self, number: int, variances: dict[int, Array]) -> None:
        for k, variance in variances.items() if number not in self._probed else ():
            self._variances[k][self.slices[number].results[k]] += variance
        self._probed.add(number)

    @cached_property
    def _terms(self) -> int:
        """About how many terms the longest sum over the batch has."""
        nodes = self.sample.program.nodes
        lengths = (
            nodes[node.args[0]].shape[-1]
            if node.op == "matmul"
            else nodes[node.args[0]].size // node.size
            for node in nodes
            if node.op in SUMS and any(node.size == self.sample.values[k].size for k in self._sums)
        )
        return max(lengths, default=1) * len(self.slices)

    def _budget(self, k: int, variance: Array | float) -> Budget:
        """Add what no slice sees: summing term by term over all of them, and common roundings."""
        total, stored = finite(self.values[k]), self.problem.stored_in(k)
        held_in = stored if self.problem.has_narrow_sums else stored.accumulator
        summing = held_in.roundoff**2 * self._terms / 4 * (total**2 + self._squares[k])
        spread = np.sqrt(
            finite(variance + summing + _COMMON_ROUNDINGS * (stored.noise * total) ** 2)
        )
        sigma = self.floored(k, spread, total)
        if (zeros := spread == 0).any() and not zeros.all():
            sigma = np.where(zeros, np.exp(np.log(sigma[~zeros]).mean()), sigma)
        sampled = self.sample.rough_budget(k)
        # The sample's probes show which elements err together.
        shares = sigma[self.slices[self.sampled].results[k]] / sampled.sigma
        whole = sampled.sigma.shape == sigma.shape
        probes = [[d * shares for d in runs] for runs in sampled.probes] if whole else []
        return replace(sampled, values=self.values[k], sigma=sigma, probes=probes)

    def budget(self, k: int) -> Budget:
        assert k not in self.split, "each slice has its own budget"
        left = [number for number in range(len(self.slices)) if number not in self._probed]
        for number, found in self.each("budgets", lambda n: self.variances(self.part(n)), left):
            self.add_variances(number, found)
        return self._budget(k, self._variances[k])

    def lower_bounds(self, k: int) -> Iterator[tuple[Budget, Callable[[], Budget]]]:
        yield replace(self._budget(k, self._variances[k]), probes=()), lambda: self.rough_budget(k)

    def rough_budget(self, k: int) -> Budget:
        sampled = self.sample.evaluation.spread(FIRST_PROBES)[k]
        if len(self._probed) == len(self.slices) or sampled.shape != self.values[k].shape:
            return self.budget(k)
        return self._budget(k, len(self.slices) * np.square(sampled))

    def resolution(self, k: int) -> float:
        if k in self.split:
            return self.sample.resolution(k)
        with np.errstate(all="ignore"):
            return self._in_range(k, self.rough_budget(k)).resolution(rough=True)

    def zeros_would_pass(self, k: int) -> bool:
        return self.sample.zeros_would_pass(k) if k in self.split else super().zeros_would_pass(k)

    def count_undecidable(self) -> int:
        return self.sample.count_undecidable()

    def vanishes(self, k: int) -> bool:
        return self.sample.vanishes(k)

    def overflowed(self, k: int) -> Array:
        return np.zeros(self.values[k].shape, bool)

    def exemptions(
        self, k: int, actual: Array, expected: Array, budget: Array
    ) -> Iterator[Exemption]:
        yield from ()

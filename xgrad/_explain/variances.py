"""The hypothesis that a variance is computed in one pass, as ``mean(x * x) - mean(x) ** 2``.

Its rounding cannot be predicted bit by bit. But it leaves each row of a norm scaled by a factor of
its own, and the variances that those factors imply are off by a few roundoffs of the squared mean.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Iterator

import numpy as np

from .._dtypes import Array, Dtype
from .._oracle.evaluation import finite, norm
from .._program.derivatives import pull_back
from .._program.graph import Builder, Node, Program
from .._program.primitives import compute
from .._program.rewrite import multiples
from .._program.traced import placeholder
from .editing import nodes_of, number, terms_of
from .failing_case import FailingCase, Hypotheses, Hypothesis

# The variances are off by between these many roundoffs of the squared mean, the second for each
# root of the number of terms. Their errors differ from row to row by at least this share.
_LEAST_ROUNDOFFS, _MOST_ROUNDOFFS, _LEAST_SCATTER = 0.1, 2.0, 0.3


def _roots(program: Program) -> Iterator[tuple[int, int, int]]:
    """Yield the root of each variance, the mean that was subtracted, and the number of terms."""
    nodes, normal = program.nodes, multiples(program)
    for root in nodes_of(program, "sqrt", "power"):
        at = normal[nodes[root].args[0]].of
        for total in (at, *(normal[arg].of for arg in nodes[at].args if nodes[at].op == "add")):
            square = nodes[normal[nodes[total].args[0]].of] if nodes[total].op == "sum" else None
            if square and square.op == "multiply" and len({*square.args}) == 1:
                centred = nodes[normal[square.args[0]].of]
                if centred.op == "subtract" and nodes[centred.args[1]].size == nodes[root].size:
                    yield root, centred.args[1], terms_of(program, total)


def _predict(k: int, root: int, mean: int, terms: int, dtype: Dtype, case: FailingCase) -> Array:
    """Fit each row's factor. Raise ValueError unless the factors are those of one pass."""
    forward, inputs, actual = case.forward, case.problem.inputs, case.actual[k]
    node = forward.nodes[root]
    power = 0.5 if node.op == "sqrt" else number(forward, node.args[1])
    if power not in (0.5, -0.5):
        raise ValueError("it is no root")

    def scaled(factors: Array | float) -> Array:
        def override(index: int, one: Node, operands: list[Array]) -> Array | None:
            return (
                compute(index, one, operands) * factors ** (-2 * power) if index == root else None
            )

        return case.run(k, override, program=forward, inputs=inputs)

    builder = Builder(forward)
    weights = placeholder(builder, actual.shape)
    (slopes,) = pull_back(builder, [forward.outputs[k]], [weights], [root])
    backward = builder.finish([slopes.index])
    expected, lost = case.expected(k), ~np.isfinite(actual)  # A variance may come out negative.
    moved, whole = (
        case.run(0, program=backward, inputs=[*inputs, np.where(lost, 0, y)])
        for y in (actual - expected, scaled(2.0) - expected)
    )
    factors, values = 1 + finite(moved / whole), case.forward_values({root, mean}.__contains__)
    variances = values[root] ** (1 / power)
    errors = finite(variances * (factors**-2 - 1) / values[mean].reshape(node.shape) ** 2)
    errors = errors[whole != 0]
    size = norm(errors) / math.sqrt(errors.size or 1) / dtype.roundoff
    scattered = errors.size < 8 or norm(errors - errors.mean()) > _LEAST_SCATTER * norm(errors)
    # One pass costs nothing unless the mean is large beside the spread.
    offset = np.median(values[mean] ** 2) > 4 * np.median(variances)
    if not (offset and scattered and _LEAST_ROUNDOFFS < size < _MOST_ROUNDOFFS * math.sqrt(terms)):
        raise ValueError("the variances are off in another way")
    return np.where(lost, actual, scaled(factors))


def one_pass(failing: FailingCase, k: int) -> Hypotheses:
    for root, mean, terms in _roots(failing.forward) if k < failing.problem.primal else ():
        for dtype in dict.fromkeys((failing.dtype.accumulator, failing.dtype)):
            text = "the function takes the variance in one pass, as mean(x * x) - mean(x) ** 2, "
            text += f"which cancels in {dtype.name} at a large mean; subtract the mean first"
            predict = functools.partial(_predict, k, root, mean, terms, dtype)
            yield Hypothesis("one_pass_variance", text, predict)

"""Equivalent spellings of a function get the same budget, or nearly."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from xgrad._dtypes import BFLOAT16, FLOAT32, FLOAT64
from xgrad._modes import Derivative
from xgrad._oracle.evaluation import PROBES, Evaluation
from xgrad._oracle.noise import draw
from xgrad._program.composites import composites
from xgrad._program.derivatives import differentiate
from xgrad._program.trace import trace


def top(x):
    return x.max(-1, keepdims=True)


def total(x):
    return x.sum(-1, keepdims=True)


def attention(shifted, summed=total):
    def function(x, w, b):
        exponentials = np.exp(shifted(x @ w))
        return exponentials / summed(exponentials)

    return function


def softmax(x):
    exponentials = np.exp(x - top(x))
    return exponentials / total(exponentials)


def log_sum(x):
    return top(x) + np.log(total(np.exp(x - top(x))))


# Each list holds one function of a matrix, a square matrix and a row.
BIT_EXACT = {
    "attention": [
        attention(lambda s: s - top(s)),
        attention(lambda s: s + (-top(s))),
        attention(lambda s: -top(s) + s),
        attention(lambda s: s + -1 * top(s)),
        attention(lambda s: -(top(s) - s)),
        attention(lambda s: s + (-s).min(-1, keepdims=True)),
        attention(lambda s: s + (-s.max(-1))[:, None], lambda e: e.sum(-1)[:, None]),
        attention(lambda s: s - np.broadcast_to(top(s), s.shape)),
    ],
    "bias": [
        lambda x, w, b: x @ w + b,
        lambda x, w, b: b + x @ w,
        lambda x, w, b: x @ w - (-b),
        lambda x, w, b: -(-b - x @ w),
        lambda x, w, b: 1.0 * np.einsum("ik,kj->ij", x, w) + b[None],
    ],
    "square": [lambda x, w, b: x * x, lambda x, w, b: x**2, lambda x, w, b: np.square(x)],
    "mean": [
        lambda x, w, b: x - x.mean(-1, keepdims=True),
        lambda x, w, b: x - x.sum(-1)[:, None] / x.shape[-1],
    ],
}
REARRANGED = {
    "quotient": [lambda x, w, b: x / b, lambda x, w, b: x * (1 / b)],
    "attention": [attention(lambda s: s - top(s)), attention(lambda s: s + top(s) / -1)],
    "cube": [lambda x, w, b: x * x * x, lambda x, w, b: x**3],
    "mean": [
        lambda x, w, b: x.mean(-1),
        lambda x, w, b: x.sum(-1) * (1 / x.shape[-1]),
        lambda x, w, b: (x / x.shape[-1]).sum(-1),
    ],
    "product": [
        lambda x, w, b: x @ w,
        lambda x, w, b: (w.T @ x.T).T,
        lambda x, w, b: (x[:, :, None] * w).sum(1),
    ],
    "rms_norm": [
        lambda x, w, b: x / np.sqrt(np.mean(x * x, -1, keepdims=True) + 1e-6) * b,
        lambda x, w, b: b * (1 / np.sqrt(1e-6 + total(x**2) / x.shape[-1])) * x,
    ],
    "softmax": [
        lambda x, w, b: softmax(x),
        lambda x, w, b: np.exp(x - top(x)) * (1 / total(np.exp(x - top(x)))),
    ],
    "log_softmax": [
        lambda x, w, b: x - log_sum(x),
        lambda x, w, b: x - top(x) - np.log(total(np.exp(x - top(x)))),
    ],
    "logsumexp": [
        lambda x, w, b: log_sum(x)[:, 0],
        lambda x, w, b: np.log(np.exp(x - top(x)).sum(-1)) + x.max(-1),
    ],
    "sigmoid": [
        lambda x, w, b: 1 / (1 + np.exp(-x)),
        lambda x, w, b: np.reciprocal(np.exp(-1 * x) + 1),
        lambda x, w, b: 1 / (1 + 1 / np.exp(x)),
    ],
    "silu": [lambda x, w, b: x / (1 + np.exp(-x)), lambda x, w, b: x * (1 / (1 + np.exp(-x)))],
    "variance": [
        lambda x, w, b: x.var(-1),
        lambda x, w, b: ((x - x.mean(-1)[:, None]) ** 2).sum(-1) * (1 / x.shape[-1]),
    ],
}


def spreads(function, arrays, dtype):
    """Return the spread of the output, and of each gradient that is not zero."""
    forward = trace(function, dict(zip("xwb", arrays, strict=True)))
    program = differentiate(forward, Derivative.REVERSE, range(3), [0])
    cotangent = dtype.round(np.random.RandomState(0).standard_normal(forward.output_shapes[0]))
    found = Evaluation(program, [*arrays, cotangent], dtype).spread(PROBES)
    return [spread for spread in found if spread.any()]


def arrays_of(seed, width, scale, dtype):
    random = np.random.RandomState(seed)
    x, w = scale * random.standard_normal((8, width)), random.standard_normal((width, width))
    return [dtype.round(v) for v in (x, w, scale * random.uniform(1, 4, width))]


def cases(scales):
    dtypes = st.sampled_from([FLOAT32, BFLOAT16, FLOAT64])
    return st.tuples(st.integers(0, 99), st.integers(8, 24), st.sampled_from(scales), dtypes)


def spreads_within_a_factor_of_2(functions, case):
    """Sixteen probes scatter each element's spread, so compare the typical one and the norm."""
    first, *others = (spreads(f, arrays_of(*case), case[-1]) for f in functions)
    for k, other in enumerate(others, 1):
        for ours, theirs in zip(first, other, strict=True):
            ours, theirs = ours + case[-1].tiny, theirs + case[-1].tiny
            ratios = np.median(theirs / ours), np.linalg.norm(theirs) / np.linalg.norm(ours)
            assert 0.5 < min(ratios) <= max(ratios) < 2, f"spelling {k}"
    return [first, *others]


@pytest.mark.parametrize("name", BIT_EXACT)
@settings(max_examples=5, derandomize=True, deadline=None, database=None)
@given(cases([1, 30, 1e-3]))
def test_bit_exact_spellings_have_one_budget_at_any_scale(name, case):
    outputs = [one[0] for one in spreads_within_a_factor_of_2(BIT_EXACT[name], case)]
    assert all(np.array_equal(spread, outputs[0]) for spread in outputs)


@pytest.mark.parametrize("name", REARRANGED)
@settings(max_examples=8, derandomize=True, deadline=None, database=None)
@given(cases([1, 0.5]))
def test_rearranged_formulas_have_budgets_within_a_factor_of_2(name, case):
    spreads_within_a_factor_of_2(REARRANGED[name], case)


def names(function):
    arguments = dict(zip("xwb", arrays_of(0, 8, 1, FLOAT32), strict=True))
    return [node.op for node in composites(trace(function, arguments)).values()]


@pytest.mark.parametrize(
    ("function", "expected"),
    [
        *((function, ["saved_log_sum"]) for function in BIT_EXACT["attention"]),
        (attention(lambda s: (s.T - s.max(-1)).T), ["saved_log_sum"]),
        (attention(lambda s: (s - top(s)) / 8), ["saved_log_sum"]),
        (attention(lambda s: 0.1 * s - 0.1 * top(s)), ["saved_log_sum"]),
        (attention(lambda s: top(s) - s), []),
        (attention(lambda s: s - top(s), np.sum), []),
        (lambda x, w, b: softmax(x) @ w, []),
        (lambda x, w, b: b - x @ w, ["fused_bias"]),
        (lambda x, w, b: (y := x @ w) - y.mean(), []),
        (lambda x, w, b: 0.5 * (x @ w) + b, []),
        (lambda x, w, b: np.logaddexp(x, b), []),
        (lambda x, w, b: np.logaddexp.reduce(b), ["running_log_sum"] * 2),
    ],
)
def test_only_what_a_kernel_would_fuse_is_a_composite(function, expected):
    assert names(function) == expected


def test_one_more_node_leaves_the_noise_of_the_others_alone():
    arrays = arrays_of(0, 8, 1, FLOAT32)

    def spread(function):
        program = trace(function, dict(zip("xwb", arrays, strict=True)))
        return Evaluation(program, arrays, FLOAT32).spread(PROBES)[-1]

    alone = spread(lambda x, w, b: softmax(x))
    np.testing.assert_array_equal(spread(lambda x, w, b: (np.exp(2 * w), softmax(x))), alone)


def test_a_formula_that_is_computed_twice_is_rounded_twice():
    (spread, *_) = spreads(
        lambda x, w, b: np.exp(x) - np.exp(x), arrays_of(0, 8, 1, FLOAT32), FLOAT32
    )
    assert spread.shape == (8, 8)
    assert spread.all()


@pytest.mark.parametrize(("first", "size"), [(0, 5), (2**18 - 2, 5), (300_000, 2**18), (7, 0)])
def test_a_part_of_a_node_draws_what_it_would_in_the_whole(first, size):
    whole = draw(0, "key", None, "result", (600, 1000)).ravel()
    part = draw(0, "key", None, "result", (size,), first)
    np.testing.assert_array_equal(part, whole[first : first + size])
    assert not np.array_equal(whole[: 2**18], whole[2**18 : 2**19])

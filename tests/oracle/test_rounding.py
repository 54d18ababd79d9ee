"""Each rounding rule against the errors of real low-precision arithmetic, from both sides."""

import functools

import ml_dtypes
import numpy as np
import pytest
import scipy.linalg

from xgrad._dtypes import BFLOAT16, FLOAT16, FLOAT32, FLOAT64, TF32
from xgrad._modes import Derivative
from xgrad._oracle.budget import SIGMAS
from xgrad._oracle.evaluation import PROBES, Evaluation
from xgrad._oracle.noise import draw
from xgrad._program.capture import Recording
from xgrad._program.composites import composites
from xgrad._program.derivatives import differentiate
from xgrad._program.primitives import ARITHMETIC, PRIMITIVES, TRANSCENDENTAL, compute
from xgrad._program.rounding import ROUNDING, Formats, Step
from xgrad._program.trace import trace

NARROW = [FLOAT32, FLOAT16, BFLOAT16]
each_dtype = pytest.mark.parametrize("dtype", NARROW, ids=lambda dtype: dtype.name)


def normal(*shape, seed=0):
    return np.random.RandomState(seed).standard_normal(shape)


def uniform(low, high, *shape, seed=0):
    return np.random.RandomState(seed).uniform(low, high, shape)


def narrowed(x, dtype):
    return np.asarray(x).astype(ml_dtypes.bfloat16 if dtype is BFLOAT16 else dtype.name)


def traced(function, arrays):
    return trace(
        lambda **named: function(*named.values()), {f"x{k}": x for k, x in enumerate(arrays)}
    )


def truth_and_sigma(program, arrays, dtype):
    """Return the last result, and the spread that the rules give it from exact inputs."""
    stand_ins = composites(program)

    def probe(number):
        values = []
        for index, written in enumerate(program.nodes):
            if written.op == "input":
                values.append(arrays[program.inputs.index(index)])
                continue
            node = stand_ins.get(index, written)
            plain = functools.partial(PRIMITIVES[written.op], written)
            noise = functools.partial(draw, number, str(index), None)
            step = Step(node, plain, [values[a] for a in node.args], Formats.of(dtype), noise)
            values.append(np.asarray(ROUNDING[node.op](step)))
        return values[program.outputs[-1]]

    truth = program.run(arrays, compute)[-1]
    return truth, np.sqrt(np.mean([(probe(k) - truth) ** 2 for k in range(PROBES)], 0))


def in_sigmas(function, kernel, *arrays, dtype=FLOAT32):
    """Return the errors of a kernel that is given narrow arrays, in sigmas of the function."""
    arrays = [dtype.round(x) for x in arrays]
    truth, sigma = truth_and_sigma(traced(function, arrays), arrays, dtype)
    errors = np.asarray(kernel(*(narrowed(x, dtype) for x in arrays)), np.float64) - truth
    return abs(errors) / np.where(errors == 0, 1, sigma)


def assert_fits(errors, least, most, dtype=FLOAT32):
    """Bound the errors' root mean square, in sigmas.

    One real rounding gives about 0.43, and twice that in 16 bits, where the bounds double too.
    """
    assert least < np.sqrt(np.mean(errors**2)) * dtype.noise / dtype.roundoff < most
    assert errors.max() < SIGMAS


def term_by_term(terms, start=0):
    """Add along the first axis in float32, one term at a time."""
    return functools.reduce(np.add, np.asarray(terms, np.float32), np.float32(start))


def products(a, b):
    return a.T[:, :, None].astype(np.float32) * b[:, None, :].astype(np.float32)


def test_the_table_has_a_rule_for_each_primitive_and_composite():
    def all_composites(x):
        scores = x @ x + x
        return np.logaddexp.reduce(np.exp(scores - scores.max(-1, keepdims=True)).sum(-1))

    found = composites(traced(all_composites, [normal(4, 4)]))
    assert ROUNDING.keys() == PRIMITIVES.keys() | {node.op for node in found.values()}


@each_dtype
@pytest.mark.parametrize("op", ARITHMETIC)
def test_arithmetic_rounds_once(op, dtype):
    function = ARITHMETIC[op]
    arrays = [np.exp(normal(2000, seed=k)) for k in range(function.nin)]
    assert_fits(in_sigmas(function, function, *arrays, dtype=dtype), 0.3, 0.6, dtype)


@each_dtype
@pytest.mark.parametrize("op", TRANSCENDENTAL)
def test_a_library_function_may_be_a_few_roundoffs_of_float32_off(op, dtype):
    function, low = TRANSCENDENTAL[op], 1.1 if op == "arccosh" else 0.1
    arrays = [uniform(low, low + 0.8, 500, seed=k) for k in range(function.nin)]

    def kernel(*xs):
        return narrowed(function(*(x.astype(np.float32) for x in xs)), dtype)

    assert_fits(in_sigmas(function, kernel, *arrays, dtype=dtype), 0.3 if dtype.half else 0.07, 0.6, dtype)


def test_a_library_function_that_is_eight_units_off_in_the_last_place_fits():
    x = uniform(0.6, 3, 500)
    errors = in_sigmas(np.tanh, lambda x: np.tanh(x) + 8 * np.spacing(np.tanh(x)), x)
    assert_fits(errors, 1.5, 3)


@each_dtype
def test_an_input_is_rounded_once(dtype):
    x = np.exp(normal(2000))
    (sigma,) = Evaluation(traced(np.negative, [x]), [x], dtype).spread(PROBES)
    assert_fits(abs(dtype.round(x) - x) / sigma, 0.3, 0.6, dtype)


@each_dtype
def test_a_constant_is_rounded_once(dtype):
    constant = np.exp(normal(2000))
    errors = in_sigmas(lambda x: constant, lambda x: narrowed(constant, dtype), 1.0, dtype=dtype)
    assert_fits(errors, 0.3, 0.6, dtype)


def test_float64_gets_its_own_roundoff_though_it_cannot_hold_that_noise():
    x = np.exp(normal(2000))
    (sigma,) = Evaluation(traced(np.sqrt, [x]), [x], FLOAT64).spread(PROBES)
    high, low = np.float32(np.sqrt(x)).astype(float), np.sqrt(x) - np.float32(np.sqrt(x))
    errors = (high * high - x + 2 * high * low + low * low) / (2 * np.sqrt(x))
    assert_fits(abs(errors) / sigma, 0.3, 0.6)


@each_dtype
@pytest.mark.parametrize(
    "function",
    [
        lambda x: x.T.reshape(4, -1)[::-1, [0, 0, 2]],
        lambda x: np.pad(np.concatenate([x, -x]), 1),
        lambda x: np.sort(abs(x)).max(0),
        lambda x: np.where(x > 0, np.maximum(x, 0.75), np.floor(x)),
        lambda x: -1 * x / 1,
    ],
)
def test_moves_selections_and_short_constants_are_exact(function, dtype):
    x = dtype.round(normal(6, 8))
    truth, sigma = truth_and_sigma(traced(function, [x]), [x], dtype)
    assert np.array_equal(function(narrowed(x, dtype)).astype(float), truth)
    assert not sigma.any()


def test_float16_loses_digits_among_its_subnormals():
    a, b = uniform(1e-3, 2e-3, 2000), uniform(1e-3, 2e-3, 2000, seed=1)
    assert_fits(in_sigmas(np.multiply, np.multiply, a, b, dtype=FLOAT16), 0.2, 0.5)


@pytest.mark.parametrize("dtype", [FLOAT32, BFLOAT16], ids=lambda dtype: dtype.name)
def test_other_formats_may_flush_their_subnormals_to_zero(dtype):
    a, b = uniform(1e-20, 1e-19, 2000), uniform(1e-20, 1e-19, 2000, seed=1)
    assert_fits(in_sigmas(np.multiply, lambda a, b: np.zeros(2000), a, b, dtype=dtype), 1.5, 2.5)


@pytest.mark.parametrize("count", [8, 1000])
@pytest.mark.parametrize("mean", [0, 1])
def test_a_sum_may_go_term_by_term(count, mean):
    errors = in_sigmas(lambda x: x.sum(0), term_by_term, mean + normal(count, 200))
    assert_fits(errors, 0.3, 0.65)


@pytest.mark.parametrize("dtype", [FLOAT16, BFLOAT16], ids=lambda dtype: dtype.name)
def test_a_sum_of_16_bit_numbers_is_held_in_float32(dtype):
    def errors(kernel):
        return in_sigmas(lambda x: x.sum(0), kernel, 1 + normal(1000, 200), dtype=dtype)

    assert_fits(errors(lambda x: narrowed(term_by_term(x), dtype)), 0.3, 0.6, dtype)
    assert errors(lambda x: functools.reduce(np.add, x)).max() > SIGMAS


@pytest.mark.parametrize("count", [300, 3000])
def test_the_errors_of_equal_terms_add_up(count):
    x = np.tile(uniform(1, 2, 200), (count, 1))
    assert_fits(in_sigmas(lambda x: x.sum(0), term_by_term, x), 1, 1.7)


@pytest.mark.parametrize("length", [4, 300])
@pytest.mark.parametrize("mean", [0, 1])
def test_a_matrix_product_may_go_term_by_term(length, mean):
    a, b = mean + normal(15, length), mean + normal(length, 15, seed=1)
    assert_fits(in_sigmas(np.matmul, lambda a, b: term_by_term(products(a, b)), a, b), 0.3, 0.65)


@pytest.mark.parametrize("mean", [0, 1])
def test_each_prefix_of_a_cumulative_sum_has_its_own_count(mean):
    def prefixes(x):
        return np.cumsum(x, -1)

    errors = in_sigmas(prefixes, prefixes, mean + normal(100, 400))
    assert_fits(errors[:, 2:10], 0.3, 0.65)
    assert_fits(errors[:, -10:], 0.3, 0.65)


def test_each_place_of_a_scatter_has_its_own_count():
    places = np.repeat(np.arange(200), [4] * 100 + [300] * 100)

    def scattered(x):
        totals = np.zeros_like(x, shape=200)
        np.add.at(totals, places, x)
        return totals

    errors = in_sigmas(scattered, scattered, 1 + normal(places.size))
    assert_fits(errors[:100], 0.3, 0.65)
    assert_fits(errors[100:], 0.3, 0.65)


def test_overlapping_windows_are_summed_term_by_term():
    x, g = np.zeros(599), FLOAT32.round(1 + normal(400, 200))
    forward = traced(lambda x: np.lib.stride_tricks.sliding_window_view(x, 200), [x])
    program = differentiate(forward, Derivative.REVERSE, [0], [0])
    truth, sigma = truth_and_sigma(program, [x, g], FLOAT32)
    real = term_by_term([np.pad(g[:, k], (k, 199 - k)) for k in range(200)])
    assert_fits(abs(real - truth) / sigma, 0.3, 0.65)


def test_an_accumulator_may_start_at_the_bias():
    def kernel(a, b, bias):
        return term_by_term(products(a, b), bias)

    arrays = normal(15, 300), normal(300, 15, seed=1), 1000 * uniform(1, 4, 15)
    assert_fits(in_sigmas(lambda a, b, bias: a @ b + bias, kernel, *arrays), 0.7, 1.2)


@pytest.mark.parametrize("function", [np.logaddexp.reduce, np.logaddexp.accumulate])
def test_a_log_sum_may_go_term_by_term(function):
    assert_fits(in_sigmas(function, function, uniform(0, 1, 1024, 40)), 0.3, 0.6)


def lu_pivots(matrices):
    return np.array([np.diagonal(scipy.linalg.lu_factor(a)[0]) for a in matrices])


FACTORISATIONS = {
    "solve": (
        lambda a: np.linalg.solve(a, np.ones((a.shape[-1], 1))),
        lambda a: [scipy.linalg.lapack.sgesv(one, np.ones((len(one), 1)))[2] for one in a],
    ),
    "det": (lambda a: abs(np.linalg.det(a)), lambda a: abs(lu_pivots(a).prod(-1))),
    "logabsdet": (lambda a: np.linalg.slogdet(a)[1], lambda a: np.log(abs(lu_pivots(a))).sum(-1)),
    "cholesky": (np.linalg.cholesky, lambda a: [scipy.linalg.lapack.spotrf(x, 1)[0] for x in a]),
}


@pytest.mark.parametrize("order", [3, 20])
@pytest.mark.parametrize("op", FACTORISATIONS)
def test_a_factorisation_is_exact_for_a_nearby_matrix(op, order):
    a = normal(100, order, order)
    a = a @ a.mT + np.eye(order) / 10 if op == "cholesky" else a
    assert_fits(in_sigmas(*FACTORISATIONS[op], a), 0.03 if op == "cholesky" else 0.1, 0.5)


def test_the_sign_of_a_determinant_is_in_doubt_only_for_a_nearly_singular_matrix():
    a = normal(2, 5, 5)
    a[0, 0] = a[0, 1] + a[0, 2]
    a = FLOAT32.round(a)
    _, sigma = truth_and_sigma(traced(lambda a: np.linalg.slogdet(a)[0], [a]), [a], FLOAT32)
    assert sigma[0] > 0.5
    assert sigma[1] < 2 * FLOAT32.roundoff


@pytest.mark.parametrize("mean", [0, 3])
def test_tf32_may_truncate_the_operands_of_a_product(mean):
    def truncated(x):
        return (x.view(np.uint32) & np.uint32(0xFFFFE000)).view(np.float32)

    a, b = mean + normal(15, 300), mean + normal(300, 15, seed=1)
    errors = in_sigmas(np.matmul, lambda a, b: truncated(a) @ truncated(b), a, b, dtype=TF32)
    assert_fits(errors, 0.5, 0.9)


def test_attention_may_keep_its_denominator_as_a_logarithm():
    def denominators(scores):
        top = scores.max(-1)
        return np.exp(top + np.log(np.exp(scores - top[:, None]).sum(-1)) - top)

    def function(scores):
        scores = np.where(True, scores, scores @ np.eye(8))  # As if from a product, but exact.
        return np.exp(scores - scores.max(-1, keepdims=True)).sum(-1)

    assert_fits(
        in_sigmas(function, denominators, uniform(100, 400, 500, 1) + normal(500, 8)), 0.3, 0.6
    )


def test_the_cotangent_of_a_shift_does_not_cancel_the_errors_of_the_others():
    def softmax(x):
        exponentials = np.exp(x - x.max(-1, keepdims=True))
        return exponentials / exponentials.sum(-1, keepdims=True)

    x, g = (
        FLOAT32.round(normal(500, 4) + np.array([12, 0, 0, 0])),
        FLOAT32.round(normal(500, 4, seed=1)),
    )
    program = differentiate(traced(softmax, [x]), Derivative.REVERSE, [0], [0])
    evaluation = Evaluation(program, [x, g], FLOAT32)
    y, g = softmax(x.astype(np.float32)), g.astype(np.float32)
    errors = abs(y * (g - (g * y).sum(-1, keepdims=True)) - evaluation.values[1])
    assert_fits((errors / evaluation.spread(PROBES)[1])[:, 0], 0.12, 0.3)


@each_dtype
def test_a_cast_rounds_once(dtype):
    def cast(x):
        (recording := Recording(x.builder)).computing_in(dtype.name)
        return recording.cast(x)

    x = np.exp(normal(2000))
    truth, sigma = truth_and_sigma(traced(cast, [x]), [x], dtype)
    assert_fits(abs(dtype.round(x) - truth) / sigma, 0.3, 0.6, dtype)


@pytest.mark.parametrize("mean", [0, 1])
def test_an_opaque_step_may_sum_term_by_term(mean):
    def product(a, b):
        return Recording(a.builder).opaque(np.matmul, None, [a, b], (15, 15), terms=300)

    a, b = mean + normal(15, 300), mean + normal(300, 15, seed=1)
    assert_fits(in_sigmas(product, lambda a, b: term_by_term(products(a, b)), a, b), 0.1, 0.4)


def test_a_log_sum_may_be_saved_in_16_bits():
    def logarithms(x):
        return np.log(np.exp(x - x.max(-1, keepdims=True)).sum(-1))

    def kernel(x):
        top = (x := x.astype(float)).max(-1)
        return BFLOAT16.round(top + logarithms(x)) - top

    x = uniform(10, 40, 500, 1) + normal(500, 8)
    assert_fits(in_sigmas(logarithms, kernel, x, dtype=BFLOAT16), 0.3, 0.6, BFLOAT16)

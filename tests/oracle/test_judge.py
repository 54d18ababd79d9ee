"""The oracle from both sides, on arrays that NumPy computes."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import special

from xgrad._dtypes import BFLOAT16, DTYPES, FLOAT16, FLOAT32, FLOAT64
from xgrad._modes import Derivative
from xgrad._oracle.evaluation import Evaluation
from xgrad._oracle.judge import judge_values
from xgrad._oracle.problem import Problem
from xgrad._oracle.traced_reference import TracedReference
from xgrad._program.trace import trace
from xgrad._tensors import TensorId
from xgrad_specs.matrix_functions import pinv
from xgrad_specs.normalization import layer_norm
from xgrad_specs.selection import cummax, median

X = np.random.RandomState(0).standard_normal((8, 16))
G = np.random.RandomState(1).standard_normal((8, 16))


def reference_of(function, x, cotangent, dtype=FLOAT32, generated=True, **options):
    x = dtype.round(x)
    forward = trace(lambda x: function(x), {"x": x})  # noqa: PLW0108
    problem = Problem(
        inputs=[x],
        names=["x"],
        dtype=dtype,
        outputs=[TensorId("output")],
        output_shapes=forward.output_shapes,
        derivative=Derivative.REVERSE,
        wrt=[0],
        cotangents=[dtype.round(cotangent)],
        generated=generated,
        **options,
    )
    return TracedReference(problem, forward)


def on_output(reference, values):
    return judge_values(reference, {0: np.asarray(values, float)})[0]


def on_gradient(reference, values):
    return judge_values(reference, {1: np.asarray(values, float)})[1]


def softmax(x):
    e = np.exp(x - x.max(-1, keepdims=True))
    return e / e.sum(-1, keepdims=True)


@pytest.mark.parametrize("dtype", DTYPES.values(), ids=DTYPES)
def test_another_right_formula_passes(dtype):
    x, g = (dtype.round(v).astype(dtype.accumulator.name) for v in (X, G))
    y = np.exp(x - np.logaddexp.reduce(x, -1, keepdims=True))
    gradient = y * (g - (g * y).sum(-1, keepdims=True))
    found = judge_values(
        reference_of(softmax, X, G, dtype), {0: dtype.round(y), 1: dtype.round(gradient)}
    )
    assert [j.verdict for j in found.values()] == ["agree", "agree"]


@pytest.mark.parametrize("dtype", DTYPES.values(), ids=DTYPES)
def test_the_stated_resolution_is_what_is_caught(dtype):
    reference = reference_of(np.tanh, X, G, dtype)
    right = reference.values[1]
    resolution = on_gradient(reference, right).resolution
    assert resolution < 30 * dtype.roundoff
    assert on_gradient(reference, right * (1 + resolution)).verdict == "mismatch"
    assert on_gradient(reference, right * (1 + resolution / 20)).verdict == "agree"


@pytest.mark.parametrize("scale", [1e-20, 1, 1e20])
def test_the_budget_follows_the_scale(scale):
    reference = reference_of(np.sin, X, G * scale)
    right = reference.values[1]
    assert on_gradient(reference, FLOAT32.round(right)).verdict == "agree"
    assert on_gradient(reference, right * 1.0001).verdict == "mismatch"


def test_a_float32_constant_in_float64_fails():
    reference = reference_of(lambda x: 0.1 * x, X, G, FLOAT64)
    assert on_output(reference, float(np.float32(0.1)) * X).verdict == "mismatch"


def test_a_small_element_is_not_excused_by_large_ones():
    reference = reference_of(lambda x: 3 * x, np.r_[X[0], 1e-6], np.ones(17))
    wrong = reference.values[0] * np.r_[np.ones(16), 1.01]
    assert on_output(reference, wrong).verdict == "mismatch"


@pytest.mark.parametrize(("dtype", "stalled"), [(FLOAT16, 2048), (BFLOAT16, 256)])
def test_a_sum_held_in_half_precision_fails(dtype, stalled):
    reference = reference_of(np.sum, np.ones(4096), np.ones(()), dtype)
    assert on_output(reference, 4096).verdict == "agree"
    assert on_output(reference, stalled).verdict == "mismatch"


@pytest.mark.parametrize(
    ("slope", "passes"), [(0, True), (0.3, True), (1, True), (2, False), (-1, False)]
)
def test_any_slope_between_the_sides_of_a_kink_passes(slope, passes):
    reference = reference_of(lambda x: np.maximum(x, 0), [-1, 0, 2], [1, 1, 1])
    verdict = on_gradient(reference, [0, slope, 1]).verdict
    assert verdict in (("agree", "subgradient") if passes else ("mismatch",))


@pytest.mark.parametrize("function", [np.max, lambda x: np.max(x * x)], ids=["given", "computed"])
@pytest.mark.parametrize(
    ("shares", "verdict"),
    [
        ((0.5, 0.5), "subgradient"),
        ((0.2, 0.8), "subgradient"),
        ((1, 1), "mismatch"),
        ((0, 0), "mismatch"),
        ((2, -1), "mismatch"),
    ],
)
def test_the_shares_of_a_tie_total_its_cotangent(function, shares, verdict):
    reference = reference_of(function, [0.5, 0.5, 0.25], np.ones(()))  # Both have slope 1 at 0.5.
    assert on_gradient(reference, [*shares, 0]).verdict == verdict


@pytest.mark.parametrize(("slope", "verdict"), [(0.5, "agree"), (0, "mismatch"), (1, "mismatch")])
def test_a_kink_in_the_spelling_alone_allows_no_other_slope(slope, verdict):
    reference = reference_of(lambda x: np.maximum(x, 0) + np.log1p(np.exp(-abs(x))), [0.0], [1.0])
    assert on_gradient(reference, [slope]).verdict == verdict


def test_an_overflow_that_the_spec_shares_is_a_warning():
    reference = reference_of(lambda x: np.sqrt(np.sum(x * x)), [3e20, 4e20], np.ones(()))
    assert on_output(reference, 5e20).verdict == "agree"
    assert on_output(reference, np.inf).verdict == "overflow"


def test_on_the_users_own_inputs_a_lost_result_is_a_failure():
    length = reference_of(lambda x: np.sqrt(np.sum(x * x)), [3e20, 4e20], 1.0, generated=False)
    found = on_output(length, np.inf)
    assert (found.verdict, found.reason) == ("mismatch", "overflow")


def test_an_overflow_excuses_only_what_depends_on_it():
    reference = reference_of(
        lambda x: np.sqrt(np.sum(x * x, 1)), [[3e20, 4e20], [3, 4]], np.ones(2)
    )
    assert on_output(reference, [np.nan, 5]).verdict == "overflow"
    assert on_output(reference, [np.nan, np.nan]).verdict == "mismatch"


def test_an_overflow_that_the_spec_avoids_is_a_mismatch():
    assert (
        on_output(reference_of(softmax, [100, 99], [1, 0]), [np.nan, np.nan]).verdict == "mismatch"
    )


def test_a_masked_logit_is_inside_the_domain():
    reference = reference_of(softmax, [0, 0, -np.inf], [1, 0, 1])
    assert on_gradient(reference, [0.25, -0.25, 0]).verdict == "agree"
    assert on_gradient(reference, [0.25, -0.25, np.nan]).verdict == "mismatch"


def test_a_planted_nan_may_be_treated_otherwise():
    reference = reference_of(
        lambda x: np.maximum(x, 0), [np.nan, 1], [1, 1], has_nonfinite_inputs=True
    )
    assert on_output(reference, [0, 1]).verdict == "nonfinite"


def test_a_case_in_which_zeros_would_pass_is_no_pass():
    reference = reference_of(lambda x: x - x.mean(), 1000 + X[0], G[0], BFLOAT16)
    assert on_output(reference, reference.values[0]).verdict == "inconclusive"


def test_any_winners_in_overlapping_windows_pass_and_garbage_fails():
    def pooled(x):
        return np.lib.stride_tricks.sliding_window_view(x, (2, 2)).max((-2, -1))

    x, g, gradient = X.round(), BFLOAT16.round(G[1:, 1:]), np.zeros(X.shape)
    for i, j in np.ndindex(g.shape):  # The first maximum by columns, which no convention names.
        column, row = divmod(x[i : i + 2, j : j + 2].T.argmax(), 2)
        gradient[i + row, j + column] += g[i, j]
    reference = reference_of(pooled, x, g, BFLOAT16)
    assert on_gradient(reference, BFLOAT16.round(gradient)).verdict == "subgradient"
    assert on_gradient(reference, gradient + 1e252).verdict == "mismatch"


@pytest.mark.parametrize("dtype", [FLOAT64, FLOAT32], ids=["float64", "float32"])
def test_a_long_log_sum_may_go_term_by_term(dtype):
    x = dtype.round(np.random.RandomState(0).uniform(0.25, 0.75, (2500, 3)))
    reference = reference_of(np.logaddexp.accumulate, x, np.ones(x.shape), dtype)
    y = np.logaddexp.accumulate(x.astype(dtype.name)).astype(np.longdouble)
    gradient = np.exp(x) * np.cumsum(np.exp(-y)[::-1], 0)[::-1]
    assert on_output(reference, y).verdict == on_gradient(reference, gradient).verdict == "agree"
    assert on_gradient(reference, gradient * (1 + 5000 * dtype.roundoff)).verdict == "mismatch"


def test_a_sum_may_overflow_to_either_side_before_a_gate_hides_it():
    def gate(x):
        return np.tanh(np.sum(x * abs(x), -1))

    reference = reference_of(gate, np.array([[-2e19, 3e19], [1, 2]]), np.ones(2))
    assert on_output(reference, [-1, np.tanh(5)]).verdict == "overflow"
    assert on_output(reference, [1, -np.tanh(5)]).verdict == "mismatch"


def test_any_order_of_a_sorts_ties_is_no_mismatch():
    x = np.repeat(np.arange(60.0), 3)
    cotangent = np.random.RandomState(2).standard_normal(x.shape)
    rotated = np.roll(FLOAT32.round(cotangent).reshape(-1, 3), 1, 1).ravel()
    reference = reference_of(np.sort, x, cotangent)
    assert on_gradient(reference, rotated).verdict == "subgradient"
    assert on_gradient(reference, np.roll(rotated, 1)).verdict != "subgradient"


def test_even_shares_of_a_median_are_valid_although_no_convention_gives_them():
    x = np.r_[np.zeros(66), np.arange(1.0, 42), -np.arange(1.0, 59)]
    reference = reference_of(median.function, x, np.ones(()), BFLOAT16)
    assert on_gradient(reference, BFLOAT16.round((x == 0) / 66)).verdict == "subgradient"
    assert on_gradient(reference, BFLOAT16.round((x == 0) / 33)).verdict != "subgradient"


def test_the_last_of_many_tied_running_maxima_may_take_a_small_cotangent():
    cotangent = BFLOAT16.round(np.tile([3.0, 1.5, 3.0, 1.5, 3.0, 1.5, 3.0, 0.3], (40, 1)))
    reference = reference_of(lambda x: cummax(x, dim=1), 0 * cotangent, cotangent, BFLOAT16)
    assert on_gradient(reference, cotangent).verdict == "subgradient"
    assert on_gradient(reference, 2 * cotangent).verdict == "mismatch"


def test_a_derivative_of_a_lost_output_may_be_lost_too():
    reference = reference_of(lambda x: 1e-10 * np.sum(x * x), [3e20, 4e20], np.ones(()))
    assert on_gradient(reference, [np.nan, np.nan]).verdict == "overflow"
    assert on_gradient(reference, [1, 1]).verdict == "mismatch"


WIDE = np.random.RandomState(2).standard_normal((64, 256))
NARROW_DTYPES = pytest.mark.parametrize("dtype", [FLOAT16, BFLOAT16], ids=lambda dtype: dtype.name)


@pytest.mark.parametrize(
    ("dtype", "place", "roundoffs", "reason"),
    [
        *((dtype, np.s_[:], 2, "scaled") for dtype in (FLOAT16, BFLOAT16)),
        *((dtype, np.s_[40], 6, "line") for dtype in (FLOAT16, BFLOAT16)),
        *((dtype, np.s_[:, 7], 6, "line") for dtype in (FLOAT16, BFLOAT16)),
        *((dtype, np.s_[40, 7], 24, "beyond_budget") for dtype in (FLOAT16, BFLOAT16)),
        (FLOAT32, np.s_[:], 8, "scaled"),
        (FLOAT32, np.s_[40], 12, "line"),
        (FLOAT32, np.s_[40, 7], 48, "beyond_budget"),
    ],
    ids=str,
)
def test_a_coherent_fault_is_seen_below_one_elements_limit(dtype, place, roundoffs, reason):
    reference = reference_of(lambda x: x * x * x, WIDE, np.ones(WIDE.shape), dtype)
    values = reference.values[1].copy()
    assert on_gradient(reference, dtype.round(values)).verdict == "agree"
    values[place] *= 1 + roundoffs * dtype.roundoff
    found = on_gradient(reference, values)
    assert (found.verdict, found.reason) == ("mismatch", reason)


@NARROW_DTYPES
def test_a_row_whose_elements_rightly_err_together_passes(dtype):
    """Under a cotangent of ones, a softmax's gradient is all rounding, and alike along a row."""
    reference, r = reference_of(softmax, WIDE, np.ones(WIDE.shape), dtype), dtype.round
    e = r(np.exp(r(r(WIDE) - r(WIDE).max(-1, keepdims=True))))
    total = r(e.sum(-1, keepdims=True))
    gradient = r(e * r(r(1 / total) - r(r(r(e / total) / total).sum(-1, keepdims=True))))
    assert gradient.any()
    assert on_gradient(reference, gradient).verdict == "agree"
    assert on_gradient(reference, e / total / 10).verdict == "mismatch"


def test_a_standard_formula_that_cancels_is_imprecise_unless_it_does_throughout():
    def verdict(x):
        reference = reference_of(np.expm1, x, np.ones(x.shape))
        return on_output(reference, np.exp(x.astype(np.float32)) - np.float32(1)).verdict

    assert verdict(np.r_[X[0], 1e-4]) == "imprecise"
    assert verdict(1e-4 * X[0]) == "mismatch"


def test_cancellation_excuses_only_a_few_roundoffs_of_the_elements_own_terms():
    reference = reference_of(np.expm1, np.r_[X[0], 30, 1e-4], np.ones(18))
    assert on_output(reference, reference.values[0] + np.eye(18)[-1] * 1e-4).verdict == "mismatch"


def test_a_structural_zero_may_carry_the_rounding_of_its_line():
    reference = reference_of(np.tril, X, G)
    residue = np.triu(np.ones(X.shape), 1) * FLOAT32.roundoff
    assert on_output(reference, reference.values[0] + residue / 2).verdict == "agree"
    assert on_output(reference, reference.values[0] + residue * 100).verdict == "mismatch"


@pytest.mark.parametrize("dtype", [FLOAT32, BFLOAT16], ids=lambda dtype: dtype.name)
def test_the_error_ratio_is_1_for_the_best_possible_result(dtype):
    reference = reference_of(np.exp, WIDE, np.ones(WIDE.shape), dtype)
    best = dtype.round(reference.values[0])
    assert on_output(reference, best).error_ratio == 1
    thrice = reference.values[0] + 3 * (best - reference.values[0])
    assert on_output(reference, thrice).error_ratio == pytest.approx(3)


def test_any_of_a_softmaxs_tied_maxima_may_get_the_rounding_of_its_shift():
    x = BFLOAT16.round(np.r_[np.random.RandomState(0).uniform(0, 1, 5000), 1, 1])
    reference = reference_of(softmax, x, np.ones(x.shape), BFLOAT16)
    residue = np.where(x == x.max(), BFLOAT16.roundoff / np.sum(x == x.max()), 0)
    assert on_gradient(reference, residue).verdict == "agree"


def test_a_variances_gradient_may_keep_the_rounding_of_its_mean():
    x = FLOAT32.round(1e4 + WIDE[:, :3])
    centred = x - FLOAT32.round(x.mean(-1, keepdims=True))
    gradient = centred / (3 * x.std(-1, keepdims=True))
    reference = reference_of(lambda x: x.std(-1), x, np.ones(len(x)))
    assert on_gradient(reference, gradient).verdict == "agree"


def test_a_sum_of_subnormal_products_may_be_flushed_to_zero():
    def sums(x):
        return (x * x).sum(-1)

    x = 5e-20 * np.random.RandomState(0).uniform(1, 2, (4096, 4))
    for scale, fails in ((1, False), (1e3, True)):
        reference = reference_of(sums, x * scale, np.ones(4096), BFLOAT16)
        assert (on_output(reference, np.zeros(4096)).verdict == "mismatch") == fails


def test_a_product_of_huge_numbers_has_a_budget():
    x = np.full(64, 1e100)
    program = trace(lambda x: (x * x) * np.sin(x), {"x": x})
    assert np.isfinite(Evaluation(program, [x], FLOAT64).spread(2)[0]).all()


def test_a_zero_cotangent_times_a_slope_of_a_lost_output_may_be_nan():
    def gated(x):
        return np.tanh(np.sum(x[:, 1:] * abs(x[:, 1:]), -1)) * np.exp(x[:, 0])

    x = np.array([[1, -2e19, 3e19], [1, 0.5, 0.25]])
    reference = reference_of(gated, x, [0, 1])
    true = reference.values[1]
    assert on_gradient(reference, np.where([[1], [0]], np.nan, true)).verdict == "overflow"
    assert on_gradient(reference, np.where([[0], [1]], np.nan, true)).verdict == "mismatch"


def test_an_overflow_on_a_side_that_is_not_taken_excuses_no_nan():
    reference = reference_of(lambda x: np.where(x > 20, x, np.log1p(np.exp(x))), [100, 0], [1, 1])
    assert on_gradient(reference, [np.nan, 0.5]).verdict == "mismatch"


def test_an_svd_may_leave_a_hundred_roundoffs_beside_the_diagonal_in_float64():
    a = np.diag([4.0, 3.5, 3.0, 2.5])
    reference = reference_of(pinv, a, np.ones((4, 4)), FLOAT64)
    beside = 4 * FLOAT64.roundoff * np.outer([1, 0, 0, 0], [0, 1, 0, 0])
    assert on_output(reference, np.linalg.inv(a + 99 * beside)).verdict == "agree"
    assert on_output(reference, np.linalg.inv(a + 999 * beside)).verdict == "mismatch"


def test_the_gradient_of_a_lone_normalised_element_may_be_the_rounding_of_its_terms():
    reference = reference_of(lambda x: layer_norm(x, (1,)), [[1.5]], [[1]], FLOAT64)
    assert on_gradient(reference, [[np.spacing(1e-5**-0.5)]]).verdict == "agree"
    assert on_gradient(reference, [[1e-9]]).verdict == "mismatch"


def second_reference_of(function, x):
    first = reference_of(function, x, np.ones(np.shape(function(np.array(x)))))
    tangents = [np.ones(np.shape(x))]
    problem = replace(first.problem, derivative=Derivative.SECOND, tangents=tangents)
    return TracedReference(problem, first.forward)


def test_a_second_derivative_may_mix_the_sides_only_where_the_first_jumps():
    kinked = second_reference_of(lambda x: np.exp(-abs(x)), [0.0, 1.0])
    assert on_gradient(kinked, [0, np.exp(-1)]).verdict == "subgradient"
    smooth = second_reference_of(lambda x: abs(x) * abs(x), [0.0, 1.0])
    assert on_gradient(smooth, [0, 2]).verdict == "mismatch"


def test_the_second_derivative_of_i1e_at_zero_is_that_of_one_side():
    assert abs(second_reference_of(lambda x: special.i1e(x), [0.0]).values[1]) == [1]  # noqa: PLW0108


def test_a_second_derivative_whose_rounding_overflows_may_be_nan():
    def direction(x):
        return x / np.sqrt(np.sum(x * x)) * 1e12

    def verdict(x):
        return on_gradient(second_reference_of(direction, [x]), [np.nan]).verdict

    assert (verdict(1e-18), verdict(1.0)) == ("overflow", "mismatch")

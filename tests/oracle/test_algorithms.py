"""A budget covers the algorithms that kernels use, however its reference reaches them."""

import functools
from typing import NamedTuple

import numpy as np
import pytest

import xgrad
from xgrad._program.primitives import compute
from xgrad._program.trace import trace
from xgrad_specs.convolution import conv2d

KERNELS = """
import torch


class Attention(torch.autograd.Function):
    '''A softmax of q @ k that is kept as one number a row: the max plus the log-sum.'''

    @staticmethod
    def forward(ctx, q, k):
        scores = q @ k
        top = scores.amax(-1, keepdim=True)
        y = (scores - (top + (scores - top).exp().sum(-1, keepdim=True).log())).exp()
        ctx.save_for_backward(q, k, y)
        return y

    @staticmethod
    def backward(ctx, g):
        q, k, y = ctx.saved_tensors
        g = y * (g - (g * y).sum(-1, keepdim=True))
        return g @ k.T, q.T @ g


def weights(q, k):
    return Attention.apply(q, k)


def block(x, w):
    '''Winograd's F(4x4, 3x3) in the inputs' precision, and then a tanh.'''
    from xgrad_specs import convolution_formulas as c

    data, kernel, back = map(x.new_tensor, (c._FROM_INPUT, c._FROM_KERNEL, c._TO_OUTPUT))
    tiles = data @ x.unfold(2, 6, 4).unfold(3, 6, 4) @ data.T
    tiles = back @ torch.einsum("ncxyij,ocij->noxyij", tiles, kernel @ w @ kernel.T) @ back.T
    return (tiles.permute(0, 1, 2, 4, 3, 5).flatten(4).flatten(2, 3) / 8).tanh()
"""


@xgrad.spec(inputs={"q": "n d", "k": "d m"})
def weights(q, k):
    scores = q @ k
    exponentials = np.exp(scores + (-scores.max(-1, keepdims=True)))
    return exponentials / exponentials.sum(-1, keepdims=True)


@xgrad.spec(inputs={"x": "n c h w", "w": "o c 3 3"})
def block(x, w):
    return np.tanh(conv2d(x, w) / 8)


def normal(*shape):
    return np.random.RandomState(sum(shape)).standard_normal(shape).astype(np.float32)


CASES = {
    "saved_log_sum": (weights, {"q": 10 * normal(8, 16), "k": 10 * normal(16, 6)}),
    "winograd": (block, {"x": normal(2, 3, 10, 10), "w": normal(4, 3, 3, 3)}),
}


@pytest.mark.parametrize("algorithm", CASES)
def test_check_allows_the_algorithm_and_names_it(algorithm, needs):
    needs("torch")
    import torch

    (spec, arrays), kernels = CASES[algorithm], {}
    exec(KERNELS, kernels)
    tensors = [torch.tensor(x, requires_grad=True) for x in arrays.values()]
    rows = xgrad.check(kernels[spec.name], *tensors, reference=spec.function).results
    assert set(rows["verdict"]) == {"agree"}
    assert set(rows["algorithms"]) == {algorithm}


@pytest.mark.parametrize("algorithm", CASES)
def test_compare_allows_the_algorithm_and_names_it(algorithm, needs, write):
    needs("torch")
    spec, arrays = CASES[algorithm]
    impl = f"mine={write('kernels.py', KERNELS)}:{spec.name}"
    run = xgrad.compare(spec, backend="torch", impl=impl, dtype="float32", inputs=arrays)
    rows = run.results[run.results["backend"] == "mine"]
    assert set(rows["verdict"]) == {"agree"}
    assert set(rows["algorithms"]) == {algorithm}


# In the specs below, a spelling adds another number than its spec, so that its use shows.
def _plus_2(x, *, fits=True):
    xgrad.require(fits, "it does not apply")
    return x + 2


def _plus(number, x, **options):
    return x + number


@xgrad.spec(inputs={"x": "n"}, spellings=[_plus_2, functools.partial(_plus, 3)])
def inner(x, *, fits=True):
    return x + 1


def _through_inner(x):
    return inner(x) + 20


@xgrad.spec(inputs={"x": "n"}, spellings=[_through_inner])
def outer(x):
    return inner(x) + 10


def algorithms(function):
    """Return the names of each algorithm, the written one first, and its outputs at zero."""
    program = trace(function, {"x": np.zeros(1)})
    return [
        (*names, *(y.item() for y in one.run([np.zeros(1)], compute)))
        for names, one in [((), program), *program.algorithms]
    ]


def test_a_called_spec_brings_its_spellings_to_any_depth():
    assert algorithms(lambda x: -outer(x)) == [
        (-11,),
        ("plus_2", -12),
        ("plus", -13),
        ("through_inner", -21),
        ("through_inner", "plus_2", -22),
        ("through_inner", "plus", -23),
    ]


def test_more_calls_make_no_more_algorithms():
    found = algorithms(lambda x: inner(inner(inner(x, fits=False))))
    assert [one[-1] for one in found] == [3, 3 + 2 + 2, 1 + 3 + 3]


def test_a_spelling_replaces_the_output_and_not_an_argument_that_is_returned():
    same = xgrad.spec(inputs={"x": "n"}, spellings=[_plus_2])(lambda x: x)
    assert algorithms(lambda x: (same(x), x)) == [(0, 0), ("plus_2", 2, 0)]


def test_a_spelling_may_call_its_own_spec():
    @xgrad.spec(inputs={"x": "n"}, spellings=[lambda x: 2 * halved(x / 2)])
    def halved(x):
        return x + 1

    assert algorithms(halved) == [(1,), ("lambda", 2)]


def test_a_spec_and_its_spelling_may_write_in_place_and_into_new_arrays():
    class Pair(NamedTuple):
        first: np.ndarray
        second: np.ndarray

    def written(x, step=1):
        x += step
        result = np.zeros(1)
        result[0] = x[0]
        return Pair(result, -result)

    spec = xgrad.spec(inputs={"x": "n"}, spellings=[lambda x, step: written(x, 5)])(written)
    assert algorithms(lambda x: (spec(x).second, x)) == [(-1, 1), ("lambda", -5, 1)]


def test_a_spelling_of_another_shape_is_refused():
    spec = xgrad.spec(inputs={"x": "n"}, spellings=[lambda x: x[None]])(lambda x: x)
    with pytest.raises(xgrad.UsageError, match="the spelling lambda gives outputs of other shapes"):
        algorithms(spec)

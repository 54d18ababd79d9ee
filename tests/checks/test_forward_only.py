"""Functions with no backward pass."""

import math

import numpy as np
import pytest

import xgrad
from xgrad.testing import assert_check

torch = pytest.importorskip("torch")
X = np.random.RandomState(0).standard_normal((4, 8)).astype(np.float32)


def verdicts(run):
    return dict(zip(run.results["tensor"], run.results["verdict"], strict=True))


def tanh_whose_backward(backward):
    methods = {"forward": staticmethod(lambda ctx, x: x.tanh()), "backward": staticmethod(backward)}
    return type("Tanh", (torch.autograd.Function,), methods).apply


def raising(error):
    def backward(ctx, g):
        raise error

    return backward


@pytest.mark.parametrize(
    ("fn", "x", "verdict"),
    [
        (np.tanh, X, "unsupported"),
        (tanh_whose_backward(raising(NotImplementedError())), torch.tensor(X), "unsupported"),
        (tanh_whose_backward(lambda ctx, g: g * (g > 0).abs()), torch.tensor(X), "error"),
        (tanh_whose_backward(raising(MemoryError())), torch.tensor(X), "error"),
        (lambda x: x.detach().tanh(), torch.tensor(X), "mismatch"),
    ],
)
def test_it_is_ok_only_if_no_derivative_is_asked_for(fn, x, verdict):
    run = xgrad.check(fn, x, reference=np.tanh)
    assert (run.ok, run.results["verdict"].tolist()) == (False, ["agree", verdict])
    with pytest.raises(AssertionError, match='derivative="none"'):
        assert_check(fn, x, reference=np.tanh)
    assert verdicts(assert_check(fn, x, reference=np.tanh, derivative="none")) == {
        "output": "agree"
    }


@pytest.mark.parametrize("reference", [np.tanh, torch.tanh, np.vectorize(math.tanh)])
def test_a_wrong_output_fails_against_every_kind_of_reference(reference):
    for factor in (1, 1.001):
        run = xgrad.check(
            lambda x, k=factor: k * x.tanh(),
            torch.tensor(X),
            reference=reference,
            derivative="none",
        )
        assert verdicts(run) == {"output": "agree" if factor == 1 else "mismatch"}


def test_an_overwritten_input_is_still_found():
    run = xgrad.check(torch.tanh_, torch.tensor(X), reference=np.tanh, derivative="none")
    assert "overwrites" in run.results["message"][0]


def test_without_a_reference_there_is_nothing_to_judge():
    with pytest.raises(xgrad.UsageError, match="only a reference"):
        xgrad.check(torch.tanh, torch.tensor(X), derivative="none")


@pytest.mark.parametrize("options", [{}, {"derivative": "none"}])
def test_integer_inputs_alone(options):
    table, rates = torch.tensor(X), 100.0 ** -np.linspace(0, 1, 8)

    def embed(ids, positions, scale=1):
        return table[ids] + torch.sin(scale * positions[:, None] * torch.tensor(rates).float())

    def reference(ids, positions):
        return X.astype(np.float64)[ids] + np.sin(positions[:, None] * rates)

    inputs = torch.arange(300) % 4, torch.arange(300)
    assert xgrad.check(embed, *inputs, reference=reference, **options).ok
    assert not xgrad.check(lambda *a: embed(*a, 1.001), *inputs, reference=reference, **options).ok


def test_integer_inputs_alone_against_a_framework_reference():
    table, ids = torch.tensor(X), torch.tensor([2, 0, 1])
    reference = lambda i: torch.nn.functional.embedding(i, table)  # noqa: E731
    assert xgrad.check(lambda i: table[i], ids, reference=reference).ok
    assert not xgrad.check(lambda i: table[i + 1], ids, reference=reference).ok


@pytest.mark.filterwarnings("ignore:flex_attention called without")
def test_flex_attention_on_the_cpu():
    from torch.nn.attention.flex_attention import flex_attention

    inputs = torch.randn(3, 1, 2, 16, 16, generator=torch.Generator().manual_seed(0))
    reference = torch.nn.functional.scaled_dot_product_attention
    assert xgrad.check(flex_attention, *inputs, reference=reference, derivative="none").ok
    run = xgrad.check(flex_attention, *inputs, reference=reference)
    assert (run.ok, 'derivative="none"' in repr(run)) == (False, True)


def test_jax_kernels_with_no_vjp():
    jax = pytest.importorskip("jax")
    from jax.experimental import pallas

    shape = jax.ShapeDtypeStruct(X.shape, X.dtype)

    def kernel(source, target):
        target[...] = jax.numpy.tanh(source[...])

    kernels = [
        lambda x: jax.pure_callback(np.tanh, shape, x),
        pallas.pallas_call(kernel, out_shape=shape, interpret=True),
    ]
    for fn in kernels:
        x = jax.numpy.asarray(X)
        assert xgrad.check(fn, x, reference=jax.numpy.tanh, derivative="none").ok
        run = xgrad.check(fn, x, reference=np.tanh)
        assert (run.ok, 'derivative="none"' in repr(run)) == (False, True)


def test_tensorflow_lacking_a_kernel_for_a_mask_is_an_error():
    tf = pytest.importorskip("tensorflow")

    @tf.custom_gradient
    def relu(x):
        return tf.nn.relu(x), lambda g: g * tf.cast(tf.abs(x > 0), g.dtype)

    run = xgrad.check(relu, tf.constant(X), reference=lambda x: np.maximum(x, 0))
    assert run.results["verdict"].tolist() == ["agree", "error"]

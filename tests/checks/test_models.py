"""Whole models and ports, in the frameworks that share this process."""

import jax
import jax.numpy as jnp
import keras
import numpy as np
import pytest
import tensorflow as tf
import torch

import xgrad

X = np.random.RandomState(0).standard_normal((6, 4)).astype("f")


def failing(run):
    gradients = run.results[run.results["tensor"] != "output"]
    assert set(gradients["verdict"]) <= {"agree", "mismatch"}, str(run)
    return set(gradients.query("verdict == 'mismatch'")["tensor"])


class Leaky(torch.nn.Module):
    def __init__(self, factor):
        super().__init__()
        self.factor = factor

    def forward(self, x):
        return x.detach() + (x - x.detach()) * self.factor


@pytest.mark.parametrize(("factor", "wrong"), [(1, set()), (1.01, {"grad:0.weight", "grad:input"})])
def test_a_module_is_checked_by_name_and_left_as_it_was(factor, wrong):
    torch.manual_seed(0)
    nn = torch.nn
    layers = nn.Linear(4, 5, False), Leaky(factor), nn.BatchNorm1d(5), nn.ReLU(), nn.Dropout(0.2)
    model = nn.Sequential(*layers, nn.Linear(5, 2))
    before = {k: v.clone() for k, v in model.state_dict().items()}
    run = xgrad.check(model, torch.tensor(X), loss=lambda y: y.square().mean(), burn_in=3)
    assert failing(run) == wrong
    assert {f"grad:{name}" for name, _ in model.named_parameters()} < set(run.results["tensor"])
    assert all(torch.equal(before[k], v) for k, v in model.state_dict().items())
    assert all(p.grad is None for p in model.parameters())


def test_the_number_of_calls_does_not_grow_with_the_weights():
    def calls(width):
        model, count = torch.nn.Linear(4, width).double(), []
        model.register_forward_hook(lambda *_: count.append(1))
        assert xgrad.check(model, torch.tensor(X).double()).ok
        return len(count)

    assert calls(2000) <= calls(3) < 100


def test_a_burn_in_shows_a_fault_that_zero_weights_hide():
    def fn(weight, x):
        return x @ (weight + 0.5 * weight.detach() ** 2)

    inputs = torch.zeros(4, 3), torch.tensor(X)
    assert xgrad.check(fn, *inputs, loss="l2").ok
    assert failing(xgrad.check(fn, *inputs, loss="l2", burn_in=5, rate=0.1)) == {"grad:weight"}


@pytest.mark.parametrize(("factor", "wrong"), [(1.0, 0), (1.01, 3)])
@pytest.mark.sweep
def test_a_keras_model_is_checked_in_training(factor, wrong):
    class Leak(keras.Layer):
        def call(self, x):
            return tf.stop_gradient(x) + (x - tf.stop_gradient(x)) * factor

    keras.utils.set_random_seed(0)
    layers = keras.layers
    stack = layers.Dense(5, "tanh"), Leak(), layers.BatchNormalization(), layers.Dropout(0.2)
    model = keras.Sequential([keras.Input((4,)), *stack, layers.Dense(2, name="head")])
    before = [np.array(v) for v in model.variables]
    run = xgrad.check(model, tf.constant(X), kwargs={"training": True})
    assert len(failing(run)) == wrong
    assert run.results["tensor"].str.endswith("head/kernel").any()
    assert all(np.array_equal(a, b) for a, b in zip(before, model.variables, strict=True))


def test_a_keras_model_is_differenced_in_float64():
    model = keras.Sequential([keras.Input((4,)), keras.layers.Dense(3, "relu")])
    run = xgrad.check(model, tf.constant(X))
    assert failing(run) == set()
    assert "function run in float64" in " ".join(str(run).split())


@pytest.mark.parametrize("seed", [None, 3])
def test_tensorflows_dropout_is_replayed_and_its_stream_kept(seed):
    def draw(check):
        tf.random.set_seed(seed)
        tf.random.normal(())
        if check:
            assert xgrad.check(lambda x: tf.nn.dropout(x, 0.5), tf.Variable(X)).ok
        return float(tf.random.normal(()))

    assert (draw(True) == draw(False)) == (seed is not None)
    assert draw(True) == draw(True) if seed else draw(True) != draw(True)


def network(params, x, key):
    hidden = jnp.tanh(x @ params["dense"]["kernel"])
    return hidden * jax.random.bernoulli(key, 0.8, hidden.shape) + params["dense"]["bias"]


def test_a_jax_parameter_tree_is_checked_without_turning_float64_on():
    params = {"dense": {"kernel": jnp.array(X.T), "bias": jnp.zeros(6)}}
    run = xgrad.check(network, params, jnp.array(X), jax.random.key(0), loss="l2", burn_in=2)
    assert failing(run) == set()
    assert "grad:params.dense.kernel" in set(run.results["tensor"])
    assert jnp.zeros(1, float).dtype == jnp.float32


@pytest.mark.parametrize(("approximate", "ok"), [(False, True), (True, False)])
def test_a_jax_port_is_checked_against_its_pytorch_original(approximate, ok):
    def original(x, weight):
        return torch.nn.functional.gelu(x @ weight).softmax(-1)

    def port(x, weight):
        return jax.nn.softmax(jax.nn.gelu(x @ weight, approximate))

    assert xgrad.check(port, jnp.array(X), jnp.array(X.T), reference=original).ok == ok


def test_a_pytorch_port_is_checked_against_jax_and_tensorflow():
    for original in (jax.nn.softmax, tf.nn.softmax):
        assert xgrad.check(lambda x: x.softmax(-1), torch.tensor(X).double(), reference=original).ok
        assert not xgrad.check(lambda x: x.softmax(0), torch.tensor(X), reference=original).ok


@pytest.mark.parametrize(("factor", "wrong"), [(1, set()), (2, {"grad:w"})])
def test_a_numpy_function_brings_its_backward(factor, wrong):
    def product(x, w):
        return x @ w, lambda g: (g @ w.T, factor * x.T @ g)

    assert failing(xgrad.check(product, X, X.T, reference=np.matmul)) == wrong
    assert failing(xgrad.check(product, X, X.T)) == wrong


def test_a_numpy_reference_is_not_run_on_tensors_that_numpy_would_convert():
    def reference(x):
        return np.tanh(x), 2 * x

    assert xgrad.check(lambda x: (tf.tanh(x), 2 * x), tf.constant(X), reference=reference).ok

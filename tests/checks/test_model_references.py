"""Models as references."""

import copy

import pytest
import torch
from torch import nn

import xgrad


def failing(run):
    assert set(run.results["verdict"]) <= {"agree", "mismatch"}, str(run)
    return set(run.results.query("verdict == 'mismatch'")["tensor"])


class Norm(nn.Module):
    def __init__(self, momentum=0.1, unbiased=True):
        super().__init__()
        self.momentum, self.unbiased = momentum, unbiased
        self.gain, self.shift = nn.Parameter(torch.ones(4)), nn.Parameter(torch.zeros(4))
        self.register_buffer("mean", torch.zeros(4))
        self.register_buffer("var", torch.ones(4))

    def forward(self, x):
        self.mean = self.mean.lerp(x.detach().mean(0), self.momentum)
        self.var.lerp_(x.detach().var(0, unbiased=self.unbiased), self.momentum)
        return (x - x.mean(0)) / (x.var(0, unbiased=False) + 1e-5).sqrt() * self.gain + self.shift


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_a_module_is_the_reference_of_a_function_and_is_left_as_it_was(dtype):
    module, x = nn.BatchNorm1d(4).to(dtype), torch.randn(8, 4)
    before = copy.deepcopy(module.state_dict())

    def norm(x, unbiased=False):
        return (x - x.mean(0)) / (x.var(0, unbiased=unbiased) + 1e-5).sqrt()

    assert not failing(xgrad.check(norm, x, reference=module))
    assert failing(xgrad.check(lambda x: norm(x, True), x, reference=module))
    assert all(torch.equal(before[k], v) for k, v in module.state_dict().items())
    assert all(p.grad is None for p in module.parameters())


@pytest.mark.parametrize(
    ("options", "wrong"),
    [
        ({}, set()),
        ({"momentum": 0.9}, {"output:mean", "output:var"}),
        ({"unbiased": False}, {"output:var"}),
    ],
)
def test_running_statistics_are_judged(options, wrong):
    run = xgrad.check(Norm(**options), torch.randn(8, 4), reference=nn.BatchNorm1d(4))
    assert failing(run) == wrong
    assert "sampled" not in str(run)


def test_weights_must_be_equal_after_rounding():
    original = nn.Sequential(nn.Linear(4, 3), nn.BatchNorm1d(3)).eval()
    port, x = copy.deepcopy(original).bfloat16(), torch.randn(8, 4).bfloat16()
    assert xgrad.check(port, x, reference=original, loss=lambda y: y.square().sum()).ok
    with pytest.raises(xgrad.UsageError, match=r"weight has other values.*load the same weights"):
        xgrad.check(nn.Linear(4, 3), x.float(), reference=nn.Linear(4, 3))
    twin, bare = nn.Linear(4, 3), nn.Linear(4, 3, bias=False)
    bare.weight = twin.weight
    with pytest.raises(xgrad.UsageError, match="no parameter for bias"):
        xgrad.check(twin, x.float(), reference=bare)


@pytest.mark.parametrize(("momentum", "wrong"), [(0.9, 0), (0.8, 2)])
def test_a_keras_layer_is_a_reference(needs, momentum, wrong):
    needs("tensorflow")
    import keras
    import tensorflow as tf

    layers = [keras.layers.BatchNormalization(momentum=m) for m in (momentum, 0.9)]
    for layer in layers:
        layer.build((None, 4))
    x = tf.constant(torch.randn(8, 4).numpy())
    run = xgrad.check(layers[0], x, reference=layers[1], kwargs={"training": True})
    assert len(failing(run)) == wrong

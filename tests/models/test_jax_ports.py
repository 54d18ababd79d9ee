"""A PyTorch model against JAX ports of it."""

import functools

import numpy as np
import pytest

import xgrad

# Each mistake in the second block, the layer that answers for it, and words of its cause.
MISTAKES = {
    "tanh": ("blocks.1.act", "the tanh approximation"),
    "epsilon": ("blocks.1.norm", "an epsilon of 1e-05"),
    "unbiased": ("blocks.1.norm", "divides by n - 1"),
    "transposed attention.out": ("blocks.1.attention.out", "takes weight transposed"),
    "no bias in down": ("blocks.1.down", "leaves out the bias"),
    "rotary layout": ("blocks.1.attention", "the other rotary layout"),
    "scale": ("blocks.1.attention", "1 / sqrt(32) in the place of 1 / sqrt(8)"),
    "no mask": ("blocks.1.attention", "leaves out the mask"),
    "no norm": ("blocks.1.norm", "leaves this step out"),
    "parallel": ("blocks.1", "the port gives it the output of blocks.0"),
    "too large": ("blocks.1.down", "multiplies it by 1.05"),
}


def compared(transformer, port, **options):
    return xgrad.compare_models(transformer.model, port, transformer.ids, **options)


def test_a_right_port_passes_in_every_layer_and_gradient(transformer):
    run = compared(transformer, transformer.port())
    assert (run.ok, run.first_divergence) == (True, None)
    assert set(run.results["verdict"]) == {"agree"}
    names = [name for name, _ in transformer.model.named_parameters()]
    assert {f"grad:{name}" for name in names} <= set(run.results["tensor"])
    assert list(run.layers["layer"])[:3] == ["words", "blocks.0.norm", "blocks.0.attention.q"]


@pytest.mark.parametrize("mistake", MISTAKES)
def test_a_mistake_is_located_and_explained_and_nothing_else_fails(
    transformer, wrong_layers, mistake
):
    run, (layer, words) = (
        compared(transformer, transformer.port({1: [mistake]}), derivative="none"),
        MISTAKES[mistake],
    )
    assert (run.ok, run.first_divergence) == (False, layer)
    assert list(wrong_layers(run)) == [layer]
    assert words in wrong_layers(run)[layer]


def test_later_mistakes_are_listed_after_the_first(transformer, wrong_layers):
    mistakes = {0: ["transposed attention.q", "tanh"], 1: ["epsilon", "no bias in down"]}
    run = compared(transformer, transformer.port(mistakes), derivative="none")
    layers = ["blocks.0.attention.q", "blocks.0.act", "blocks.1.norm", "blocks.1.down"]
    assert list(wrong_layers(run)) == layers


def test_a_wrong_backward_is_located_also_beside_a_wrong_forward(transformer, wrong_layers):
    run = compared(transformer, transformer.port({0: ["stopped"]}))
    assert run.first_divergence == "blocks.0.norm"
    assert "as a constant" in wrong_layers(run)["blocks.0.norm"]
    run = compared(transformer, transformer.port({0: ["stopped"], 1: ["tanh"]}))
    assert list(wrong_layers(run)) == ["blocks.1.act", "blocks.0.norm"]


def test_a_fused_projection_is_a_right_port(transformer):
    run = compared(transformer, transformer.port({0: ["fused"], 1: ["fused"]}))
    assert set(run.results["verdict"]) <= {"agree", "unsupported"}
    assert set(run.layers["verdict"]) == {"agree"}


@pytest.mark.sweep
def test_a_bfloat16_port_passes_and_says_what_it_cannot_see(transformer):
    run = compared(transformer, transformer.port(dtype="bfloat16"))
    assert run.ok
    assert set(run.results["dtype"]) == {"bfloat16"}
    assert "could not have seen" in " ".join(str(run).split())
    for mistake in ("rotary layout", "scale", "no bias in down", "parallel", "stopped"):
        run = compared(transformer, transformer.port({1: [mistake]}, "bfloat16"))
        assert run.first_divergence == MISTAKES.get(mistake, ["blocks.1.norm"])[0]


def stacked_port(transformer, wrong=()):
    import jax

    weights = transformer.weights()
    blocks = [transformer.of_block(weights, k) for k in range(2)]
    stacked = jax.tree.map(lambda *xs: np.stack(xs), *blocks)
    step = jax.checkpoint(lambda x, p: (transformer.block(p, x, wrong), None))

    @jax.jit
    def port(ids):
        x, _ = jax.lax.scan(step, weights["words.weight"][ids], stacked)
        return x @ weights["head.weight"].T + weights["head.bias"]

    return port


def test_jit_scan_and_checkpoint_hide_no_layer(transformer, wrong_layers):
    run = compared(transformer, stacked_port(transformer))
    assert set(run.results["verdict"]) == {"agree"}
    assert {"grad:blocks.1.up.weight", "output:as it runs"} <= set(run.results["tensor"])
    assert "compiler hides" in " ".join(str(run).split())
    run = compared(transformer, stacked_port(transformer, ["tanh"]), derivative="none")
    assert list(wrong_layers(run)) == ["blocks.0.act", "blocks.1.act"]


@pytest.mark.parametrize(("slope", "layer"), [(1.0, None), (1.02, "1")])
def test_a_custom_derivative_is_the_one_that_is_judged(needs, slope, layer):
    needs("torch", "jax")
    import jax
    import torch

    torch.manual_seed(0)
    model = torch.nn.Sequential(torch.nn.Linear(8, 16), torch.nn.Tanh(), torch.nn.Linear(16, 4))
    w0, b0, w1, b1 = (p.detach().numpy() for p in model.parameters())
    tanh = jax.custom_vjp(jax.lax.tanh)
    tanh.defvjp(lambda x: (tanh(x), tanh(x)), lambda y, g: (slope * g * (1 - y * y),))
    port = lambda x: tanh(x @ w0.T + b0) @ w1.T + b1  # noqa: E731
    assert xgrad.compare_models(model, port, torch.randn(6, 8)).first_divergence == layer


def flax_port(model, *, padding=1, momentum=0.9, training=False):
    from flax import linen

    class Net(linen.Module):
        @linen.compact
        def __call__(self, x):
            norm = functools.partial(linen.BatchNorm, not training, momentum=momentum)
            x = linen.relu(norm(name="bn1")(linen.Conv(8, (3, 3), name="conv1")(x)))
            x = linen.max_pool(x, (2, 2), (2, 2))
            x = linen.Conv(12, (3, 3), 2, padding, name="conv2")(x)
            x = linen.relu(norm(name="bn2")(x))
            return linen.Dense(5, name="dense")(x.reshape(len(x), -1))

    own = {name: x.numpy().copy() for name, x in model.state_dict().items()}
    kernel = own["dense.weight"].reshape(5, 12, 3, 4).transpose(2, 3, 1, 0).reshape(-1, 5)
    params, statistics = {"dense": {"kernel": kernel, "bias": own["dense.bias"]}}, {}
    for k in "12":
        kernel = own[f"conv{k}.weight"].transpose(2, 3, 1, 0)
        params[f"conv{k}"] = {"kernel": kernel, "bias": own[f"conv{k}.bias"]}
        params[f"bn{k}"] = {"scale": own[f"bn{k}.weight"], "bias": own[f"bn{k}.bias"]}
        statistics[f"bn{k}"] = {name: own[f"bn{k}.running_{name}"] for name in ("mean", "var")}
    variables = {"params": params, "batch_stats": statistics}
    return functools.partial(Net().apply, variables, mutable=training and ["batch_stats"])


def test_a_flax_convnet_gets_its_channels_last(needs, convnet, wrong_layers):
    needs("jax")
    model, x = convnet
    run = xgrad.compare_models(model, flax_port(model), x)
    assert set(run.results["verdict"]) <= {"agree", "subgradient", "unsupported"}
    assert set(run.layers["verdict"]) == {"agree"}
    assert "with the channels last" in " ".join(str(run).split())
    run = xgrad.compare_models(model, flax_port(model, padding="SAME"), x, derivative="none")
    assert list(wrong_layers(run)) == ["conv2"]
    assert '"same" padding' in wrong_layers(run)["conv2"]


@pytest.mark.sweep
def test_statistics_that_a_function_returns_are_compared(needs, convnet):
    needs("jax")
    model, x = convnet
    run = xgrad.compare_models(model.train(), flax_port(model, momentum=0.99, training=True), x)
    wrong = run.results[run.results["verdict"] == "mismatch"].set_index("tensor")["explanation"]
    assert set(wrong.index) == {f"output:bn{k}.running_{s}" for k in "12" for s in ("mean", "var")}
    assert "a weight of 0.01, not 0.1" in wrong["output:bn1.running_mean"]

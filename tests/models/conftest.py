"""A small decoder in PyTorch, and a JAX port of it that makes the mistakes it is told to."""

import functools
import math

import numpy as np
import pytest

WIDTH, HEADS, TOKENS, WORDS = 32, 4, 10, 50
DEPTH = WIDTH // HEADS


def _tables():
    angles = np.arange(TOKENS)[:, None] * 100.0 ** -(np.arange(DEPTH // 2) / (DEPTH // 2))
    return np.cos(angles).astype(np.float32), np.sin(angles).astype(np.float32)


def _decoder():
    import torch
    from torch import nn

    class Attention(nn.Module):
        def __init__(self):
            super().__init__()
            self.q, self.k, self.v, self.out = (nn.Linear(WIDTH, WIDTH) for _ in range(4))
            for name, table in zip(("cos", "sin"), _tables(), strict=True):
                self.register_buffer(name, torch.tensor(table).repeat(1, 2))

        def turned(self, x):
            a, b = x.chunk(2, -1)
            return x * self.cos + torch.cat([-b, a], -1) * self.sin

        def forward(self, x):
            q, k, v = (
                f(x).unflatten(-1, (HEADS, DEPTH)).transpose(1, 2) for f in (self.q, self.k, self.v)
            )
            attend = nn.functional.scaled_dot_product_attention
            y = attend(self.turned(q), self.turned(k), v, is_causal=True)
            return self.out(y.transpose(1, 2).flatten(2))

    class Block(nn.Module):
        def __init__(self):
            super().__init__()
            self.norm, self.attention = nn.LayerNorm(WIDTH, 1e-6), Attention()
            self.up, self.act = nn.Linear(WIDTH, 2 * WIDTH), nn.GELU()
            self.down = nn.Linear(2 * WIDTH, WIDTH)

        def forward(self, x):
            x = x + self.attention(self.norm(x))
            return x + self.down(self.act(self.up(x)))

    class Decoder(nn.Module):
        def __init__(self):
            super().__init__()
            self.words, self.head = nn.Embedding(WORDS, WIDTH), nn.Linear(WIDTH, WORDS)
            self.blocks = nn.Sequential(Block(), Block())

        def forward(self, ids):
            return self.head(self.blocks(self.words(ids)))

    torch.manual_seed(0)
    model = Decoder().eval()
    with torch.no_grad():
        for name, p in model.named_parameters():
            p.normal_(float("norm.weight" in name), 0.2)
    return model


def _block(p, x, wrong):
    import jax
    from jax import numpy as jnp

    def dense(name, x):
        weight = p[f"{name}.weight"]
        y = x @ (weight if f"transposed {name}" in wrong else weight.T)
        return y if f"no bias in {name}" in wrong else y + p[f"{name}.bias"]

    def turned(x):
        cos, sin = (table[:, None] for table in _tables())
        if "rotary layout" in wrong:
            a, b = x[..., ::2], x[..., 1::2]
            return jnp.stack([a * cos - b * sin, b * cos + a * sin], -1).reshape(x.shape)
        a, b = jnp.split(x, 2, -1)
        return jnp.concatenate([a * cos - b * sin, b * cos + a * sin], -1)

    wide = x.astype(jnp.float32)
    variance = wide.var(-1, keepdims=True, ddof=int("unbiased" in wrong))
    variance = jax.lax.stop_gradient(variance) if "stopped" in wrong else variance
    y = (wide - wide.mean(-1, keepdims=True)) * jax.lax.rsqrt(
        variance + (1e-5 if "epsilon" in wrong else 1e-6)
    )
    y = x if "no norm" in wrong else (y * p["norm.weight"] + p["norm.bias"]).astype(x.dtype)
    if "fused" in wrong:
        weight, bias = (
            jnp.concatenate([p[f"attention.{name}.{kind}"] for name in "qkv"])
            for kind in ("weight", "bias")
        )
        q, k, v = jnp.split(y @ weight.T + bias, 3, -1)
    else:
        q, k, v = (dense(f"attention.{name}", y) for name in "qkv")
    q, k, v = (t.reshape(-1, TOKENS, HEADS, DEPTH) for t in (q, k, v))
    scale = 1 / math.sqrt(WIDTH if "scale" in wrong else DEPTH)
    scores = jnp.einsum("bqhd,bkhd->bhqk", turned(q), turned(k)) * scale
    scores = scores if "no mask" in wrong else jnp.where(np.tri(TOKENS, dtype=bool), scores, -1e9)
    y = jnp.einsum("bhqk,bkhd->bqhd", jax.nn.softmax(scores).astype(x.dtype), v).reshape(x.shape)
    before, x = x, x + dense("attention.out", y)
    y = dense("up", before if "parallel" in wrong else x).astype(jnp.float32)
    y = jax.nn.gelu(y, approximate="tanh" in wrong).astype(x.dtype)
    return x + dense("down", y) * (1.05 if "too large" in wrong else 1)


class Transformer:
    def __init__(self):
        import torch

        self.model = _decoder()
        self.ids = torch.randint(WORDS, (2, TOKENS), generator=torch.Generator().manual_seed(0))

    def weights(self, dtype="float32"):
        from jax import numpy as jnp

        return {k: jnp.asarray(x.detach().numpy(), dtype) for k, x in self.model.named_parameters()}

    @staticmethod
    def of_block(weights, k):
        start = f"blocks.{k}."
        return {name.removeprefix(start): x for name, x in weights.items() if start in name}

    block = staticmethod(_block)

    def apply(self, mistakes, weights, ids):
        x = weights["words.weight"][ids]
        for k in range(2):
            x = _block(self.of_block(weights, k), x, mistakes.get(k, ()))
        return x @ weights["head.weight"].T + weights["head.bias"]

    def port(self, mistakes=None, dtype="float32"):
        """``mistakes`` has a list for each block's number."""
        return functools.partial(self.apply, mistakes or {}, self.weights(dtype))


@pytest.fixture(scope="module")
def transformer(needs):
    needs("torch", "jax")
    return Transformer()


@pytest.fixture
def convnet(needs):
    """A convnet in evaluation mode, and its input."""
    needs("torch")
    import torch
    from torch import nn

    torch.manual_seed(0)
    layers = {
        "conv1": nn.Conv2d(3, 8, 3, padding=1),
        "bn1": nn.BatchNorm2d(8),
        "relu1": nn.ReLU(inplace=True),
        "pool": nn.MaxPool2d(2),
        "conv2": nn.Conv2d(8, 12, 3, 2, 1),
        "bn2": nn.BatchNorm2d(12),
        "relu2": nn.ReLU(),
        "flatten": nn.Flatten(),
        "dense": nn.Linear(12 * 3 * 4, 5),
    }
    model = nn.Sequential()
    for name, layer in layers.items():
        model.add_module(name, layer)
    with torch.no_grad():
        for norm in (model.bn1, model.bn2):
            for x in (norm.weight, norm.running_var):
                x.uniform_(0.5, 1.5)
            for x in (norm.bias, norm.running_mean):
                x.normal_(0, 0.2)
    return model.eval(), torch.randn(4, 3, 12, 16)


@pytest.fixture(scope="session")
def wrong_layers():
    """Return each failing layer with its cause, in order."""

    def wrong_layers(run):
        rows = run.results[run.results["verdict"] == "mismatch"]
        return dict(zip(rows["layer"], rows["explanation"], strict=True))

    return wrong_layers

"""A reference in TensorFlow is captured op by op, and judges as sharply as one in NumPy."""

import numpy as np
import pytest

import xgrad

IDS = np.array([3, 0, 3, 5, 1, 2])


def image(tf, x):
    return tf.reshape(x, (1, 6, 4, 4))


def kernel(tf, x, *shape):
    return tf.reshape(tf.reshape(x, [-1])[: np.prod(shape)], shape)


def halved_slope(tf, x):
    return tf.custom_gradient(lambda x: (tf.round(x), lambda g: g / 2))(3 * x) * x


def branching(tf, x):
    (x,) = tf.while_loop(lambda x: tf.reduce_max(abs(x)) > 0.3, lambda x: [tf.sin(x) / 2], [x])
    return tf.exp(x) if tf.reduce_sum(x) > 0 else tf.cos(x)


FUNCTIONS = {
    "activations": lambda tf, x: tf.nn.gelu(x) + tf.nn.silu(x) * tf.nn.selu(x) + tf.nn.relu6(x),
    "slices": lambda tf, x: (
        tf.concat(tf.split(x, [3, 13], 1)[::-1], 1)[::-2, None, ..., 1:] * x[0, 1]
    ),
    "moves": lambda tf, x: tf.pad(tf.gather(tf.roll(x, 1, 1), IDS), [[0, 0], [1, 2]], "REFLECT"),
    "masks": lambda tf, x: tf.where((x > 0) & (x < 1), x, tf.cast(x > 1, x.dtype) * tf.tanh(x)),
    "products": lambda tf, x: tf.einsum("ij,jk->ki", tf.matmul(x, x, transpose_b=True), x),
    "scan": lambda tf, x: tf.cumsum(x, 1, exclusive=True, reverse=True),
    "control flow": branching,
    "held": lambda tf, x: x * tf.reduce_sum(tf.stop_gradient(x), -1, keepdims=True),
    "own backward": halved_slope,
    "never met": lambda tf, x: tf.math.lgamma(tf.cast(x * x + 3, "float32")),
    "convolution": lambda tf, x: tf.nn.conv2d(image(tf, x), kernel(tf, x, 3, 2, 4, 2), 2, "SAME"),
    "max pooling": lambda tf, x: tf.nn.max_pool2d(image(tf, x), (3, 2), 2, "SAME"),
    "average pooling": lambda tf, x: tf.nn.avg_pool2d(image(tf, x), 3, 1, "SAME"),
    "resizing": lambda tf, x: tf.image.resize(image(tf, x), (12, 8)),
    "loss": lambda tf, x: tf.nn.sparse_softmax_cross_entropy_with_logits(IDS, x),
    "selection": lambda tf, x: tf.math.top_k(x, 3).values,
    "dropout": lambda tf, x: tf.nn.experimental.stateless_dropout(x, 0.3, [1, 2]),
    "tf.function": lambda tf, x: tf.function(lambda x: x * tf.nn.softmax(x))(x),
}

# Each with the shape of its input.
LAYERS = {
    "conv1d": (
        lambda L: [L.Conv1D(3, 2, padding="causal", dilation_rate=2), L.AveragePooling1D(2)],
        (2, 6, 3),
    ),
    "convnet": (
        lambda L: [
            L.Conv2D(4, 3),
            L.BatchNormalization(),
            L.ReLU(),
            L.MaxPooling2D(),
            L.Flatten(),
            L.Dense(3),
        ],
        (2, 6, 6, 2),
    ),
    "depthwise": (lambda L: [L.DepthwiseConv2D(2), L.Conv2DTranspose(2, 2, 2)], (2, 4, 4, 3)),
    "grouped": (lambda L: [L.Conv2D(4, 2, groups=2), L.GlobalAveragePooling2D()], (2, 4, 4, 4)),
    "lstm": (lambda L: [L.LSTM(3, return_sequences=True), L.Dropout(0.5)], (2, 3, 4)),
    "gru": (lambda L: [L.Bidirectional(L.GRU(3))], (2, 3, 4)),
}
SLOW = ("grouped", "gru")


@pytest.fixture(scope="module")
def tf(needs):
    needs("tensorflow")
    import tensorflow

    return tensorflow


@pytest.fixture
def keras(tf):
    import keras

    keras.utils.set_random_seed(0)
    return keras


@pytest.fixture
def unexplained(monkeypatch):
    monkeypatch.setattr("xgrad._checks.explanations._MOST_TENSORS", 0)


def normal(tf, *shape, dtype="float32"):
    return tf.cast(np.random.default_rng(0).normal(size=shape), dtype)


def verdicts(run):
    return run.results["verdict"].tolist()


def assert_passes_op_by_op(run):
    assert set(verdicts(run)) <= {"agree", "subgradient"}, str(run)
    assert "sampled" not in str(run)


@pytest.mark.usefixtures("unexplained")
@pytest.mark.parametrize("dtype", ["float32", pytest.param("bfloat16", marks=pytest.mark.sweep)])
@pytest.mark.parametrize("name", FUNCTIONS)
def test_it_passes_against_itself_and_fails_when_a_little_too_large(tf, name, dtype):
    def function(x):
        return FUNCTIONS[name](tf, x)

    x, factor = normal(tf, 6, 16, dtype=dtype), 1.1 if dtype == "bfloat16" else 1.001
    options = {"reference": function, "reference_backend": "tensorflow"}
    assert_passes_op_by_op(xgrad.check(function, x, **options))
    assert verdicts(xgrad.check(lambda x: factor * function(x), x, **options)) == ["mismatch"] * 2


@pytest.mark.parametrize(
    "name", [pytest.param(k, marks=pytest.mark.sweep) if k in SLOW else k for k in LAYERS]
)
def test_a_keras_model_passes_against_itself(tf, keras, name):
    layers, shape = LAYERS[name]
    model = keras.Sequential([keras.Input(shape[1:]), *layers(keras.layers)])
    options = {"kwargs": {"training": name == "convnet"}, "reference": model}
    assert_passes_op_by_op(xgrad.check(model, normal(tf, *shape), **options))


@pytest.mark.parametrize(
    "policy", ["float32", pytest.param("mixed_bfloat16", marks=pytest.mark.sweep)]
)
def test_a_subclassed_transformer_passes_against_itself(tf, keras, policy):
    class Block(keras.Model):
        def __init__(self):
            super().__init__()
            self.embedding = keras.layers.Embedding(6, 8, mask_zero=True, dtype=policy)
            self.attention = keras.layers.MultiHeadAttention(2, 4, dtype=policy)
            self.norm = keras.layers.LayerNormalization(dtype=policy)

        def call(self, ids):
            x = self.embedding(ids)
            return self.norm(x + self.attention(x, x, use_causal_mask=True))

    model, ids = Block(), tf.constant(IDS.reshape(2, 3))
    model(ids)
    assert_passes_op_by_op(xgrad.check(model, ids, reference=model))


def test_another_epsilon_is_explained(tf, keras):
    layers = [keras.layers.LayerNormalization(epsilon=eps) for eps in (1e-5, 1e-3)]
    for layer in layers:
        layer.build((None, 16))
    run = xgrad.check(layers[0], normal(tf, 6, 16), reference=layers[1])
    assert not run.ok
    assert "epsilon of 1e-05 where the formula has 0.001" in " ".join(str(run).split())


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_a_python_number_is_not_blamed_for_its_rounding(tf, dtype):
    def gelu(x):
        return tf.nn.gelu(x, approximate=True)

    x, options = normal(tf, 6, 16, dtype=dtype), {"reference_backend": "tensorflow"}
    assert_passes_op_by_op(xgrad.check(gelu, x, reference=gelu, **options))


def test_the_other_gelu_is_explained(tf, keras):
    options = {"reference": keras.ops.gelu, "reference_backend": "tensorflow"}
    assert "the other GELU" in str(xgrad.check(tf.nn.gelu, normal(tf, 6, 16), **options))


@pytest.mark.usefixtures("unexplained")
@pytest.mark.parametrize(("share", "verdict"), [(0.5, "subgradient"), (1, "mismatch")])
def test_the_shares_of_a_tie_in_a_pooling_are_judged(tf, share, verdict):
    def pooled(x):
        return tf.nn.max_pool1d(x[..., None], 16, 16, "VALID")[:, 0, 0]

    def fn(x):
        top = tf.stop_gradient(pooled(x))
        shares = tf.cast(x == top[:, None], x.dtype) * share
        return top + tf.reduce_sum((x - tf.stop_gradient(x)) * shares, -1)

    x = tf.concat([tf.fill((6, 2), 5.0), normal(tf, 6, 14)], 1)
    run = xgrad.check(fn, x, reference=pooled, reference_backend="tensorflow")
    assert verdicts(run) == ["agree", verdict]


def test_what_tensorflow_does_not_compute_itself_is_sampled(tf):
    @tf.custom_gradient
    def sine(x):
        return tf.constant(np.sin(x)), lambda g: g * np.cos(x)

    options = {"reference": lambda x: x + sine(x), "reference_backend": "tensorflow"}
    run = xgrad.check(lambda x: x + tf.sin(x), normal(tf, 6, 16), **options)
    assert run.ok
    assert "sampled" in str(run)

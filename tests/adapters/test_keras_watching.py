"""A Keras model shows its layers and its tensors, and is left as it was."""

import numpy as np
import pytest

X = np.random.default_rng(0).normal(size=(4, 6)).astype(np.float32)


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
def adapter(tf):
    from xgrad_adapters.tensorflow.adapter import TensorFlow

    return TensorFlow()


class Seen(list):
    """A watcher that keeps each tensor, with whether it is a product."""

    def __call__(self, tensor, *, product=False):
        self.append((tensor, product))

    def holds(self, wanted):
        return any(np.array_equal(tensor, wanted) for tensor, _ in self)

    def product_dtypes(self):
        return [tensor.dtype.name for tensor, product in self if product]


def network(keras, dtype=None):
    layers = keras.layers
    block = [layers.Dense(5, name="dense", dtype=dtype), layers.BatchNormalization(name="norm")]
    return keras.Sequential(
        [
            keras.Input((6,)),
            keras.Sequential(block, name="block"),
            layers.Dropout(0.5, name="drop"),
            layers.Dense(3, name="head", dtype=dtype),
        ]
    )


def values(variables):
    return [variable.numpy().tolist() for variable in variables]


@pytest.mark.parametrize("stateless", [False, True])
def test_layers_report_their_calls_nested_and_by_name(tf, keras, adapter, stateless):
    model, events, x = network(keras), [], tf.constant(X)
    expected = model(x)
    attributes = [set(vars(layer)) for layer in model._flatten_layers()]
    parameters, call = adapter.functional(model)
    with adapter.hooking_layers(model, lambda *entered: events.append(entered), events.append):
        call(parameters, x) if stateless else model(x)
    assert [one if isinstance(one, tuple) else one.shape[1] for one in events] == [
        ("", "Sequential"),
        *[("block", "Sequential"), ("block/dense", "Dense"), 5],
        *[("block/norm", "BatchNormalization"), 5, 5],
        *[("drop", "Dropout"), 5, ("head", "Dense"), 3, 3],
    ]
    assert np.array_equal(events[-1], expected)
    assert [set(vars(layer)) for layer in model._flatten_layers()] == attributes


def test_both_passes_are_shown_and_each_weight_gets_its_gradient(tf, keras, adapter):
    model, seen, x = network(keras), Seen(), tf.constant(X)
    watched = adapter.watch(lambda x: [tf.argmax(x), model(x)], [x], seen)
    assert seen.holds(model.get_layer("block")(x))
    assert seen.product_dtypes() == ["float32"] * 2
    assert (watched.is_random, watched.is_compiled, watched.state) == (False, False, [])
    assert sorted(map(str, values(watched.sources[1:]))) == sorted(map(str, values(model.weights)))

    gradients = watched.pullback({1: tf.ones((4, 3))})
    assert len(seen.product_dtypes()) == 6
    with tf.GradientTape() as tape:
        tape.watch(x)
        y = model(x)
    assert sum(g is None for g in gradients) == 2  # The moving statistics.
    for expected in tape.gradient(y, [x, *model.trainable_variables]):
        assert Seen((g, False) for g in gradients).holds(expected)
        assert seen.holds(expected)


def test_training_is_reported_and_undone(tf, keras, adapter):
    model, x = network(keras), tf.constant(X)
    before = values(model.variables)
    watched = adapter.watch(lambda x: [model(x, training=True)], [x], Seen())
    again = watched.unwatched()
    assert watched.is_random
    assert values(model.variables) == before
    assert np.array_equal(watched.outputs[0], again.outputs[0])
    model(x, training=True)
    statistics = values(model.get_layer("block").non_trainable_weights)
    assert values(watched.state) == values(again.state) == statistics


@pytest.mark.parametrize("training", [False, True])
def test_masks_that_are_drawn_count_only_if_they_are_used(tf, keras, adapter, training):
    layer, x = keras.layers.LSTM(2, dropout=0.5), tf.reshape(X, (2, 2, 6))
    layer.build(x.shape)
    watched = adapter.watch(lambda x: [layer(x, training=training)], [x], Seen())
    assert watched.is_random is training


def test_a_frozen_layer_has_no_gradients(tf, keras, adapter):
    model = network(keras)
    model.get_layer("block").trainable = False
    watched = adapter.watch(lambda x: [model(x)], [tf.constant(X)], Seen())
    gradients = watched.pullback({0: tf.ones((4, 3))})
    assert [g.shape for g in gradients if g is not None] == [X.shape, (5, 3), (3,)]


def test_a_variable_that_is_only_written_is_put_back_after_an_error(tf, adapter):
    last, count = tf.Variable(X * 0), tf.Variable(0)

    def function(x):
        last.assign(x)
        count.assign_add(1)
        raise ValueError("late")

    with pytest.raises(ValueError, match="late"):
        adapter.watch(function, [tf.constant(X)], Seen())
    assert not last.numpy().any()
    assert count.numpy() == 0


@pytest.mark.parametrize("jit_compile", [False, True])
def test_a_compiled_function_is_opened_and_then_called_compiled(tf, adapter, jit_compile):
    table, scale, eager = tf.Variable(X), tf.constant(X[0]), []

    @tf.function(jit_compile=jit_compile)
    def function(x):
        eager.append(tf.executing_eagerly())
        return [tf.gather(table, [0, 0, 2, 3]) * x * scale]

    seen = Seen()
    watched = adapter.watch(function, [tf.constant(X)], seen)
    again = watched.unwatched()
    assert watched.is_compiled
    assert eager == [True, False]
    assert seen.holds(X[[0, 0, 2, 3]])
    for one in (watched, again):
        assert values(one.sources) == [X.tolist(), X.tolist(), X[0].tolist()]
        _, gradient, constant = one.pullback({0: tf.ones_like(X)})
        assert constant is None
        np.testing.assert_array_equal(adapter.numpy(gradient)[1:], [0 * X[0], *(X[2:] * X[0])])


def test_a_convolution_that_needs_xla_is_watched(tf, keras, adapter):
    layer, x, seen = keras.layers.Conv2D(4, 2, groups=2), tf.reshape(X, (1, 2, 3, 4)), Seen()
    layer.build(x.shape)
    watched = adapter.watch(lambda x: [layer(x)], [x], seen)
    gradients = watched.pullback({0: tf.ones((1, 1, 2, 4))})
    assert [g.shape for g in gradients] == [x.shape, (2, 2, 2, 4), (4,)]
    assert len(seen.product_dtypes()) == 3


@pytest.mark.parametrize("policy", ["mixed_bfloat16", "bfloat16"])
def test_the_products_show_a_policy(tf, keras, adapter, policy):
    model, seen = network(keras, policy), Seen()
    watched = adapter.watch(lambda x: [model(x)], [tf.constant(X)], seen)
    gradients = watched.pullback({0: tf.ones((4, 3), "bfloat16")})
    assert set(seen.product_dtypes()) == {"bfloat16"}
    pairs = zip(gradients, watched.sources, strict=True)
    assert [g.dtype == x.dtype for g, x in pairs if g is not None] == [True] * 7

"""Today's checkers, each as a function that says whether it passes a case of the corpora."""

import contextlib
import importlib
import math
from unittest import mock

import jax
import jax.test_util
import numpy as np
import tensorflow as tf
import torch
from labels import is_float, own_results, true_results, wide

# Beyond this many entries in the Jacobian, nobody waits for gradcheck's slow mode.
MOST_ENTRIES = 4_000_000
# TensorFlow returns two Jacobians. This is the default bound in its own tests.
TENSORFLOW_BOUND = 1e-3


def several(result):
    return list(result) if isinstance(result, (tuple, list)) else [result]


def elements(tensors):
    return sum(math.prod(tensor.shape) for tensor in tensors)


def gradcheck(fn, floats):
    fast = elements(floats) * elements(several(fn(*floats))) > MOST_ENTRIES
    # A failure in fast mode builds the whole Jacobian for its message, and runs out of memory.
    module = importlib.import_module("torch.autograd.gradcheck")
    with mock.patch.object(module, "_run_slow_mode_and_get_error", return_value=""):
        torch.autograd.gradcheck(fn, [x.detach().requires_grad_() for x in floats], fast_mode=fast)


def check_grads(fn, floats):
    jax.test_util.check_grads(fn, tuple(floats), 1, ["rev"])


def compute_gradient(fn, floats):
    def joined(*xs):
        return tf.concat([tf.reshape(y, [-1]) for y in several(fn(*xs))], 0)

    for derived, differenced in zip(*tf.test.compute_gradient(joined, floats), strict=True):
        assert abs(wide(derived) - wide(differenced)).max() <= TENSORFLOW_BOUND


CHECKERS = {"torch": gradcheck, "jax": check_grads, "tensorflow": compute_gradient}
WIDEN = {
    "torch": lambda x: x.double(),
    "jax": lambda x: x.astype("float64"),
    "tensorflow": lambda x: tf.cast(x, "float64"),
}


def own_checker(case, upcast=False):
    """An error of the checker's counts as a failure, as it would in a test suite."""
    fn, inputs, _ = case["make"]()
    floats = [x for x in inputs if is_float(x)]

    def function(*xs):
        return fn(*xs, *inputs[len(floats) :])

    with jax.enable_x64(True) if upcast else contextlib.nullcontext():
        with contextlib.suppress(TypeError):  # An op that refuses float64 stays as it is.
            if upcast:
                function(*(wider := [*map(WIDEN[case["framework"]], floats)]))
                floats = wider
        try:
            CHECKERS[case["framework"]](function, floats)
        except Exception:
            return False
    return True


def upcast_checker(case):
    return own_checker(case, upcast=True)


def is_close(actual, expected, dtype):
    try:
        torch.testing.assert_close(
            *(torch.tensor(np.array(x)).to(dtype) for x in (actual, expected))
        )
    except AssertionError:
        return False
    return True


def close_to_autodiff(case):
    """``assert_close``, at its defaults, on outputs and gradients against float64 autodiff."""
    fn, inputs, reference = case["make"]()
    dtype = getattr(torch, case["make"].keywords["dtype"])
    pairs = zip(
        own_results(case["framework"], fn, inputs), true_results(reference, inputs), strict=True
    )
    return all(is_close(actual, expected, dtype) for actual, expected in pairs)


PEERS = {
    "the framework's own checker": own_checker,
    "the same, upcast to float64": upcast_checker,
    "`assert_close` against float64 autodiff": close_to_autodiff,
}

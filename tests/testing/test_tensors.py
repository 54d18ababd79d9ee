import numpy as np
import pytest

import xgrad
from xgrad._backends import installed_backends
from xgrad._workers import discovery
from xgrad.testing import assert_close, to_device


@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "int32", "bool"])
def test_a_copy_keeps_structure_values_and_dtype(tensor, dtype):
    value = {"a": (tensor([[0, 1], [1, 1]], dtype), "text"), "labels": np.arange(2)}
    moved = to_device(value, "cpu")
    assert_close(moved, value, rtol=0)
    assert moved["a"][0].dtype == value["a"][0].dtype
    assert moved["labels"] is value["labels"]


def test_an_absent_device_is_named_with_those_that_there_are(tensor):
    with pytest.raises(xgrad.UsageError, match=r"has no device gpu:99 here\. It has: cpu"):
        to_device([tensor(1.0)], "cuda:99")


def test_a_copy_is_a_new_leaf_that_still_requires_a_gradient(torch):
    moved = to_device(2 * torch.ones(2, requires_grad=True), torch.device("cpu"))
    assert moved.requires_grad
    assert moved.is_leaf


def test_what_cannot_move_is_refused(torch):
    for value, device, words in [
        (np.ones(2), "gpu", "numpy has no device gpu"),
        (torch.ones(2), "tpu", "unknown device"),
        ({"net": torch.nn.ReLU()}, "cpu", "value.net is a ReLU"),
    ]:
        with pytest.raises(xgrad.UsageError, match=words):
            to_device(value, device)


def test_jax_moves_to_a_second_device(needs, python):
    needs("jax")
    python("""
        import jax
        from xgrad.testing import to_device

        jax.config.update("jax_num_cpu_devices", 2)
        x, key = to_device((jax.numpy.ones(2), jax.random.key(0)), "cpu:1")
        assert [device.id for device in x.devices()] == [1]
        assert [device.id for device in to_device(x, "cpu").devices()] == [0]
    """)


def test_mxnet_is_moved_compared_and_differenced(needs, python):
    needs("mxnet")
    home = discovery.locate(installed_backends()["mxnet"]).python
    python(f"""
        import pathlib, sys

        # MXNet's environment lacks xgrad's dependencies, so borrow MXNet from it.
        sys.path += map(str, pathlib.Path({home!r}).parents[1].glob("lib/*/site-packages"))
        from xgrad.testing import assert_close, numerical_jacobian, to_device
        from xgrad_adapters.mxnet.framework import mx

        x = to_device(mx.nd.array([1, 2]), "cpu:1")
        assert x.context == mx.cpu(1)
        assert_close([x, x.sum()], [[1, 2], 3])
        assert_close(numerical_jacobian(lambda x: x * x, x), [[2, 0], [0, 4]])
    """)

"""The switches that bear on a GPU's results, as far as a CPU can show them."""

import os

import numpy as np
import pytest

import xgrad


def switches(torch):
    backends = torch.backends
    kinds = backends.cuda.matmul, backends.cudnn.conv, backends.cudnn.rnn
    return [one.fp32_precision for one in kinds], os.environ.get("TRITON_F32_DEFAULT")


@pytest.mark.parametrize("precision", [None, "tf32"])
def test_check_turns_tf32_off_unless_it_is_declared_and_then_puts_it_back(precision):
    torch, seen = pytest.importorskip("torch"), []

    def kernel(x):
        seen.append((*switches(torch), torch.backends.cudnn.allow_tf32))
        return x.tanh()

    before = switches(torch)
    assert xgrad.check(kernel, torch.randn(4), reference=np.tanh, precision=precision).ok
    assert seen[0] == ((*before, True) if precision else (["ieee"] * 3, "ieee", False))
    assert switches(torch) == before
    assert torch.backends.cudnn.allow_tf32


def test_a_program_that_uses_pytorchs_new_switches_keeps_them():
    torch = pytest.importorskip("torch")
    matmul, conv = torch.backends.cuda.matmul, torch.backends.cudnn.conv
    usual = matmul.fp32_precision, conv.fp32_precision
    matmul.fp32_precision, conv.fp32_precision = "tf32", "ieee"
    try:
        before = switches(torch)
        assert xgrad.check(torch.tanh, torch.randn(4), reference=np.tanh).ok
        assert switches(torch) == before
    finally:
        matmul.fp32_precision, conv.fp32_precision = usual


def test_check_works_where_pytorchs_test_utilities_have_frozen_the_flags(monkeypatch):
    torch = pytest.importorskip("torch")
    monkeypatch.setitem(
        torch.backends.disable_global_flags.__globals__, "__allow_nonbracketed_mutation_flag", False
    )
    assert torch.backends.flags_frozen()
    assert xgrad.check(torch.tanh, torch.randn(4), reference=np.tanh).ok
    assert torch.backends.cudnn.allow_tf32


def test_jax_keeps_the_users_own_settings(needs, monkeypatch):
    needs("jax")
    monkeypatch.setenv("JAX_ENABLE_X64", "0")
    monkeypatch.setenv("JAX_DEFAULT_MATMUL_PRECISION", "tensorfloat32")
    monkeypatch.setenv("XLA_FLAGS", "--xla_force_host_platform_device_count=3")
    run = xgrad.compare("tanh", backend="jax", family="normal")
    assert dict(run.results.groupby("dtype")["verdict"].first()) == {
        "float32": "agree",
        "float64": "unsupported",
    }
    jax = run._record.manifest.environments[0].backends["jax"]
    assert (jax.settings["x64"], jax.settings["TF32"], len(jax.devices)) == ("off", "on", 3)

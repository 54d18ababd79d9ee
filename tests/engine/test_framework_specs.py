"""Specs that are written in PyTorch or JAX, and the kernels that are held to them."""

import numpy as np
import pytest

import xgrad

SOURCE = """
import torch
import xgrad

__version__ = "1.2.3"

def scale_of(x, eps):
    return torch.rsqrt(x.square().mean(-1, keepdim=True) + eps)

@xgrad.spec(inputs={"x": "n d", "labels": xgrad.Index("n", below="d")}, params={"eps": [1e-6, 0.5]})
def normed_loss(x, labels, *, eps):
    h = x.float()
    return torch.nn.functional.cross_entropy(h * scale_of(h, eps), labels, reduction="none")

def right(x, labels, *, eps):
    assert x.is_contiguous()
    z = x.float() * scale_of(x.float(), eps)
    return z.logsumexp(-1) - z.gather(1, labels[:, None])[:, 0]

def wrong(x, labels, *, eps):
    return right(x.contiguous(), labels, eps=1e-6)
"""


@pytest.fixture(scope="module")
def file(tmp_path_factory, needs):
    needs("torch")
    (path := tmp_path_factory.mktemp("spec") / "mine.py").write_text(SOURCE)
    return path


@pytest.fixture(scope="module")
def run(file):
    return xgrad.compare(
        spec=file,
        impl=[f"{file}:right", f"{file}:wrong"],
        refuses=AssertionError,
        dtype="bfloat16",
        family=["normal", "transposed", "block"],
        out=file.parent / "run",
    )


def verdicts(run, backend):
    return set(run.results.query("backend == @backend")["verdict"])


def test_it_runs_in_its_own_framework_beside_the_kernels(run):
    assert set(run.results["backend"]) == {"torch", "right", "wrong"}
    assert verdicts(run, "torch") == {"agree"}
    assert verdicts(run, "right") == {"agree", "unsupported"}


def test_a_fault_gets_its_cause_and_a_script(run):
    rows = run.results.query("backend == 'wrong' and verdict == 'mismatch'")
    assert set(rows["params"]) == {"eps=0.5"}
    # On these inputs, bfloat16 cannot tell 1e-6 from 1e-5.
    assert "smaller epsilon, or none, where the formula has 0.5" in " ".join(rows["explanation"])
    assert [*(run.folder / "repro").glob("normed_loss-wrong-*.py")]


def test_a_label_shows_its_own_version(run):
    versions = run.results.groupby("backend")["version"].first()
    assert versions["right"] == "1.2.3" != versions["torch"]


def test_the_printed_command_keeps_the_refusals(run):
    assert "--refuses AssertionError" in str(run)


@pytest.mark.sweep
def test_fuzz_bench_and_matrix_take_it(file, tmp_path, monkeypatch, steady_fuzzer):
    from xgrad._cli.app import app

    monkeypatch.chdir(tmp_path)
    (tmp_path / "matrix.toml").write_text(
        f'specs = ["{file}"]\nimpls = ["{file}:right"]\nrefuses = "AssertionError"\n'
        'dtypes = "float32"\nfamilies = ["normal", "zeros"]\nops = "normed_loss"'
    )
    given = ["--spec", str(file), "--dtype", "float32", "--impl"]
    for status, words in (
        (1, ["fuzz", *given, f"{file}:wrong", "--seconds", "1"]),
        (0, ["bench", *given, f"{file}:right", "--shape", "x=8x16"]),
        (0, ["matrix", "matrix.toml"]),
    ):
        assert (app(words, standalone_mode=False) or 0) == status, words


def test_a_jax_spec_that_is_in_no_file_runs_too(needs):
    needs("jax")
    import jax.numpy as jnp

    @xgrad.spec(inputs={"x": "n d"})
    def gated(x):
        return jnp.tanh(x) * x if x.sum() > 0 else jnp.sin(x)

    run = xgrad.compare(gated, family=["positive", "negative"], dtype="float32")
    assert run.ok
    assert set(run.results["backend"]) == {"jax"}
    with pytest.raises(xgrad.UsageError, match="written in jax, so it cannot run on numpy"):
        xgrad.compare(gated, backend="numpy")


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("return x.var(-1)", "add backend='numpy' or backend='torch'"),
        ("return torch.argmax(x, -1)", "returns float tensors"),
        ("y = torch.sin(x); y.register_hook(torch.neg); return y", "other gradients"),
    ],
)
def test_a_spec_that_cannot_serve_says_why(body, message, write, needs):
    needs("torch")
    text = f'import torch, xgrad\n@xgrad.spec(inputs={{"x": "n d"}})\ndef f(x):\n    {body}'
    with pytest.raises(xgrad.UsageError, match=message):
        xgrad.compare(spec=write("f.py", text), family="normal")


@pytest.mark.parametrize(
    "function",
    [
        lambda y: np.where(y > 0, y, np.expm1(np.minimum(y, 0))),
        lambda y: np.where(y > 1, np.sqrt(y), (y + 1) / 2),
    ],
)
def test_a_framework_is_not_blamed_for_the_spelling_of_a_spec(function, needs):
    needs("torch")
    spec = xgrad.spec(inputs={"y": "n d"}, name="mine")(function)
    rows = xgrad.compare(spec, backend="torch", family="zeros", dtype="float32").results
    gradients = rows[rows["tensor"] == "grad:y"]
    assert set(gradients["verdict"]) == {"inconclusive"}
    assert gradients["message"].str.contains("the spec's own spelling").all()

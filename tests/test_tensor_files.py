"""Files of tensors as people save them, and as an op's ``--inputs``."""

import os
import subprocess
import sys

import ml_dtypes
import numpy as np
import pytest
from safetensors.numpy import save_file

import xgrad
from xgrad._engine.request import Request
from xgrad._tensor_files import read_tensors

X = np.arange(6, dtype=np.float32).reshape(2, 3) / 4


@pytest.fixture
def torch(needs):
    needs("torch")
    import torch

    return torch


@pytest.mark.parametrize("dtype", ["float32", "int64", "bool", "bfloat16", "float8_e4m3fn"])
def test_each_format_keeps_values_and_dtype(torch, tmp_path, dtype):
    array = X.astype(getattr(ml_dtypes, dtype, dtype))
    save_file({"x": array}, tmp_path / "a.safetensors")
    torch.save(torch.tensor(X.T.copy()).to(getattr(torch, dtype)).T, tmp_path / "a.PTH")
    files = {"a.safetensors": "x", "a.PTH": "0"}
    if not dtype.startswith("float8"):
        np.save(tmp_path / "a.npy", array)
        np.savez_compressed(tmp_path / "a.npz", array)
        files |= {"a.npy": "0", "a.npz": "0"}
    for file, name in files.items():
        ((key, read),) = read_tensors(tmp_path / file).items()
        assert (key, read.dtype.name, read.tolist()) == (name, dtype, array.tolist())


def test_nested_tensors_are_named_by_their_paths_in_the_files_order(torch, tmp_path):
    x = torch.nn.Parameter(torch.ones(2))
    torch.save({"z": [x, {"k": x}], "step": 3, "note": "hi", "a": None}, tmp_path / "a.pt")
    tensors = read_tensors(tmp_path / "a.pt")
    assert {k: v.tolist() for k, v in tensors.items()} == {
        "z[0]": [1, 1],
        "z[1].k": [1, 1],
        "step": 3,
    }
    torch.save((x, x), tmp_path / "a.pt")
    assert list(read_tensors(tmp_path / "a.pt")) == ["0", "1"]


def test_a_dump_may_have_thousands_of_tensors_and_needs_no_framework(tmp_path):
    names = [f"layer{k}" for k in range(1500, 0, -1)]
    np.savez(tmp_path / "a.npz", **dict.fromkeys(names, X.astype(">f4")))
    tensors = read_tensors(tmp_path / "a.npz")
    assert list(tensors) == names
    assert tensors["layer1"].dtype == np.float32
    save_file({"x": X.astype(ml_dtypes.bfloat16)}, tmp_path / "a.safetensors")
    script = (
        "import sys, pathlib; sys.modules['torch'] = None\n"
        "from xgrad._tensor_files import read_tensors as read\n"
        "print(read(pathlib.Path('a.safetensors'))['x'].dtype); read(pathlib.Path('a.pt'))"
    )
    (tmp_path / "a.pt").write_bytes(b"\x80\x02")
    line = [sys.executable, "-c", script]
    done = subprocess.run(line, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert done.stdout == "bfloat16\n"
    assert "reading it needs PyTorch" in done.stderr


class Trap:
    def __reduce__(self):
        return os.mkdir, ("unpickled",)


def test_a_pickles_code_is_never_run(torch, tmp_path, monkeypatch):
    from transformers.tokenization_utils_base import BatchEncoding

    monkeypatch.chdir(tmp_path)
    for value, message in (
        ({"x": Trap()}, "save a plain dictionary of tensors"),
        (torch.nn.Linear(2, 2), "a whole pickled model"),
        (BatchEncoding({"input_ids": torch.ones(1)}), r"torch.save\(dict\(batch\), path\)"),
        ({"x": X}, "use numpy.savez"),
    ):
        torch.save(value, "a.pt")
        with pytest.raises(xgrad.UsageError, match=message):
            read_tensors(tmp_path / "a.pt")
    assert not (tmp_path / "unpickled").exists()


def test_a_bad_file_names_its_cause(torch, tmp_path):
    save_file({"x": X}, tmp_path / "a.safetensors")
    np.savez(tmp_path / "a.npz", x=X)
    np.save(tmp_path / "a.npy", X)
    torch.save(torch.ones(9), tmp_path / "a.pt")

    def refusal(name, content, **limit):
        (tmp_path / name).write_bytes(content)
        with pytest.raises(xgrad.UsageError) as caught:
            read_tensors(tmp_path / name, **limit)
        return str(caught.value)

    for suffix in (".safetensors", ".npz", ".npy", ".pt"):
        content, name = (tmp_path / f"a{suffix}").read_bytes(), f"b{suffix}"
        assert "is empty" in refusal(name, b"")
        assert "damaged or cut short" in refusal(name, content[:-9])
        assert "the limit is 20" in refusal(name, content, limit=20)
        assert "git lfs pull" in refusal(name, b"version https://git-lfs.github.com/spec/v1\n")
        assert f"it is a {suffix} file" in refusal("b.npy" if suffix == ".pt" else "b.pt", content)
    for dtype in (ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e5m2):
        np.save(tmp_path / "a.npy", X.astype(dtype))
        assert "for float8, use .safetensors" in refusal("b.npy", (tmp_path / "a.npy").read_bytes())


def inputs_of(path, ops, *unnamed, **named):
    np.savez(path, *unnamed, **named)
    arrays = Request(ops=ops.split(), inputs=path).selection().pins.arrays
    return {name: array.tolist() for name, array in arrays.items()}


def test_an_ops_inputs_are_found_where_that_is_clear(tmp_path, caplog):
    path, x, y = tmp_path / "a.npz", X.tolist(), (X + 1).tolist()
    assert inputs_of(path, "relu tanh", X.astype(ml_dtypes.bfloat16)) == {"input": x}
    assert inputs_of(path, "relu", activations=X) == {"input": x}
    assert inputs_of(path, "linear", X, X + 1) == {"input": x, "weight": y}
    assert inputs_of(path, "linear", X, Weight=X + 1) == {"input": x, "weight": y}
    assert not caplog.text
    assert inputs_of(path, "linear", input=X, step=7) == {"input": x}
    assert "no input is called step" in caplog.text


@pytest.mark.parametrize(
    ("op", "unnamed", "names", "message"),
    [
        ("linear", 1, "", "unclear which inputs its unnamed arrays are for"),
        ("relu", 2, "", "name the arrays after the inputs: input"),
        ("linear", 0, "input weight biass", "Did you mean 'bias'"),
        ("linear", 0, "input w", "it has no weight, and it is unclear what w would stand for"),
        ("relu", 0, "x y", "unclear what x, y would stand for"),
    ],
)
def test_an_ambiguous_file_says_why(tmp_path, op, unnamed, names, message):
    with pytest.raises(xgrad.UsageError, match=message):
        inputs_of(tmp_path / "a.npz", op, *[X] * unnamed, **dict.fromkeys(names.split(), X))


@pytest.mark.sweep
def test_the_command_takes_bfloat16_and_notes_an_extra_key(command, tmp_path):
    tensors = {"input": X.astype(ml_dtypes.bfloat16), "step": np.array(3)}
    save_file(tensors, tmp_path / "a.safetensors")
    done = command(
        "compare", "tanh", "--backend", "numpy", "--inputs", "a.safetensors", "--out", "r"
    )
    assert done.returncode == 0
    assert done.stderr.count("no input is called step") == 1
    assert set(xgrad.load(tmp_path / "r").results["shapes"]) == {"input=2x3"}

import json
import os
import subprocess
import sys

import numpy as np
import pytest

import xgrad


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("compare", "name an op"),
        ("compare conv2dd", "Did you mean 'conv2d'"),
        ("compare relu --backend torhc", "Did you mean 'torch'"),
        ("compare relu --backend jax@0.0.1", "xgrad install jax@0.0.1"),
        ("compare relu --dtype float46", "Choices: float64"),
        ("compare relu --family tie", "Did you mean 'ties'"),
        ("compare relu --timeout 0", "timeout must be"),
        ("compare relu --seed -1", "a seed is a whole number"),
        ("compare relu conv2d --backend numpy --family channels_last", "relu has no case"),
        ("compare softmax --param dim=1.0", "cannot take dim=1.0"),
        ("compare relu --case 123", "there is no case"),
        ("compare relu --backend numpy --device gpu", "no backend has the device gpu"),
        ("compare conv2d --param strid=2", "Did you mean 'stride'"),
        ("compare conv2d --param stride=0", "stride must be a whole number"),
        ("compare conv2d --param padding=sam", "Did you mean 'same'"),
        ("compare conv2d --shape 2x3", "write --shape input="),
        ("compare conv2d --shape input=2x3", "it needs rank 4"),
        ("compare conv2d --shape input=1x3x8x8 --shape weight=4x2x3x3", "does not fit"),
        ("compare relu --shape input=99999x99999", "the limit is"),
        ("compare relu --inputs broken.py", "a file of tensors ends in .safetensors, .npz"),
        ("compare relu --inputs pickled.npz", "holds object values"),
        ("compare relu --impl broken.py", "broken.py, line 1"),
        ("compare relu --impl absent.py:f", "there is no file"),
        ("compare relu --impl broken.py:f", "broken.py, line 1"),
        ("compare relu --impl kernel.py:rleu", "Did you mean 'relu'"),
        ("compare --spec broken.py", "SyntaxError"),
        ("compare relu --out broken.py", "is a file"),
        ("report .", "is not a run folder"),
        ("install mxnt", "Did you mean 'mxnet'"),
    ],
)
def test_bad_input_exits_2_with_its_cause_and_writes_nothing(
    command, write, tmp_path, words, message
):
    write("broken.py", "def f(:")
    write("kernel.py", "from torch import relu")
    np.savez(tmp_path / "pickled.npz", input=np.array([{}]))
    done = command(*words.split())
    assert done.returncode == 2
    assert message in done.stderr
    assert "Traceback" not in done.stderr
    assert not (tmp_path / "reports").exists()


def test_the_list_is_json_with_one_object_per_op(command):
    ops = {op["name"]: op for op in json.loads(command("list", "--json").stdout)}
    assert ops["conv2d"]["params"]["groups"] == [1, 2]
    assert [line.split()[0] for line in command("list").stdout.splitlines()] == list(ops)


def test_a_missing_framework_is_listed_with_its_command(command, tmp_path):
    done = command("backends", env={**os.environ, "XGRAD_CACHE": str(tmp_path)})
    assert done.returncode == 0
    assert "not installed; run: xgrad install mxnet" in done.stdout


def test_a_pipe_gets_plain_text_and_the_path_of_the_report(command, tmp_path, needs):
    needs("mxnet")
    words = ["compare", "Layer-Norm", "--backend", "mx", "--family", "normal"]
    done = command(*words)
    assert done.returncode == 0
    assert "\x1b" not in done.stdout
    assert "known layer_norm is wrong on mxnet" in done.stdout
    assert (tmp_path / done.stdout.splitlines()[-1].removeprefix("Report: ")).is_file()
    assert command(*words, "--strict").returncode == 1


def test_green_never_means_that_nothing_was_tested(command, needs):
    needs("mxnet")
    done = command("compare", "relu", "--backend", "mxnet", "--dtype", "bf16")
    assert done.returncode == 2
    assert "mxnet gave no conclusive result" in done.stdout


def test_given_arrays_are_the_case(command, tmp_path):
    np.savez(tmp_path / "x.npz", input=np.eye(3, 5, dtype="f"))
    done = command("compare", "softmax", "--backend", "numpy", "--inputs", "x.npz", "--out", "run")
    results = xgrad.load(tmp_path / "run").results
    assert done.returncode == 0
    assert set(zip(results["family"], results["shapes"], strict=True)) == {("given", "input=3x5")}


@pytest.mark.parametrize(
    "words", ["compare relu --backend numpy --family normal", "report run", "diff run run"]
)
def test_a_reader_that_has_gone_does_not_change_the_status(tmp_path, words):
    xgrad.compare("relu", backend="numpy", family="normal", out=tmp_path / "run")
    reader, writer = os.pipe()
    os.close(reader)
    line = [sys.executable, "-m", "xgrad", *words.split()]
    done = subprocess.run(line, cwd=tmp_path, stdout=writer, stderr=writer, check=False)
    os.close(writer)
    assert done.returncode == 0


def test_many_ops_still_get_a_default_folder(command):
    done = command("compare", ",".join(["relu"] * 60), "--backend", "numpy", "--family", "normal")
    assert done.returncode == 0, done.stderr


def test_a_folder_inside_a_file_is_bad_usage(command, write):
    done = command("compare", "relu", "--out", write("notes.txt", "") / "run")
    assert (done.returncode, "is a file" in done.stderr) == (2, True)


def test_a_bad_option_is_not_blamed_on_the_matrix_file(command, write):
    done = command("matrix", write("matrix.toml", 'ops = "relu"'), "--dtype", "zz")
    assert done.stderr.startswith("xgrad: unknown dtype")

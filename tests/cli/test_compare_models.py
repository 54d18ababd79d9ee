"""Models that are named on the command line, and the arguments that a file stands for."""

import json
import shlex
import sys
from pathlib import Path

import numpy as np
import pytest

import xgrad
from xgrad._cli.app import app
from xgrad._models.arguments import arguments_of
from xgrad._models.loading import Source, loaded

NET = """
import torch
from torch import nn

class Net(nn.Sequential):
    def __init__(self):
        super().__init__(nn.Linear(8, 16), nn.GELU(), nn.Linear(16, 8), nn.LayerNorm(8))

torch.manual_seed(0)
model = Net().eval()
"""
PORTS = """
import copy, pathlib
from torch import nn
from drawn_net import model

def port():
    faults, port = pathlib.Path("faults").read_text(), copy.deepcopy(model)
    port[1].approximate = "tanh" if "gelu" in faults else "none"
    port[3].eps = 1e-3 if "eps" in faults else 1e-5
    return port
"""


@pytest.fixture
def xg(needs, write, tmp_path, monkeypatch, capsys):
    """Run a command in this process."""
    needs("torch")
    monkeypatch.chdir(tmp_path)
    write("drawn_net.py", NET)
    write("ports.py", PORTS)
    np.save("x.npy", np.random.default_rng(0).normal(size=(12, 8)).astype("f"))

    def run(line, faults=""):
        write("faults", faults)
        capsys.readouterr()
        status = app(shlex.split(line), standalone_mode=False)
        return status or 0, " ".join(capsys.readouterr().out.split())

    yield run
    sys.modules.pop("drawn_net", None)
    sys.modules.pop("ports", None)


LINE = "compare-models drawn_net.py:model ports.py:port --inputs x.npy"


def test_a_mistake_is_located_accepted_and_mended(xg):
    assert xg(f"{LINE} --out right")[0] == 0
    status, _ = xg(f"{LINE} --out wrong", "gelu")
    assert (status, xgrad.load("wrong").first_divergence) == (1, "1")
    status, text = xg("diff right wrong")
    assert (status, f"xgrad {LINE}" in text) == (1, True)
    status, text = xg("diff wrong right")
    assert (status, "fixed" in text) == (0, True)

    assert xg("accept wrong")[0] == 0
    assert xg(f"{LINE} --out known", "gelu")[0] == 0
    assert xg(f"{LINE} --out strict --strict", "gelu")[0] == 1
    assert xg(f"{LINE} --out more", "gelu eps")[0] == 1
    rows = xgrad.load("more").results.query("verdict == 'mismatch' and not known")
    assert set(rows["layer"]) == {"3"}
    assert xg(f"{LINE} --out mended")[0] == 0
    assert "No longer fails" in xg("accept mended")[1]


def test_the_port_may_be_a_file_of_tensors(xg):
    import torch

    with loaded(*[Source(Path("drawn_net.py"), "model")] * 2, []) as (model, _):
        x = torch.from_numpy(np.load("x.npy"))
        torch.save([x := layer(x) for layer in model], "dump.pt")
    assert xg("compare-models drawn_net.py:model dump.pt --inputs x.npy")[0] == 0
    (folder,) = Path("reports").glob("compare-models-*")
    assert set(xgrad.load(folder).results["backend"]) == {"saved"}


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (":model", "", "the original is FILE.py:NAME"),
        ("drawn_net.py:model", "x.npy", "the original is FILE.py:NAME"),
        (":model", ":modle", "Did you mean 'model'"),
        ("ports.py:port", "absent.onnx", "there is no file absent.onnx"),
        ("ports.py:port", "needy.py:Needy", r"Needy\(\) raised TypeError"),
        ("x.npy", "y.npy", "cannot read y.npy"),
        ("x.npy", "x.npy --derivative second", "Choices: reverse, none"),
        ("x.npy", "x.npy --precision blfoat16", "Did you mean 'bfloat16'"),
    ],
)
def test_bad_input_is_refused_and_nothing_is_written(xg, write, old, new, message):
    write("needy.py", "from torch.nn import Linear as Needy")
    with pytest.raises(xgrad.UsageError, match=message):
        xg(LINE.replace(old, new))
    assert not Path("reports").exists()


def test_what_is_called_to_make_a_model(write):
    code = """
        class Made: pass
        def build(size=3, **options): return "built"
        def optional(ids=None): pass
        def anything(*args, **kwargs): pass
        def keywords(**inputs): pass
    """
    cell = {"cell_type": "code", "metadata": {}, "source": "%time 1" + code.replace(" " * 8, "")}
    notebook = {"nbformat": 4, "nbformat_minor": 4, "metadata": {}, "cells": [cell]}
    path = write("a.ipynb", json.dumps(notebook))

    def load(name):
        with loaded(*[Source(path, name)] * 2, ["ids"]) as (model, _):
            return model

    assert (type(load("Made")).__name__, load("build")) == ("Made", "built")
    assert all(load(name).__name__ == name for name in ("optional", "anything", "keywords"))


def test_a_port_that_imports_the_original_gets_the_same_weights(write):
    original = write("unseeded.py", "import random\nweight = [random.random()]")
    port = write("its_port.py", "from unseeded import weight")
    with loaded(Source(original, "weight"), Source(port, "weight"), []) as (first, second):
        assert first == second


def passed(names, original, port=None):
    return arguments_of({k: k for k in names.split()}, original, port or original)


def test_names_are_keywords_or_else_the_one_position_that_is_left():
    assert passed("1 0", lambda x, y: 0) == (["0", "1"], {})
    assert passed("mask 0", lambda x, mask=None: 0) == (["0"], {"mask": "mask"})
    assert passed("ids more", lambda ids=None, **k: 0) == ([], {"ids": "ids", "more": "more"})
    assert passed("mask image", lambda x, mask: 0) == (["image"], {"mask": "mask"})
    assert passed("other x", lambda x, y, **k: 0) == (["x", "other"], {})
    assert passed("image", lambda x=None: 0) == (["image"], {})
    assert passed("y x", lambda x, y: 0, lambda a, b: 0) == (["x", "y"], {})


@pytest.mark.parametrize(
    ("names", "message"),
    [
        ("a b", "unclear which arguments the tensors a, b are for"),
        ("x y step", r"step are for, since the original takes \(x, y\)"),
        ("0 1 2", "unclear"),
        ("0 x", "gives x twice"),
        ("x", "no tensor for the original's y"),
    ],
)
def test_unclear_arguments_are_refused(names, message):
    with pytest.raises(xgrad.UsageError, match=message):
        passed(names, lambda x, y: 0)


def test_a_keras_model_takes_its_inputs_as_one_argument(needs):
    needs("tensorflow")
    import keras

    a, b = (keras.Input((2,), name=name) for name in "ba")
    assert passed("a b", keras.Model([a, b], a + b)) == ([["b", "a"]], {})
    assert passed("0 1", keras.Model([a, b], a + b)) == ([["0", "1"]], {})
    assert passed("b a", keras.Model({"a": b, "b": a}, a + b)) == ([{"a": "a", "b": "b"}], {})
    assert passed("image", keras.Sequential([a, keras.layers.ReLU()])) == (["image"], {})
    with pytest.raises(xgrad.UsageError, match="unclear"):
        passed("0", keras.Model([a, b], a + b))

"""Releases side by side, and the environments that hold them."""

import json
import os
import subprocess
import sys
import time
import venv

import pytest

import xgrad
from xgrad._workers import environments
from xgrad.adapter import Backend

OLD = {"jax": "0.4.30", "mxnet": "1.8.0.post0"}
X86_LINUX = os.uname().machine == "x86_64" and sys.platform == "linux"


def xgrad_command(*words):
    return [sys.executable, "-m", "xgrad", *words]


@pytest.mark.parametrize("name", OLD)
@pytest.mark.sweep
def test_an_old_release_runs_beside_the_current_one(needs, command, tmp_path, name):
    needs(name)
    if name == "mxnet" and not X86_LINUX:
        pytest.skip("that release has a wheel only for Linux on x86-64")
    old = f"{name}@{OLD[name]}"
    assert command("install", old).returncode == 0
    options = {"family": "ties", "dtype": "float32"}
    run = xgrad.compare("relu", "tanh", backend=[old, name], **options)
    versions = run.results.groupby("backend")["version"].first()
    assert run.ok
    assert OLD[name].startswith(versions[old])
    assert versions[old] != versions[name]
    assert set(zip(run.pairs["backend"], run.pairs["other_backend"], strict=True)) == {(old, name)}

    python = environments.interpreter(old)
    for label, backend in (("old", f"{name}@mine={python.parents[1]}"), ("new", name)):
        assert xgrad.compare("relu", backend=backend, out=tmp_path / label, **options).ok
    done = command("diff", "old", "new")
    assert done.returncode == 0
    assert f"Versions: {name} {versions[old]} → {versions[name]}." in done.stdout


def test_an_op_that_an_old_release_lacks_is_composed_and_its_own_fault_is_found(needs, command):
    needs("jax")
    assert command("install", "jax@0.4.30").returncode == 0
    options = {"backend": "jax@0.4.30", "family": "strided", "dtype": "float32"}
    run = xgrad.compare("scaled_dot_product_attention", **options)
    assert run.ok
    assert set(run.results.query("verdict == 'agree'")["binding"]) == {"composed"}
    # Over two axes, that release takes a matrix's norm.
    assert not xgrad.compare("vector_norm", params={"ord": 1, "dim": (0, -1)}, **options).ok


def test_the_release_beside_xgrad_needs_no_environment(needs):
    needs("jax")
    from importlib.metadata import version

    assert xgrad.compare("relu", backend=f"jax@{version('jax')}", family="ties").ok


def test_a_named_interpreter_is_checked(tmp_path):
    venv.create(tmp_path / "bare, and café")
    for backend, message in [
        (f"jax={tmp_path}/bare, and café", "(?s)jax@bare-and-café cannot .*NumPy is not installed"),
        (f"jax={tmp_path}/absent", "neither a Python interpreter nor"),
        ("jax@0.0.1", "Run: xgrad install jax@0.0.1"),
    ]:
        with pytest.raises(xgrad.UsageError, match=message):
            xgrad.compare("relu", backend=backend, family="ties")


def test_an_install_ignores_the_uv_settings_of_the_current_project(tmp_path, monkeypatch):
    pins = '[project]\nname = "a"\nversion = "1"\n[tool.uv]\nconstraint-dependencies = ["six<1"]\n'
    (tmp_path / "pyproject.toml").write_text(pins)
    (tmp_path / "pins.txt").write_text("six<1")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XGRAD_CACHE", "cache")
    monkeypatch.setenv("UV_CONSTRAINT", str(tmp_path / "pins.txt"))
    backend = Backend("six", adapter="", module="six", requirements=lambda _: ["six==1.17.0"])
    python = environments.install(backend, None, lambda _: None)
    line = [python, "-c", "import six; print(six.__version__)"]
    assert subprocess.check_output(line, text=True) == "1.17.0\n"


@pytest.mark.sweep
def test_installs_may_be_killed_or_race_and_are_listed_and_removed(
    needs, command, tmp_path, monkeypatch
):
    needs("mxnet")
    monkeypatch.setenv("XGRAD_CACHE", str(tmp_path / "cache"))
    with subprocess.Popen(xgrad_command("install", "mxnet")) as killed:
        while not environments.folder("mxnet").exists():
            assert killed.poll() is None
            time.sleep(0.01)
        killed.kill()
    assert "incomplete" in command("environments").stdout
    assert command("compare", "relu", "--backend", "mxnet").returncode == 2
    rivals = [subprocess.Popen(xgrad_command("install", "mxnet")) for _ in range(2)]
    assert [rival.wait() for rival in rivals] == [0, 0]
    run = xgrad.compare("relu", backend="mxnet", family="ties", out=tmp_path / "run")
    assert run.ok
    assert "mxnet" in json.loads((run.folder / "run.json").read_text())["deciding"]
    assert command("environments").stdout.split()[0] == "mxnet"
    with environments.using("mxnet"):
        assert "in use" in command("uninstall", "mxnet").stderr
    assert command("uninstall", "MXNet").returncode == 0
    assert not environments.folder("mxnet").exists()
    assert command("uninstall", "mxnet").returncode == 2

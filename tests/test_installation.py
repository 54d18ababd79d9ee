"""From a wheel, outside the checkout, with no framework."""

import os
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from uv import find_uv_bin

ROOT = Path(__file__).parents[1]
PACKAGES = {"xgrad": "xgrad", "adapters": "xgrad_adapters", "specs": "xgrad_specs"}


@pytest.fixture(scope="module")
def home(tmp_path_factory, source):
    home, uv = tmp_path_factory.mktemp("home"), find_uv_bin()
    subprocess.run([uv, "build", "-q", "--out-dir", home, source], check=True)
    subprocess.run([uv, "venv", "-q", "--python", sys.executable, home / "env"], check=True)
    install = [uv, "pip", "install", "-q", "--python", home / "env/bin/python", *home.glob("*.whl")]
    subprocess.run([*install, "-c", ROOT / "constraints.txt"], check=True)
    return home


def installed(home, *words):
    variables = {**os.environ, "XGRAD_CACHE": str(home / "cache")}
    line = [home / "env/bin/xgrad", *words]
    return subprocess.run(
        line, cwd=home, env=variables, capture_output=True, text=True, check=False
    )


def test_the_wheel_holds_every_file(home, source):
    shipped = set(zipfile.ZipFile(*home.glob("*.whl")).namelist())
    files = {
        f"{package}/{path.relative_to(source / name)}"
        for name, package in PACKAGES.items()
        for path in (source / name).rglob("*.*")
    }
    assert {f"{package}/py.typed" for package in PACKAGES.values()} <= files <= shipped


def test_compare_says_what_to_install(home):
    done = installed(home, "compare", "relu")
    assert done.returncode == 2
    assert "pip install torch" in done.stdout
    assert "xgrad install mxnet" in done.stdout


def test_grade_works(home):
    assert installed(home, "grade", ROOT / "examples/grading/right.py").returncode == 0


def test_a_cluster_asks_for_its_extra(home):
    (home / "m.toml").write_text('ops = "relu"')
    done = installed(home, "matrix", "m.toml", "--scheduler", "127.0.0.1:1")
    assert (done.returncode, "xgrad[cluster]" in done.stderr) == (2, True)

"""The example plug-in, found through the entry points that its own pyproject declares."""

import os
import re
import tomllib
from pathlib import Path

import pytest

import xgrad

ROOT = Path(__file__).parents[2]
EXAMPLE = ROOT / "examples/autograd_backend"
PACKAGE = EXAMPLE / "xgrad_autograd"


def register(project, site, without=None):
    """Write the metadata that pip would."""
    project = tomllib.loads((project / "pyproject.toml").read_text())["project"]
    info = site / f"{project['name'].replace('-', '_')}-{project['version']}.dist-info"
    info.mkdir(parents=True)
    (info / "METADATA").write_text(f"Name: {project['name']}\nVersion: {project['version']}\n")
    lines = [
        line
        for group, entries in project["entry-points"].items()
        if group != without
        for line in (f"[{group}]", *(f"{name} = {value}" for name, value in entries.items()))
    ]
    (info / "entry_points.txt").write_text("\n".join(lines))


@pytest.fixture
def installed(tmp_path, command):
    """Run the command with the example on its path."""
    site = tmp_path / "site"
    register(EXAMPLE, site)
    register(ROOT, site, without="xgrad.adapters")  # Listing would start four more frameworks.
    path = [str(site), str(EXAMPLE), *filter(None, [os.environ.get("PYTHONPATH")])]

    def run(*words):
        done = command(*words, env={**os.environ, "PYTHONPATH": os.pathsep.join(path)})
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    return run


def test_the_adapter_is_short_and_uses_only_public_names():
    sources = {path.name: path.read_text() for path in PACKAGE.glob("*.py")}
    assert len((sources["__init__.py"] + sources["adapter.py"]).splitlines()) < 100
    used = set(re.findall(r"\bxgrad\.(\w+)", "".join(sources.values())))
    assert used <= {"adapter", *xgrad.__all__}
    assert "from xgrad import" not in "".join(sources.values())


def test_its_backend_and_its_spec_are_listed(installed):
    assert re.search(r"^autograd +\d\S* +cpu$", installed("backends"), re.MULTILINE)
    assert re.search(r"^squareplus +A smooth rectifier", installed("list"), re.MULTILINE)


@pytest.mark.sweep
def test_ops_pass_by_composition(installed, tmp_path):
    ops = {"conv2d", "softmax", "layer_norm", "squareplus"}
    options = "--backend autograd --dtype float32 --family normal,zeros,ties --out run"
    installed("compare", *ops, *options.split())
    results = xgrad.load(tmp_path / "run").results
    assert set(results["op"]) == ops
    assert set(results["binding"]) == {"composed"}
    assert set(results["verdict"]) == {"agree"}

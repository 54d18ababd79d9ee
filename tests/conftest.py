import gc
import os
import shutil
import subprocess
import sys
import textwrap
import time
from pathlib import Path

import psutil
import pytest
from hypothesis.internal.conjecture import providers

from xgrad._backends import installed_backends
from xgrad._diagnosis.rerunner import Rerunner
from xgrad._engine.row_builder import RowBuilder
from xgrad._workers import discovery

FRAMEWORKS = ("torch", "tensorflow", "jax", "mxnet")


def _require(*names):
    """A framework that is absent fails the tests in CI, and is passed over elsewhere."""
    for name in names:
        backend = installed_backends()[name]
        if not discovery.locate(backend):
            stop = pytest.fail if os.environ.get("CI") else pytest.skip
            stop(f"{name} is not installed; run: {discovery.install_command(backend)}")


@pytest.fixture(scope="session")
def needs():
    return _require


@pytest.fixture(scope="module", params=FRAMEWORKS)
def framework(request):
    _require(request.param)
    return request.param


@pytest.fixture
def write(tmp_path):
    """Write a file into the test's folder, and return its path."""

    def write(name, text):
        (tmp_path / name).write_text(textwrap.dedent(text))
        return tmp_path / name

    return write


@pytest.fixture
def command(tmp_path):
    """Run the real command in the test's folder."""

    def run(*words, **options):
        line = [sys.executable, "-m", "xgrad", *map(str, words)]
        return subprocess.run(
            line, cwd=tmp_path, capture_output=True, text=True, check=False, **options
        )

    return run


@pytest.fixture(scope="session", autouse=True)
def _draws_ignore_what_is_imported():
    """Hypothesis also draws the constants of loaded modules, so earlier tests would count."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(providers, "_get_local_constants", providers.Constants)
        yield


@pytest.fixture(scope="module", autouse=True)
def _collections_skip_older_objects():
    """The frameworks hold millions of objects, which every garbage collection would visit."""
    gc.collect()
    gc.freeze()


@pytest.fixture
def steady_fuzzer(monkeypatch, tmp_path):
    """Each case takes 20 ms of the fuzzer's time on any machine, and no earlier run counts."""
    clock, outcome = [time.monotonic() + 3600], RowBuilder.rows

    def ticking(*arguments):
        clock[0] += 0.02
        return outcome(*arguments)

    monkeypatch.setattr(RowBuilder, "rows", ticking)
    monkeypatch.setattr(Rerunner, "now", lambda self: clock[0])
    monkeypatch.setattr("xgrad._fuzzing.earlier_failures.cache", lambda: tmp_path / "cache")


@pytest.fixture(scope="session")
def has_ended():
    def has_ended(process):
        try:
            return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    return has_ended


@pytest.fixture(scope="session")
def source(tmp_path_factory):
    """A copy to build from, so that no build writes in the checkout or reads an earlier one."""
    root, copy = Path(__file__).parents[1], tmp_path_factory.mktemp("source")
    for name in ("xgrad", "adapters", "specs"):
        shutil.copytree(root / name, copy / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(root / name, copy)
    return copy

"""Input beyond a limit is refused at once, and before it takes memory."""

import io
import os
import shlex
import tracemalloc
import zipfile

import numpy as np
import pytest

import xgrad
from xgrad import _limits as limits
from xgrad._specs.registry import catalogue
from xgrad._toml import read_toml


@pytest.fixture
def frugal():
    catalogue()
    tracemalloc.start()
    yield
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 100e6


def hollow(path, **shapes):
    """Write an archive whose arrays have headers, and no data."""
    with zipfile.ZipFile(path, "w") as archive:
        for name, shape in shapes.items():
            header = {"descr": "<f8", "fortran_order": False, "shape": shape}
            np.lib.format.write_array_header_1_0(stream := io.BytesIO(), header)
            archive.writestr(f"{name}.npy", stream.getvalue())
    return path


@pytest.mark.parametrize(
    ("op", "options"),
    [
        ("relu", {"shapes": {"input": "100000x100000"}}),
        ("relu", {"shapes": {"input": (1,) * 17}}),
        ("relu", {"shapes": {"input": "(" * 20_000}}),
        ("relu", {"inputs": {"input": np.broadcast_to(0.0, (2**20, 2**20))}}),
        ("matmul", {"shapes": {"input": "100000x1", "other": "1x100000"}}),
        ("conv2d", {"shapes": {"input": "16x64x256x256", "weight": "64x64x7x7"}}),
        ("conv2d", {"params": {"padding": 10**6}}),
        ("interpolate", {"params": {"scale_factor": 1e9}}),
        ("adaptive_avg_pool1d", {"params": {"output_size": 10**10}}),
    ],
)
def test_too_large_a_case(frugal, op, options):
    with pytest.raises(xgrad.UsageError, match="limit"):
        xgrad.compare(op, backend="numpy", **options)


@pytest.mark.parametrize(
    "shapes",
    [
        {"input": (2**40,)},
        {f"x{k}": (limits.ELEMENTS,) for k in range(5)},
    ],
)
def test_too_large_an_archive(frugal, tmp_path, shapes):
    with pytest.raises(xgrad.UsageError, match="the limit is"):
        xgrad.compare("relu", backend="numpy", inputs=hollow(tmp_path / "x.npz", **shapes))


def test_too_large_a_text_file(frugal, tmp_path):
    (path := tmp_path / "large").touch()
    os.truncate(path, 2**33)
    for read in (
        read_toml,
        lambda path: xgrad.compare(spec=path),
        lambda path: xgrad.compare("relu", impl=f"{path}:f"),
    ):
        with pytest.raises(xgrad.UsageError, match="larger than the limit"):
            read(path)


def test_too_large_or_deep_an_input_of_check(frugal):
    nested = [np.ones(1)]
    for _ in range(limits.NESTING):
        nested = [nested]
    large = np.broadcast_to(0.0, (limits.checked_elements() + 1,))
    for value, message in ((large, "limit"), (nested, "nested more")):
        with pytest.raises(xgrad.UsageError, match=message):
            xgrad.check(np.tanh, value)


class Trap:
    def __reduce__(self):
        return os.mkdir, ("unpickled",)


def test_an_archive_is_never_unpickled(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.savez("trap.npz", input=np.array([Trap()]))
    with pytest.raises(xgrad.UsageError, match="holds object values"):
        xgrad.compare("relu", backend="numpy", inputs="trap.npz")
    assert not (tmp_path / "unpickled").exists()
    np.load("trap.npz", allow_pickle=True)["input"]
    assert (tmp_path / "unpickled").exists()


def test_a_table_whose_padding_row_is_not_zero_raises_no_false_alarm():
    arrays = {"input": np.array([0, 1, 2]), "weight": np.ones((3, 2))}
    run = xgrad.compare("embedding", backend="numpy", inputs=arrays)
    assert "padding_idx=0" in set(run.results["params"])
    assert run.ok


@pytest.mark.sweep
def test_paths_may_have_spaces_and_accents(command, tmp_path):
    (home := tmp_path / "mes noyaux, été").mkdir()
    kernel = "import numpy as np\nf = lambda x: (np.tanh(x), lambda g: g / np.cosh(x))"
    (home / "noyau à.py").write_text(kernel)
    np.savez(home / "entrée 1.npz", input=np.linspace(-1, 1, 20))
    words = ["compare", "Tanh", "--impl", f"{home}/noyau à.py:f", "--inputs", home / "entrée 1.npz"]
    (home / "acceptées.toml").touch()
    words += ["--baseline", home / "acceptées.toml"]
    done = command(*words, "--out", home / "résultat 1")
    assert done.returncode == 1
    rerun = next(line for line in done.stdout.splitlines() if "--case" in line)
    assert command(*shlex.split(rerun)[1:]).returncode == 1
    assert command("accept", home / "résultat 1").returncode == 0
    assert command(*words, "--out", home / "résultat 2").returncode == 0
    assert command("diff", home / "résultat 1", home / "résultat 2").returncode == 0

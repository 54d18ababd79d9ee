from pathlib import Path

import numpy as np
import pytest

import xgrad
from xgrad._files import import_file
from xgrad.testing import assert_close

EXAMPLE = Path(__file__).parents[2] / "examples/permutohedral.py"


@pytest.fixture(scope="module")
def example():
    return import_file(EXAMPLE)


def failing(run):
    return set(run.results.query("verdict == 'mismatch'")["tensor"])


def test_the_example_passes_its_limits_and_prints_times(example, capsys):
    assert example.main() == 0
    printed = capsys.readouterr().out
    assert printed.count("Passed") == 2
    assert "Milliseconds" in printed


def test_a_flipped_position_gradient_breaks_the_limits(example):
    def flipped(values, positions, *, normalize):
        output, backward = example.lattice_filter(values, positions, normalize=normalize)
        return output, lambda g: (backward(g)[0], -backward(g)[1])

    run = example.judge(flipped, normalize=True)
    assert failing(run) == {"grad:positions"}
    assert run.statistics.set_index("tensor")["signs"]["grad:positions"] < 0.05


def test_a_missing_blur_axis_breaks_the_limits(example, monkeypatch):
    class Unblurred(example.Lattice):
        def __init__(self, positions):
            super().__init__(positions)
            del self.blurs[0]

    monkeypatch.setattr(example, "Lattice", Unblurred)
    assert "grad:positions" in failing(example.judge(example.lattice_filter, normalize=True))


@pytest.mark.parametrize("normalize", [False, True])
def test_the_gradient_for_values_is_the_lattices_own(example, normalize):
    random = np.random.default_rng(0)
    values, positions = random.normal(size=(2, 2, 3, 4)), random.normal(size=(2, 4, 3, 4))
    cotangent = random.normal(size=values.shape)
    output, backward = example.lattice_filter(values, positions, normalize=normalize)
    assert_close(np.vdot(backward(cotangent)[0], values), np.vdot(cotangent, output))


@pytest.mark.sweep
def test_it_runs_as_an_implementation_from_the_command(command, tmp_path):
    options = "--family normal --dtype float32 --shape values=1x2x12x12 --shape positions=1x2x12x12"
    done = command(
        *("compare", "gaussian_filter", "--impl", f"{EXAMPLE}:lattice_filter", *options.split()),
        *("--approximate", "median=0.25,signs=0.95,scale=0.2", "--out", "run"),
    )
    assert done.returncode == 0, done.stdout + done.stderr
    tensors = set(xgrad.load(tmp_path / "run").statistics["tensor"])
    assert tensors == {"output", "grad:values", "grad:positions"}

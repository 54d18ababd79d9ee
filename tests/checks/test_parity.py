"""The same kernel on the same arrays gets the same verdicts from check and from compare."""

import runpy
from pathlib import Path

import numpy as np
import pytest
import torch

import xgrad

SOURCE = Path(__file__).with_name("parity") / "kernels.py"
FILE = runpy.run_path(str(SOURCE))
KERNELS, FORMULAS = FILE["KERNELS"], FILE["FORMULAS"]
RIGHT = ("right", "widened")


def array(dtype, special):
    x = torch.tensor(np.random.RandomState(0).standard_normal((6, 20))).to(getattr(torch, dtype))
    x[2, :2], x[3, 0] = 3.0, 0.0  # A tie and a kink.
    x[5, 7] = special
    return x


def spec_of(name):
    formula = FORMULAS[name.partition("_")[0]][1]
    return xgrad.spec(inputs={"input": "n d"}, name=name)(lambda input: formula(input))  # noqa: PLW0108


@pytest.fixture(
    scope="module",
    params=[
        ("float32", 0.5),
        ("bfloat16", 0.5),
        ("float32", np.nan),
        pytest.param(("float16", 300.0), marks=pytest.mark.sweep),
    ],
    ids=str,
)
def compared(request, tmp_path_factory):
    path = tmp_path_factory.mktemp("parity") / "kernels.py"
    functions = (f"def {k}(input):\n    return KERNELS['{k}'](input)\n" for k in KERNELS)
    path.write_text("\n".join([SOURCE.read_text(), *functions]))
    x, dtype = array(*request.param), request.param[0]
    run = xgrad.compare(
        *map(spec_of, KERNELS),
        impl=str(path),
        inputs={"input": x.double().numpy()},
        dtype=dtype,
        loss="ones",
    )
    return x, run.results.query("backend == 'kernels'")


@pytest.mark.parametrize("name", KERNELS)
def test_check_and_compare_agree(compared, name):
    x, results = compared
    columns = ["tensor", "verdict", "reason"]
    run = xgrad.check(KERNELS[name], x, reference=spec_of(name), loss="ones")
    assert (
        run.results[columns].to_numpy().tolist()
        == results.loc[results["op"] == name, columns].to_numpy().tolist()
    )
    if x.abs().max() < 10:
        assert run.ok == name.endswith(RIGHT)

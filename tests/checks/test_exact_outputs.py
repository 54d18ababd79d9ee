"""Integer and boolean outputs."""

import itertools

import numpy as np
import pytest
import torch

import xgrad


def verdicts(*args, **options):
    return list(xgrad.check(*args, **options).results["verdict"])


@pytest.mark.parametrize(
    "reference", [lambda x: (x.max(-1), x.argmax(-1)), lambda x: torch.max(x, -1)]
)
def test_indices_get_a_row(reference):
    x = torch.randn(8, 16)
    run = xgrad.check(lambda x: x.max(-1), x, reference=reference)
    assert list(run.results["verdict"]) == ["agree"] * 3
    assert "differenced" not in str(run)
    wrong = verdicts(lambda x: (x.amax(-1), x.argmin(-1)), x, reference=reference)
    assert wrong == ["agree", "agree", "mismatch"]


def test_any_of_the_tied_may_win_but_no_other():
    x = torch.randn(64, 16)
    x[:, 3:6] = 9

    def reference(x):
        return np.argmax(x, -1)

    for index, verdict in ((3, "agree"), (4, "agree"), (5, "agree"), (6, "mismatch")):
        fn = lambda x, index=index: torch.full((64,), index)  # noqa: E731
        assert verdicts(fn, x, reference=reference) == [verdict]


def test_rounding_may_decide_a_comparison():
    a, b = torch.randn(64, 32).bfloat16(), torch.randn(32, 256).bfloat16()
    assert xgrad.check(
        lambda a, b: (a @ b).argmax(-1), a, b, reference=lambda a, b: np.argmax(a @ b, -1)
    ).ok
    assert xgrad.check(lambda a, b: a @ b > 3, a, b, reference=lambda a, b: a @ b > 3).ok
    assert not xgrad.check(lambda a, b: a @ b > 4, a, b, reference=lambda a, b: a @ b > 3).ok


def test_large_integers_are_compared_exactly():
    x = torch.arange(4) + 2**60
    assert xgrad.check(lambda x: x + 1, x, reference=lambda x: x + 1).ok
    assert not xgrad.check(lambda x: x + 2, x, reference=lambda x: x + 1).ok


def test_without_a_reference_they_must_repeat():
    x, count = torch.randn(5), itertools.count()
    assert xgrad.check(lambda x: (2 * x, x > 0), x).ok
    run = xgrad.check(lambda x: (2 * x, torch.tensor(next(count))), x)
    assert list(run.results["reason"])[-1] == "repeated"


def test_jax_gives_them_from_a_jitted_custom_vjp(needs):
    needs("jax")
    import jax

    @jax.custom_vjp
    def double(x):
        return 2 * x, x.argmax(-1)

    double.defvjp(lambda x: (double(x), None), lambda _, g: (2 * g[0],))
    x = jax.numpy.asarray(torch.randn(4, 5).numpy())
    found = verdicts(jax.jit(double), x, reference=lambda x: (2 * x, np.argmax(x, -1)))
    assert found == ["agree"] * 3

"""`family=` and `refuses=`: more inputs from the given ones, and calls that a kernel declines."""

import numpy as np
import pytest

import xgrad

torch = pytest.importorskip("torch")
F = torch.nn.functional


def randn(*shape):
    return torch.randn(shape, generator=torch.Generator().manual_seed(len(shape)))


def failing(run):
    return set(run.results.query("verdict in ('mismatch', 'error')")["family"])


def layer_norm(x, w):
    return F.layer_norm(x, w.shape, w)


def test_a_right_kernel_passes_in_every_family():
    run = xgrad.check(layer_norm, randn(6, 40), randn(40), reference=layer_norm, family="all")
    assert run.ok
    assert {"given", "offset", "ties", "nonfinite", "strided"} <= set(run.results["family"])
    assert not run.results.duplicated(["case", "tensor"]).any()
    assert "redrawn cases" in str(run)


def test_a_one_pass_variance_fails_at_an_offset_and_is_named():
    def kernel(x, w):
        mean = x.mean(-1, keepdim=True)
        return (x - mean) * torch.rsqrt(x.square().mean(-1, keepdim=True) - mean**2 + 1e-5) * w

    inputs = randn(6, 40), randn(40)
    assert xgrad.check(kernel, *inputs, reference=layer_norm).ok
    run = xgrad.check(kernel, *inputs, reference=layer_norm, family=["offset", "zeros"])
    assert failing(run) == {"offset"}
    assert "on offset inputs: the function takes the variance in one pass" in " ".join(
        str(run).split()
    )


def test_an_assumed_layout_fails_only_in_other_layouts():
    def kernel(x):
        return x.as_strided(x.shape, (x.shape[1], 1)).tanh()

    run = xgrad.check(kernel, randn(6, 6), reference=np.tanh, family=["normal", "transposed"])
    assert failing(run) == {"transposed"}


def test_labels_masks_and_constants_keep_their_values():
    labels, mask, table, seen = torch.arange(6), torch.eye(6), randn(6), []

    def kernel(x, labels, mask, table):
        seen.append((labels, mask, table))
        return F.cross_entropy(x * mask + table, labels)

    def reference(x, labels, mask, table):
        return F.cross_entropy(x * mask + table, labels)

    inputs = randn(6, 6), labels, mask, table
    assert xgrad.check(kernel, *inputs, reference=reference, constant="table", family="large").ok
    assert all(map(torch.equal, seen[-1], (labels, mask, table)))


def test_redrawn_values_keep_to_the_domain_if_the_reference_needs_that():
    run = xgrad.check(torch.log, randn(5, 8).abs(), reference=np.log, family="large")
    assert set(run.results["verdict"]) == {"agree"}


def test_an_overflow_fails_only_where_the_reference_keeps_the_result():
    def narrow(x):
        return (x * x).mean(-1).sqrt()

    def wide(x):
        return narrow(x.float()).to(x.dtype)

    x = randn(5, 64).half()
    assert failing(xgrad.check(narrow, x, reference=wide, family="huge")) == {"huge"}
    assert not failing(xgrad.check(narrow, x, reference=narrow, family="huge"))


def picky(x):
    assert x.is_contiguous(), "it must be contiguous"
    return x.tanh()


def test_a_declared_refusal_is_counted_and_any_other_exception_fails():
    options = {"reference": np.tanh, "family": "all"}
    assert failing(xgrad.check(picky, randn(4, 6), **options)) == {
        "transposed",
        "strided",
        "broadcast",
    }
    run = xgrad.check(picky, randn(4, 6), refuses=AssertionError, **options)
    assert run.ok
    assert "3 unsupported" in repr(run)
    assert not xgrad.check(picky, randn(4, 6), refuses=AssertionError, strict=True, **options).ok


def test_a_function_that_refuses_all_that_was_asked_is_not_ok():
    options = {"reference": np.tanh, "refuses": AssertionError}
    assert not xgrad.check(picky, randn(4, 6).T, **options).ok
    assert not xgrad.check(picky, randn(4, 6), family="strided", **options).ok
    with pytest.raises(AssertionError, match="contiguous"):
        xgrad.check(picky, randn(4, 6).T, reference=np.tanh)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"family": "offest"}, "offset"),
        ({"family": "channels_last"}, "does not apply"),
        ({"family": "all", "reference": None}, "give one"),
        ({"refuses": "AssertionError"}, "classes of exception"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(xgrad.UsageError, match=message):
        xgrad.check(torch.tanh, randn(4, 6), **{"reference": np.tanh, **options})


def as_if_contiguous(x):
    return x.as_strided(x.shape, (x.shape[1], 1))


@pytest.mark.parametrize("second", [randn(6, 6) + 1, (9 * randn(6, 6)).char()])
def test_each_tensor_gets_a_layout_alone(second):
    def kernel(a, b):
        assert a.is_contiguous()
        return a * as_if_contiguous(b)

    options = {"reference": torch.mul, "family": "all", "refuses": AssertionError}
    run = xgrad.check(kernel, randn(6, 6), second, **options)
    assert failing(run) >= {"transposed", "strided"}
    assert not run.results.duplicated(["case", "tensor"]).any()
    assert xgrad.check(lambda a, b: kernel(a, b.contiguous()), randn(6, 6), second, **options).ok


def test_integer_inputs_alone_get_the_layouts():
    inputs, options = [(9 * randn(6, 6)).int()] * 2, {"reference": torch.mm, "family": "all"}
    assert xgrad.check(torch.mm, *inputs, **options).ok
    run = xgrad.check(lambda a, b: a @ as_if_contiguous(b), *inputs, **options)
    assert failing(run) == {"transposed", "strided"}

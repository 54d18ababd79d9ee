"""xgrad.check on PyTorch functions: what it judges, what it says, and what it leaves alone."""

import collections
import math
import random

import numpy as np
import pytest
import torch

import xgrad


def normal(*shape, dtype=torch.float32, seed=0):
    return torch.tensor(np.random.RandomState(seed).standard_normal(shape)).to(dtype)


def verdicts(run):
    return dict(zip(run.results["tensor"], run.results["verdict"], strict=True))


def with_slope(x, factor):
    """Return x, with its gradient multiplied by a factor."""
    return x.detach() + (x - x.detach()) * factor


def opaque_sin(x):
    return np.vectorize(lambda v: math.sin(v))(x)  # noqa: PLW0108


REFERENCES = {"traced": np.sin, "opaque": opaque_sin, "framework": torch.sin, "none": None}


@pytest.mark.parametrize("reference", REFERENCES.values(), ids=REFERENCES)
@pytest.mark.parametrize(
    ("dtype", "fault"),
    [(torch.float64, 1e-5), (torch.float32, 1e-4), (torch.float16, 0.05), (torch.bfloat16, 0.4)],
)
def test_a_right_gradient_passes_and_a_scaled_one_fails(reference, dtype, fault):
    x = normal(8, 9, dtype=dtype)
    assert xgrad.check(torch.sin, x, reference=reference).ok
    run = xgrad.check(lambda x: with_slope(x, 1 + fault).sin(), x, reference=reference)
    assert verdicts(run)["grad:x"] == "mismatch"
    assert set(run.results["dtype"]) == {str(dtype).removeprefix("torch.")}


@pytest.mark.parametrize("reference", REFERENCES.values(), ids=REFERENCES)
def test_a_failure_prints_tensor_index_got_expected_and_budget(reference):
    factor = torch.ones(8, 9)
    factor[5, 7] = 2
    run = xgrad.check(
        lambda x: with_slope(x, factor).sin(),
        torch.zeros(8, 9) + 1e-4,
        reference=reference,
        loss="ones",
    )
    assert "grad:x mismatch" in (text := " ".join(str(run).split()))
    assert "element [5,7]: got 2, expected 1 ±" in text


def test_a_pass_says_what_it_ruled_out_and_what_it_could_not_judge():
    text = " ".join(str(xgrad.check(torch.sin, normal(40))).split())
    assert "rules out a relative error of" in text
    assert "there is no reference" in text
    assert "float64 would see more" in text


def test_an_untraceable_reference_is_named_with_its_line():
    assert "test_check.py, line" in " ".join(
        str(xgrad.check(torch.sin, normal(4), reference=opaque_sin)).split()
    )


def test_a_reference_may_fill_a_new_array():
    def running_sum(x):
        out = np.zeros(len(x) + 1)
        for k, value in enumerate(np.asarray(x)):
            out[k + 1] = out[k] + value
        return np.array([out[k] for k in range(1, len(out))])

    run = xgrad.check(lambda x: x.cumsum(0), normal(6), reference=running_sum)
    assert run.ok
    assert "differenced" not in str(run)


def test_inputs_and_outputs_may_be_nested_and_other_values_pass_through():
    Pair = collections.namedtuple("Pair", "left right")

    def fn(params, index, *, scale):
        picked = params["layers"][0].left[index] * params["layers"][0].right
        return {"y": [picked * scale], "index": index, "name": "text"}

    params = {"layers": [Pair(normal(5), normal(3, seed=1))], "count": 3}
    run = xgrad.check(fn, params, torch.tensor([4, 0, 4]), kwargs={"scale": 0.5}, reference=fn)
    names = ["output:y[0]", "grad:params.layers[0].left", "grad:params.layers[0].right"]
    assert verdicts(run) == dict.fromkeys([*names, "output:index"], "agree")


def test_the_callers_tensors_gradients_and_random_state_stay():
    x, weight, count = normal(6).requires_grad_(), normal(6).requires_grad_(), torch.zeros(1).long()
    x.grad = torch.ones(6)

    def noisy(x, count):
        count += 1
        return torch.dropout(x * weight, 0.5, True) * (1 + random.random() + np.random.rand())

    states = torch.get_rng_state(), random.getstate(), np.random.get_state()[1].copy()
    with torch.no_grad():
        assert verdicts(xgrad.check(noisy, x, count))["grad:x"] == "agree"
    assert (x.grad.tolist(), weight.grad, count.item()) == ([1] * 6, None, 0)
    assert torch.equal(x, normal(6))
    assert torch.equal(states[0], torch.get_rng_state())
    assert states[1] == random.getstate()
    assert np.array_equal(states[2], np.random.get_state()[1])


def test_the_function_sees_the_callers_strides():
    seen = []
    xgrad.check(
        lambda x: seen.append(x.stride()) or x * 2, normal(4, 6).T[::2], reference=lambda x: x * 2
    )
    assert seen[0] == (2, 6)


@pytest.mark.parametrize("reference", [None, lambda x: np.maximum(x, 0), lambda x: x.clamp_min(0)])
def test_a_kink_is_no_failure(reference):
    assert xgrad.check(torch.relu, normal(30).round(), reference=reference).ok


def test_a_tie_counted_twice_fails_with_no_reference():
    def doubled(x):
        return x.detach().max() + ((x - x.detach()) * (x == x.max())).sum()

    assert not xgrad.check(doubled, torch.tensor([1.0, 1.0, 0.3])).ok
    assert xgrad.check(torch.max, torch.tensor([1.0, 1.0, 0.3])).ok


@pytest.mark.parametrize(
    ("fn", "tensor", "message"),
    [
        (lambda x: x.detach() * 2, "grad:x", "is missing"),
        (lambda x: 2 * x[None], "output", "has shape 1x5, not 5"),
        (lambda x: (2 * x).half(), "output", "precision='float16'"),
        (lambda x: (2 * x, x.data.zero_())[0], "output", "overwrites its input x"),
    ],
)
def test_a_fault_of_form_fails(fn, tensor, message):
    rows = xgrad.check(fn, normal(5), reference=lambda x: 2 * x).results.set_index("tensor")
    assert rows.loc[tensor, "verdict"] == "mismatch"
    assert message in rows.loc[tensor, "message"]


def test_a_stated_precision_sets_the_budget():
    def autocast(a, b):
        with torch.autocast("cpu", torch.bfloat16):
            return a @ b

    assert xgrad.check(
        autocast, normal(6, 7), normal(7, 5), reference=np.matmul, precision="bf16"
    ).ok


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        ((torch.sin,), {}, "no tensor among the inputs"),
        ((normal(3), normal(3)), {}, "fn must be a function"),
        ((torch.sin, torch.arange(3)), {}, "no derivative to take"),
        ((torch.sin, normal(3).chalf()), {}, "is complex32"),
        ((lambda x: x.tolist(), normal(3)), {}, "returned no float tensor"),
        ((torch.sin, normal(3)), {"reference": lambda x: x.nothing}, "the reference fails"),
        ((torch.sin, normal(3)), {"loss": "l3"}, "Did you mean"),
        ((lambda x: x * np.random.default_rng().random(), normal(3)), {}, "different results"),
    ],
)
def test_bad_input_is_explained(arguments, options, message):
    with pytest.raises(xgrad.UsageError, match=message):
        xgrad.check(*arguments, **options)


def test_a_check_renders_in_a_notebook_and_is_stored_on_request(tmp_path):
    run = xgrad.check(lambda p: p["<b>"].sin(), {"<b>": normal(3)}, out=tmp_path)
    assert "grad:p.&lt;b&gt;" in run._repr_html_()
    assert str(xgrad.load(tmp_path)) == str(run)


def test_an_approximate_function_is_held_to_its_limits():
    def rough(x):
        return torch.sigmoid(1.702 * x) * x

    def judged(**limits):
        limits = xgrad.Approximate(**limits)
        return xgrad.check(
            rough, normal(500), reference=torch.nn.functional.gelu, approximate=limits
        )

    loose = judged(median=0.05, p95=0.4, signs=0.99, scale=0.02)
    assert loose.ok
    assert [sum(map(int, text.split())) for text in loose.statistics["histogram"]] == [500, 500]
    assert not judged(median=1e-3).ok
    assert not judged(scale=1e-4).ok

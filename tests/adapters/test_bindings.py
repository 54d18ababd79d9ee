"""The stock frameworks on the first specs."""

import pytest

import xgrad


@pytest.fixture(scope="module")
def run(needs):
    needs("torch", "tensorflow", "jax", "mxnet", "onnxruntime")
    return xgrad.compare("conv2d", "layer_norm", family="normal")


def test_all_six_backends_are_judged_and_pass(run):
    passed = run.results.query("op == 'conv2d' and verdict == 'agree' and binding == 'native'")
    assert run.ok
    tensors = passed.groupby("backend")["tensor"].agg(set).to_dict()
    assert tensors.pop("onnxruntime") == {"output"}
    assert tensors == dict.fromkeys(
        ["numpy", "torch", "tensorflow", "jax", "mxnet"],
        {"output", "grad:input", "grad:weight", "grad:bias"},
    )


def test_a_refusal_has_its_reason_and_a_composed_result_beside_it(run):
    rows = run.results.query("op == 'conv2d' and backend == 'tensorflow' and dtype == 'float64'")
    rows = rows[rows["params"].str.contains("dilation=2 groups=1")]
    verdicts = rows.groupby(["binding", "tensor"])["verdict"].agg(set)
    assert verdicts["native", "output"] == verdicts["composed", "grad:input"] == {"agree"}
    assert verdicts["native", "grad:input"] == {"unsupported"}
    assert rows.query("verdict == 'unsupported'")["message"].str.contains("dilation").all()


def test_a_float32_epsilon_is_found_and_known(run):
    rows = run.results.query("op == 'layer_norm' and verdict == 'mismatch'")
    assert set(zip(rows["backend"], rows["dtype"], rows["cause"], strict=True)) == {
        ("mxnet", "float64", "mxnet-float32-epsilon"),
        ("onnxruntime", "float64", "onnxruntime-float32-attributes"),
    }
    assert not rows["params"].str.contains("eps=0.25").any()
    assert "rounds eps to float32" in " ".join(str(run).split())


def test_every_pair_of_backends_is_compared_and_every_backend_timed(run):
    pairs = run.pairs.query("op == 'conv2d'")
    assert len(pairs.groupby(["backend", "other_backend"])) == 15
    assert set(pairs["verdict"]) == {"agree"}
    assert run.timings["backend"].nunique() == 6
    timings = run.timings.query("backend not in ('numpy', 'onnxruntime')")
    assert (timings[["forward", "backward", "first"]] > 0).all().all()


@pytest.mark.parametrize(("backend", "op"), [("torch", "abs"), ("mxnet", "add")])
def test_a_second_derivative_that_the_framework_leaves_out_is_zero(needs, backend, op):
    needs(backend)
    options = {"derivative": "second", "dtype": "float32", "family": "normal"}
    results = xgrad.compare(op, backend=backend, **options).results
    assert set(results.query("tensor == 'hvp:input'")["verdict"]) == {"agree"}


def test_mxnets_numpy_ops_hybridize(needs):
    needs("mxnet")
    run = xgrad.compare("atan2", backend="mxnet", mode="compiled", family="normal")
    assert set(run.results["verdict"]) == {"agree"}

"""The inputs and outputs that ``compare_models`` takes, and what it says of bad ones."""

import copy

import numpy as np
import pytest

import xgrad
import xgrad.testing

torch = pytest.importorskip("torch")
nn = torch.nn


class Heads(nn.Module):
    def __init__(self):
        super().__init__()
        self.mean, self.spread = nn.Linear(8, 4), nn.Linear(8, 4)

    def forward(self, x, *, scale):
        mean = self.mean(x * scale)
        return {"mean": mean, "more": (self.spread(x), None, mean.argmax(-1))}


@pytest.fixture
def heads():
    torch.manual_seed(0)
    return Heads()


def compared(model, port):
    x = np.random.RandomState(0).standard_normal((6, 8))  # In float64, which neither model takes.
    return xgrad.compare_models(model, port, x, kwargs={"scale": torch.rand(8)})


def test_inputs_may_be_keywords_and_outputs_nested(heads):
    run = compared(heads, copy.deepcopy(heads))
    assert set(run.results["verdict"]) == {"agree"}
    assert {"output:more[0]", "output:more[2]", "grad:scale"} <= set(run.results["tensor"])


def test_an_output_that_the_port_lacks_is_not_compared(heads):
    run = compared(heads, lambda x, scale: heads.mean(x * scale))
    assert run.ok
    assert run.layers.query("verdict == 'not compared'")["layer"].iloc[0] == "spread"


def test_outputs_under_each_others_names_fail(heads):
    def port(x, scale):
        right = heads(x, scale=scale)
        return {"mean": right["more"][0], "more": (right["mean"], *right["more"][1:])}

    assert not compared(heads, port).ok


def test_wrong_integers_fail(heads):
    def port(x, scale):
        right = heads(x, scale=scale)
        return {**right, "more": (right["more"][0], None, right["mean"].argmin(-1))}

    assert compared(heads, port).first_divergence == ""


def test_a_transposed_square_output_fails():
    torch.manual_seed(0)
    model = nn.Sequential(nn.Linear(6, 6))
    assert not xgrad.compare_models(model, lambda x: model(x).T, torch.randn(6, 6)).ok


def test_of_a_numpy_function_the_outputs_are_compared():
    torch.manual_seed(0)
    model, x = nn.Sequential(nn.Linear(8, 4), nn.Tanh()), torch.randn(6, 8)
    weight, bias = (p.detach().numpy() for p in model.parameters())
    run = xgrad.compare_models(model, lambda x: np.tanh(np.asarray(x) @ weight.T + bias), x)
    assert run.ok
    assert "only the port's outputs" in " ".join(str(run).lower().split())
    assert not xgrad.compare_models(model, lambda x: np.tanh(np.asarray(x) @ weight.T), x).ok


def test_dropout_in_training_mode_is_named():
    model, x = nn.Sequential(nn.Linear(8, 4), nn.Dropout()), torch.randn(6, 8)
    quiet = copy.deepcopy(model).eval()
    for who, pair in (("original", (model, quiet)), ("port", (quiet, model))):
        with pytest.raises(xgrad.UsageError, match=f"the {who} draws .* dropout .* training mode"):
            xgrad.compare_models(*pair, x)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (lambda m, x: (lambda x: x, m, x), "the original must be a torch.nn.Module or a Keras"),
        (lambda m, x: (m, 3, x), "the port must be a model, a function"),
        (lambda m, x: (m, m), "no tensor among the inputs"),
        (lambda m, x: (m, m, x[:, :5]), r"the original does not take .* shapes .*float32 6x5"),
        (lambda m, x: (m, nn.Linear(7, 4), x), "the port does not take inputs of these shapes"),
        (lambda m, x: (m, lambda x: None, x), "the port returns no tensor"),
        (lambda m, x: (m, {"step": 3}, x), "holds no float tensor"),
        (lambda m, x: (m, "absent.onnx", x), "there is no file absent.onnx"),
    ],
)
def test_bad_arguments_get_a_message(arguments, words):
    with pytest.raises(xgrad.UsageError, match=words):
        xgrad.compare_models(*arguments(nn.Linear(8, 4), torch.randn(6, 8)))


def test_a_stored_run_has_its_layers(heads, tmp_path):
    port = copy.deepcopy(heads)
    port.spread.bias = None
    inputs = {"kwargs": {"x": torch.randn(6, 8), "scale": 2.0}, "out": tmp_path / "run"}
    run = xgrad.compare_models(heads, port, **inputs)
    assert run.first_divergence == xgrad.load(tmp_path / "run").first_divergence == "spread"


def test_check_and_assert_close_point_here_where_they_cannot_serve(transformer):
    model, ids, x = transformer.model, transformer.ids, torch.randn(6, 8)
    with pytest.raises(Exception, match=r"use xgrad\.compare_models"):
        xgrad.check(transformer.port(), ids, reference=model)
    with pytest.raises(xgrad.UsageError, match=r"use xgrad\.compare_models"):
        xgrad.check(nn.Linear(8, 4), x, reference=nn.Linear(8, 4))
    assert "xgrad.compare_models" in str(xgrad.check(torch.sin, x, reference=nn.Tanh()))
    assert "xgrad.compare_models" not in str(xgrad.check(torch.tanh, x, reference=nn.Tanh()))
    with pytest.raises(AssertionError, match=r"xgrad\.compare_models\(model, tensors"):
        xgrad.testing.assert_close({"a": x, "b": x}, {"first": x, "second": x})


class TwoHeads(nn.Module):
    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.trunk, self.first, self.second = nn.Linear(8, 16), nn.Linear(16, 4), nn.Linear(16, 4)

    def forward(self, x):
        hidden = self.trunk(x).tanh()
        return self.first(hidden), self.second(hidden).sigmoid()


@pytest.mark.parametrize(
    "wrong",
    [
        lambda a, b, extra: (a, b.mean(0), extra),
        lambda a, b, extra: (b, a, extra),
        lambda a, b, extra: (a.reshape(12, 2), b),
    ],
)
def test_an_output_in_the_wrong_place_or_shape_fails_beside_an_extra_one(wrong):
    model, x = TwoHeads(), torch.randn(6, 8)
    assert xgrad.compare_models(model, lambda x: (*model(x), model.trunk(x)), x).ok
    assert not xgrad.compare_models(model, lambda x: wrong(*model(x), model.trunk(x)), x).ok


@pytest.mark.parametrize("factor", [0, 3, np.nan])
def test_a_wrong_second_output_fails_among_saved_tensors(factor):
    model, x = TwoHeads(), torch.randn(6, 8)
    first, second = model(x)
    assert xgrad.compare_models(model, {"a": first, "b": second}, x).ok
    assert not xgrad.compare_models(model, {"a": first, "b": factor * second}, x).ok


@pytest.mark.parametrize(("order", "ok"), [((0, 2, 3, 1), True), ((0, 3, 2, 1), False)])
def test_only_the_channels_of_an_output_may_move(order, ok):
    model, x = nn.Sequential(nn.Conv2d(3, 2, 3, padding=1)), torch.randn(1, 3, 6, 6)
    run = xgrad.compare_models(model, lambda x: model(x.permute(0, 3, 1, 2)).permute(order), x)
    assert run.ok is ok


def test_labels_must_follow_the_ports_own_scores():
    class Labelling(nn.Linear):
        spoilt = 0

        def forward(self, x):
            labels = (scores := super().forward(x)).argmax(-1)
            labels[: self.spoilt] = scores.argmin(-1)[: self.spoilt]
            return scores, labels

    torch.manual_seed(0)
    model, x = Labelling(8, 16), torch.randn(600, 8)
    port = copy.deepcopy(model).bfloat16()
    assert (port(x.bfloat16())[1] != model(x)[1]).any()
    assert set(xgrad.compare_models(model, port, x, derivative="none").results["verdict"]) == {
        "agree"
    }
    port.spoilt = 1
    assert not xgrad.compare_models(model, port, x, derivative="none").ok


def test_gradients_are_compared_under_inference_mode_too():
    model, x = TwoHeads(), torch.randn(6, 8)
    with torch.inference_mode():
        run = xgrad.compare_models(model, model, 2 * x)
    assert set(run.results["verdict"]) == {"agree"}
    assert "grad:trunk.weight" in set(run.results["tensor"])

"""A pretrained ResNet-18, which is downloaded, against its ONNX export."""

import pytest

import xgrad

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")


@pytest.mark.filterwarnings("ignore")
@pytest.mark.sweep
def test_resnet_18_passes_and_a_planted_mistake_is_located(tmp_path, wrong_layers):
    model = transformers.ResNetModel.from_pretrained("microsoft/resnet-18").eval()
    x, path = torch.randn(1, 3, 64, 64, generator=torch.manual_seed(0)), tmp_path / "resnet.onnx"
    torch.onnx.export(model, (x,), path, verbose=False)
    run = xgrad.compare_models(model, path, kwargs={"pixel_values": x})
    assert (run.ok, run.first_divergence) == (True, None)
    folded = run.layers.query("verdict == 'not compared'")
    assert (len(folded), set(folded["type"])) == (20, {"Conv2d"})
    name = "encoder.stages.2.layers.0.layer.1.normalization"
    model.get_submodule(name).eps = 1e-3
    run = xgrad.compare_models(model, path, x)
    assert wrong_layers(run) == {
        name: "the port has an epsilon of 1e-05 where the formula has 0.001; use 0.001"
    }

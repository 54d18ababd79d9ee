"""Ports that are ONNX files, saved tensors or Keras models."""

import copy

import numpy as np
import pytest

import xgrad

torch = pytest.importorskip("torch")


def exported(model, x, path):
    torch.onnx.export(model, (x,), path, dynamo=False)
    return path


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_an_onnx_export_passes_and_an_edit_of_its_graph_is_located(convnet, tmp_path, wrong_layers):
    import onnx

    model, x = convnet
    run = xgrad.compare_models(model, path := exported(model, x, tmp_path / "net.onnx"), x)
    assert run.ok
    assert set(run.results["backend"]) == {"onnxruntime"}
    assert list(run.layers.query("verdict == 'not compared'")["layer"]) == ["conv1", "conv2"]
    graph = onnx.load(path)
    [node for node in graph.graph.node if node.op_type == "Relu"][1].op_type = "LeakyRelu"
    onnx.save(graph, path, save_as_external_data=True, size_threshold=0)
    assert wrong_layers(xgrad.compare_models(model, str(path), x)) == {
        "relu2": "the port computes a leaky ReLU of slope 0.01 here"
    }
    with pytest.raises(xgrad.UsageError, match=r"takes .* as 4x3x12x16, not 2x3x12x16"):
        xgrad.compare_models(model, path, x[:2])
    path.write_bytes(b"not a graph")
    with pytest.raises(xgrad.UsageError, match="cannot load"):
        xgrad.compare_models(model, path, x)


def saved(model, ids, keep=lambda name: True):
    """Return some layers' outputs, under names that say nothing."""
    tensors, model = {}, copy.deepcopy(model)
    for name, layer in model.named_modules():
        if keep(name):
            layer.register_forward_hook(
                lambda _, args, y: tensors.__setitem__(f"t{len(tensors) * 7 % 41}", y.detach())
            )
    model(ids)
    return tensors


def changed(model, change):
    with torch.no_grad():
        change(port := copy.deepcopy(model))
    return port


def transposed(layer):
    layer.weight.copy_(layer.weight.T.clone())


def test_saved_tensors_may_have_any_names_order_and_layout(transformer, tmp_path, wrong_layers):
    from safetensors.torch import save_file

    model, ids, path = transformer.model, transformer.ids, tmp_path / "dump.safetensors"

    def run(port):
        tokens_first = {k: y.transpose(0, 1).flatten(0, 1) for k, y in saved(port, ids).items()}
        save_file({k: y.clone() for k, y in tokens_first.items()}, path)
        return xgrad.compare_models(model, path, ids)

    assert run(model).ok
    wrong = changed(model, lambda port: transposed(port.blocks[0].attention.out))
    assert list(wrong_layers(run(wrong))) == ["blocks.0.attention.out"]
    wrong = changed(model, lambda port: port.head.weight.copy_(port.head.weight.flip(0)))
    assert list(wrong_layers(run(wrong))) == ["head"]


def test_with_only_the_blocks_saved_a_block_is_named(transformer, wrong_layers):
    model, ids = transformer.model, transformer.ids

    def run(port):
        tensors = saved(port, ids, lambda name: name in ("words", "blocks.0", "blocks.1", ""))
        return xgrad.compare_models(model, {k: y.numpy() for k, y in tensors.items()}, ids)

    assert run(model).ok
    assert list(wrong_layers(run(changed(model, lambda p: p.blocks[1].up.weight.normal_())))) == [
        "blocks.1"
    ]
    wrong = changed(model, lambda port: setattr(port.blocks[0].act, "approximate", "tanh"))
    assert list(wrong_layers(run(wrong))) == ["blocks.0.act"]


def test_a_dump_in_widened_bfloat16_is_judged_in_that(transformer):
    model, ids = transformer.model, transformer.ids
    tensors = saved(copy.deepcopy(model).bfloat16(), ids)
    run = xgrad.compare_models(model, {k: y.float() for k, y in tensors.items()}, ids)
    assert run.ok
    assert set(run.results["dtype"]) == {"bfloat16"}


def test_a_dump_without_the_output_does_not_pass_but_shows_a_mistake(transformer):
    model, ids = transformer.model, transformer.ids
    early = lambda name: name == "words" or name.startswith("blocks.0")  # noqa: E731
    run = xgrad.compare_models(model, saved(model, ids, early), ids)
    assert (run.ok, run.first_divergence) == (False, None)
    assert "not among the saved tensors" in " ".join(str(run).split())
    wrong = changed(model, lambda port: port.blocks[0].up.bias.zero_())
    run = xgrad.compare_models(model, saved(wrong, ids, early), ids)
    assert run.first_divergence == "blocks.0.up"


def keras_twin(model, *, padding="valid", **norm):
    import keras

    layers, norm = keras.layers, {"epsilon": 1e-5, "momentum": 0.9} | norm
    twin = keras.Sequential(
        [
            keras.Input((12, 16, 3)),
            layers.Conv2D(8, 3, padding="same", name="c1"),
            layers.BatchNormalization(**norm, name="n1"),
            layers.ReLU(name="r1"),
            layers.MaxPooling2D(name="pool"),
            layers.ZeroPadding2D(int(padding == "valid"), name="pad"),
            layers.Conv2D(12, 3, 2, padding, name="c2"),
            layers.BatchNormalization(**norm, name="n2"),
            layers.ReLU(name="r2"),
            layers.Flatten(name="flatten"),
            layers.Dense(5, name="dense"),
        ]
    )
    own = [x.numpy() for name, x in model.state_dict().items() if "batches" not in name]
    own = [x.transpose(2, 3, 1, 0) if x.ndim == 4 else x for x in own]
    own[-2] = own[-2].reshape(5, 12, 3, 4).transpose(2, 3, 1, 0).reshape(-1, 5)
    twin.set_weights(own)
    return twin


def test_a_keras_twin_passes_as_the_port_and_as_the_original(needs, convnet):
    needs("tensorflow")
    (model, x), twin = convnet, keras_twin(convnet[0])
    for run in (
        xgrad.compare_models(model, twin, x),
        xgrad.compare_models(twin, model, np.moveaxis(x.numpy(), 1, -1)),
    ):
        assert run.ok
        assert set(run.layers["verdict"]) <= {"agree", "not compared"}
        assert run.results.query("verdict == 'agree'")["tensor"].str.startswith("grad").sum() > 12


def test_the_conventions_of_keras_are_located(needs, convnet, wrong_layers):
    needs("tensorflow")
    model, x = convnet

    def wrong(**options):
        twin = keras_twin(model, **options)
        return xgrad.compare_models(model, twin, x, derivative="none")

    assert '"same" padding' in wrong_layers(wrong(padding="same"))["conv2"]
    assert "an epsilon of 0.001" in wrong_layers(wrong(epsilon=1e-3))["bn1"]
    model.train()
    causes = wrong(momentum=0.99).results.set_index("tensor")["explanation"]
    assert "a weight of 0.01, not 0.1" in causes["output:bn1.running_mean"]
    assert "keeps the biased variance" in causes["output:bn1.running_var"]

"""An ONNX file as a port, on ONNX Runtime."""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from .._dtypes import Array, shape_text
from .._errors import UsageError, describe
from .calls import Inputs, Stored, stored
from .ports import Census, Port

_PRODUCTS = ("MatMul", "Gemm", "Conv", "ConvTranspose", "Einsum", "Attention", "LSTM", "GRU")
_ERRORS_ONLY = 4


def _fits(shape: Sequence[int], declared: Sequence[Any]) -> bool:
    """A declared length is a number, or a name if any length will do."""
    pairs = zip(shape, declared, strict=False)
    return not declared or (
        len(shape) == len(declared) and all(n == m or not isinstance(m, int) for n, m in pairs)
    )


def _feeds(path: Path, wanted: Sequence[Any], inputs: Inputs) -> dict[str, Stored]:
    """Give each of a graph's inputs the tensor of its name, and the others the rest in order."""
    given, names = inputs.tensors, [one.name for one in wanted]
    rest, missing = [k for k in given if k not in names], [k for k in names if k not in given]
    if len(missing) > len(rest):
        raise UsageError(
            f"{path} takes the inputs {', '.join(names)}, and got only {', '.join(given)}; "
            "pass the others by name to both models"
        )
    sources = dict(zip(missing, rest, strict=False))
    return {name: given[sources.get(name, name)] for name in names}


def _fitted(path: Path, wanted: Sequence[Any], inputs: Inputs) -> Inputs:
    for form in (inputs, *inputs.with_other_channels()):
        feeds = _feeds(path, wanted, form)
        if all(_fits(feeds[one.name].values.shape, one.shape) for one in wanted):
            return form
    feeds = _feeds(path, wanted, inputs)
    one = next(one for one in wanted if not _fits(feeds[one.name].values.shape, one.shape))
    raise UsageError(
        f"the shapes do not fit: {path} takes {one.name} as {shape_text(tuple(one.shape))}, "
        f"not {shape_text(feeds[one.name].values.shape)}"
    )


def _tensors(session: Any, feeds: Mapping[str, Array]) -> dict[str, Stored]:
    names = [one.name for one in session.get_outputs() if one.type.startswith("tensor")]
    found = zip(names, map(stored, session.run(names, feeds)), strict=True)
    return {name: y for name, y in found if isinstance(y, Stored)}


def onnx_port(path: Path, inputs: Inputs) -> Port:
    """Run a graph with every value as an output. As it usually runs, some are fused away."""
    try:
        import onnx
        import onnxruntime
    except ImportError:
        raise UsageError("an ONNX port needs: pip install onnx onnxruntime") from None

    def session(model: Any, *, optimised: bool) -> Any:
        options = onnxruntime.SessionOptions()
        options.log_severity_level = _ERRORS_ONLY
        # Weights that lie in files of their own are found beside the graph.
        folder = "session.model_external_initializers_file_folder_path"
        options.add_session_config_entry(folder, str(path.resolve().parent))
        if not optimised:
            options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        return onnxruntime.InferenceSession(
            model.SerializeToString(), options, ["CPUExecutionProvider"]
        )

    if not path.is_file():
        raise UsageError(f"there is no file {path}")
    try:
        model = onnx.load(path, "protobuf", load_external_data=False)
        usual, graph = session(model, optimised=True), model.graph
        outputs = [one.name for one in graph.output]
        computed = [name for node in graph.node for name in node.output if name]
        graph.output.extend(onnx.ValueInfoProto(name=k) for k in computed if k not in outputs)
        opened, folder = session(model, optimised=False), str(path.parent)
        weights = [stored(onnx.numpy_helper.to_array(one, folder)) for one in graph.initializer]
    except Exception as error:
        raise UsageError(f"ONNX Runtime cannot load {path}: {describe(error)[:400]}") from None
    inputs = _fitted(path, usual.get_inputs(), inputs)
    types = {one.name: one.type.tensor_type.elem_type for one in graph.input}
    feeds = {
        name: np.asarray(x.values, onnx.helper.tensor_dtype_to_np_dtype(types[name]))
        for name, x in _feeds(path, usual.get_inputs(), inputs).items()
    }
    try:
        values = _tensors(opened, feeds)
    except Exception as error:
        raise UsageError(f"{path} does not take these inputs: {describe(error)[:400]}") from None
    census, floats = Census(), [x for x in weights if x.is_float]
    products = (node.output[0] for node in graph.node if node.op_type in _PRODUCTS)
    census.products.update(values[name].dtype for name in products if name in values)
    for x in floats:
        census.weights[x.dtype] += x.values.size
    results = [(name, values[name]) for name in outputs if name in values]
    held = (values[name] for name in computed if name in values)
    port = Port(
        backend="onnxruntime",
        version=onnxruntime.__version__,
        tensors=[x.values for x in held if x.is_float and x.values.size],
        choices=[values[node.output[1]].values for node in graph.node if node.op_type == "TopK"],
        outputs=results,
        sources=[x.values for x in floats],
        dtype=census.precision(results),
        is_compiled=True,
        channels=inputs.channels,
    )
    optimised = functools.partial(_tensors, usual, feeds)
    return replace(port, as_it_runs=lambda: replace(port, outputs=[*optimised().items()]))

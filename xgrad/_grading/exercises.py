"""The cases that a layer gets: its spec's examples, and what tells the usual faults apart.

They are small enough for plain loops, and hold nothing that no course asks for.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from .._dtypes import Array, Shape
from .._specs.case import Case
from .._specs.cases import example_case
from .._specs.inputs import Example
from .._specs.spec import Spec
from .layers import INPUT, Layer

# What a constructor that takes them is given. The object's own values are then read.
SETTINGS = {"eps": 1e-5, "momentum": 0.1}


def _example(
    name: str, shapes: Mapping[str, Shape], family: str = "normal", **params: Any
) -> Example:
    loss = "ones" if family == "positive" else "random"
    return Example(name, shapes, params, loss=loss, family=family)


def _conv(
    name: str, image: Shape, filters: Shape, family: str = "normal", **params: int
) -> Example:
    out, *kernel = filters
    shapes = {INPUT: image, "weight": (out, image[1], *kernel), "bias": (out,)}
    return _example(name, shapes, family, **params)


def _linear(name: str, n: int, inputs: int, outputs: int, family: str = "normal") -> Example:
    shapes = {INPUT: (n, inputs), "weight": (outputs, inputs), "bias": (outputs,)}
    return _example(name, shapes, family)


def _pool(name: str, image: Shape, kernel: Any, stride: int, family: str = "normal") -> Example:
    return _example(name, {INPUT: image}, family, kernel_size=kernel, stride=stride)


def _norm(name: str, n: int, features: int, training: bool, family: str = "normal") -> Example:
    vectors = dict.fromkeys(("running_mean", "running_var", "weight", "bias"), (features,))
    return _example(name, {INPUT: (n, features), **vectors}, family, training=training)


def _labelled(name: str, n: int, classes: int, family: str = "normal") -> Example:
    return _example(name, {INPUT: (n, classes), "target": (n,)}, family)


def _narrow(arrays: dict[str, Array]) -> dict[str, Array]:
    """Make the variances as small as a usual eps, so that its place in the formula shows."""
    return {INPUT: arrays[INPUT] / 300, "running_var": arrays["running_var"] / 300**2}


def _under_ones(example: Example) -> Example:
    """Tell a fault that a cotangent of ones hides from one that positive inputs hide."""
    return replace(example, loss="ones")


# The first of each is the plainest, and is the one that a hint quotes if it fails.
_EXAMPLES = {
    "conv2d": [
        _conv("plain", (2, 3, 6, 6), (4, 3, 3)),
        _conv("one image", (1, 1, 5, 5), (1, 3, 3)),
        _conv("as many filters as channels", (3, 2, 6, 5), (2, 3, 3)),
        _conv("stride", (2, 3, 7, 7), (4, 3, 3), stride=2),
        _conv("stride with a remainder", (2, 3, 9, 7), (4, 2, 2), stride=3),
        _conv("wide padding", (2, 2, 6, 6), (3, 5, 5), padding=2),
        _conv("tall kernel", (2, 3, 6, 6), (4, 3, 2)),
        _conv("wide kernel", (3, 2, 6, 7), (4, 2, 3), stride=2, padding=1),
        _conv("pointwise", (2, 3, 4, 4), (5, 1, 1)),
        _conv("positive", (2, 3, 6, 6), (4, 3, 3), "positive"),
        _under_ones(_conv("ones", (2, 3, 6, 6), (4, 3, 3))),
    ],
    "linear": [
        _linear("plain", 4, 7, 5),
        _linear("square", 6, 6, 6),
        _linear("one output", 5, 3, 1),
        _linear("positive", 4, 7, 5, "positive"),
        _under_ones(_linear("ones", 4, 7, 5)),
    ],
    "max_pool2d": [
        _pool("tiles", (2, 3, 6, 6), 2, 2),
        _pool("oblong", (2, 3, 6, 9), 3, 3),
        _pool("overlap", (2, 3, 7, 7), 3, 2),
        _pool("stride 1", (2, 3, 5, 6), 2, 1),
        _pool("remainder", (2, 3, 7, 7), 2, 2),
        _pool("tall kernel", (2, 3, 7, 6), (3, 2), 2),
        _pool("negative", (2, 3, 6, 6), 2, 2, "negative"),
        _pool("ties", (2, 3, 6, 6), 2, 2, "ties"),
        _pool("positive", (2, 3, 6, 6), 2, 2, "positive"),
        _under_ones(_pool("ones", (2, 3, 6, 6), 2, 2)),
    ],
    "relu": [
        _example("plain", {INPUT: (4, 7)}),
        _example("zeros", {INPUT: (4, 7)}, "zeros"),
        _example("large", {INPUT: (4, 7)}, "large"),
        _example("positive", {INPUT: (4, 7)}, "positive"),
        _under_ones(_example("ones", {INPUT: (4, 7)})),
    ],
    "batch_norm": [
        _norm("plain", 8, 5, True),
        _norm("square", 6, 6, True),
        replace(_norm("narrow", 8, 5, True), prepare=_narrow),
        _norm("plain evaluation", 8, 5, False),
        _norm("one row in evaluation", 1, 5, False),
        replace(_norm("narrow evaluation", 8, 5, False), prepare=_narrow),
    ],
    # Logits lie close together, since the logarithm of a softmax is a valid answer.
    "cross_entropy": [
        _labelled("plain", 6, 4),
        _labelled("square", 5, 5),
        _labelled("one row", 1, 4),
        _labelled("large logits", 6, 4, "offset"),
        _labelled("positive", 6, 4, "positive"),
        _under_ones(_labelled("ones", 6, 4)),
    ],
}


def _every_label_counts(arrays: dict[str, Array]) -> dict[str, Array]:
    return {"target": arrays["target"] % arrays[INPUT].shape[1]}


def cases(layer: Layer, spec: Spec, settings: Mapping[str, float]) -> list[Case]:
    """Return the cases that the class can take. ``settings`` were read from its object."""
    found = []
    for example in (*_EXAMPLES[layer.op], *spec.examples):
        example = replace(example, params={**example.params, **settings})
        if layer.op == "cross_entropy":
            example = replace(
                example,
                params={"reduction": layer.reduction},
                loss=example.loss if layer.takes_cotangent else "ones",
                prepare=_every_label_counts,
            )
        if _fits(layer, case := example_case(spec, example)):
            found.append(case)
    return found


def negated(case: Case) -> Case:
    """Return a case with the opposite input. It keeps its id, and so all its other arrays."""
    example = case.example
    assert example

    def prepare(arrays: dict[str, Array]) -> dict[str, Array]:
        changed = {**arrays, **(example.prepare(arrays) if example.prepare else {})}
        return {**changed, INPUT: -changed[INPUT]}

    return replace(case, example=replace(example, prepare=prepare))


def sizes(case: Case) -> dict[str, Any]:
    """Return what a constructor may be given for a case."""
    shapes, params = case.shapes, case.params
    found = {k: params[k] for k in ("kernel_size", "stride", "padding") if k in params}
    if case.spec.name == "batch_norm":
        return {"features": shapes[INPUT][1], **SETTINGS}
    if "weight" in shapes:
        found["out"], found["in"], *kernel = shapes["weight"]
        if kernel:
            found["kernel_size"] = kernel[0] if len(set(kernel)) == 1 else tuple(kernel)
    return found


def _fits(layer: Layer, case: Case) -> bool:
    if layer.op in ("linear", "batch_norm", "cross_entropy"):
        return len(case.shapes[INPUT]) == 2
    if not (given := sizes(case)):
        return True
    usual_stride = 1 if layer.op == "conv2d" else given["kernel_size"]
    return (
        (layer.tuple_kernels or isinstance(given["kernel_size"], int))
        and (layer.takes("stride") or given["stride"] == usual_stride)
        and (layer.takes("padding") or not given["padding"])
    )


def traits(case: Case, *, forward: bool) -> Iterator[str]:
    """Yield what sets a case apart, in words that follow "with". The last is the input's kind.

    A ``forward`` pass never sees the cotangent.
    """
    shape, given = case.shapes[INPUT], sizes(case)
    if "training" in case.params:
        yield "training mode" if case.params["training"] else "evaluation mode"
    if "stride" in given:
        kernel, stride = np.broadcast_to(given["kernel_size"], 2), given["stride"]
        remainder = (np.add(shape[2:], 2 * given["padding"]) - kernel) % stride
        windows = {
            "padding": given["padding"] > 0,
            "no padding": given["padding"] == 0,
            "windows that overlap": stride < kernel.max(),
            "a stride above 1": stride > 1,
            "a kernel that is not square": kernel[0] != kernel[1],
            "an image that is not square": shape[2] != shape[3],
            "rows or columns that no window reaches": remainder.any(),
            "several channels": shape[1] > 1,
        }
        yield from (trait for trait, holds in windows.items() if holds)
    elif len(shape) > 2:
        yield "an input of more than two axes"
    yield "a batch of one" if shape[0] == 1 else "a batch of several"
    if case.loss != "ones" and not forward:
        yield "a cotangent that is not all ones"
    if case.example and case.example.prepare is _narrow:
        yield "a variance as small as eps"
    yield _FAMILY_TRAITS.get(case.family, "inputs of both signs")


_FAMILY_TRAITS = {
    "positive": "positive inputs",
    "negative": "negative inputs",
    "ties": "tied inputs",
    "zeros": "inputs that are exactly zero",
    "large": "inputs of size 5 to 20",
    "offset": "large inputs",
}

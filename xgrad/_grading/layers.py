"""Descriptions of a course's layer classes, and of the spec that each implements."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from .._tensors import OUTPUT, TensorId

INPUT = "input"


@dataclass(frozen=True, kw_only=True)
class Layer:
    """One class. Keys and listed names are xgrad's; the values of tables are the course's.

    Attributes:
        op: The spec that it implements.
        name: The class.
        arguments: What the constructor gets by position.
        keywords: What it gets by keyword.
        attributes: Where parameters, state and settings are kept.
        gradients: What ``backward`` returns, in order.
        gradient_attributes: Where it leaves the other gradients.
        axes: The names of a tensor's axes, in the spec's order.
        layouts: Those names in the class's order, where it differs.
    """

    op: str
    name: str
    arguments: Sequence[str] = ()
    keywords: Mapping[str, str] = field(default_factory=dict)
    attributes: Mapping[str, str] = field(default_factory=dict)
    gradients: Sequence[str] = (INPUT,)
    gradient_attributes: Mapping[str, str] = field(default_factory=dict)
    axes: Mapping[str, str] = field(default_factory=dict)
    layouts: Mapping[str, str] = field(default_factory=dict)
    forward: str = "forward"
    backward: str = "backward"
    tuple_kernels: bool = False
    train_keyword: str = ""
    train_attribute: str = ""
    evaluation_gradients: bool = False
    reduction: str = "none"
    takes_cotangent: bool = True

    @property
    def returned(self) -> str:
        """The class's names for what ``backward`` returns the gradients of."""
        return ", ".join(self.attributes.get(name, name) for name in self.gradients)

    def takes(self, argument: str) -> bool:
        return argument in self.arguments or argument in self.keywords

    def construction(self, sizes: Mapping[str, object]) -> str:
        """Write the constructor's call."""
        keywords = (f"{theirs}={sizes[k]}" for k, theirs in self.keywords.items())
        return f"{self.name}({', '.join([*(str(sizes[k]) for k in self.arguments), *keywords])})"

    def order(self, tensor: str) -> list[int] | None:
        """Return the transposition from the spec's layout to the class's, if there is one.

        ``tensor`` is an input's name, or a tensor's in the results. The output has the
        layout of the input.
        """
        name = INPUT if tensor == OUTPUT else TensorId(tensor).name
        if name not in self.layouts:
            return None
        return [self.axes[name].split().index(axis) for axis in self.layouts[name].split()]

    def called(self, tensor: str) -> str:
        """Name a tensor of the results as the class's author knows it."""
        name = TensorId(tensor).name
        own = self.attributes.get(name, f"the {name}")
        return own if TensorId(tensor).is_output else f"the gradient of {own}"


_AFFINE = (INPUT, "weight", "bias")
_IMAGES = "n c h w"
COURSE = (
    Layer(
        op="conv2d",
        name="Conv2d",
        arguments=("in", "out", "kernel_size"),
        keywords={"stride": "stride", "padding": "padding"},
        attributes={"weight": "weight", "bias": "bias"},
        gradients=_AFFINE,
        axes={INPUT: _IMAGES, "weight": "out in kh kw"},
        tuple_kernels=True,
    ),
    Layer(
        op="linear",
        name="Linear",
        arguments=("in", "out"),
        attributes={"weight": "weight", "bias": "bias"},
        gradients=_AFFINE,
        axes={INPUT: "n features", "weight": "out in"},
        layouts={"weight": "in out"},
    ),
    Layer(
        op="max_pool2d",
        name="MaxPool2d",
        arguments=("kernel_size",),
        keywords={"stride": "stride"},
        axes={INPUT: _IMAGES},
    ),
    Layer(op="relu", name="ReLU"),
    Layer(
        op="batch_norm",
        name="BatchNorm1d",
        arguments=("features",),
        attributes={
            "weight": "gamma",
            "bias": "beta",
            "running_mean": "r_mean",
            "running_var": "r_var",
            "eps": "eps",
            "momentum": "momentum",
        },
        gradients=_AFFINE,
    ),
    Layer(op="cross_entropy", name="CrossEntropyLossWithSoftmax"),
)

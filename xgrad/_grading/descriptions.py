"""Reading a teacher's description of the layer classes: ``--layers FILE.toml``."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from .._errors import UsageError, choose
from .._toml import field_types, located, read_table, read_toml
from .layers import COURSE, Layer

_METHODS = ("forward", "backward")
# Each key is a field of Layer. Two more are "graded" and "class".
_KEYS = ("arguments", "keywords", "attributes", "gradients", "gradient_attributes", "layouts")
_OWN_KEYS = {
    "conv2d": ("tuple_kernels",),
    "max_pool2d": ("tuple_kernels",),
    "batch_norm": ("train_keyword", "train_attribute", "evaluation_gradients"),
    "cross_entropy": ("reduction", "takes_cotangent"),
}
# What a constructor may be given, beyond what the usual one gets.
_FURTHER_ARGUMENTS = {"max_pool2d": ("padding",), "batch_norm": ("eps", "momentum")}


def read_layers(path: Path) -> list[Layer]:
    """Return the layers to grade. What the file leaves out is as in ``COURSE``."""
    document = read_toml(path)
    aliases, layers = {layer.name: layer.op for layer in COURSE}, []
    with located(path):
        types = dict.fromkeys(aliases.values(), dict) | dict.fromkeys(_METHODS, str)
        top = read_table(document, types, aliases=aliases)
        shared = {key: _name(key, top[key]) for key in _METHODS if key in top}
        for usual in COURSE:
            keys = (*_KEYS, *_METHODS, *_OWN_KEYS.get(usual.op, ()))
            own = {"graded": bool, "class": str, **{key: field_types(Layer)[key] for key in keys}}
            with located(f"[{usual.op}]"):
                table = shared | read_table(top.get(usual.op, {}), own)
                layer = _layer(usual, table)
            if table.get("graded", True):
                layers.append(layer)
        if not layers:
            raise UsageError("no layer is graded")
        names = [layer.name for layer in layers]
        if twice := [name for name in names if names.count(name) > 1]:
            raise UsageError(f"two layers have the class {twice[0]}")
    return layers


def _layer(usual: Layer, table: Mapping[str, Any]) -> Layer:
    """Return the usual layer with a table's changes."""

    def listed(key: str, noun: str, choices: Iterable[str], default: Iterable[str]) -> list[str]:
        return [choose(noun, word, choices) for word in table.get(key, default)]

    def named(key: str, noun: str, choices: Iterable[str]) -> dict[str, str]:
        entries = read_table(table.get(key, {}), dict.fromkeys(choices, str), noun)
        return {k: _name(f"{key}.{k}", value) for k, value in entries.items()}

    # Whatever is moved to a keyword, a position or an attribute leaves its usual place.
    offered = [*usual.arguments, *usual.keywords, *_FURTHER_ARGUMENTS.get(usual.op, ())]
    keywords = named("keywords", "argument", offered)
    rest = (k for k in usual.arguments if k not in keywords)
    arguments = listed("arguments", "argument", offered, rest)
    if "keywords" not in table:
        keywords = {k: v for k, v in usual.keywords.items() if k not in arguments}
    stored = named("gradient_attributes", "gradient", usual.gradients)
    rest = (k for k in usual.gradients if k not in stored)
    gradients = listed("gradients", "gradient", usual.gradients, rest)
    given = [*arguments, *keywords]
    if twice := [k for k in given if given.count(k) > 1]:
        raise UsageError(f"the constructor gets {twice[0]} twice")
    if sorted([*gradients, *stored]) != sorted(usual.gradients):
        raise UsageError(
            f"gradients and gradient_attributes must name each of {', '.join(usual.gradients)} once"
        )
    layouts = named("layouts", "tensor", usual.axes)
    for tensor, layout in layouts.items():
        if sorted(layout.split()) != sorted(usual.axes[tensor].split()):
            raise UsageError(
                f"layouts.{tensor} must be {usual.axes[tensor]!r} in some order, not {layout!r}"
            )
    plain: dict[str, Any] = {
        key: table[key] if isinstance(table[key], bool) else _name(key, table[key])
        for key in (*_METHODS, *_OWN_KEYS.get(usual.op, ()))
        if key in table
    }
    if "reduction" in plain:
        plain["reduction"] = choose("reduction", plain["reduction"], ("none", "mean", "sum"))
    if "train_keyword" in plain and "train_attribute" in plain:
        raise UsageError("give train_keyword or train_attribute, not both")
    return replace(
        usual,
        name=_name("class", table.get("class", usual.name)),
        arguments=arguments,
        keywords=keywords,
        attributes={**usual.attributes, **named("attributes", "attribute", usual.attributes)},
        gradients=gradients,
        gradient_attributes=stored,
        layouts={**usual.layouts, **layouts},
        **plain,
    )


def _name(key: str, value: str) -> str:
    if not (name := value.strip()):
        raise UsageError(f"{key} may not be empty")
    return name

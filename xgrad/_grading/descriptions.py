"""Reading a teacher's description of the layer classes: ``--layers FILE.toml``."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

from .._errors import UsageError, choose
from .._files import read_toml
from .layers import COURSE, Layer

T = TypeVar("T")

_METHODS = ("forward", "backward")
_KEYS = (
    "graded",
    "class",
    "arguments",
    "keywords",
    "attributes",
    "gradients",
    "gradient_attributes",
    "layouts",
    *_METHODS,
)
_OWN_KEYS = {
    "conv2d": ("tuple_kernels",),
    "max_pool2d": ("tuple_kernels",),
    "batch_norm": ("train_keyword", "train_attribute", "evaluation_gradients"),
    "cross_entropy": ("reduction", "takes_cotangent"),
}
# What a constructor may be given, beyond what the usual one gets.
_FURTHER_ARGUMENTS = {"max_pool2d": ("padding",), "batch_norm": ("eps", "momentum")}
_KINDS = {str: "a string", bool: "true or false", list: "a list", dict: "a table"}


def read_layers(path: Path) -> list[Layer]:
    """Return the layers to grade. What the file leaves unsaid is as usual."""
    document = read_toml(path)
    try:
        return _layers(document)
    except ValueError as error:
        raise UsageError(f"{path}: {error}") from None


def _layers(document: Mapping[str, Any]) -> list[Layer]:
    aliases = {layer.name: layer.op for layer in COURSE}
    top = _keyed("key", document, [*aliases.values(), *_METHODS], aliases)
    shared = {key: _name(key, top[key]) for key in _METHODS if key in top}
    layers = []
    for usual in COURSE:
        own = _typed(usual.op, top.get(usual.op, {}), dict)
        try:
            table = _keyed("key", own, [*_KEYS, *_OWN_KEYS.get(usual.op, ())])
            layer = _layer(usual, {**shared, **table})
            if _typed("graded", table.get("graded", True), bool):
                layers.append(layer)
        except UsageError as error:
            raise UsageError(f"[{usual.op}]: {error}") from None
    if not layers:
        raise UsageError("no layer is graded")
    names = [layer.name for layer in layers]
    if twice := [name for name in names if names.count(name) > 1]:
        raise UsageError(f"two layers have the class {twice[0]}")
    return layers


def _layer(usual: Layer, table: Mapping[str, Any]) -> Layer:
    def listed(key: str, kind: str, choices: Iterable[str], default: Iterable[str]) -> list[str]:
        words = _typed(key, table.get(key, list(default)), list)
        return [choose(kind, _typed(f"each of {key}", word, str), choices) for word in words]

    def named(key: str, kind: str, choices: Iterable[str]) -> dict[str, str]:
        entries = _keyed(kind, _typed(key, table.get(key, {}), dict), choices)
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
        key: _typed(key, table[key], bool)
        if isinstance(getattr(usual, key), bool)
        else _name(key, table[key])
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


def _keyed(
    kind: str,
    table: Mapping[str, Any],
    choices: Iterable[str],
    aliases: Mapping[str, str] | None = None,
) -> dict[str, Any]:
    entries: dict[str, Any] = {}
    for word, value in table.items():
        if (key := choose(kind, word, choices, aliases)) in entries:
            raise UsageError(f"{key} is given twice")
        entries[key] = value
    return entries


def _typed(key: str, value: object, kind: type[T]) -> T:
    if not isinstance(value, kind):
        raise UsageError(f"{key} must be {_KINDS[kind]}, not {value!r}")
    return value


def _name(key: str, value: object) -> str:
    if not (name := _typed(key, value, str).strip()):
        raise UsageError(f"{key} may not be empty")
    return name

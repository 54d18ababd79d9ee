"""The small expressions in shape patterns and in the conditions of known findings."""

from __future__ import annotations

import ast
import functools
import math
from collections.abc import Mapping
from types import CodeType
from typing import Any

from ._errors import UsageError, choose
from ._limits import check_length


def _axes(value: Any) -> tuple[Any, ...]:
    return tuple(value) if isinstance(value, (tuple, list)) else (value,)


# max, min and prod also take one number, since a parameter may be 2 or (2, 1).
_FUNCTIONS: dict[str, Any] = {
    "max": lambda *values: max(v for value in values for v in _axes(value)),
    "min": lambda *values: min(v for value in values for v in _axes(value)),
    "prod": lambda value: math.prod(_axes(value)),
    "len": len,
    "abs": abs,
}
_CALLED = {f"{name}()": function for name, function in _FUNCTIONS.items()}

# Attributes, lambdas and comprehensions are absent, so a data file cannot run code.
_SYNTAX = (
    *(ast.Expression, ast.Constant, ast.Name, ast.Load, ast.Tuple, ast.List, ast.Call),
    *(ast.Subscript, ast.Slice, ast.BoolOp, ast.boolop, ast.Compare, ast.cmpop),
    *(ast.UnaryOp, ast.USub, ast.Not, ast.IfExp),
    *(ast.BinOp, ast.Add, ast.Sub, ast.Mult, ast.Div, ast.FloorDiv, ast.Mod),
)


@functools.cache
def _compiled(text: str) -> CodeType:
    check_length(text)
    try:
        tree = ast.parse(text.strip(), mode="eval")
    except SyntaxError as error:
        raise UsageError(f"cannot read the expression {text!r}: {error.msg}") from None
    except (ValueError, RecursionError, MemoryError):
        raise UsageError(f"cannot read the expression {text[:80]!r}") from None
    for node in ast.walk(tree):
        if not isinstance(node, _SYNTAX):
            raise UsageError(f"the expression {text!r} may not use {type(node).__name__}")
        if isinstance(node, ast.Call) and isinstance(node.func, ast.Name):
            choose("function", node.func.id, _FUNCTIONS)
            node.func.id += "()"  # So that a parameter may be called max.
    try:
        return compile(tree, "<expression>", "eval")
    except RecursionError:
        raise UsageError(f"the expression {text[:80]!r} is nested too deeply") from None


def variables(text: str) -> tuple[str, ...]:
    """Return the names that an expression reads, in order of appearance."""
    return tuple(name for name in _compiled(text).co_names if name not in _CALLED)


def evaluate(text: str, names: Mapping[str, Any]) -> Any:
    return eval(_compiled(text), {"__builtins__": {}}, {**names, **_CALLED})

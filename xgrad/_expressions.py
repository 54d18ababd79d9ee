"""The small expressions in shape patterns and in the conditions of known findings."""

from __future__ import annotations

import ast
import functools
import inspect
import math
from collections.abc import Callable, Iterable, Mapping
from types import CodeType
from typing import Any

import numpy as np

from ._errors import UsageError, choose
from ._limits import check_length


def _axes(value: Any) -> tuple[Any, ...]:
    return tuple(value) if isinstance(value, (tuple, list)) else (value,)


# All but len and abs take one number or several, since a parameter may be 2 or (2, 1).
_FUNCTIONS: dict[str, Any] = {
    "max": lambda *values: max(v for value in values for v in _axes(value)),
    "min": lambda *values: min(v for value in values for v in _axes(value)),
    "prod": lambda value: math.prod(_axes(value)),
    "first": lambda value: _axes(value)[0],
    "last": lambda value: _axes(value)[-1],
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


def _elementwise(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *values: functools.reduce(function, values)


# What Python's own operators of truth become over arrays.
_OPERATORS = {
    "And()": _elementwise(np.logical_and),
    "Or()": _elementwise(np.logical_or),
    "Not()": np.logical_not,
    "IfExp()": np.where,
}


class _OverArrays(ast.NodeTransformer):
    """Makes ``and``, ``or``, ``not``, ``if`` and ``a < b < c`` work element by element."""

    def visit(self, node: ast.AST) -> Any:
        match self.generic_visit(node):
            case ast.BoolOp(op, values):
                return self._call(type(op), values)
            case ast.UnaryOp(ast.Not(), operand):
                return self._call(ast.Not, [operand])
            case ast.IfExp(test, body, otherwise):
                return self._call(ast.IfExp, [test, body, otherwise])
            case ast.Compare(left, ops, others):
                links = zip([left, *others], ops, others, strict=False)
                return self._call(ast.And, [ast.Compare(a, [op], [b]) for a, op, b in links])
        return node

    @staticmethod
    def _call(operator: type, operands: list[ast.expr]) -> ast.Call:
        return ast.Call(ast.Name(f"{operator.__name__}()", ast.Load()), operands, [])


def _parsed(text: str, functions: Iterable[str]) -> ast.Expression:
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
            # The suffix lets a parameter be called max.
            node.func.id = choose("function", node.func.id, functions) + "()"
    return tree


@functools.cache
def _compiled(text: str) -> CodeType:
    try:
        return compile(_parsed(text, _FUNCTIONS), "<expression>", "eval")
    except RecursionError:
        raise UsageError(f"the expression {text[:80]!r} is nested too deeply") from None


def _variables(code: CodeType) -> tuple[str, ...]:
    return tuple(name for name in code.co_names if not name.endswith("()"))


def _run(code: CodeType, names: Mapping[str, Any]) -> Any:
    return eval(code, {"__builtins__": {}}, names)


def variables(text: str) -> tuple[str, ...]:
    """Return the names that an expression reads, in order of appearance."""
    return _variables(_compiled(text))


def evaluate(text: str, names: Mapping[str, Any]) -> Any:
    return _run(_compiled(text), {**names, **_CALLED})


class ArrayExpression:
    """An expression over arrays. Each of its ``functions`` gets a context as first argument."""

    def __init__(self, text: str, functions: Mapping[str, Callable[..., Any]]) -> None:
        self._functions = {f"{name}()": function for name, function in functions.items()}
        # Unlike in Python, a line may break anywhere.
        tree = _parsed(" ".join(text.split()), functions)
        for node in ast.walk(tree):
            if isinstance(node, ast.Call):
                self._check_call(node, text)
        try:
            tree = ast.fix_missing_locations(ast.Expression(_OverArrays().visit(tree.body)))
            self._code = compile(tree, "<expression>", "eval")
        except RecursionError:
            raise UsageError(f"the expression {text[:80]!r} is nested too deeply") from None
        self.variables = _variables(self._code)

    def _check_call(self, call: ast.Call, text: str) -> None:
        if not isinstance(call.func, ast.Name):
            raise UsageError(f"the expression {text!r} calls something that is not a function")
        try:
            inspect.signature(self._functions[call.func.id]).bind(None, *call.args)
        except TypeError as error:
            raise UsageError(f"wrong call of {call.func.id} in {text!r}: {error}") from None

    def evaluate(self, context: object, names: Mapping[str, Any]) -> Any:
        bound = {k: functools.partial(f, context) for k, f in self._functions.items()}
        with np.errstate(all="ignore"):
            return _run(self._code, {**names, **bound, **_OPERATORS})

"""Turns IPython's cells into one plain module, in which no magic or shell escape runs."""

from __future__ import annotations

import ast
import difflib
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from ._files import ORIGIN

# The magics whose argument is Python that defines names for later cells.
_RUN_THEIR_CODE = ("time", "capture")
# IPython takes these for magics even without a %, in a cell of one line.
_AUTOMAGIC = re.compile(r"\s*(pip|conda|cd|ls|pwd|mkdir)( +[^\s=(,].*)?\s*")
_STAND_INS = '''
class _Skipped:
    """Stands in for IPython's shell, and for what a magic would have returned."""
    def __getattr__(self, name):
        if name.startswith("__"):
            raise AttributeError(name)
        return self
    def __call__(self, *args, **kwargs):
        return self
    def __iter__(self):
        return iter(())
    def __len__(self):
        return 0
display = get_ipython = _Skipped()
'''


@dataclass(frozen=True)
class Cell:
    """``place`` names a line of ``text`` as its author would, such as ``cell 3, line 2``."""

    text: str
    place: Callable[[int], str]


class CellError(Exception):
    """A syntax error. The message starts with its place."""


def parsed(cell: Cell) -> ast.Module:
    try:
        return ast.parse(cell.text)
    except SyntaxError as error:
        raise _cell_error(cell, error) from None


def _cell_error(cell: Cell, error: SyntaxError) -> CellError:
    return CellError(f"{cell.place(error.lineno or 1)}: {type(error).__name__}: {error.msg}")


def _is_shell_call(node: ast.AST) -> bool:
    match node:
        case ast.Call(func=ast.Attribute(value=ast.Call(func=ast.Name(id="get_ipython")))):
            return True
    return False


def uses_ipython(tree: ast.Module) -> bool:
    """Say whether valid Python relies on the names that IPython provides."""
    nodes = list(ast.walk(tree))
    names = {node.id for node in nodes if isinstance(node, ast.Name)}
    defined = {n.asname or n.name for n in nodes if isinstance(n, ast.alias)}
    defined |= {n.name for n in nodes if isinstance(n, ast.FunctionDef)}
    defined |= {n.arg for n in nodes if isinstance(n, ast.arg)}
    missing = ({"display", "get_ipython"} & names) - defined
    # Code that catches NameError is finding out for itself whether it runs in IPython.
    return any(map(_is_shell_call, nodes)) or bool(missing and "NameError" not in names)


def _with_calls_for_magics(cell: Cell) -> Cell:
    from IPython.core.inputtransformer2 import TransformerManager

    try:
        text = TransformerManager().transform_cell(cell.text)
    except SyntaxError as error:
        raise _cell_error(cell, error) from None
    # IPython drops leading blank lines, and joins the continued lines of a magic.
    old, new = ([line.strip() for line in one.split("\n")] for one in (cell.text, text))
    blank = next((k for k, line in enumerate(old) if line), 0)
    blocks = difflib.SequenceMatcher(None, old[blank:], new, autojunk=False).get_opcodes()
    lines = [blank + i + k + 1 for _, i, _, start, end in blocks for k in range(end - start)]
    return Cell(text, lambda line: cell.place(lines[min(line, len(lines)) - 1]))


def _wrapped_code(node: ast.AST | None) -> tuple[str, str] | None:
    """Return the options and the code of a call of ``%time``, ``%%time`` or ``%%capture``."""
    if not (isinstance(node, ast.Call) and _is_shell_call(node)):
        return None
    words = [str(one.value) for one in node.args if isinstance(one, ast.Constant)]
    if len(words) == 1 and getattr(node.func, "attr", "") == "magic":  # As in older exports.
        words = words[0].lstrip("%").split(maxsplit=1)
    if len(words) < 2 or words[0] not in _RUN_THEIR_CODE:
        return None
    return words[1] if len(words) > 2 else "", words[-1]


class _WithoutMagics(ast.NodeTransformer):
    """Rewrites one cell, and notes in ``places`` where each statement came from."""

    def __init__(self, cell: Cell, places: dict[ast.AST, str]) -> None:
        self._written, self._cell, self._places = cell, cell, places

    def statements(self) -> list[ast.stmt]:
        if _AUTOMAGIC.fullmatch(self._cell.text):
            return []
        try:
            tree = parsed(self._cell)
        except CellError:
            self._cell = _with_calls_for_magics(self._cell)
            tree = parsed(self._cell)
        for node in ast.walk(tree):
            if isinstance(node, ast.stmt):
                self._places[node] = self._cell.place(node.lineno)
        self.visit(tree)
        return tree.body

    def _inner(self, code: str, line: int) -> list[ast.stmt]:
        # The body of a cell magic follows it, but an export holds it all in one line.
        if magic := re.match(r"\s*%%", self._written.text):
            above = magic[0].count("\n") + 1
            cell = Cell(code, lambda k: self._written.place(above + k))
        else:
            cell = Cell(code, lambda _: self._cell.place(line))
        return _WithoutMagics(cell, self._places).statements()

    def visit_Expr(self, node: ast.Expr) -> ast.AST | list[ast.stmt]:
        if not (wrapped := _wrapped_code(node.value)):
            return self.generic_visit(node)
        options, code = wrapped
        # `%%capture out` defines `out`.
        names = "".join(f"{word} = _Skipped()\n" for word in options.split() if word.isidentifier())
        return [*ast.parse(names).body, *self._inner(code, node.lineno)] or ast.Pass()

    def visit_Call(self, node: ast.Call) -> ast.AST:
        if not _is_shell_call(node):
            return self.generic_visit(node)
        if wrapped := _wrapped_code(node):  # As in `y = %time f(x)`.
            match self._inner(wrapped[1], node.lineno):
                case [ast.Expr(value=value)]:
                    return value
        return ast.parse("_Skipped()", mode="eval").body


def _is_future(statement: ast.stmt) -> bool:
    return isinstance(statement, ast.ImportFrom) and statement.module == "__future__"


def as_module(cells: Sequence[Cell]) -> str:
    """Join cells. A comment above each statement says where its author wrote it."""
    places: dict[ast.AST, str] = {}
    body = [one for cell in cells for one in _WithoutMagics(cell, places).statements()]
    body = sorted([*ast.parse(_STAND_INS).body, *body], key=lambda one: not _is_future(one))
    module = ast.Module(body, [])
    text = ast.unparse(module)
    before, after = (
        [node for node in ast.walk(tree) if isinstance(node, ast.stmt)]
        for tree in (module, ast.parse(text))
    )
    lines = text.split("\n")
    for old, new in zip(before, after, strict=True):
        if old in places:
            line = lines[new.lineno - 1]
            indent = line[: new.col_offset]
            lines[new.lineno - 1] = f"{indent}{ORIGIN}{places[old]}\n{line}"
    return "\n".join([f"{ORIGIN}line 1", *lines, ""])

"""Plain Python from a user's file: a module, a Jupyter notebook, or a notebook's export.

This runs in xgrad's own process, since a worker may have neither nbformat nor IPython.
"""

from __future__ import annotations

import io
import re
import tokenize
import warnings
from pathlib import Path

from ._cells import Cell, CellError, as_module, parsed, uses_ipython
from ._errors import UsageError, describe
from ._files import decoded
from ._limits import read_text_file

_MAGIC_LINE = re.compile(r"^[ \t]*(%|![\w.{/]|[\w, ]+= *%\w)", re.MULTILINE)


def python_source(path: Path) -> str:
    """Return a file as plain Python, or raise UsageError. Plain Python is returned unchanged."""
    if not path.is_file():
        raise UsageError(f"there is no file {path}")
    data = read_text_file(path)
    try:
        # Warnings about the code come again when it is run.
        with warnings.catch_warnings(action="ignore"):
            if path.suffix.lower() == ".ipynb":
                return as_module(_code_cells(path, data))
            return _script(_text(data))
    except CellError as error:
        raise UsageError(f"cannot load {path}, {error}") from None
    except (RecursionError, MemoryError):
        raise UsageError(f"cannot load {path}: it is nested too deeply") from None
    except UsageError:
        raise
    except (SyntaxError, LookupError, ValueError, RuntimeError) as error:  # As for an encoding.
        raise UsageError(f"cannot load {path}: {describe(error)}") from None


def _text(data: bytes) -> str:
    # Python accepts bytes that are not UTF-8 in a comment, but detect_encoding does not.
    valid = data.decode(errors="replace").encode()
    encoding, _ = tokenize.detect_encoding(iter(valid.splitlines(keepends=True)).__next__)
    return io.TextIOWrapper(io.BytesIO(data), encoding, "replace").read()


def _script(text: str) -> str:
    cell = Cell(text, lambda line: f"line {line}")
    try:
        tree = parsed(cell)
    except CellError:
        # Without a line that is clearly a magic, `mask = !x` is a mistake and no shell escape.
        if not _MAGIC_LINE.search(text):
            raise
        return as_module([cell])
    return as_module([cell]) if uses_ipython(tree) else text


def _code_cells(path: Path, data: bytes) -> list[Cell]:
    import nbformat

    try:
        # Not nbformat.reads, which also validates outputs and metadata that do not matter here.
        notebook = nbformat.convert(nbformat.reader.reads(decoded(data)), 4)
        return [
            Cell("".join(cell.source), f"cell {number}, line {{}}".format)
            for number, cell in enumerate(notebook.cells, 1)
            if cell.cell_type == "code"
        ]
    except Exception as error:  # A malformed notebook raises errors of many kinds.
        raise UsageError(
            f"cannot load {path}: it is not a valid notebook ({describe(error)}); "
            "save it again from Jupyter"
        ) from None

"""What is public keeps working. ``python tests/test_public.py`` adds what is new to the list."""

import dataclasses
import inspect
import re
import subprocess
import sys
from pathlib import Path

import typer

import xgrad
from xgrad import testing
from xgrad._cli.app import app
from xgrad._results.frames import COLUMNS
from xgrad._specs.registry import catalogue
from xgrad._testing import plugin, seeds

LIST = Path(__file__).with_name("public.txt")
MADE_BY_XGRAD = {xgrad.Run: [*dir(xgrad.Run), "folder"], xgrad.Spec: ["name"]}


def arguments(name, function):
    for place, one in enumerate(inspect.signature(function).parameters.values()):
        where = "keyword" if one.kind is one.KEYWORD_ONLY else f"{one.kind.description} {place}"
        plain = isinstance(one.default, (str, int, float, tuple, type(None)))
        default = "" if one.default is one.empty else f" = {one.default!r}" if plain else " = ..."
        yield f"{name}({one.name}{default}): {where}"


def fixtures():
    return [name for name in vars(plugin) if name.startswith("xgrad_")]


def surface():
    for module in (xgrad, testing):
        for short in module.__all__:
            yield (name := f"{module.__name__}.{short}")
            value = getattr(module, short)
            if value in MADE_BY_XGRAD:
                yield from (f"{name}.{k}" for k in MADE_BY_XGRAD[value] if not k.startswith("_"))
            elif inspect.isfunction(value) or dataclasses.is_dataclass(value):
                yield from arguments(name, value)
    for name, command in typer.main.get_command(app).commands.items():
        yield " ".join(["xgrad", name])
        yield from (f"xgrad {name} {k}" for one in command.params for k in one.opts if k[0] == "-")
    yield from (f"pytest {name}" for name in (seeds.OPTION, *fixtures()))
    for table, columns in COLUMNS.items():
        yield from (f"column {table}.{k}: {v}" for k, v in columns.items() if k != "evidence")
    for name, spec in catalogue().items():
        if spec.function.__module__.startswith("xgrad_specs"):
            yield f"op {name}({', '.join(spec.signature.parameters)})"


def is_extended(line, present):
    """Say whether an op still has all its parameters, in order, among newer ones."""
    if not line.startswith("op "):
        return False
    name, _, parameters = line.removesuffix(")").partition("(")
    pattern = rf"{name}\(" + r", (\w+, )*".join(parameters.split(", ")) + r"(, \w+)*\)"
    return any(re.fullmatch(pattern, other) for other in present)


def test_nothing_public_is_gone_and_nothing_is_public_by_accident():
    promised, present = set(LIST.read_text().splitlines()), set(surface())
    gone = {line for line in promised - present if not is_extended(line, present)}
    assert gone == set(), "programs may rely on these"
    assert present - promised == set(), "if these are to stay for good, add them to the list"


def test_the_public_modules_come_with_the_package():
    code = "import xgrad; xgrad.testing.parametrize, xgrad.adapter.Adapter"
    subprocess.run([sys.executable, "-c", code], check=True)


if __name__ == "__main__":
    LIST.write_text("\n".join(sorted({*LIST.read_text().splitlines(), *surface()})) + "\n")

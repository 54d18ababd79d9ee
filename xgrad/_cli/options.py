"""The options that several commands share. This module imports nothing heavy."""

from __future__ import annotations

import shlex
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from .._errors import UsageError

if TYPE_CHECKING:
    from .._engine.request import Request


def _option(name: str, metavar: str, text: str, panel: str) -> Any:
    return typer.Option(name, metavar=metavar, help=text, rich_help_panel=panel, show_default=False)


_WHERE, _CASES, _YOURS, _OUTCOME = "Where to run", "Which cases", "Your own code", "Outcome"
Words = list[str] | None

Ops = Annotated[
    Words,
    typer.Argument(metavar="OP...", help="Ops from `xgrad list`, or all.", show_default=False),
]
Backends = Annotated[
    Words,
    _option(
        "--backend",
        "NAME",
        "numpy, torch, tensorflow, jax, mxnet, NAME@VERSION or NAME=PYTHON. "
        "Default: all that are installed.",
        _WHERE,
    ),
]
Devices = Annotated[Words, _option("--device", "NAME", "cpu (default), gpu or gpu:N.", _WHERE)]
Tf32 = Annotated[
    bool, _option("--tf32", "", "Let GPUs use TF32, and judge them by its budget.", _WHERE)
]
Dtypes = Annotated[
    Words,
    _option(
        "--dtype",
        "NAME",
        "float64, float32, float16, bfloat16, or all four; float8_e4m3fn or float8_e5m2. "
        "Default: the first two.",
        _WHERE,
    ),
]
TimedDtypes = Annotated[Words, _option("--dtype", "NAME", "Default: float32.", _WHERE)]
Modes = Annotated[Words, _option("--mode", "NAME", "eager (default), compiled or vmap.", _WHERE)]
Derivatives = Annotated[
    Words,
    _option(
        "--derivative",
        "NAME",
        "reverse (default), forward, second, or none for outputs alone.",
        _WHERE,
    ),
]
Timeout = Annotated[
    float | None, _option("--timeout", "SECONDS", "The limit on each call. Default: 180.", _WHERE)
]
Seeds = Annotated[Words, _option("--seed", "N", "Picks the values. Default: 0.", _CASES)]
Shapes = Annotated[
    Words, _option("--shape", "NAME=SHAPE", "As in input=2x3x19x18, or bias=none.", _CASES)
]
Params = Annotated[
    Words, _option("--param", "NAME=VALUE", "As in stride=2, or stride=2,1.", _CASES)
]
Losses = Annotated[
    Words, _option("--loss", "NAME", "random, ones, l2, l1 or cross_entropy.", _CASES)
]
Families = Annotated[
    Words, _option("--family", "NAME", "Only these kinds of input, as in normal or ties.", _CASES)
]
Cases = Annotated[Words, _option("--case", "ID", "Only the case with this id.", _CASES)]
Inputs = Annotated[
    Path | None,
    _option(
        "--inputs", "FILE", "Your own arrays, by input: .safetensors, .npz, .npy or .pt.", _CASES
    ),
]
Specs = Annotated[
    list[Path] | None, _option("--spec", "FILE.py", "A file of @xgrad.spec functions.", _YOURS)
]
Impls = Annotated[
    Words,
    _option(
        "--impl",
        "[LABEL=]FILE.py[:NAME]",
        "Your function, or all in the file that are named after an op, as one more backend.",
        _YOURS,
    ),
]
InPlace = Annotated[
    Words,
    _option(
        "--in-place",
        "NAME",
        "What your function may overwrite: an input, cotangent or output.",
        _YOURS,
    ),
]
Refuses = Annotated[
    Words,
    _option(
        "--refuses",
        "NAME",
        "An exception by which your function refuses a case, such as AssertionError.",
        _YOURS,
    ),
]
Limits = Annotated[
    str | None,
    _option(
        "--approximate",
        "LIMITS",
        "Judge your function statistically, as in median=0.05,p95=0.3,signs=0.9,scale=0.1.",
        _YOURS,
    ),
]
Baseline = Annotated[
    str | None,
    _option(
        "--baseline", "FILE", "Accepted failures, or none. Default: xgrad-baseline.toml.", _OUTCOME
    ),
]
Against = Annotated[
    Path | None, _option("--against", "RUN", "Show what has changed since this run.", _OUTCOME)
]
Strict = Annotated[
    bool,
    _option(
        "--strict",
        "",
        "Also fail on warnings, known findings and your functions' refusals.",
        _OUTCOME,
    ),
]
Out = Annotated[
    Path | None,
    _option("--out", "DIR", "The run folder. Default: a new one in reports/.", _OUTCOME),
]
Overwrite = Annotated[
    bool, _option("--overwrite", "", "Replace the run that is in that folder.", _OUTCOME)
]


def assignments(option: str, example: str, texts: Sequence[str] | None) -> dict[str, str]:
    """Read the ``NAME=VALUE`` words of a repeated option."""
    values: dict[str, str] = {}
    for text in texts or ():
        name, _, value = (part.strip() for part in text.partition("="))
        if not name or not value:
            raise UsageError(f"cannot read {option} {text!r}: write {option} {example}")
        if values.setdefault(name, value) != value:
            raise UsageError(f"{option} gives {name} two values; a run takes one")
    return values


def seeds(texts: Sequence[str] | None) -> list[int]:
    words = [word.strip() for text in texts or () for word in text.split(",")]
    for word in words:
        if not word.isdecimal():
            raise UsageError(f"a seed is a whole number from 0 up, not {word!r}")
    return [int(word) for word in words]


def fields(given: Mapping[str, Any]) -> dict[str, Any]:
    """Return the fields of a request that a command's options, given by name, have set."""
    plural = {"backend": "backends", "device": "devices", "dtype": "dtypes", "mode": "modes"}
    plural |= {"derivative": "derivatives", "loss": "losses", "case": "cases"}
    plural |= {"family": "families", "spec": "specs", "impl": "impls"}
    same = ("ops", "inputs", "in_place", "refuses", "approximate", "tf32", "strict", "baseline")
    values = {
        **{field: given.get(option) for option, field in plural.items()},
        **{name: given.get(name) for name in same},
        "seeds": seeds(given.get("seed")),
        "shapes": assignments("--shape", "input=2x3x8x8", given.get("shape")),
        "params": assignments("--param", "stride=2", given.get("param")),
    }
    timeout = {} if given.get("timeout") is None else {"timeout": given["timeout"]}
    return {name: value for name, value in values.items() if value} | timeout


def request(given: Mapping[str, Any]) -> Request:
    from .._engine.request import Request

    return Request(**fields(given))


def command() -> str:
    return shlex.join(["xgrad", *sys.argv[1:]])

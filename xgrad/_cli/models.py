"""``xgrad compare-models``."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

import typer

from . import options as o
from .endings import conclude, interruptible


def compare_models(
    original: Annotated[
        str,
        typer.Argument(
            metavar="ORIGINAL",
            help="FILE.py:NAME: a PyTorch or Keras model, or a class or function that makes one.",
        ),
    ],
    port: Annotated[
        str,
        typer.Argument(
            metavar="PORT",
            help="Likewise, or a JAX function; or a .onnx file, or a file of saved tensors.",
        ),
    ],
    inputs: Annotated[
        str,
        typer.Option(metavar="FILE", help="The models' inputs: .safetensors, .npz, .npy or .pt."),
    ],
    derivative: Annotated[
        str, typer.Option(metavar="NAME", help="reverse, or none for outputs alone.")
    ] = "reverse",
    precision: Annotated[
        str,
        typer.Option(
            metavar="NAME",
            help="What the port computes in, such as bfloat16 or tf32. Default: its dtypes.",
            show_default=False,
        ),
    ] = "",
    baseline: o.Baseline = None,
    strict: o.Strict = False,
    out: o.Out = None,
    overwrite: o.Overwrite = False,
) -> None:
    """Name the first layer in which a port or an export departs from its original."""
    from .._models.from_files import ModelFiles, compare_files
    from .._results.baseline import Baseline
    from .._results.store import default_folder
    from .._results.writer import Destination

    files = ModelFiles.parse(Path(), original, port, inputs, derivative, precision)
    folder = out or default_folder("compare-models")
    with interruptible(folder):
        record = compare_files(
            files,
            Destination(folder, overwrite),
            o.command(),
            Baseline.chosen(baseline),
            strict=strict,
        )
    conclude(record, folder)

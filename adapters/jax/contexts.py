"""One MLIR context, and one name, for all that a worker lowers.

Eager JAX lowers each primitive for each shape, even when its disk cache has the program,
and builds a context for every one. That is half of its time and most of its memory. The
context holds no arithmetic: the programs are the same, as their hits in that cache show.

The names of a program and of its results are a part of its key in that cache, so
``jnp.multiply`` and the ``mul`` of a backward pass would each compile the same kernel.
"""

from __future__ import annotations

import functools
import importlib

import jax

# It replaces private functions, so it is done only in the releases where it is tested.
_RELEASES = ((0, 10),)
_MODULE = "jax._src.interpreters.mlir"


def share() -> bool:
    """Return whether the context is shared from now on."""
    if jax.__version_info__[:2] not in _RELEASES:
        return False
    mlir = vars(importlib.import_module(_MODULE))
    mlir["make_ir_context"] = functools.cache(mlir["make_ir_context"])
    lower = mlir["lower_jaxpr_to_module"]
    mlir["lower_jaxpr_to_module"] = functools.wraps(lower)(
        lambda name, *args, **kwargs: lower("program", *args, **{**kwargs, "result_names": None})
    )
    return True


def stop_sharing() -> None:
    mlir = vars(importlib.import_module(_MODULE))
    for name in ("make_ir_context", "lower_jaxpr_to_module"):
        mlir[name] = mlir[name].__wrapped__

"""Sending a worker a function that may be in no file, as one in a notebook is."""

from __future__ import annotations

import functools
import pickle
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .._errors import UsageError, describe


@dataclass(frozen=True)
class Pickled:
    """A function with what it needs of its own module, and the ``folders`` of its imports."""

    data: bytes
    folders: tuple[str, ...]


@functools.lru_cache
def pickled(function: Callable[..., Any]) -> Pickled:
    import cloudpickle  # Not above, since a worker's interpreter may lack it.

    module = sys.modules.get(getattr(function, "__module__", ""))
    file = getattr(module, "__file__", None)
    is_own = module is not None and not (file and Path(file).is_relative_to(sys.prefix))
    if is_own:
        cloudpickle.register_pickle_by_value(module)
    try:
        data = cloudpickle.dumps(function)
    except Exception as error:
        raise UsageError(f"a spec cannot be sent to its worker: {describe(error)}") from None
    finally:
        if is_own:
            cloudpickle.unregister_pickle_by_value(module)
    installed = (sys.prefix, sys.base_prefix)
    folders = (Path(entry).resolve() for entry in sys.path)
    return Pickled(
        data, tuple(str(f) for f in folders if not any(map(f.is_relative_to, installed)))
    )


@functools.lru_cache
def unpickled(sent: Pickled) -> Callable[..., Any]:
    sys.path += [folder for folder in sent.folders if folder not in sys.path]
    function: Callable[..., Any] = pickle.loads(sent.data)
    return function

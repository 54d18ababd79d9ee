"""A worker's loop: load the adapter, then answer calls until the socket closes."""

from __future__ import annotations

import gc
import os
import pkgutil
import platform
import socket
from collections.abc import Callable, Mapping
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from .._errors import UsageError, choose, describe
from .._files import import_file
from .._observation import Failure
from .._reasons import Reason
from .._versions import own_version
from ..adapter import Adapter
from . import stacks
from .execution import execute
from .messages import (
    NO_MEMORY,
    Call,
    Ending,
    Ready,
    RunScript,
    Start,
    Transcribe,
    UserCode,
    encode,
    receive,
)


def _functions(code: UserCode) -> dict[str, Callable[..., Any]]:
    """Load a user's file, and return its function for each op."""
    module = import_file(Path(code.path), first=True, source=code.source)
    return {op: _function(module, code.path, name) for op, name in code.names.items()}


def _function(module: ModuleType, path: str, name: str) -> Callable[..., Any]:
    functions = {k: v for k, v in vars(module).items() if callable(v) and not k.startswith("__")}
    try:
        function: Callable[..., Any] = functions[choose("function", name.split(".")[0], functions)]
        for attribute in name.split(".")[1:]:
            function = getattr(function, attribute)
    except (UsageError, AttributeError) as error:
        raise UsageError(f"{path}: {error}") from None
    if isinstance(function, type):
        raise UsageError(f"{path}: {name} is a class; name a function, an instance or {name}.apply")
    return function


def _ending(
    adapter: Adapter, request: Transcribe | RunScript, functions: Mapping[str, Callable[..., Any]]
) -> Ending | Failure:
    from .transcripts import transcribe

    names: dict[str, Any] = {"__name__": "__main__"}
    try:
        if isinstance(request, Transcribe):
            transcribe(adapter, request.call, functions.get(request.call.op), Path(request.path))
        else:
            exec(compile(request.text, "script", "exec"), names)
    except (Exception, SystemExit) as error:
        if adapter.is_fatal(error) or adapter.is_fatal(error.__cause__ or error):
            return Failure(Reason.EXCEPTION, (describe(error),), fatal=True)
        got = names.get("got")
        values = np.array(got, np.float64) if isinstance(got, (np.ndarray, np.generic)) else None
        return Ending(
            isinstance(error, AssertionError), type(error.__cause__ or error).__name__, values
        )
    return Ending()


def serve(descriptor: int) -> None:
    stacks.stand_by()
    os.set_inheritable(descriptor, False)
    connection = socket.socket(fileno=descriptor)
    stream = connection.makefile("rb")
    start: Start = receive(stream)
    if start.confined and hasattr(
        os, "sched_setaffinity"
    ):  # XLA has no setting for its number of threads.
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: start.options.threads])
    gc.disable()  # A framework's import makes a million objects, and hardly any garbage.
    try:
        adapter: Adapter = pkgutil.resolve_name(start.adapter)()
        settings = adapter.configure(start.options)
        devices = adapter.devices()
        functions = _functions(start.implementation) if start.implementation else {}
        if version := own_version(functions.values(), start.modules):
            settings = {**settings, start.modules[0]: adapter.version}
        functions = {op: adapter.adopt(function) for op, function in functions.items()}
        bound = frozenset(adapter.bindings)
    except Exception as error:
        usage = isinstance(error, UsageError)
        connection.sendall(
            encode(Failure(Reason.EXCEPTION, (str(error) if usage else describe(error),)))
        )
        return
    gc.freeze()
    gc.enable()
    python = platform.python_version()
    connection.sendall(
        encode(Ready(version or adapter.version, python, devices, settings, bound, adapter.phrases))
    )
    try:
        while True:
            request = receive(stream)
            if isinstance(request, Call):
                connection.sendall(encode(execute(adapter, request, functions.get(request.op))))
            else:
                connection.sendall(encode(_ending(adapter, request, functions)))
    except (EOFError, OSError):
        return
    except MemoryError:
        os._exit(NO_MEMORY)

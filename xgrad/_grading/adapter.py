"""The adapter that runs a submission: NumPy classes with a hand-written backward pass.

The file is loaded by a call and not at the worker's start, so that the timeout covers it.
"""

from __future__ import annotations

import contextlib
import difflib
import functools
import io
import resource
import sys
import traceback
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any, ClassVar

import numpy as np

from .._dtypes import Array, Shape, shape_text
from .._errors import UsageError, describe
from .._files import import_file, place_of
from .._reasons import SEPARATOR
from ..adapter import Adapter, Function, Options, Pullback, Tensor
from .layers import INPUT, Layer

LOAD, SETTINGS, RUN = "load", "settings", "run"
# An endless loop may print or allocate without end; these limits protect the machine.
_MOST_PRINTED, _MOST_BYTES = 20_000, 4 * 2**30
_STATE = ("running_mean", "running_var")


class Fault(Exception):
    """What a submission did wrong, in words for its author.

    What follows a ``SEPARATOR`` in the message differs from case to case.
    """


@dataclass(frozen=True)
class LayerRequest:
    """Which class to build from which file. ``sizes`` are what its constructor may get.

    ``source`` is the file as plain Python.
    """

    path: Path
    source: str
    layer: Layer
    sizes: Mapping[str, Any]


class _Capped(io.TextIOWrapper):
    """A stream that drops what is written beyond a limit."""

    left = _MOST_PRINTED

    def write(self, text: str) -> int:
        if self.left > 0:
            super().write(text[: self.left] + ("\n[cut off]\n" if len(text) >= self.left else ""))
            self.flush()
            self.left -= len(text)
        return len(text)


@contextlib.contextmanager
def _reporting_faults(request: LayerRequest, what: str) -> Iterator[None]:
    """Run the submission's code, and say what went wrong where."""
    try:
        yield
    except Fault:
        raise
    except UsageError as error:  # From loading the file.
        advice = ""
        if isinstance(error.__context__, (SystemExit, EOFError)):
            advice = '; put the code that runs it as a script under `if __name__ == "__main__":`'
        raise Fault(f"{error}{advice}".replace(str(request.path), request.path.name)) from None
    except BaseException as error:
        frames, file = traceback.extract_tb(error.__traceback__), str(request.path)
        lines = [frame.lineno for frame in frames if frame.filename == file and frame.lineno]
        place = f" at {place_of(lines[-1], request.source)}" if lines else ""
        raise Fault(f"{what} {_in_words(error, place)}") from error


def _in_words(error: BaseException, place: str) -> str:
    if isinstance(error, NotImplementedError):
        return f"is not implemented: it raises NotImplementedError{place}"
    if isinstance(error, SystemExit):
        return f"calls sys.exit{place}"
    if isinstance(error, EOFError):
        return f"waits for input{place}, and nobody is there to type"
    return f"fails{place}{SEPARATOR}with {describe(error)}"


@functools.cache
def _module(path: Path, source: str) -> ModuleType:
    return import_file(path, first=True, source=source)


def _loaded(request: LayerRequest) -> ModuleType:
    with _reporting_faults(request, "loading the file"):
        return _module(request.path, request.source)


def _nearest(name: str, names: Sequence[str]) -> str:
    spelled = {one.lower(): one for one in names if not one.startswith("_")}
    near = difflib.get_close_matches(name.lower(), spelled, 1, 0.7)
    return f"; it has {spelled[near[0]]}" if near else ""


class _Instance:
    """An object of the submission's class."""

    def __init__(self, request: LayerRequest) -> None:
        self._request, self._layer = request, request.layer
        layer, sizes, names = request.layer, request.sizes, vars(_loaded(request))
        if layer.name not in names:
            classes = [name for name, value in names.items() if isinstance(value, type)]
            raise Fault(f"the file has no class {layer.name}{_nearest(layer.name, classes)}")
        arguments = [sizes[k] for k in layer.arguments]
        keywords = {theirs: sizes[k] for k, theirs in layer.keywords.items()}
        with _reporting_faults(request, "the constructor"):
            self._object = names[layer.name](*arguments, **keywords)

    def get(self, path: str) -> Any:
        """Follow a dotted path through attributes and dictionaries."""
        value = self._object
        with _reporting_faults(self._request, f"reading {path}"):
            for step in filter(None, path.split(".")):
                try:
                    value = value[step] if isinstance(value, dict) else getattr(value, step)
                except (KeyError, AttributeError):
                    near = _nearest(step, list(value) if isinstance(value, dict) else dir(value))
                    raise Fault(f"{self._layer.name} has no attribute {path}{near}") from None
        return value

    def set(self, path: str, value: Any) -> None:
        home, _, step = path.rpartition(".")
        owner = self.get(home)
        with _reporting_faults(self._request, f"setting {path}"):
            if isinstance(owner, dict):
                owner[step] = value
            else:
                setattr(owner, step, value)

    def install(self, name: str, values: Array) -> Shape:
        """Replace a parameter, and return its shape: a vector may be a row or a column."""
        path = self._layer.attributes[name]
        shape: Shape = getattr(self.get(path), "shape", ()) or values.shape
        if shape != values.shape and not (values.ndim == 1 and _is_vector(shape, values.size)):
            layout = self._layer.layouts.get(name, self._layer.axes.get(name))
            raise Fault(
                f"the constructor gives {path}{SEPARATOR}the shape {shape_text(shape)}, not "
                + shape_text(values.shape)
                + (f" ({', '.join(layout.split())})" if layout else "")
            )
        self.set(path, values.reshape(shape))
        return shape

    def call(self, method: str, *arguments: Any, **keywords: Any) -> Any:
        function = self.get(method)
        with _reporting_faults(self._request, method):
            return function(*arguments, **keywords)


def _is_vector(shape: Shape, size: int) -> bool:
    return [n for n in shape if n != 1] == ([] if size == 1 else [size])


def _array(value: Any, what: str) -> Array:
    """Copy what the submission made. float64 holds every type that it may have used."""
    with contextlib.suppress(ValueError, TypeError):
        if not isinstance(value, tuple) and (array := np.asarray(value)).dtype.kind in "fiub":
            return array.astype(np.float64)
    kind = "None" if value is None else f"of type {type(value).__name__}"
    raise Fault(f"{what} is {kind}, not an array of numbers")


def _load(request: LayerRequest) -> list[Array]:
    _loaded(request)
    return []


def _settings(request: LayerRequest, names: Sequence[str]) -> list[Array]:
    instance, paths = _Instance(request), [request.layer.attributes[name] for name in names]
    values = [_array(instance.get(path), path) for path in paths]
    for path, value in zip(paths, values, strict=True):
        if value.size != 1:
            raise Fault(f"{path} must be one number")
    return [value.reshape(()) for value in values]


# The pullback of the last forward pass.
_tape: list[Callable[[Array], dict[str, Array | None]]] = []


def _run(request: LayerRequest, training: bool | None = None, **arrays: Array) -> list[Array]:
    layer, instance = request.layer, _Instance(request)
    shapes = {k: instance.install(k, v) for k, v in arrays.items() if k in layer.attributes}
    arguments: list[Any] = [v for k, v in arrays.items() if k not in layer.attributes]
    keywords = {}
    if layer.train_attribute:
        instance.set(layer.train_attribute, training)
    elif layer.train_keyword:
        keywords[layer.train_keyword] = training
    elif training is not None:
        arguments.append(training)
    result = instance.call(layer.forward, *arguments, **keywords)
    outputs = [_array(result, f"what {layer.forward} returns")]
    for name in (name for name in _STATE if name in arrays):
        state = _array(instance.get(layer.attributes[name]), layer.attributes[name])
        outputs.append(state.ravel() if _is_vector(state.shape, arrays[name].size) else state)

    def pullback(cotangent: Array) -> dict[str, Array | None]:
        gradients = _gradients(layer, instance, cotangent)
        for name, gradient in gradients.items():
            if gradient is None or name == INPUT:
                continue
            if gradient.shape == shapes[name]:
                gradients[name] = gradient.reshape(arrays[name].shape)
            elif gradient.shape == arrays[name].shape and shapes[name][-1] != gradient.size:
                raise Fault(  # An update would broadcast the column to a square.
                    f"{layer.called(f'grad:{name}')} has shape {shape_text(gradient.shape)}, "
                    f"and the parameter {shape_text(shapes[name])}"
                )
        return gradients

    _tape[:] = [pullback]
    return outputs


def _gradients(layer: Layer, instance: _Instance, cotangent: Array) -> dict[str, Array | None]:
    result = instance.call(layer.backward, *([cotangent] if layer.takes_cotangent else []))
    wanted = len(layer.gradients)
    nested = isinstance(result, list) and wanted == 1 and len(result) > 1  # One array, as lists.
    returned = list(result) if isinstance(result, (tuple, list)) and not nested else [result]
    while len(returned) > wanted and returned[-1] is None:  # As for the labels.
        returned.pop()
    if wanted and (result is None or len(returned) != wanted):
        got = f"{len(returned)} {'value' if len(returned) == 1 else 'values'}"
        raise Fault(
            f"{layer.backward} returns {'None' if result is None else got}; it should return the "
            f"{'gradients' if wanted > 1 else 'gradient'} of ({layer.returned})"
        )
    values = dict(zip(layer.gradients, returned, strict=False))
    values |= {name: instance.get(path) for name, path in layer.gradient_attributes.items()}
    return {
        name: None if value is None else _array(value, layer.called(f"grad:{name}"))
        for name, value in values.items()
    }


class Submissions(Adapter):
    """The adapter, whose ops are the steps of grading. Gradients come in the order of the specs."""

    version = np.__version__
    bindings: ClassVar[Mapping[str, Callable[..., Any]]] = {
        LOAD: _load,
        SETTINGS: _settings,
        RUN: _run,
    }
    primitives: ClassVar[Mapping[str, Callable[..., Any]]] = {}

    def configure(self, options: Options) -> dict[str, str]:
        with contextlib.suppress(ValueError, OSError):  # A lower limit is in force.
            resource.setrlimit(resource.RLIMIT_DATA, (_MOST_BYTES, _MOST_BYTES))
        sys.stdout, sys.stderr = (
            _Capped(io.FileIO(descriptor, "w", closefd=False), "utf-8", "replace")
            for descriptor in (1, 2)
        )
        sys.argv[1:] = []
        sys.dont_write_bytecode = True  # Leave the students' folders as they were.
        return {}

    def tensor(self, array: Array, dtype: str) -> Tensor:
        return np.array(array, dtype, order="C")

    def numpy(self, tensor: Tensor) -> Array:
        return np.asarray(tensor)

    def dtype_of(self, tensor: Tensor) -> str:
        """Submissions mix the float types freely, so all count as the narrower one."""
        return "float32"

    def vjp(
        self, function: Function, primals: Sequence[Tensor], count: int, *, nested: bool = False
    ) -> tuple[list[Tensor], Pullback]:
        def pullback(cotangents: Sequence[Tensor]) -> list[Tensor | None]:
            gradients = _tape.pop()(*cotangents) if primals else {}
            return [gradients[name] for name in (INPUT, "weight", "bias") if name in gradients]

        return function(*primals), pullback

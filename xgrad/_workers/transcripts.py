"""Writing down the calls that a binding makes of its framework.

The adapter's modules are run a second time, with stand-ins for the framework's modules.
What comes out is straight-line code: the native call, with conventions already translated.
Nothing is patched, so the worker's own bindings stay as they are.
"""

from __future__ import annotations

import builtins
import functools
import importlib.util
import inspect
import math
import operator
import sys
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from types import ModuleType, SimpleNamespace
from typing import Any

import numpy as np

from .._dtypes import Array
from ..adapter import Adapter
from . import literals
from .callee import callee
from .execution import tensors_of
from .literals import Unwritable
from .messages import Call

# Attributes such as the shape only steer a binding, so they are not written down.
_DESCRIPTIONS = frozenset({"shape", "dtype", "ndim"})
_PLAIN = (type(None), bool, int, float, str, np.generic, np.dtype)
_SIGNS = {
    **{"add": "+", "sub": "-", "mul": "*", "truediv": "/", "floordiv": "//", "mod": "%"},
    **{"pow": "**", "matmul": "@", "and": "&", "or": "|", "xor": "^"},
    **{"lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "==", "ne": "!="},
}


def _is_plain(value: Any) -> bool:
    return all(map(_is_plain, value)) if type(value) in (tuple, list) else isinstance(value, _PLAIN)


def _real(value: Any) -> Any:
    if type(value) is _RecordingProxy:
        return value._value
    if type(value) is dict:
        return {k: _real(v) for k, v in value.items()}
    return type(value)(map(_real, value)) if type(value) in (tuple, list) else value


def _source(value: Any) -> str:
    if type(value) is _RecordingProxy:
        return value._text
    if isinstance(value, (np.dtype, type)) and np.dtype(value).kind != "O":
        return repr(np.dtype(value).name)
    if isinstance(value, (np.ndarray, np.generic)):
        name = value.dtype.name
        wide = np.asarray(value, np.float64 if "float" in name else name)
        return f"np.array({literals.array(wide, name)}, {name!r})"
    if isinstance(value, float):
        return repr(value) if math.isfinite(value) else literals.number(value)
    if isinstance(value, dict):
        return "{" + ", ".join(f"{k!r}: {_source(v)}" for k, v in value.items()) + "}"
    if isinstance(value, slice):
        return f"slice({', '.join(map(_source, (value.start, value.stop, value.step)))})"
    if hasattr(value, "_fields"):
        value = tuple(value)
    if isinstance(value, _PLAIN) or value is ... or "dtype" in type(value).__name__.lower():
        return repr(value)
    if hasattr(value, "__len__"):
        items = ", ".join(map(_source, value))
        comma = "," if len(value) == 1 else ""
        return f"[{items}]" if isinstance(value, list) else f"({items}{comma})"
    raise Unwritable(f"the binding passes a {type(value).__name__} to its framework")


def _subscript(key: Any) -> str:
    if type(key) is tuple and key:
        return ", ".join(map(_subscript, key))
    if type(key) is slice:
        ends = ("" if end is None else _source(end) for end in (key.start, key.stop, key.step))
        return ":".join(ends).removesuffix(":")
    return "..." if key is ... else _source(key)


class _Transcript:
    """Each line is in the file before it runs, so that even a crash leaves its call."""

    def __init__(self, path: Path) -> None:
        self._path, self._lines = path, list[str]()
        self.depth, self.members = 0, dict[str, Any]()

    def write(self, line: str) -> None:
        self._lines.append("    " * self.depth + line)
        self._path.write_text("\n".join(self._lines), "utf-8")

    def record(self, expression: str, action: Callable[[], Any]) -> Any:
        name = f"t{len(self._lines) + 1}"
        self.write(f"{name} = {expression}")
        result = action()
        if not _is_plain(result):
            return _RecordingProxy(self, name, result)
        self._lines.pop()
        if result is None:  # It was called for its effect.
            self.write(expression)
        return result


class _RecordingProxy:
    """Stands in for a module, a function or a tensor, and writes down what is done with it."""

    __array_ufunc__ = None

    def __init__(self, transcript: _Transcript, text: str, value: Any) -> None:
        self._transcript, self._text, self._value = transcript, text, value

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return type(self._value)

    def _part(self, text: str, value: Any) -> Any:
        return value if _is_plain(value) else _RecordingProxy(self._transcript, text, value)

    def __getattr__(self, name: str) -> Any:
        value = getattr(self._value, name)
        if name in _DESCRIPTIONS:
            return value
        part = self._part(f"{self._text}.{name}", value)
        if isinstance(self._value, ModuleType):  # So that `is` still tells its members apart.
            return self._transcript.members.setdefault(f"{self._text}.{name}", part)
        return part

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        words = [*map(_source, args), *(f"{k}={_source(v)}" for k, v in kwargs.items())]
        return self._transcript.record(
            f"{self._text}({', '.join(words)})", lambda: self._value(*_real(args), **_real(kwargs))
        )

    def __getitem__(self, key: Any) -> Any:
        text = f"{self._text}[{_subscript(key)}]"
        return self._transcript.record(text, lambda: self._value[_real(key)])

    def __iter__(self) -> Iterator[Any]:
        return (self._part(f"{self._text}[{k}]", item) for k, item in enumerate(self._value))

    def __len__(self) -> int:
        return len(self._value)

    def __bool__(self) -> bool:
        return bool(self._value)

    def __hash__(self) -> int:
        return id(self._value)

    def __neg__(self) -> Any:
        return self._transcript.record(f"-{self._text}", lambda: -self._value)

    def __invert__(self) -> Any:
        return self._transcript.record(f"~{self._text}", lambda: ~self._value)

    def __abs__(self) -> Any:
        return self._transcript.record(f"abs({self._text})", lambda: abs(self._value))

    def __instancecheck__(self, value: Any) -> bool:
        return isinstance(_real(value), self._value)

    def __enter__(self) -> None:
        self._transcript.write(f"with {self._text}:")
        self._transcript.depth += 1
        self._value.__enter__()

    def __exit__(self, *exception: Any) -> None:
        self._transcript.depth -= 1
        self._value.__exit__(*exception)


def _operate(name: str, reflected: bool, proxy: _RecordingProxy, other: Any) -> Any:
    a, b = (other, proxy) if reflected else (proxy, other)
    left = f"({_source(a)})" if _source(a).startswith("-") else _source(a)
    apply = getattr(operator, f"__{name}__")
    return proxy._transcript.record(
        f"{left} {_SIGNS[name]} {_source(b)}", lambda: apply(_real(a), _real(b))
    )


for _name in _SIGNS:
    for _prefix in ("", "r"):
        _method = functools.partial(_operate, _name, bool(_prefix))
        setattr(_RecordingProxy, f"__{_prefix}{_name}__", lambda a, b, method=_method: method(a, b))


class _ReloadedModules:
    """The adapter's modules, run again."""

    def __init__(self, adapter: Adapter, transcript: _Transcript) -> None:
        self._transcript, self._modules = transcript, dict[str, ModuleType]()
        self._package = type(adapter).__module__.partition(".")[0]
        modules = adapter.phrases.modules if adapter.phrases else ()
        self._frameworks = {name.partition(".")[0] for name in modules}

    def _proxied(self, value: Any) -> Any:
        module = type(value) is not _RecordingProxy and isinstance(value, ModuleType)
        if module and value.__name__.partition(".")[0] in self._frameworks:
            return _RecordingProxy(self._transcript, value.__name__, value)
        return value

    def _import(self, name: str, names: Any, _: Any, wanted: Any = (), level: int = 0) -> Any:
        whole = importlib.util.resolve_name("." * level + name, names["__package__"])
        real = builtins.__import__(name, names, None, wanted, level)
        if whole.partition(".")[0] == self._package and wanted:
            return self._module(whole)
        if whole.partition(".")[0] in self._frameworks:
            return _RecordingProxy(
                self._transcript, whole if wanted else whole.partition(".")[0], real
            )
        return real

    def _module(self, name: str) -> ModuleType:
        if name not in self._modules:
            real, twin = sys.modules[name], self._modules.setdefault(name, ModuleType(name))
            names = vars(twin)
            names["__package__"] = real.__package__
            names["__builtins__"] = {**vars(builtins), "__import__": self._import}
            exec(compile(inspect.getsource(real), name, "exec"), names)
            names.update({k: self._proxied(v) for k, v in names.items()})
        return self._modules[name]

    def table(self, real: Mapping[str, Callable[..., Any]]) -> dict[str, Callable[..., Any]]:
        def call(key: str, *args: Any, **kwargs: Any) -> Any:
            for name, module in list(sys.modules.items()):
                ours = name.partition(".")[0] == self._package
                for attribute, table in vars(module).items() if ours else ():
                    if type(table) is dict and table.get(key) is real[key]:
                        return getattr(self._module(name), attribute)[key](*args, **kwargs)
            raise Unwritable(f"{key} is in no table at the top level of the adapter's modules")

        return {key: functools.partial(call, key) for key in real}


def transcribe(
    adapter: Adapter, call: Call, implementation: Callable[..., Any] | None, path: Path
) -> None:
    """Write the body of a function of the call's tensors. A user's function is ``function``."""
    transcript = _Transcript(path)
    reloaded = _ReloadedModules(adapter, transcript)

    def tensor(array: Array, dtype: str) -> Any:
        source = literals.tensor(array, dtype)
        return transcript.record(source, lambda: adapter.tensor(array, dtype))

    def theirs(*args: Any, **kwargs: Any) -> Any:
        return _RecordingProxy(transcript, "function", implementation)(*args, **kwargs)

    theirs.__wrapped__ = getattr(implementation, "forward", implementation)  # type: ignore[attr-defined]
    twin: Any = SimpleNamespace(
        bindings=reloaded.table(adapter.bindings),
        primitives=reloaded.table(adapter.primitives),
        tensor=tensor,
        dtype=adapter.dtype,
    )
    adapter.select(call.device)
    function = callee(twin, call, implementation and theirs)
    tensors = tensors_of(adapter, call).items()
    outputs = function(*(_RecordingProxy(transcript, literals.variable(k), x) for k, x in tensors))
    transcript.write(f"return {_source(outputs)}")

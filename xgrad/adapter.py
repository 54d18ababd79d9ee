"""The interface between xgrad and a framework. It is provisional.

A plug-in has two parts. A :class:`Backend` describes the framework without importing
it, and is what the ``xgrad.adapters`` entry point names. An :class:`Adapter` drives the
framework inside a worker, where only NumPy and that framework are sure to be installed.
"""

from __future__ import annotations

import contextlib
import functools
import importlib
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, ClassVar, TypeAlias

import numpy as np
from numpy.typing import NDArray

from ._files import modules_of
from ._program.capture import Recording
from ._watching import Watched, Watcher

__all__ = [
    "Adapter",
    "Backend",
    "Function",
    "Options",
    "Phrases",
    "Pullback",
    "Recording",
    "Tensor",
    "Watched",
    "Watcher",
    "bindings_in",
    "per_axis",
]

Tensor: TypeAlias = Any
Function: TypeAlias = Callable[..., list[Tensor]]
Pullback: TypeAlias = Callable[[Sequence[Tensor]], Sequence[Tensor | None]]

# After one of these, every CUDA call of the process fails in the same way.
_STICKY = re.compile(
    r"device-side assert|illegal (memory access|instruction)|misaligned address"
    r"|unspecified launch failure|CUDA_ERROR_(ASSERT|ILLEGAL_|MISALIGNED_|LAUNCH_FAILED)"
)
_EXHAUSTED = re.compile(
    r"(?i:out of memory)|RESOURCE_EXHAUSTED|OOM when allocating|can't allocate memory"
    r"|Failed to allocate CPU Memory|_STATUS_ALLOC_FAILED"
)


@dataclass(frozen=True)
class Backend:
    """Where an adapter is, and what it needs.

    Attributes:
        name: What users type after ``--backend``.
        adapter: The adapter class, as ``"module:Class"``.
        module: The framework's top-level module. If it can be found, it is installed.
        requirements: Given a version or None, what pip needs for an isolated
            environment. It raises ``xgrad.UsageError`` if there can be none.
        install: The command that installs the framework; by default ``xgrad install``.
        aliases: Other names that users type, and modules that imply the framework.
        variables: Environment variables for a worker. The user's own values win.
        resolve: If False, ``requirements`` lists every package, and their own
            dependencies are ignored.
        outputs_only: Whether it only runs models. It is then never asked for a derivative,
            and a file that imports it is not taken to be written in it.
        compiles_eagerly: Whether it compiles for each shape even in eager mode. It then gets
            more workers while it is behind and cores are idle.
    """

    name: str
    _: KW_ONLY
    adapter: str
    module: str
    requirements: Callable[[str | None], Sequence[str]] | None = None
    install: str = ""
    aliases: Sequence[str] = ()
    variables: Mapping[str, str] = field(default_factory=dict)
    resolve: bool = True
    outputs_only: bool = False
    compiles_eagerly: bool = False


@dataclass(frozen=True, kw_only=True)
class Options:
    """What a worker is asked to set up before its first call.

    Attributes:
        threads: How many threads the framework's kernels should use.
        tf32: Whether a GPU may multiply float32 matrices in TF32.
        cache: A folder of the adapter's own, in which a compiler may keep its work. Any file
            in it may be removed at any time, to keep it within its size limit.
    """

    threads: int = 1
    tf32: bool = False
    cache: str | None = None


@dataclass(frozen=True, kw_only=True)
class Phrases:
    """The source that a script needs around a native call. ``np`` is always imported.

    Attributes:
        modules: The framework's modules, each with the name that a script imports it as.
        tensor: The body of ``tensor(values, dtype)``, where ``{device}`` is filled in.
        numpy: An expression for the tensor ``{}`` as a NumPy array.
        vjp: The body of ``vjp(f, xs, cotangents)``. ``f`` returns a list of tensors, and
            so does this, with zeros for what is not reached. ``{nested}`` is filled in with
            whether it will be differentiated.
        jvp: Likewise, of ``jvp(f, xs, tangents)``.
        compile: An expression for the function ``{}``, compiled.
        vmap: The body of ``vmap(f, axes)``, for ``Adapter.vmap``.
        mapped_vjp: The body of ``vjp`` under that map, if it is another.
        forward: A context in which the outputs are computed as under ``vjp``.
        seed: A statement that seeds the framework with ``{}``.
        strided: An expression for the memory ``{}`` seen with a shape and strides.
        adopt: The body of ``adopt(function)``, for ``Adapter.adopt``.
        devices: For "cpu" and "gpu", an expression for the device with the number ``{}``.
        before: Statements that precede the framework's import.
        after: Statements that follow it.
        on_gpu: A statement that turns TF32 off.
    """

    modules: Mapping[str, str]
    tensor: str
    numpy: str
    vjp: str
    jvp: str = ""
    compile: str = ""
    vmap: str = ""
    mapped_vjp: str = ""
    forward: str = ""
    seed: str = ""
    strided: str = ""
    adopt: str = ""
    devices: Mapping[str, str] = field(default_factory=dict)
    before: str = ""
    after: str = ""
    on_gpu: str = ""


class Adapter(ABC):
    """One framework.

    A *binding* takes a spec's arguments (those before the ``*`` by position) and calls
    the framework's own op. An op without one is composed from the *primitives*. Either
    raises ``NotImplementedError`` for a case that the framework cannot express.
    """

    version: ClassVar[str]
    bindings: ClassVar[Mapping[str, Callable[..., Any]]] = {}
    primitives: ClassVar[Mapping[str, Callable[..., Any]]]
    # False if the framework gives shape (1,) for a scalar.
    has_scalars: ClassVar[bool] = True
    # True if tensors have methods with the names of NumPy's, but other meanings.
    shadows_numpy: ClassVar[bool] = False
    # False if the framework's own ops are wrong when only some inputs ask for a gradient.
    freezes_inputs: ClassVar[bool] = True
    # False if a compiled function cannot call ``vjp`` or ``jvp``.
    compiles_derivatives: ClassVar[bool] = True
    # True if ``vmap`` takes other axes than the first.
    maps_any_axis: ClassVar[bool] = False
    # True if a tensor's strides may be other than those of C order.
    has_strides: ClassVar[bool] = False
    # False if a function cannot tell which gradients are asked for.
    has_autograd: ClassVar[bool] = True
    # Without them, findings get no scripts.
    phrases: ClassVar[Phrases | None] = None

    device = "cpu"

    def configure(self, options: Options) -> dict[str, str]:
        """Set the process up, and return the settings that bear on results."""
        return {}

    def devices(self) -> dict[str, str]:
        """Return a description of each device, by names such as "cpu" and "gpu:0"."""
        return {"cpu": ""}

    def select(self, device: str) -> None:
        """Make one of ``devices()`` the place for the tensors and calls that follow."""
        self.device = device

    def seed(self, seed: int) -> None:  # noqa: B027 (not every framework has such state)
        """Seed the framework's own random numbers, for an op that draws some."""

    @abstractmethod
    def tensor(self, array: NDArray[Any], dtype: str) -> Tensor:
        """Copy an array to the device, keeping its strides if the framework has any."""

    @abstractmethod
    def numpy(self, tensor: Tensor) -> NDArray[Any]:
        """Return a tensor's values exactly; bfloat16 and float8 may come as a wider type."""

    def is_tensor(self, value: object) -> bool:
        return hasattr(value, "dtype") and hasattr(value, "shape")

    def dtype(self, name: str) -> Any:
        """Return the dtype of a name, as the framework's users would pass it."""
        return name

    def dtype_of(self, tensor: Tensor) -> str:
        return str(np.dtype(tensor.dtype).name)

    def device_of(self, tensor: Tensor) -> str:
        return "cpu"

    def forward(self, function: Function, tensors: Sequence[Tensor]) -> list[Tensor]:
        """Return a function's outputs, with nothing recorded for a derivative."""
        return function(*tensors)

    @abstractmethod
    def vjp(
        self, function: Function, primals: Sequence[Tensor], count: int, *, nested: bool = False
    ) -> tuple[list[Tensor], Pullback]:
        """Return a function's outputs, and the pullback of the first ``count`` of them.

        The pullback is called once, and gives None for an input that it does not reach.
        ``nested`` says that its result will be differentiated. As in a slice, a negative
        ``count`` leaves out the last outputs.
        """

    def jvp(
        self,
        function: Function,
        primals: Sequence[Tensor],
        tangents: Sequence[Tensor],
        *,
        nested: bool = False,
    ) -> tuple[list[Tensor], list[Tensor | None]]:
        """Return outputs and their tangents. ``nested`` marks both of two nested calls."""
        raise NotImplementedError("the framework has no forward mode")

    def compile(self, function: Function) -> Function:
        """Return a compiled function. It must raise, not fall back, if it cannot compile."""
        raise NotImplementedError("the framework has no compiler")

    def vmap(self, function: Function, axes: Sequence[int | None]) -> Function:
        """Return a function under the vectorising map, over an axis of some arguments.

        That is the first, or with ``maps_any_axis`` also the last. The results have it first.
        The function may call ``vjp`` and ``jvp``. The map must raise, not fall back to a loop.
        """
        raise NotImplementedError("the framework has no vectorising map")

    def synchronize(self, tensors: Sequence[Tensor]) -> None:  # noqa: B027 (most need not wait)
        """Wait until some results are computed, and raise what computing them raised."""

    def refusal(self, error: Exception) -> str | None:
        """Return the framework's reason, if an error says that it does not do this."""
        return (str(error) or "not implemented") if isinstance(error, NotImplementedError) else None

    def refused_dtype(self, error: Exception) -> str | None:
        """Name the dtype for which an error says that the framework has no kernel."""
        return None

    def is_fatal(self, error: BaseException) -> bool:
        """Say whether an error leaves the framework broken, so that its worker must restart."""
        return bool(_STICKY.search(str(error)))

    def is_out_of_memory(self, error: BaseException) -> bool:
        return isinstance(error, MemoryError) or bool(_EXHAUSTED.search(str(error)))

    # These serve the extra calls that a user's function gets.

    def writable(self, tensor: Tensor) -> Tensor:
        """Return an input in a form that may be overwritten, and still gets its gradient."""
        return tensor

    def surely_equal(self, tensor: Tensor, other: Tensor) -> bool:
        """Compare two tensors on their device. After False, they are compared in NumPy."""
        return False

    def filling_memory(self) -> contextlib.AbstractContextManager[Any] | None:
        """Return a context in which unwritten tensors hold NaN, if the framework has any such."""
        return None

    def without_compiling(self) -> contextlib.AbstractContextManager[Any]:
        """Return a context in which a slow compiler raises an error that ``rules_out_call``."""
        return contextlib.nullcontext()

    def rules_out_call(self, error: Exception) -> bool:
        """Say whether a forward pass failed only because an extra call does not apply to it."""
        return False

    # The rest serves xgrad.check, which runs in its caller's process. It never calls
    # ``configure`` or ``select``, and sets ``device`` before it makes a tensor.

    def adopt(self, function: Callable[..., Any]) -> Callable[..., Any]:
        """Return a user's function in the form that ``vjp`` differentiates."""
        return function

    def copy(self, tensor: Tensor) -> Tensor:
        """Return a tensor that a function may overwrite. An immutable one is its own copy."""
        return tensor

    def allowing(self, dtype: str) -> contextlib.AbstractContextManager[Any]:
        """Return a context in which the framework really computes in a dtype."""
        return contextlib.nullcontext()

    def without_tf32(self) -> contextlib.AbstractContextManager[Any]:
        """Return a context in which a GPU multiplies float32 matrices in full precision."""
        return contextlib.nullcontext()

    def origin_of_nonfinite(self, call: Callable[[], Tensor]) -> str:
        """Name the op that makes the NaNs or infinities in a call's result, if it can be seen."""
        return ""

    def random_state(self) -> Callable[[], None]:
        """Return a function that puts the framework's random numbers back as they are now."""
        return lambda: None

    def capture(
        self,
        function: Function,
        tensors: Sequence[Tensor],
        arrays: Sequence[Any],
        recording: Recording,
    ) -> list[Any]:
        """Run a reference on some tensors, and repeat each of its ops on their recording arrays.

        Return the arrays of its outputs. The function may itself call ``vjp``.
        """
        raise NotImplementedError("xgrad cannot look into this framework's functions")

    def functional(self, model: Any) -> tuple[dict[str, Tensor], Callable[..., Any]] | None:
        """Return a model's parameters, and it as a function of them and its inputs.

        The function leaves the model as it is. For what is not a model, return None.
        """
        return None

    def stateful(self, model: Any) -> tuple[dict[str, Tensor], Callable[..., Any]] | None:
        """Like ``functional``, but return a model's other tensors, such as running statistics.

        The function may be given any of those among the parameters. It returns the model's
        result, and a dictionary of those tensors as the call has left them.
        """
        return None

    # These serve xgrad.compare_models.

    def hooking_layers(
        self, model: Any, enter: Callable[[str, str], None], leave: Callable[[Any], None]
    ) -> contextlib.AbstractContextManager[Any]:
        """Return a context in which a model and each of its layers report their calls.

        ``enter`` gets the layer's name, which is empty for the model, and that of its class.
        ``leave`` gets what the layer returns.
        """
        raise NotImplementedError("xgrad cannot see this framework's layers")

    def outside_inference(self) -> contextlib.AbstractContextManager[Any]:
        """Return a context in which there are gradients, even if the caller has ruled them out."""
        return contextlib.nullcontext()

    def as_state(self, lent: Tensor, own: Tensor) -> Tensor:
        """Return a captured tensor as a model may hold it, in the place of some of its state."""
        return lent

    def watch(self, function: Function, inputs: Sequence[Tensor], watcher: Watcher) -> Watched:
        """Run a function op by op, and show a watcher each float tensor that it computes.

        The function may hold weights and update statistics, which are left as they were.
        """
        raise NotImplementedError("xgrad cannot look into this framework's functions")


class _Bindings(Mapping[str, Callable[..., Any]]):
    def __init__(self, package: str) -> None:
        self._package = package

    @functools.cached_property
    def _table(self) -> dict[str, Callable[..., Any]]:
        modules = modules_of(importlib.import_module(self._package))
        return {k: v for module in modules for k, v in getattr(module, "BINDINGS", {}).items()}

    def __getitem__(self, op: str) -> Callable[..., Any]:
        return self._table[op]

    def __iter__(self) -> Iterator[str]:
        return iter(self._table)

    def __len__(self) -> int:
        return len(self._table)


def bindings_in(package: str) -> Mapping[str, Callable[..., Any]]:
    """Merge the ``BINDINGS`` tables of a package's modules, when one is first needed."""
    return _Bindings(package)


def per_axis(value: int | Sequence[int], axes: int) -> tuple[int, ...]:
    """Spell out a parameter that may be one number for all axes."""
    values = (value,) if isinstance(value, int) else tuple(value)
    return values * axes if len(values) == 1 else values

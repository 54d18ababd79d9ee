"""A spec's function as a program: traced if it is in NumPy, and captured if in a framework."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from .._backends import adapter_of, differentiating_backends, installed_backends
from .._dtypes import DTYPES, Array, Dtype, is_real
from .._errors import UsageError, choose
from .._modes import NUMPY
from .._program.capture import Recording
from .._program.graph import Builder, Program
from .._program.primitives import compute
from .._program.trace import as_list, trace
from .._program.traced import Untraceable, lift, placeholder
from .._versions import package_of, packages_used
from ..adapter import Adapter, Function, Tensor
from .inputs import InvalidCase

Arguments = Mapping[str, Any]
# Two float64 results of one formula are at least this close.
_SAME = 1e-6


class Recorded(NamedTuple):
    """A program. One from a framework has ``output_dtypes``, and may hold for its inputs alone."""

    program: Program
    output_dtypes: Sequence[str] = ()


class Formula:
    """A function, and the backend that it is written in.

    Unless that is ``declared``, the first call that works in one of the ``candidates`` decides.
    """

    def __init__(self, spec: Any, declared: str | None) -> None:
        self._spec, self.backend = spec, ""
        if declared is not None:
            aliases = {k: b.name for b in installed_backends().values() for k in b.aliases}
            self.backend = choose("backend", str(declared), [NUMPY, *installed_backends()], aliases)

    @cached_property
    def _used(self) -> set[str]:
        return set(packages_used(self._spec.function))

    @property
    def candidates(self) -> Sequence[str]:
        return [self.backend] if self.backend else self._guesses

    @cached_property
    def _guesses(self) -> Sequence[str]:
        """NumPy, and the frameworks that its file imports. Those that it names come first."""
        function = self._spec.function
        module = sys.modules.get(getattr(function, "__module__", ""))
        values = getattr(function, "__globals__", vars(module) if module else {}).values()
        imported = {*self._used, package_of(function), *map(package_of, list(values))}
        roots = {k: {b.module, *b.aliases} for k, b in differentiating_backends().items()}
        found = [name for name in roots if roots[name] & imported]
        named = [name for name in found if roots[name] & self._used]
        first = [] if NUMPY in self._used else named
        return [*dict.fromkeys([*first, NUMPY, *named, *found])]

    def record(self, arguments: Arguments, dtype: Dtype) -> Recorded:
        """Return the program of one call. A NumPy spec's also has its other algorithms."""
        errors = []
        for name in self.candidates:
            try:
                found = self._recorded(name, arguments, dtype)
            except (InvalidCase, UsageError):
                raise
            except Exception as error:
                errors.append(error)
                continue
            if name == NUMPY and len(self.candidates) > 1 and NUMPY not in self._used:
                self._refuse_two_meanings(found.program, arguments, dtype)
            self.backend = name
            return found
        raise errors[0]

    def _refuse_two_meanings(self, program: Program, arguments: Arguments, dtype: Dtype) -> None:
        """Methods such as ``var`` have the same names in NumPy and PyTorch."""
        reals = [*filter(is_real, arguments.values())]
        for name in (name for name in self.candidates if name != NUMPY):
            try:
                other = self._recorded(name, arguments, dtype).program
            except Exception:
                continue
            with np.errstate(all="ignore"):
                ours, theirs = (one.run(reals, compute) for one in (program, other))
            if program.output_shapes != other.output_shapes or not all(
                np.allclose(a, b, _SAME, _SAME, True) for a, b in zip(ours, theirs, strict=True)
            ):
                raise UsageError(
                    f"spec {self._spec.name} gives one result in NumPy and another in {name}; "
                    f"add backend={NUMPY!r} or backend={name!r} to its @xgrad.spec"
                )

    def _recorded(self, backend: str, arguments: Arguments, dtype: Dtype) -> Recorded:
        if backend == NUMPY:
            return Recorded(trace(self._spec, arguments))
        builder, dtypes = Builder(), list[str]()
        arrays = [placeholder(builder, x.shape) for x in arguments.values() if is_real(x)]
        with self._opened(backend, arguments, dtype) as (adapter, function, tensors):

            def watched(*xs: Tensor) -> list[Tensor]:
                outputs = function(*xs)
                dtypes[:] = (adapter.dtype_of(y) if adapter.is_tensor(y) else "" for y in outputs)
                if not {*dtypes} <= DTYPES.keys():
                    raise UsageError(
                        f"spec {self._spec.name}: a spec returns float tensors; "
                        "xgrad.check also judges integers"
                    )
                return outputs

            try:
                found = adapter.capture(watched, tensors, arrays, Recording(builder))
            except NotImplementedError as error:
                raise Untraceable(f"it cannot be followed op by op: {error}") from error
        return Recorded(builder.finish([lift(builder, y).index for y in found]), dtypes)

    @contextlib.contextmanager
    def _opened(
        self, backend: str, arguments: Arguments, dtype: Dtype
    ) -> Iterator[tuple[Adapter, Function, list[Tensor]]]:
        """Yield the function as one of its float tensors, and those."""
        adapter, reals = adapter_of(installed_backends()[backend]), dict[str, Tensor]()
        function: Callable[..., Any] = self._spec.function

        def call(*xs: Tensor) -> list[Tensor]:
            # The function gets its own copies, since it may write into them.
            given = dict(zip(reals, map(adapter.writable, xs), strict=True))
            return as_list(function(**{**arguments, **others, **given}))

        with adapter.allowing(dtype.name), np.errstate(all="ignore"):
            arrays = {k: np.array(x) for k, x in arguments.items() if isinstance(x, np.ndarray)}
            reals |= {k: adapter.tensor(x, dtype.name) for k, x in arrays.items() if is_real(x)}
            others = {
                k: adapter.tensor(x, x.dtype.name) for k, x in arrays.items() if k not in reals
            }
            yield adapter, call, [*reals.values()]

    def own_gradients(
        self, arguments: Arguments, dtype: Dtype, cotangents: Sequence[Array]
    ) -> list[Array]:
        """Return the gradients that the framework's autodiff gives, for every float input."""
        with self._opened(self.backend, arguments, dtype) as (adapter, function, tensors):
            outputs, pullback = adapter.vjp(function, tensors, len(cotangents))
            pairs = zip(cotangents, outputs, strict=False)
            found = pullback([adapter.tensor(g, adapter.dtype_of(y)) for g, y in pairs])
            return [
                np.zeros(tuple(x.shape)) if g is None else np.array(adapter.numpy(g), np.float64)
                for g, x in zip(found, tensors, strict=True)
            ]

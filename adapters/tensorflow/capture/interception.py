"""Standing between TensorFlow's Python functions and their kernels.

TensorFlow's own op callbacks come too late to save a variable that an op overwrites, and miss
the variables that its fast path reads. So that path is closed, and every op passes through
``execute.execute``, which is what those callbacks replace too.
"""

from __future__ import annotations

import contextlib
import itertools
import re
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import tensorflow as tf
from tensorflow.python import pywrap_tfe
from tensorflow.python.eager import core, execute, record
from tensorflow.python.eager.polymorphic_function import polymorphic_function
from tensorflow.python.framework import op_def_registry

from xgrad.adapter import Tensor

_DRAWS = re.compile(r"Random(?!Get)|TruncatedNormal|Multinomial|Stateful\w*(Uniform|Normal)")


@dataclass(frozen=True)
class Op:
    """One call of a kernel, or of a function that is already traced, as a SavedModel's are."""

    name: str
    inputs: Sequence[Tensor]
    attrs: Mapping[str, Any]

    @property
    def definition(self) -> Any:
        """The op's signature, or None for a traced function."""
        return op_def_registry.get(self.name)

    @property
    def is_random(self) -> bool:
        return self.definition is not None and bool(_DRAWS.search(self.name))

    def grouped(self, values: Sequence[Any]) -> dict[str, Any]:
        """Name a value for each input as the op's arguments, of which some are lists."""
        rest, arguments = iter(values), dict[str, Any]()
        for argument in self.definition.input_arg:
            if argument.number_attr or argument.type_list_attr:
                count = self.attrs.get(argument.number_attr, 0)
                count = count or len(self.attrs.get(argument.type_list_attr, ()))
                arguments[argument.name] = list(itertools.islice(rest, count))
            else:
                arguments[argument.name] = next(rest)
        return arguments

    def run(self, *inputs: Tensor) -> list[Tensor]:
        """Run the op on other inputs, whose dtypes may differ."""
        implied = {
            name
            for argument in self.definition.input_arg
            for name in (argument.type_attr, argument.number_attr, argument.type_list_attr)
        }
        attrs = {name: value for name, value in self.attrs.items() if name not in implied}
        results = getattr(tf.raw_ops, self.name)(**self.grouped(inputs), **attrs)
        return list(tf.nest.flatten(results))


def in_xla(function: Callable[..., Any]) -> Callable[..., Any]:
    """XLA has some kernels that TensorFlow lacks, such as a grouped convolution's gradients."""
    compiled: Callable[..., Any] = tf.function(function, jit_compile=True, autograph=False)
    return compiled


@contextlib.contextmanager
def replaced(owner: Any, name: str, value: Any) -> Iterator[None]:
    before = getattr(owner, name)
    setattr(owner, name, value)
    try:
        yield
    finally:
        setattr(owner, name, before)


class Interceptor:
    """Is told of each op that this thread runs, other than its own.

    Attributes:
        met_compiler: Whether it has met a ``tf.function``. If it can, it runs the body eagerly.
    """

    def __init__(self) -> None:
        self.met_compiler = False
        self._met_xla = False
        self._thread: int | None = None  # Whose ops it is to be told of, just now.

    def before(self, op: Op) -> None:
        """Take note of an op that is about to run."""

    def after(self, op: Op, results: Sequence[Tensor]) -> None:
        """Take note of an op that has run."""

    @contextlib.contextmanager
    def intercepting(self) -> Iterator[None]:
        fast, slow = pywrap_tfe.TFE_Py_FastPathExecute, execute.execute

        def fast_path(*args: Any) -> Any:
            if self._thread == threading.get_ident():
                raise core._FallbackException
            return fast(*args)

        def slow_path(
            op_name: Any, num_outputs: int, inputs: Any, attrs: Any, ctx: Any, name: Any = None
        ) -> Any:
            def kernel() -> Any:
                return slow(op_name, num_outputs, inputs, attrs, ctx, name)

            if self._thread != threading.get_ident():
                return kernel()
            named = dict(zip(attrs[::2], attrs[1::2], strict=True)) if attrs else {}
            with replaced(self, "_thread", None):
                return self._run(Op(tf.compat.as_str(op_name), list(inputs), named), kernel)

        with (
            replaced(self, "_thread", threading.get_ident()),
            replaced(pywrap_tfe, "TFE_Py_FastPathExecute", fast_path),
            replaced(execute, "execute", slow_path),
            replaced(
                polymorphic_function.Function, "_run_functions_eagerly", property(self._opens)
            ),
        ):
            yield

    def _opens(self, function: Any) -> bool:
        """Say whether the body of a ``tf.function`` is to run eagerly."""
        if tf.config.functions_run_eagerly():
            return True
        if self._thread != threading.get_ident() or not tf.executing_eagerly():
            return False
        self.met_compiler = True
        self._met_xla |= bool(function._jit_compile)
        return True

    def _run(self, op: Op, kernel: Callable[[], Any]) -> Any:
        self.met_compiler |= op.definition is None
        self.before(op)
        try:
            results = kernel()
        except tf.errors.OpError:
            if not self._met_xla or op.definition is None:
                raise
            with record.stop_recording():  # The caller puts the op on the tape.
                results = in_xla(op.run)(*op.inputs)
        self.after(op, results or ())
        return results

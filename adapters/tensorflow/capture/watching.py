"""Showing a watcher each float tensor that a function computes, forward and backward."""

from __future__ import annotations

import contextlib
import functools
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import tensorflow as tf

from xgrad.adapter import Function, Tensor, Watched, Watcher

from .interception import Interceptor, Op
from .variables import Variable, Variables

_PRODUCTS = re.compile(r"(Batch)?MatMul|Einsum|(Depthwise)?Conv(\d|$)")


def _is_array(tensor: Tensor) -> bool:
    return bool(tensor.shape.num_elements() > 1)


class _Watch(Interceptor):
    def __init__(self, function: Function, inputs: Sequence[Tensor], watcher: Watcher) -> None:
        super().__init__()
        self._function, self._watcher = function, watcher
        self._inputs = [tf.identity(x) for x in inputs]  # One tensor may be given twice.
        self._computed = {x._id for x in self._inputs}
        self._variables = Variables()
        self._read: dict[int, Variable | Tensor] = {}  # Float variables and constants, in order.
        self._random: set[int] = set()  # The ids of what comes from arrays of random numbers.
        self._is_backward = self._is_random = False

    def before(self, op: Op) -> None:
        for x in op.inputs:
            source = None
            if x.dtype == tf.resource:
                variable = self._variables.note(op, x)
                source = variable if variable and variable.before.dtype.is_floating else None
            elif x.dtype.is_floating and x._id not in self._computed and _is_array(x):
                source = x
            if source is not None and not self._is_backward:
                self._read.setdefault(x._id, source)

    def after(self, op: Op, results: Sequence[Tensor]) -> None:
        draws = op.is_random and any(map(_is_array, results))
        if draws or any(x._id in self._random for x in op.inputs):
            self._random.update(y._id for y in results)
        for y in results:
            self._computed.add(y._id)
            if y.dtype.is_floating and op.name != "ReadVariableOp":
                self._watcher(y, product=bool(_PRODUCTS.match(op.name)))

    def call(self, scope: Callable[[], contextlib.AbstractContextManager[Any]]) -> Watched:
        """Call the function, with each of its passes in a scope."""
        with self._variables.restored(), self._variables.noting_frozen():
            with tf.GradientTape() as tape, scope():
                tape.watch(self._inputs)
                outputs = [tf.convert_to_tensor(y) for y in self._function(*self._inputs)]
            variables = [x for x in self._read.values() if isinstance(x, Variable)]
            state = [new for x in variables if (new := x.new_value()) is not None]
        # Keras's recurrent layers draw dropout masks even in inference, and do not use them.
        self._is_random |= any(y._id in self._random for y in outputs)
        read, frozen = dict(self._read), self._variables.frozen
        trainable = {k: x for x in tape.watched_variables() if (k := x.handle._id) not in frozen}

        def pullback(cotangents: Mapping[int, Tensor]) -> list[Tensor | None]:
            self._is_backward = True
            wanted = [*self._inputs, *(trainable[k] for k in read if k in trainable)]
            # A backward pass that recomputes a layer updates its statistics again.
            with self._variables.restored(), scope():
                found = tape.gradient(
                    [outputs[k] for k in cotangents], wanted, [*cotangents.values()]
                )
                dense = iter([None if g is None else tf.convert_to_tensor(g) for g in found])
            return [
                *(next(dense) for _ in self._inputs),
                *(next(dense) if k in trainable else None for k in read),
            ]

        weights = (x.before if isinstance(x, Variable) else x for x in read.values())
        return Watched(
            outputs=outputs,
            sources=[*self._inputs, *weights],
            state=state,
            pullback=pullback,
            is_random=self._is_random,
            is_compiled=self.met_compiler,
            unwatched=functools.partial(self.call, contextlib.nullcontext),
        )


def watch(function: Function, inputs: Sequence[Tensor], watcher: Watcher) -> Watched:
    watching = _Watch(function, inputs, watcher)
    return watching.call(watching.intercepting)

"""Judging a function against an original that is written in a framework."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from .._dtypes import FLOAT64, Array
from .._errors import describe
from .._nests import rebuilt
from .._oracle.judge import Judgement
from .._oracle.sampling import judge_all, spreads
from ..adapter import Adapter
from .function_under_test import Arguments, FunctionUnderTest, Pass
from .numpy_reference import ReferenceFailed, in_order
from .situation import Situation


def in_framework(
    specimen: FunctionUnderTest, adapter: Adapter, reference: Callable[..., Any]
) -> FunctionUnderTest:
    """Return the reference with the same arguments, as tensors of its own framework."""
    source, arguments = specimen.adapter, specimen.arguments

    def moved(x: Any) -> Any:
        same = type(source) is type(adapter)  # A random key has no NumPy form.
        return x if same else adapter.tensor(np.array(source.numpy(x)), source.dtype_of(x))

    with adapter.allowing(FLOAT64.name):
        floats = [adapter.tensor(np.array(x), FLOAT64.name) for x in specimen.inputs]
        values = specimen.with_inputs(floats, moved)
    positional, keywords = rebuilt((arguments.positional, dict(arguments.keywords)), values)
    arguments = Arguments(positional, keywords, arguments.names)
    return FunctionUnderTest(
        adapter, reference, arguments, specimen.rewind, specimen.constant, specimen.differentiable
    )


class FrameworkReference:
    """The original gives the true values in float64, and the rounding in the dtype under test."""

    def __init__(
        self, situation: Situation, adapter: Adapter, reference: Callable[..., Any]
    ) -> None:
        self._situation, self.note = situation, ""
        failures = []
        for self._widest in dict.fromkeys((FLOAT64.name, situation.dtype.name)):
            try:
                self._original = in_framework(situation.specimen, adapter, reference)
                first = self._original.run(situation.specimen.inputs, None, self._widest)
                break
            except Exception as error:
                failures.append(error)
        else:
            raise ReferenceFailed(describe(failures[0])) from failures[0]
        if failures or set(first.dtypes) != {FLOAT64.name}:
            self.note = (
                "the reference does not run in float64, so its own rounding widens the budget"
            )
        self._order = self._matched(first)

    def _matched(self, run: Pass) -> list[int]:
        """Return the place, among the original's outputs, of each of the function's."""
        numbered = [np.broadcast_to(k, y.shape) for k, y in enumerate(run.outputs)]
        if not self._original.adapter.has_scalars:
            scalar = [y.shape == () for y in self._situation.observed.outputs]
            numbered = [y[0] if y.shape == (1,) and any(scalar) else y for y in numbered]
        matched = in_order(self._situation, list(zip(run.names, numbered, strict=True)))
        return [int(np.ravel(y)[0]) for y in matched]

    def _tensors(self, inputs: Sequence[Array], dtype: str) -> list[Array]:
        situation = self._situation
        seeds = dict(zip(self._order, situation.observed.cotangents, strict=False))
        run = self._original.run(
            inputs, lambda ys: [seeds[k].reshape(y.shape) for k, y in enumerate(ys)], dtype
        )
        if run.refusal and not situation.observed.refusal:
            raise ReferenceFailed(describe(run.refusal)) from run.refusal
        gradients = replace(situation, specimen=self._original, observed=run).gradients
        found = [*(run.outputs[k] for k in self._order), *gradients]
        return [x.reshape(y.shape) for x, y in zip(found, situation.tensors, strict=False)]

    def judge(self) -> list[Judgement]:
        situation, inputs = self._situation, self._situation.specimen.inputs
        expected, dtype = self._tensors(inputs, self._widest), situation.dtype

        def spread(name: str, across: bool) -> list[Array]:
            tensors = functools.partial(self._tensors, dtype=name)
            return spreads(tensors, inputs, expected, dtype, situation.random, across=across)

        def failing(across: bool) -> list[Array]:
            try:
                return spread(dtype.name, across)
            except Exception:  # It lacks the dtype under test, so only its conditioning shows.
                return spread(self._widest, across)

        return judge_all(situation.tensors, expected, failing, dtype)

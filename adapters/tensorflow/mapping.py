"""TensorFlow's vectorising map, without its fallback to a loop."""

from __future__ import annotations

import re
from collections.abc import Sequence

import tensorflow as tf

from xgrad.adapter import Function, Tensor

_LOOPS = ("While", "StatelessWhile")
_NO_RULE = re.compile(
    r"No pfor vectorization defined for (\w+)|of op '(\w+)' expected to be (not )?loop invariant"
)


def _refuse(op: str) -> NotImplementedError:
    return NotImplementedError(f"{op} has no batching rule for this, so it would run in a loop")


def _refuse_loops(graph: tf.Graph) -> None:
    """A few rules, such as Diag's, fall back whatever the caller says."""
    for loop in (op for op in graph.get_operations() if op.type in _LOOPS):
        origin, is_converted, _ = loop.name.partition("/pfor/")
        if is_converted and (kind := graph.get_operation_by_name(origin).type) not in _LOOPS:
            raise _refuse(kind)


def vmap(function: Function, axes: Sequence[int | None]) -> Function:
    def batched(*tensors: Tensor) -> list[Tensor]:
        stacks = {k: x for k, x in enumerate(tensors) if axes[k] is not None}
        try:
            results: list[Tensor] = tf.vectorized_map(
                lambda member: function(*(member.get(k, x) for k, x in enumerate(tensors))),
                stacks,
                fallback_to_while_loop=False,
            )
        except ValueError as error:
            if found := _NO_RULE.search(str(error)):
                raise _refuse(found[1] or found[2]) from error
            raise
        except tf.errors.OperatorNotAllowedInGraphError as error:
            raise NotImplementedError("the map cannot branch on a tensor's values") from error
        _refuse_loops(tf.compat.v1.get_default_graph())
        return results

    # In eager code the map builds such a function itself, but anew for each call.
    traced: Function = tf.function(batched, autograph=False)
    return traced

"""The indices that a function returns beside its values, as ``topk`` does.

Tied values may have any of their indices, so what is judged is the values that those select.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from .._dtypes import Array, shape_text
from .._observation import Observed
from .._oracle.judge import judge_values
from .._oracle.reference import Reference
from .._oracle.verdicts import Verdict
from .._specs.inputs import InvalidCase


def fault_in_indices(
    reference: Reference, indices: Observed, select: Callable[[Array], Array]
) -> str:
    """Say what is wrong with the indices of the first output, if anything."""
    places, shape = indices.values, reference.problem.output_shapes[0]
    if places.dtype.kind not in "iu":
        return f"are {indices.dtype}, not integers"
    if places.shape != shape:
        return f"have shape {shape_text(places.shape)}, not {shape_text(shape)}"
    if places.min(initial=0) < 0:
        return "are out of range"
    try:
        with np.errstate(all="ignore"):
            selected = np.reshape(select(places.astype(np.int64)), shape)
    except IndexError:
        return "are out of range"
    except InvalidCase as error:
        return f"are wrong: {error}"
    found = judge_values(reference, {0: selected})[0]
    if found.verdict is not Verdict.MISMATCH or not found.comparison:
        return ""
    element = found.comparison.element
    return f"select other values ({element}, with the index {places[element.index]})"

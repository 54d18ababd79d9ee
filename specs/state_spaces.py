"""The two kernels of a Mamba block. Time lies along the last axis."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.special import expit

import xgrad
from xgrad import Array, Example, Real, require


def _step_sizes(values: Array, names: Mapping[str, Any]) -> Array:
    """A negative step would make the state grow without bound."""
    return values if names["delta_softplus"] else abs(values)


@xgrad.spec(
    inputs={
        "u": "n d steps",
        "delta": Real("n d steps", transform=_step_sizes),
        "A": Real("d state", high=0),
        "B": "n state steps",
        "C": "n state steps",
        "D": [None, "d"],
        "z": [None, "n d steps"],
        "delta_bias": [None, Real("d", transform=_step_sizes)],
    },
    params={"delta_softplus": [False, True]},
    # Each step lengthens the program, so the steps are not stretched.
    sizes={"n": [2], "d": 5, "state": 3, "steps": [4]},
    examples=[Example("one step", {"u": (2, 5, 1)}), Example("chunks", {"u": (1, 2, 35)})],
    workloads=[Example("layer", {"u": (2, 256, 32), "A": (256, 16)})],
)
def selective_scan(
    u: Array,
    delta: Array,
    A: Array,
    B: Array,
    C: Array,
    D: Array = None,
    z: Array = None,
    delta_bias: Array = None,
    *,
    delta_softplus: bool = False,
) -> Array:
    """The recurrence h = exp(delta A) h + delta B u, read as C h + D u and gated by silu(z)."""
    delta = delta if delta_bias is None else delta + delta_bias[:, None]
    delta = np.logaddexp(0, delta) if delta_softplus else delta
    decays, inflows = np.exp(delta[:, :, None] * A[..., None]), (delta * u)[:, :, None] * B[:, None]
    states = [inflows[..., 0]]
    for step in range(1, u.shape[-1]):
        states.append(decays[..., step] * states[-1] + inflows[..., step])
    output = np.sum(np.stack(states, -1) * C[:, None], 2)
    output = output if D is None else output + D[:, None] * u
    return output if z is None else output * (z * expit(z))


@xgrad.spec(
    inputs={"x": "n d steps", "weight": "d width", "bias": "d"},
    params={"activation": [None, "silu"]},
    sizes={"n": [2], "d": 5, "steps": 7, "width": [4, 2]},
)
def causal_conv1d(
    x: Array, weight: Array, bias: Array = None, *, activation: str | None = None
) -> Array:
    """A depthwise convolution over each step and those before it. The last tap is the present."""
    require(activation in (None, "silu", "swish"), "activation must be None, 'silu' or 'swish'")
    width = weight.shape[-1]
    windows = sliding_window_view(np.pad(x, ((0, 0), (0, 0), (width - 1, 0))), width, -1)
    output = np.einsum("ndtw,dw->ndt", windows, weight)
    output = output if bias is None else output + bias[:, None]
    return output * expit(output) if activation else output

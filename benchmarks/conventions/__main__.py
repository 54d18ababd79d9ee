"""Measure the frameworks' conventions: ``python benchmarks/conventions > docs/conventions.md``.

Slopes come from xgrad's own bindings. Defaults, which those translate away, come from native
calls in the modules beside this one, each run in its framework's interpreter.
"""

import json
import os
import subprocess
from pathlib import Path

import numpy as np

from xgrad._dtypes import FLOAT32
from xgrad._engine.prepared_task import PreparedTask
from xgrad._engine.replies import NATIVE
from xgrad._engine.request import Request
from xgrad._engine.task import Task
from xgrad._engine.worker_pool import WorkerPool
from xgrad._modes import Mode
from xgrad._observation import Failure
from xgrad._specs.registry import catalogue

NAMES = {"torch": "PyTorch", "tensorflow": "TensorFlow", "jax": "JAX", "mxnet": "MXNet"}
ONE, PAIR = {"input": [0.0]}, {"input": [1.0], "other": [1.0]}
TIED, RESIDUAL = {"input": [[1.0, 1.0, 1.0]]}, {"input": [1.0], "target": [1.0]}
FLAT = {"input": np.ones((1, 1, 2, 2))}
# What is asked, and the op, inputs and parameters that ask it.
KINKS = [
    ("`relu` at 0", "relu", ONE, {}),
    ("`leaky_relu` at 0, slope 0.25", "leaky_relu", ONE, {"negative_slope": 0.25}),
    ("`prelu` at 0, slope 0.25", "prelu", {"input": [[0.0]], "weight": [0.25]}, {}),
    ("`elu` at 0, alpha 2", "elu", ONE, {"alpha": 2.0}),
    ("`celu` at 0", "celu", ONE, {}),
    ("`selu` at 0", "selu", ONE, {}),
    ("`abs` at 0", "abs", ONE, {}),
    ("`clamp` at -1 and 1, its bounds", "clamp", {"input": [-1.0, 1.0]}, {"min": -1, "max": 1}),
    ("`hardtanh` at -1 and 1", "hardtanh", {"input": [-1.0, 1.0]}, {}),
    ("`hardsigmoid` at -3 and 3", "hardsigmoid", {"input": [-3.0, 3.0]}, {}),
    ("`hardswish` at -3 and 3", "hardswish", {"input": [-3.0, 3.0]}, {}),
    ("`l1_loss` at its target", "l1_loss", RESIDUAL, {}),
    ("`hypot` at (0, 0)", "hypot", {"input": [0.0], "other": [0.0]}, {}),
    ("`vector_norm` of (0, 0)", "vector_norm", {"x": [[0.0, 0.0]]}, {"dim": -1}),
    ("`std` of (1, 1, 1)", "std", TIED, {"dim": -1}),
]
TIES = [
    ("`maximum(a, a)`", "maximum", PAIR, {}),
    ("`minimum(a, a)`", "minimum", PAIR, {}),
    ("`amax` of three equals", "amax", TIED, {"dim": -1}),
    ("`amin` of three equals", "amin", TIED, {"dim": -1}),
    ("infinity norm of three equals", "vector_norm", {"x": TIED["input"]}, {"ord": np.inf}),
    ("`max_pool2d` of a flat 2x2 window", "max_pool2d", FLAT, {"kernel_size": 2}),
]
DEFAULTS = {
    "Epsilon and momentum": {
        "batch_norm_eps": "batch norm's default epsilon",
        "layer_norm_eps": "layer norm's default epsilon",
        "default_share": "the share of a new batch in the running mean, by default",
        "share": "that share, given `momentum=0.25`",
        "running_var": "the variance that is tracked of the batch (-1, 1); 1 is biased, 2 is not",
        "var": "`var` of (-1, 1), by default",
        "normalize": "L2 normalization of (0.3, 0.4) with an epsilon of 1: the first element",
        "log_loss": "log loss of the probability 0 for the target 1",
    },
    "Padding and sampling": {
        "same": '"same" convolution of (1, 2, 3, 4) with the kernel (1, 10)',
        "same_strided": "the same with stride 2, and the kernel (1, 10, 100)",
        "pool_stride": "max pooling of (1, 2, 3, 4) with a window of 2 and no stride given",
        "ceil": "max pooling of (1, ..., 5), window and stride 2, padding 1, rounding up",
        "average": "average pooling of (3, 3, 3), window 3, stride 1, padded by 1, by default",
        "nearest": "nearest resizing of (1, ..., 5) to 3",
        "linear": "linear resizing of (0, 3) to 4, by default",
    },
    "Activations": {
        "leaky": "`leaky_relu` at -1, by default",
        "elu": "`elu` at -100, by default",
        "gelu": "`gelu` at -3, by default; exact is -0.00405, and the tanh form -0.00364",
        "hard_sigmoid": "hard sigmoid at 1, by default",
    },
}
HEAD = """\
# Conventions

Where frameworks differ by choice. `python benchmarks/conventions` measured this page, in float32
on a CPU, with {}.
TensorFlow includes Keras, and MXNet Gluon. A dash means that there is no native call for it.
Slopes are gradients under a cotangent of ones, through xgrad's bindings. Not all are valid
subgradients: see the [defects](defects.md)."""
TAIL = """
## Reading the tables

| Question | Rule |
|---|---|
| Momentum | PyTorch's weights the new batch; that of Keras and MXNet weights the old value |
| Normalization's epsilon | PyTorch floors the norm, TensorFlow its square; MXNet adds to that |
| "same" padding | where the padding is odd, the extra element goes at the end |
| "same" with a stride | the output has `ceil(n / stride)` places; PyTorch refuses it |
| Rounding up in pooling | PyTorch drops a window that starts beyond the input; MXNet keeps it |
| Average pooling | PyTorch and MXNet count the padding, and TensorFlow does not |
| Nearest resizing | PyTorch reads `floor(i * scale)`, the others `floor((i + 0.5) * scale)` |
| Linear resizing | MXNet aligns the corners; the others align the pixels' centres |
| Complex gradients | PyTorch and TensorFlow conjugate `f'(z)`, and JAX does not |

The native calls are in [`benchmarks/conventions`](../benchmarks/conventions)."""


def words(values):
    return ", ".join(f"{value + 0:.3g}" for value in np.ravel(values))


def slopes(pool, op, inputs, params):
    """Return each framework's gradients under a cotangent of ones."""
    spec = catalogue()[op]
    usual = {name: value for name, value in spec.defaults.items() if name in spec.params}
    request = Request(ops=[op], inputs=inputs, params=usual | params, losses=["ones"])
    case = request.selection().tasks()[0].case
    prepared, cells = PreparedTask(Task(case, FLOAT32)), []
    for queue in pool.queues:
        reply = queue.replies(prepared, queue.target("cpu", Mode.EAGER))[0]
        gradients = reply.observation.derivatives
        native = reply.binding == NATIVE and not isinstance(gradients, Failure)
        shown = gradients[: 2 if "other" in inputs else 1] if native else ()
        cells.append(words([one.values for one in shown]) or "-")
    return cells


def defaults(queue):
    installation = queue.subject.installation
    done = subprocess.run(
        [installation.python, Path(__file__).with_name(f"in_{queue.subject.label}.py")],
        env={**installation.backend.variables, **os.environ},
        capture_output=True,
        text=True,
        check=True,
    )
    return json.loads(done.stdout.splitlines()[-1])


def table(title, rows):
    print(f"\n## {title}\n\n| | {' | '.join(NAMES.values())} |\n{'|---' * (len(NAMES) + 1)}|")
    for question, cells in rows:
        print(f"| {question} | {' | '.join(cells)} |")


def main():
    with WorkerPool(Request(backends=list(NAMES)).backend_selection(), 120) as pool:
        pool.wait()
        versions = (f"{NAMES[queue.subject.label]} {queue.ready.version}" for queue in pool.queues)
        print(HEAD.format(", ".join(versions)))
        for title, questions in (("Slopes at kinks", KINKS), ("Shares of a tie", TIES)):
            table(title, [(text, slopes(pool, *case)) for text, *case in questions])
        found = [defaults(queue) for queue in pool.queues]
    for title, questions in DEFAULTS.items():
        cells = {k: [words(one[k]) if k in one else "-" for one in found] for k in questions}
        table(title, [(text, cells[k]) for k, text in questions.items()])
    print(TAIL)


main()

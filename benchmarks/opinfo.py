"""PyTorch's own ops as their own references: ``python benchmarks/opinfo.py [OP ...]``.

On one sample of each differentiable OpInfo entry with real results, the op must pass against
itself, and fail when its results are 5% too large. PyTorch's samples need ``expecttest``.
"""

import sys
import warnings

import torch
from torch.testing._internal.common_methods_invocations import op_db
from torch.utils._pytree import tree_leaves, tree_map

import xgrad

DTYPES = (torch.float32, torch.bfloat16)
FACTOR = 1.05


def is_float(x):
    return isinstance(x, torch.Tensor) and x.is_floating_point()


def sample_of(op, dtype):
    """Return the first sample with the most results, of those whose results are real."""
    best, most = None, 0
    for sample in list(op.sample_inputs("cpu", dtype, requires_grad=True))[:12]:
        results = tree_leaves(op(sample.input, *sample.args, **sample.kwargs))
        if any(isinstance(y, torch.Tensor) and y.is_complex() for y in results):
            return None
        floats = [y.to_dense() for y in filter(is_float, results)]
        size = sum(int((y.isfinite() & (y != 0)).sum()) for y in floats)
        if any(y.requires_grad for y in floats) and most < size < 20_000:
            best, most = sample, size
    return best


def outcome(op, sample):
    """Return what went wrong with one op, or nothing."""

    def right(*args, **kwargs):
        return op(*args, **kwargs)

    def wrong(*args, **kwargs):
        return tree_map(lambda y: y * FACTOR if is_float(y) else y, op(*args, **kwargs))

    leaves = [sample.input, *sample.args]
    tensors = [*enumerate(leaves), *sample.kwargs.items()]
    name = {
        k: k if isinstance(k, str) else f"input{k}" if len(leaves) > 1 else "input"
        for k, _ in tensors
    }
    constant = [name[k] for k, x in tensors if is_float(x) and not x.requires_grad]
    options = {"kwargs": sample.kwargs, "constant": constant, "reference_backend": "torch"}
    try:
        run = xgrad.check(right, *leaves, reference=right, **options)
        if not run.ok:
            rows = run.results.query("verdict != 'agree'")
            return f"false alarm: {run!r} {rows[['tensor', 'message']].to_numpy()[:1]}"
        if xgrad.check(wrong, *leaves, reference=right, **options).ok:
            return "missed"
    except Exception as error:
        return f"raised {type(error).__name__}: {error}"
    return "sampled" * ("sampled" in str(run))


def main(names):
    warnings.simplefilter("ignore")
    for dtype in DTYPES:
        right = sampled = total = 0
        for op in op_db:
            wanted = op.supports_autograd and (not names or op.name in names)
            if not wanted or dtype not in op.supported_backward_dtypes("cpu"):
                continue
            torch.manual_seed(0)
            if sample := sample_of(op, dtype):
                if found := outcome(op, sample):
                    print(f"{op.full_name}, {dtype}: {' '.join(found.split())[:260]}", flush=True)
                total, right = total + 1, right + (found in ("", "sampled"))
                sampled += found == "sampled"
        print(f"{dtype}: right for {right} of {total} ({right / total:.1%}); {sampled} sampled")


if __name__ == "__main__":
    main(sys.argv[1:])

"""The call forms that specs share with PyTorch: ``python benchmarks/call_forms.py [-v] [OP ...]``.

Each spec is called as a NumPy function on every float64 sample of its OpInfo entries, in all their
variants. A sample counts if the spec accepts it and gives PyTorch's results. Arguments that the
sample gives by position go to the spec's parameters in order, also to keyword-only ones. A spec
may leave out trailing integer results, such as the indices of ``sort``. With ``-v``, each sample
that does not count is printed. PyTorch's samples need ``expecttest``.
"""

import collections
import re
import statistics
import sys
import warnings

import numpy as np
import torch
from torch.testing._internal.common_methods_invocations import op_db
from torch.utils._pytree import tree_leaves, tree_map

from xgrad._specs.inputs import Mask
from xgrad._specs.registry import catalogue

# Where two namespaces share a name, as for ``unfold`` and ``cholesky``, specs follow the first.
NAMESPACES = ("nn.functional.", "linalg.", "fft.", "", "special.")
# OpInfo wraps these functions so that a float tensor comes first. This undoes it.
UNWRAPPED = {
    "cat": lambda tensors, *dim: (*tensors, *[None] * (3 - len(tensors)), *dim),
    "stack": lambda tensors, *dim: (*tensors, *[None] * (3 - len(tensors)), *dim),
    "einsum": lambda operands, equation: (equation, *operands),
    "embedding": lambda weight, input: (input, weight),
    "embedding_bag": lambda weight, input: (input, weight),
    "where": lambda input, condition, other: (condition, input, other),
}


def entries_of(name):
    found = ([op for op in op_db if op.name == space + name] for space in NAMESPACES)
    return [op for op in next(filter(None, found), []) if op.supports_dtype(torch.float64, "cpu")]


def plain(value):
    """Return a NumPy array for a tensor, and its name for a dtype."""
    if isinstance(value, torch.Tensor):
        value = value.detach().to_dense().resolve_conj()
        return (value.float() if value.dtype == torch.bfloat16 else value).numpy().copy()
    return str(value).removeprefix("torch.") if isinstance(value, torch.dtype) else value


def arguments_of(spec, sample):
    args = UNWRAPPED.get(spec.name, lambda *args: args)(sample.input, *sample.args)
    args, kwargs = tree_map(plain, (args, sample.kwargs))
    return args, kwargs


def call(spec, args, kwargs, expected):
    names = list(spec.signature.parameters)
    if len(args) > len(names):
        raise TypeError(f"{len(args)} positional arguments")
    # A mask that the framework draws is read from its result, as ``compare`` does.
    drawn = [k for k, one in spec.forms[0].items() if isinstance(one, Mask) and one.drawn]
    kwargs = {**kwargs, **{name: plain(expected[0]) != 0 for name in drawn}}
    with np.errstate(all="ignore"):
        return tree_leaves(spec(**dict(zip(names, args, strict=False)), **kwargs))


def difference(results, expected):
    """Return how a spec's results differ from PyTorch's, or nothing."""
    if any(y.is_floating_point() or y.is_complex() for y in expected[len(results) :]):
        return "fewer results"
    for ours, theirs in zip(results, expected, strict=False):
        if np.shape(ours) != theirs.shape:
            return "another shape"
        inexact = theirs.is_floating_point() or theirs.is_complex()
        close = torch.finfo(theirs.dtype).eps ** 0.5 if inexact else 0
        if not np.allclose(ours, plain(theirs), close, close, equal_nan=True):
            return "other values"
    return ""


def reason(spec, op, sample):
    """Return why a sample does not count, or nothing."""
    try:
        args, kwargs = arguments_of(spec, sample)  # Copies, since an op may write into its inputs.
        expected = tree_leaves(op(sample.input, *sample.args, **sample.kwargs))
        return difference(call(spec, args, kwargs, expected), expected)
    except Exception as error:
        return f"{type(error).__name__}: {' '.join(str(error).split())}"


def share(spec, verbose):
    """Print and return the share of an op's samples that count."""
    reasons = []
    for op in entries_of(spec.name):
        torch.manual_seed(0)
        for sample in op.sample_inputs("cpu", torch.float64):
            reasons.append(reason(spec, op, sample))
            if verbose and reasons[-1]:
                print(f"    {sample.summary()[12:-38][:260]}\n      {reasons[-1][:120]}")
    kinds = collections.Counter(re.sub(r"-?\d+", "N", one)[:90] for one in reasons if one)
    good = reasons.count("")
    commonest = "".join(f"  {count} x {kind}" for kind, count in kinds.most_common(1))
    print(f"{spec.name:33}{good / len(reasons):5.0%} {good:4} of {len(reasons):<4}{commonest}")
    return good / len(reasons)


def main(words):
    warnings.simplefilter("ignore")
    names = [word for word in words if word != "-v"] or catalogue()
    shares = [share(catalogue()[name], "-v" in words) for name in names if entries_of(name)]
    print(f"mean over {len(shares)} ops with an OpInfo entry: {statistics.fmean(shares):.1%}")


if __name__ == "__main__":
    main(sys.argv[1:])

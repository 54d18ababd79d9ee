"""Count the reported defects that some runs met: ``python benchmarks/rediscovery.py RUN...``.

These are the publicly reported defects that reproduce on the tested versions and whose call is in
the catalogue, apart from cancellation in tails. That they are defects is model-labelled.
"""

import sys

import pandas as pd

import xgrad

# The framework, the op, which flagged rows show the defect, and its number in the upstream tracker.
REPORTS = [
    ("torch", "cosine_similarity", "family == 'huge' and tensor == 'output'", 51912),
    ("torch", "softplus", "tensor == 'output' and error == inf", 171249),
    ("torch", "det", "cause == 'torch-singular-det-gradient'", 104675),
    ("torch", "logcumsumexp", "cause == 'torch-logcumsumexp-tangent'", 196705),
    ("torch", "layer_norm", "cause == 'torch-norm-curvature'", 196700),
    ("torch", "batch_norm", "cause == 'torch-norm-curvature'", 196699),
    ("torch", "det", "cause == 'torch-lu-forward-over-forward'", 196696),
    ("torch", "slogdet", "cause == 'torch-lu-forward-over-forward'", 196697),
    ("torch", "logaddexp", "second and error == inf", 196787),
    ("torch", "vector_norm", "long and dtype == 'float32'", 68326),
    ("torch", "scaled_dot_product_attention", "swallowed", 141128),
    ("torch", "clamp", "cause == 'torch-equal-bounds'", 94204),
    ("tensorflow", "mean", "family == 'longest' and dtype == 'float16' and relative >= 1", 115732),
    ("tensorflow", "sum", "long and half and tensor == 'output'", 124049),
    ("tensorflow", "cumsum", "long and half and tensor == 'output'", 115731),
    ("tensorflow", "batch_norm", "cause == 'tensorflow-xla-one-pass-variance'", 118701),
    ("tensorflow", "vector_norm", "family == 'tiny' and tensor == 'grad:x'", 12071),
    (
        "tensorflow",
        "xlogy",
        "second and family in ('zeros', 'ties', 'landmarks', 'repeated')",
        127240,
    ),
    ("jax", "asinh", "family == 'huge' and tensor == 'grad:input'", 40634),
    ("jax", "layer_norm", "cause == 'jax-one-pass-variance'", 37281),
    ("jax", "std", "family == 'huge' and tensor == 'output'", 37993),
    ("mxnet", "amax", "cause == 'mxnet-max-ties'", 18563),
    ("mxnet", "conv_transpose2d", "cause == 'mxnet-dilated-deconvolution'", 11203),
    ("mxnet", "instance_norm", "family == 'huge' and tensor == 'output'", 19852),
    ("mxnet", "log_softmax", "long and half and tensor == 'output'", 17397),
]


def flagged(folders):
    rows = pd.concat([xgrad.load(folder).results for folder in folders], ignore_index=True)
    message = rows["message"].str
    rows = rows.assign(
        second=rows["tensor"].str.match("hvp|curvature"),
        long=rows["family"].str.startswith("long"),
        half=rows["dtype"].str.endswith("16"),
        swallowed=(rows["tensor"] == "output") & message.contains("got -?0, expected nan"),
    )
    return rows.query(
        "binding == 'native' and (verdict in ('mismatch', 'imprecise', 'overflow') or swallowed)"
    )


if __name__ == "__main__":
    rows, found = flagged(sys.argv[1:]), 0
    for backend, op, condition, number in REPORTS:
        count = len(rows.query(f"backend == @backend and op == @op and {condition}"))
        found += bool(count)
        print(f"{count or 'missed':>7}  {op} on {backend} ({number})")
    print(f"{found} of {len(REPORTS)} were rediscovered")

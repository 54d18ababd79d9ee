"""Check Liger-Kernel's Triton kernels on all families, in Triton's interpreter.

    pip install --no-deps triton==3.9.0 liger-kernel==0.8.7
    python -m benchmarks.liger [KERNEL... | --scripts]

Each gets one call of `xgrad.check` in float32 and one in bfloat16, with a PyTorch reference.
The interpreter has no atomic sums in bfloat16, which group norm needs. `--scripts` runs those
of docs/defects/kernels.md, and exits 1 unless each fails by its assertion.
"""

import re
import sys
import warnings
from pathlib import Path

from benchmarks import interpreter  # noqa: F401

# isort: split
import torch
import torch.nn.functional as F
from liger_kernel.transformers import functional as liger

import xgrad

ROWS, WIDTH, EPS = 6, 80, 1e-6
LABELS = torch.arange(ROWS) * 7


def normed(x):
    h = x.float()
    return (h * torch.rsqrt(h.pow(2).mean(-1, keepdim=True) + EPS)).to(x.dtype)


def poly_norm(x, weight, bias):
    h, w = x.float(), weight.float()
    return (w[0] * normed(h**3) + w[1] * normed(h**2) + w[2] * normed(h) + bias).to(x.dtype)


def rope(q, k, cos, sin):
    def turned(x):
        first, second = x.chunk(2, -1)
        return x * cos[:, None] + torch.cat([-second, first], -1) * sin[:, None]

    return turned(q), turned(k)


def sparsemax(x):
    ordered = x.float().sort(-1, descending=True).values
    levels = (ordered.cumsum(-1) - 1) / torch.arange(1, x.shape[-1] + 1)
    return (x.float() - levels.amax(-1, keepdim=True)).relu().to(x.dtype)


def kernels(dtype):
    """Return each kernel with its reference, its inputs and the options of its check."""

    def randn(*shape):
        return torch.randn(shape).to(dtype)

    x, other, weight, bias = randn(ROWS, WIDTH), randn(ROWS, WIDTH), randn(WIDTH), randn(WIDTH)
    angles = torch.randn(1, 5, 8).repeat(1, 1, 2)
    target = other.float().softmax(-1).to(dtype)
    reuses_cotangent = {"in_place": ["cotangent"]}
    return {
        "cross_entropy": (
            liger.liger_cross_entropy,
            F.cross_entropy,
            (x, LABELS),
            {"in_place": ["input"]},
        ),
        "group_norm": (
            lambda x, w, b: liger.liger_group_norm(x, w, b, 6, 2, EPS),
            lambda x, w, b: F.group_norm(x, 2, w, b, EPS),
            (randn(2, 6, 40), randn(6), randn(6)),
            {},
        ),
        "rms_norm": (
            lambda x, w: liger.liger_rms_norm(x, w, EPS),
            lambda x, w: w * normed(x),
            (x, weight),
            reuses_cotangent,
        ),
        "gemma_rms_norm": (
            lambda x, w: liger.liger_rms_norm(x, w, EPS, 1.0, "gemma", False),
            lambda x, w: (normed(x.float()) * (1 + w.float())).to(x.dtype),
            (x, weight),
            {},
        ),
        "fused_add_rms_norm": (
            lambda x, r, w: liger.liger_fused_add_rms_norm(x, r, w, EPS),
            lambda x, r, w: (w * normed(x + r), x + r),
            (x, other, weight),
            reuses_cotangent,
        ),
        "layer_norm": (
            lambda x, w, b: liger.liger_layer_norm(x, w, b, EPS),
            lambda x, w, b: F.layer_norm(x, (WIDTH,), w, b, EPS),
            (x, weight, bias),
            {},
        ),
        "poly_norm": (liger.liger_poly_norm, poly_norm, (x, randn(3), randn()), reuses_cotangent),
        "swiglu": (
            liger.liger_swiglu,
            lambda a, b: F.silu(a) * b,
            (x, other),
            {"in_place": ["a", "b"]},
        ),
        "geglu": (
            liger.liger_geglu,
            lambda a, b: F.gelu(a, approximate="tanh") * b,
            (x, other),
            {"in_place": ["a", "b"]},
        ),
        "relu_squared": (liger.liger_relu_squared, lambda x: x.relu().square(), (x,), {}),
        "softmax": (liger.liger_softmax, lambda x: torch.softmax(x, -1), (x,), {}),
        "sparsemax": (liger.liger_sparsemax, sparsemax, (x,), {}),
        "rope": (
            liger.liger_rope,
            rope,
            (
                randn(1, 3, 5, 16),
                randn(1, 2, 5, 16),
                angles.cos().to(dtype),
                angles.sin().to(dtype),
            ),
            {"constant": ["cos", "sin"], "in_place": ["q", "k", "cotangent"]},
        ),
        "kl_div": (
            lambda x, target: liger.liger_kl_div(x, target, reduction="batchmean"),
            lambda x, target: F.kl_div(x.float(), target.float(), reduction="batchmean"),
            (x.float().log_softmax(-1).to(dtype), target),
            {"constant": ["target"]},
        ),
        "tvd": (
            lambda p, q: liger.liger_tvd(p, q, reduction="batchmean"),
            lambda p, q: (p.float() - q.float()).abs().sum() / (2 * ROWS),
            (x.float().softmax(-1).to(dtype), target),
            {"constant": ["q"]},
        ),
        "fused_linear_cross_entropy": (
            liger.liger_fused_linear_cross_entropy,
            lambda x, w, labels: F.cross_entropy(F.linear(x, w).float(), labels),
            (randn(ROWS, 16), randn(48, 16) / 4, LABELS),
            {},
        ),
    }


def scripts_that_pass():
    page = Path(__file__).parents[1] / "docs/defects/kernels.md"
    for name, script in re.findall(r"## (\S+).*?```python(.*?)```", page.read_text(), re.DOTALL):
        try:
            exec(script, {})
        except AssertionError as error:
            print(f"{name}: got {' '.join(str(error).split())}")
        else:
            yield name


def main():
    warnings.simplefilter("ignore")  # The interpreter reports each overflow.
    if "--scripts" in sys.argv:
        sys.exit(", ".join(f"{name} passes" for name in scripts_that_pass()) or None)
    for dtype in (torch.float32, torch.bfloat16):
        torch.manual_seed(0)
        for name, (kernel, reference, inputs, options) in kernels(dtype).items():
            cannot_run = (name, dtype) == ("group_norm", torch.bfloat16)
            if cannot_run or (sys.argv[1:] and name not in sys.argv[1:]):
                continue
            title = f"{name} in {str(dtype).removeprefix('torch.')}"
            try:
                run = xgrad.check(kernel, *inputs, reference=reference, family="all", **options)
            except Exception as error:
                print(f"{title}: raises {type(error).__name__}: {error}"[:300], flush=True)
                continue
            print(f"{title}: {'passes' if run.ok else 'FAILS'}", flush=True)
            failures = run.results[run.results["verdict"].isin(["mismatch", "error"])]
            for family, rows in failures.groupby("family", sort=False):
                row = rows.iloc[0]
                print(f"  {family}: {row['tensor']}: {row['message']}; {row['explanation']}")


if __name__ == "__main__":
    main()

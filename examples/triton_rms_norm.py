"""An RMS norm in Triton, with its PyTorch reference as a spec.

    python examples/triton_rms_norm.py
    xgrad compare --spec examples/triton_rms_norm.py --refuses AssertionError \\
        --impl examples/triton_rms_norm.py:fused_rms_norm --dtype float32,float16

Without a GPU, Triton's interpreter runs the kernels. It has no bfloat16 arithmetic.
"""

import os

import torch

import xgrad

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
if DEVICE == "cpu":
    os.environ["TRITON_INTERPRET"] = "1"  # Before Triton is imported.

import triton  # noqa: E402
import triton.language as tl  # noqa: E402

WIDEST = 4096


@xgrad.spec(inputs={"x": "rows width", "weight": "width"}, params={"eps": [1e-6, 0.1]})
def my_rms_norm(x, weight, *, eps=1e-6):
    h = x.float()
    return (h * torch.rsqrt(h.square().mean(-1, keepdim=True) + eps) * weight.float()).to(x.dtype)


@triton.jit
def forward_kernel(x_ptr, w_ptr, y_ptr, scale_ptr, width, eps, BLOCK: tl.constexpr):
    row, columns = tl.program_id(0), tl.arange(0, BLOCK)
    inside = columns < width
    x = tl.load(x_ptr + row * width + columns, inside, other=0).to(tl.float32)
    w = tl.load(w_ptr + columns, inside, other=0).to(tl.float32)
    scale = 1 / tl.sqrt(tl.sum(x * x) / width + eps)
    tl.store(scale_ptr + row, scale)
    tl.store(y_ptr + row * width + columns, x * scale * w, inside)


@triton.jit
def backward_kernel(g_ptr, x_ptr, w_ptr, scale_ptr, dx_ptr, dw_ptr, width, BLOCK: tl.constexpr):
    row, columns = tl.program_id(0), tl.arange(0, BLOCK)
    inside, places = columns < width, row * width + columns
    g = tl.load(g_ptr + places, inside, other=0).to(tl.float32)
    w = tl.load(w_ptr + columns, inside, other=0).to(tl.float32)
    scale = tl.load(scale_ptr + row)
    normed = tl.load(x_ptr + places, inside, other=0).to(tl.float32) * scale
    tl.store(dx_ptr + places, scale * (g * w - normed * tl.sum(g * w * normed) / width), inside)
    tl.store(dw_ptr + places, g * normed, inside)


class FusedRMSNorm(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, weight, eps):
        x, weight, (rows, width) = x.contiguous(), weight.contiguous(), x.shape
        y, scales = torch.empty_like(x), x.new_empty(rows, dtype=torch.float32)
        ctx.block = triton.next_power_of_2(width)
        forward_kernel[rows,](x, weight, y, scales, width, eps, ctx.block)
        ctx.save_for_backward(x, weight, scales)
        return y

    @staticmethod
    def backward(ctx, g):
        x, weight, scales = ctx.saved_tensors
        dx, terms = torch.empty_like(x), torch.empty_like(x, dtype=torch.float32)
        backward_kernel[len(x),](
            g.contiguous(), x, weight, scales, dx, terms, x.shape[1], ctx.block
        )
        return dx, terms.sum(0).to(weight.dtype), None


def fused_rms_norm(x, weight, *, eps=1e-6):
    assert x.shape[1] <= WIDEST, "a row must fit one block"
    return FusedRMSNorm.apply(x, weight, eps)


if __name__ == "__main__":
    torch.manual_seed(0)
    x, weight = torch.randn(4, 100, device=DEVICE).half(), torch.randn(100, device=DEVICE).half()
    run = xgrad.check(fused_rms_norm, x, weight, reference=my_rms_norm, family="all")
    print(run)
    raise SystemExit(not run.ok)

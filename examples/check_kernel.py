"""Check a hand-written backward in its own dtype: python examples/check_kernel.py"""

import numpy as np
import torch

import xgrad


class RmsNorm(torch.autograd.Function):
    @staticmethod
    def forward(context, x, weight):
        scale = torch.rsqrt(x.square().mean(-1, keepdim=True) + 1e-6)
        context.save_for_backward(x * scale, weight, scale)
        return x * scale * weight

    @staticmethod
    def backward(context, cotangent):
        unit, weight, scale = context.saved_tensors
        g = cotangent * weight
        return scale * (g - unit * (g * unit).mean(-1, keepdim=True)), (cotangent * unit).sum(0)


def rms_norm(x, weight):
    return x / np.sqrt(np.mean(x * x, -1, keepdims=True) + 1e-6) * weight


torch.manual_seed(0)
run = xgrad.check(RmsNorm.apply, torch.randn(8, 64), torch.randn(64), reference=rms_norm)
print(run)
assert run.ok

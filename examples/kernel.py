"""A layer norm with a hand-written backward, and a fault in it.

xgrad compare layer_norm --impl examples/kernel.py:fused_norm
"""

import torch


class Standardize(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, eps):
        centred = x - x.mean(-1, keepdim=True)
        scale = (centred.square().mean(-1, keepdim=True) + eps).rsqrt()
        ctx.save_for_backward(y := centred * scale, scale)
        return y

    @staticmethod
    def backward(ctx, g):
        _y, scale = ctx.saved_tensors
        # The fault: the variance depends on x too, so _y * (g * _y).mean(-1) must come off.
        return scale * (g - g.mean(-1, keepdim=True)), None


def fused_norm(x, shape, weight=None, bias=None, *, eps=1e-5):
    y = Standardize.apply(x.flatten(-len(shape)), eps).view(x.shape)
    y = y if weight is None else y * weight
    return y if bias is None else y + bias

import torch


class Product(torch.autograd.Function):
    @staticmethod
    def forward(a, b, fault):
        return a * b

    @staticmethod
    def setup_context(context, inputs, output):
        context.save_for_backward(*inputs[:2])
        context.fault = "repeats" if inputs[2] == "backward" else "none"

    @staticmethod
    def backward(context, g):
        a, b = context.saved_tensors
        return Product.apply(g, b, context.fault), g * a, None

    @staticmethod
    def vmap(info, axes, a, b, fault):
        if fault != "axis":
            a, b = (x if k is None else x.movedim(k, 0) for x, k in zip((a, b), axes, strict=False))
        else:
            a, b = (x if k is None else x.reshape(3, 4) for x, k in zip((a, b), axes, strict=False))
        y = a * (b[0] if fault == "shared" and axes[1] is None else b)
        return y[
            {"repeats": [0, 0, 0], "reverses": [2, 1, 0], "last": [0, 1, 1]}.get(fault, ...)
        ], 0


def product(a, b, *, fault):
    if fault == "loops":
        return a * b + 0 * torch.histc(a.detach(), 4)
    return Product.apply(a, b, fault)

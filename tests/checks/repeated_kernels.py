"""Kernels for sin whose fault one call cannot show. Each maker also gives a right twin."""

import itertools

import torch


def custom(forward, backward):
    """Return an op from ``forward(x, saved)`` and ``backward(g, x, saved)``."""

    class Op(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            ctx.x, ctx.saved = x.detach(), {}
            return forward(x, ctx.saved)

        @staticmethod
        def backward(ctx, g):
            return backward(g, ctx.x, ctx.saved)

    def kernel(x):
        return Op.apply(x)

    return kernel


def with_backward(backward):
    return custom(lambda x, _: x.sin(), lambda g, x, _: backward(g, x))


def overwrites_cotangent(faulty):
    return with_backward(lambda g, x: g.mul_(x.cos()) if faulty else g * x.cos())


def overwrites_output(faulty):
    def forward(x, saved):
        y = x.sin()
        saved["y"] = y.data if faulty else y.clone()
        return y

    return custom(forward, lambda g, x, saved: g * saved["y"].copy_(x.cos()))


def sometimes(faulty):
    count = itertools.count(1)
    return with_backward(
        lambda g, x: g * x.cos() * (1.01 if faulty and next(count) % 3 == 0 else 1)
    )


def remembers(faulty):
    slopes = {}

    def backward(g, x):
        return g * (slopes.setdefault((x.shape, x.dtype), x.cos()) if faulty else x.cos())

    return with_backward(backward)


def shares_saved(faulty):
    shared = {}

    def forward(x, saved):
        (shared if faulty else saved)["slope"] = x.cos()
        return x.sin()

    return custom(forward, lambda g, x, saved: g * (shared if faulty else saved)["slope"])


def shares_output(faulty):
    buffers = {}

    def forward(x, _):
        y = buffers.setdefault((x.shape, x.dtype), x.detach().clone()).copy_(x.sin())
        return y.data if faulty else y.clone()

    return custom(forward, lambda g, x, _: g * x.cos())


def reads_unwritten(faulty):
    def backward(g, x):
        # Outside the deterministic mode, stand for the luck that leaves zeros in fresh memory.
        unlucky = faulty and torch.are_deterministic_algorithms_enabled()
        return (torch.empty_like if unlucky else torch.zeros_like)(x).add_(g * x.cos())

    return with_backward(backward)


def assumes_contiguous(faulty):
    return with_backward(lambda g, x: (g.view(-1).view_as(x) if faulty else g) * x.cos())


def misreads_stride_0(faulty):
    return with_backward(lambda g, x: g * x.cos() * (0.5 if faulty and 0 in g.stride() else 1))


def inference_path(faulty):
    return lambda x: x.sin() * (1.01 if faulty and not x.requires_grad else 1)


REASONS = {
    overwrites_cotangent: "backward_overwrites",
    overwrites_output: "backward_overwrites",
    sometimes: "repeated",
    remembers: "remembered",
    shares_saved: "next_call",
    shares_output: "next_call",
    reads_unwritten: "unwritten_memory",
    assumes_contiguous: "cotangent_strides",
    misreads_stride_0: "broadcast_cotangent",
    inference_path: "no_gradients",
}


def by_width(faulty):
    """Return one function for all the kernels, since each ``--impl`` starts a worker."""
    kernels = [make(faulty) for make in REASONS]
    return lambda x: kernels[(x.shape[-1] - 2) % len(kernels)](x)


right, wrong = by_width(False), by_width(True)

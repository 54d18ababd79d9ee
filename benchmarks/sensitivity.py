"""The smallest relative error in a gradient that xgrad, and ``assert_close``, call a failure."""

import math
import statistics

import torch
from peers import is_close

import xgrad
from xgrad_specs import activations, convolution, normalization, products, reductions, softmax

F = torch.nn.functional
OPS = [
    (torch.tanh, activations.tanh, [(32, 64)]),
    (F.gelu, activations.gelu, [(32, 64)]),
    (lambda x: F.softmax(x, -1), lambda x: softmax.softmax(x, dim=-1), [(32, 64)]),
    (lambda x: torch.logsumexp(x, -1), lambda x: reductions.logsumexp(x, dim=-1), [(32, 64)]),
    (lambda x: F.layer_norm(x, (64,)), lambda x: normalization.layer_norm(x, (64,)), [(32, 64)]),
    (F.linear, products.linear, [(32, 64), (16, 64)]),
    (F.conv2d, convolution.conv2d, [(2, 3, 19, 18), (5, 3, 3, 3)]),
]
DTYPES = ("float64", "float32", "float16", "bfloat16")
LEAST, MOST, STEPS = 1e-17, 100.0, 9


def planted(fn, error, everywhere):
    """Scale the first input's gradient: all of it, or its element of median size."""

    def spoil(gradient):
        flat = gradient.double().flatten().clone()
        flat[slice(None) if everywhere else flat.abs().argsort()[len(flat) // 2]] *= 1 + error
        return flat.view(gradient.shape).to(gradient.dtype)

    def faulty(x, *rest):
        x = x.clone()
        x.register_hook(spoil)
        return fn(x, *rest)

    return faulty


def by_xgrad(faulty, fn, reference, inputs):
    return not xgrad.check(faulty, *inputs, reference=reference).ok


def by_assert_close(faulty, fn, reference, inputs):
    def gradient(function, xs):
        output = function(first := xs[0].detach().requires_grad_(), *xs[1:])
        seed = torch.randn(output.shape, generator=torch.Generator().manual_seed(1))
        return torch.autograd.grad(output, first, seed.to(inputs[0].dtype).to(output.dtype))[0]

    actual, expected = gradient(faulty, inputs), gradient(fn, [x.double() for x in inputs])
    return not is_close(actual.double().numpy(), expected.numpy(), actual.dtype)


def smallest(fails, op, dtype, everywhere):
    """Bisect the exponent. Return None if the right kernel fails too."""
    fn, reference, shapes = op
    torch.manual_seed(0)
    inputs = [torch.randn(shape, dtype=torch.float64).to(getattr(torch, dtype)) for shape in shapes]
    if fails(fn, fn, reference, inputs):
        return None
    low, high = LEAST, MOST
    for _ in range(STEPS):
        middle = math.sqrt(low * high)
        caught = fails(planted(fn, middle, everywhere), fn, reference, inputs)
        low, high = (low, middle) if caught else (middle, high)
    return high


def rows():
    """Yield the median over the ops on which a checker passes the right kernel."""
    for everywhere, where in ((True, "every element"), (False, "one element")):
        for name, fails in (("`xgrad.check`", by_xgrad), ("`assert_close`", by_assert_close)):
            cells = []
            for dtype in DTYPES:
                found = [smallest(fails, op, dtype, everywhere) for op in OPS]
                usable = [error for error in found if error]
                figure = f"{statistics.median(usable):.0e}" if usable else "-"
                alarms = len(found) - len(usable)
                cells.append(figure + f" ({alarms} of {len(OPS)} right ones fail)" * bool(alarms))
            yield [where, name, *cells]

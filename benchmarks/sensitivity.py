"""The smallest relative error in a gradient that xgrad, and ``assert_close``, call a failure."""

import math
import statistics

import torch
from peers import is_close

import xgrad
from xgrad._checks import explanations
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
PLACES = ("every element", "one row", "one element")
# The range that is searched, in roundoffs.
LEAST, MOST, STEPS = 0.25, 2.0**16, 7


def planted(fn, error, where):
    """Scale the first input's gradient: all of it, one row, or its element of median size."""

    def spoil(gradient):
        flat = gradient.double().flatten().clone()
        row = slice(gradient.shape[-1], 2 * gradient.shape[-1])
        places = slice(None), row, flat.abs().argsort()[len(flat) // 2]
        flat[places[PLACES.index(where)]] *= 1 + error
        return flat.view(gradient.shape).to(gradient.dtype)

    def faulty(x, *rest):
        x = x.clone()
        if x.requires_grad:
            x.register_hook(spoil)
        return fn(x, *rest)

    return faulty


def by_xgrad(faulty, fn, reference, inputs):
    return not xgrad.check(faulty, *inputs, reference=reference).ok


def by_xgrad_with_torch(faulty, fn, reference, inputs):
    return not xgrad.check(faulty, *inputs, reference=fn, reference_backend="torch").ok


def by_assert_close(faulty, fn, reference, inputs):
    def gradient(function, xs):
        output = function(first := xs[0].detach().requires_grad_(), *xs[1:])
        seed = torch.randn(output.shape, generator=torch.Generator().manual_seed(1))
        return torch.autograd.grad(output, first, seed.to(inputs[0].dtype).to(output.dtype))[0]

    actual, expected = gradient(faulty, inputs), gradient(fn, [x.double() for x in inputs])
    return not is_close(actual.double().numpy(), expected.numpy(), actual.dtype)


def smallest(fails, op, dtype, where):
    """Bisect the exponent. Return None if the right kernel fails too."""
    fn, reference, shapes = op
    torch.manual_seed(0)
    inputs = [torch.randn(shape, dtype=torch.float64).to(getattr(torch, dtype)) for shape in shapes]
    if fails(fn, fn, reference, inputs):
        return None
    roundoff = torch.finfo(inputs[0].dtype).eps / 2
    low, high = LEAST * roundoff, MOST * roundoff if dtype != "float64" else 1e-5
    for _ in range(STEPS + (dtype == "float64")):
        middle = math.sqrt(low * high)
        caught = fails(planted(fn, middle, where), fn, reference, inputs)
        low, high = (low, middle) if caught else (middle, high)
    return high


def rows():
    """Yield the median over the ops on which a checker passes the right kernel."""
    explanations._MOST_TENSORS = 0  # Finding the cause would take most of the time.
    checkers = {
        "`check`, NumPy reference": by_xgrad,
        "`check`, PyTorch reference": by_xgrad_with_torch,
        "`assert_close`": by_assert_close,
    }
    for where in PLACES:
        for name, fails in checkers.items():
            cells = []
            for dtype in DTYPES:
                found = [smallest(fails, op, dtype, where) for op in OPS]
                usable = [error for error in found if error]
                figure = f"{statistics.median(usable):.1e}" if usable else "-"
                alarms = len(found) - len(usable)
                cells.append(figure + f" ({alarms} of {len(OPS)} right ones fail)" * bool(alarms))
            yield [where, name, *cells]

"""PyTorch kernels, right and wrong: one function for each formula with each fault."""

import functools

import numpy as np
import torch
from scipy import special


def np_softmax(x):
    e = np.exp(x - x.max(-1, keepdims=True))
    return e / e.sum(-1, keepdims=True)


FORMULAS = {
    "tanh": (torch.tanh, np.tanh),
    "relu": (torch.relu, lambda x: np.maximum(x, 0)),
    "silu": (torch.nn.functional.silu, lambda x: x * special.expit(x)),
    "softmax": (lambda x: x.softmax(-1) * x, lambda x: np_softmax(x) * x),
    "max": (lambda x: x.amax(-1), lambda x: x.max(-1)),
    "length": (lambda x: (x * x).sum(-1).sqrt(), lambda x: np.sqrt((x * x).sum(-1))),
}


def with_backward(f, x, change):
    x = x.clone()
    if x.requires_grad:
        x.register_hook(change)
    return f(x)


def raising(error):
    def change(g):
        raise error

    return change


def first_doubled(y):
    return torch.cat([2 * y[:1], y[1:]])


def overwriting(f, x):
    y = f(x.clone())
    x.data.zero_()
    return y


FAULTS = {
    "right": lambda f, x: f(x),
    "widened": lambda f, x: f(x.double()).to(x.dtype),
    "affine": lambda f, x: 7 * f(x) + 1,
    "row": lambda f, x: first_doubled(f(x)),
    "slope": lambda f, x: with_backward(f, x, lambda g: 1.25 * g),
    "nan": lambda f, x: with_backward(f, x, lambda g: g * torch.nan),
    "detached": lambda f, x: f(x.detach()),
    "shape": lambda f, x: f(x)[1:],
    "dtype": lambda f, x: f(x).double(),
    "overwrites": overwriting,
    "raises": lambda f, x: with_backward(f, x, raising(RuntimeError("no"))),
    "refuses": lambda f, x: with_backward(f, x, raising(NotImplementedError("no"))),
    "memory": lambda f, x: with_backward(f, x, raising(MemoryError())),
}


def _kernel(fault, f, input):
    return fault(f, input)


KERNELS = {
    f"{formula}_{name}": functools.partial(_kernel, fault, f)
    for formula, (f, _) in FORMULAS.items()
    for name, fault in FAULTS.items()
}

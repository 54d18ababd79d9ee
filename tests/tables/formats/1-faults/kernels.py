import os

import numpy as np


def slope(x):
    return np.maximum(x, 0), lambda g: 2 * g * (x > 0)


def nan(x):
    return np.maximum(x, 0), lambda g: g * np.nan


def infinite(x):
    return np.maximum(x, 0) + np.inf, lambda g: g * (x > 0)


def shape(x):
    return np.maximum(x[None] if x.size > 50 else x, 0), lambda g: g * (x > 0)


def dtype(x):
    return np.maximum(x, 0).astype("float64"), lambda g: g * (x > 0)


def missing(x):
    return np.maximum(x, 0), lambda g: None


def overwrites(x):
    positive = x > 0
    x *= positive
    return x, lambda g: g * positive


def raises(x):
    raise ValueError(f"no kernel for {x.ndim} axes")


def exits(x):
    os._exit(3)

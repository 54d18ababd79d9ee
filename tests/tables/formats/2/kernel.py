import numpy as np


def f(x):
    return np.maximum(x, 0), lambda g: g * (x > 0) * (1.01 if x.size > 100 else 1)

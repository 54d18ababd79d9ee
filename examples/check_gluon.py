"""Check a Gluon block, in an environment that has both MXNet and xgrad."""

import numpy as np

import xgrad

np.bool = bool  # MXNet 1.9 needs this name, which NumPy 1.24 removed.
import mxnet as mx  # noqa: E402
from mxnet.gluon import nn  # noqa: E402

mx.random.seed(0)
block = nn.Sequential()
block.add(nn.Dense(8, "tanh"), nn.BatchNorm(), nn.Dropout(0.2), nn.Dense(3))
block.initialize(mx.init.Xavier())
x = mx.nd.random.normal(shape=(6, 4))
block(x)
before = {name: p.data().asnumpy() for name, p in block.collect_params().items()}

run = xgrad.check(block, x, loss="l2", burn_in=2)
print(run)
assert run.ok
assert all((p.data().asnumpy() == before[k]).all() for k, p in block.collect_params().items())

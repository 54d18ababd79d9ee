"""What a script says in MXNet."""

import numpy as np

from xgrad.adapter import Phrases

from .framework import LENT

# Up to 1.23, NumPy still answers to the removed names.
_REFUSES = np.lib.NumpyVersion(np.__version__) >= "1.24.0"

PHRASES = Phrases(
    modules={"mxnet": "mx"},
    devices={"cpu": "mx.cpu({})", "gpu": "mx.gpu({})"},
    before=f"vars(np).update(dict.fromkeys({LENT}, bool))  # MXNet reads these." * _REFUSES,
    tensor="return mx.nd.array(np.atleast_1d(values).astype(dtype), dtype=dtype, ctx={device})",
    numpy="{}.asnumpy()",
    forward="mx.autograd.record()",
    vjp="""
        inner = mx.autograd.is_recording()
        for x in () if inner else xs:
            x.attach_grad()
        with mx.autograd.record():
            ys = f(*xs)[: len(cotangents)]
        if inner:
            return mx.autograd.grad(ys, xs, cotangents, create_graph=True)
        mx.autograd.backward(ys, cotangents)
        return [x.grad for x in xs]
    """,
    seed="mx.random.seed({})",
)

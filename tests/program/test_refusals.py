"""What a trace cannot record, or NumPy would not accept, fails with a message that says so."""

import re

import numpy as np
import pytest

from xgrad._program.trace import culprit, trace
from xgrad._program.traced import Untraceable

NEEDS_VALUES = "needs an array's values"

UNTRACEABLE = {
    "np.asarray(a)": NEEDS_VALUES,
    "np.array([s, s])": NEEDS_VALUES,
    "float(s)": NEEDS_VALUES,
    "int(s)": NEEDS_VALUES,
    "round(s)": NEEDS_VALUES,
    "s.item()": NEEDS_VALUES,
    "a.tolist()": NEEDS_VALUES,
    "a if s > 0 else b": NEEDS_VALUES,
    "max(s, 0)": NEEDS_VALUES,
    "import math; math.exp(s)": NEEDS_VALUES,
    "np.vectorize(abs)(a)": NEEDS_VALUES,
    "special.softmax(a)": NEEDS_VALUES,
    "np.ones(4)[v > 0]": NEEDS_VALUES,
    "y = np.zeros(4); y[:] = v; y": NEEDS_VALUES,
    "y = np.zeros(4); y[0] = s; y": NEEDS_VALUES,
    "y = np.zeros(4); y += v; y": "use np.zeros_like",
    "y = np.zeros(4); np.add.at(y, [0], s); y": "use np.zeros_like",
    "a[a > 0]": "use np.where",
    "a[a > 0] = b[b > 0]; a": "use np.where",
    "a[b] = 0; a": "use np.where",
    "np.take(a, a > 0)": "np.take by computed indices",
    "np.argmax(a)": "numpy.argmax cannot be traced",
    "np.linalg.eig(m)": "numpy.linalg.eig cannot be traced",
    "special.j0(a)": "j0 cannot be traced",
    "np.subtract.outer(u, v)": "subtract.outer cannot be traced",
    "np.modf(a, out=(a, b))": "modf cannot be traced",
    "a // 2": "floor_divide cannot be traced",
    "2 % a": "remainder cannot be traced",
    "a.argmax()": "numpy.argmax cannot be traced",
    "a.sort()": "ndarray.sort cannot be traced",
    "a.astype(complex)": "astype(complex128) cannot be traced",
    "a.sum(dtype=int)": "dtype=int64 cannot be traced",
    "np.exp(a, where=a > 0, out=b)": "exp with where= cannot be traced",
    "np.sum(a, where=a > 0)": "numpy.sum with where= cannot be traced",
    "np.sum(a, out=s)": "out= cannot be traced",
    "np.clip(a, 0, 1, out=a)": "numpy.clip with out= cannot be traced",
    "np.max(a, initial=0)": "numpy.max with initial= cannot be traced",
    "np.maximum.reduce(a, initial=0)": "maximum.reduce with initial= cannot be traced",
    "np.where(a > 0)": "numpy.where with these arguments cannot be traced",
    "a.reshape(-1, order='F')": "order='F' cannot be traced",
    "np.pad(a, 1, 'mean')": "mode 'mean'",
    "np.pad(a, 1, constant_values=(1, 2))": "several constants",
    "np.linalg.norm(m, 2)": "matrix norm of order 2",
    "np.einsum(a, [0, 1])": "without an equation string",
    "np.maximum(a * 1j, 0)": "maximum cannot be traced on complex numbers",
}

INVALID = {
    "a + u": "broadcast",
    "v += a; v": "broadcast",
    "a[0] = b; a": "broadcast",
    "a * None": "None",
    "a[3]": "out of bounds",
    "a.sum(2)": "out of bounds",
    "a.sum((0, -2))": "repeats",
    "a.reshape(5)": "cannot reshape",
    "empty.max(1)": "empty axis",
    "len(s)": "unsized",
    "a.summ()": "no attribute 'summ'",
    "np.concatenate([a, m])": "cannot concatenate",
    "np.concatenate([a, u], 1)": "cannot concatenate",
    "np.pad(a, -1)": "negative",
    "np.diff(a, -1)": "negative",
    "a @ b": "sizes (4,) and (3,)",
    "a @ s": "scalars",
    "np.einsum('i', a)": "does not fit",
    "np.einsum('ij,jk', a)": "2 terms for 1",
    "np.einsum('ij->k', a)": "output",
    "np.einsum('ij->ii', a)": "output",
    "np.einsum('...j->j', a)": "output",
    "np.linalg.det(a)": "square",
    "np.linalg.solve(m, v)": "sizes (3,) and (4,)",
}
ERRORS = (ValueError, TypeError, IndexError, AttributeError)


@pytest.mark.parametrize(("source", "message"), UNTRACEABLE.items())
def test_an_untraceable_call_is_named(phrase, source, message):
    function = phrase(source)
    with pytest.raises(Untraceable, match=re.escape(message)):
        trace(function, function.arrays)


@pytest.mark.parametrize(("source", "message"), INVALID.items())
def test_what_numpy_rejects_is_rejected(phrase, source, message):
    function = phrase(source)
    with pytest.raises(ERRORS):
        function.plain(function.inputs)
    with pytest.raises(ERRORS, match=re.escape(message)) as caught:
        trace(function, function.arrays)
    assert not isinstance(caught.value, Untraceable)


def test_a_function_must_return_something():
    with pytest.raises(TypeError, match="returned None"):
        trace(lambda x: None, {"x": np.ones(2)})


def test_an_array_kept_from_another_trace_is_refused():
    seen = []

    def remembering(x):
        seen.append(x * 2)
        return x + seen[0]

    trace(remembering, {"x": np.ones(2)})
    with pytest.raises(Untraceable, match="another trace"):
        trace(remembering, {"x": np.ones(2)})


def _unknown_function(x):
    return np.median(x)


def _plain_write(x):
    np.arange(2.0)[0] = x[0]


@pytest.mark.parametrize(
    ("function", "line"),
    [(_unknown_function, "return np.median(x)"), (_plain_write, "np.arange(2.0)[0] = x[0]")],
)
def test_the_culprit_is_the_line_in_the_users_code(function, line):
    with pytest.raises(Untraceable) as caught:
        trace(function, {"x": np.ones(2)})
    number = function.__code__.co_firstlineno + 1
    assert culprit(caught.value) == f"test_refusals.py, line {number}: {line}"


def test_a_diagonal_of_unequal_axes_is_refused_as_numpy_does():
    with pytest.raises(ValueError, match="diagonal of unequal axes"):
        trace(lambda x: np.einsum("ii->i", x), {"x": np.ones((1, 2))})

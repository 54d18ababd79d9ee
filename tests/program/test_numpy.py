"""Everything that can be traced, against plain NumPy, finite differences and autograd."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from xgrad._modes import Derivative
from xgrad._program.rules import RULES
from xgrad._program.traced import HANDLERS


def rows(text):
    """Split a table, whose rows end at a line break or at ``§``."""
    return [row.strip() for row in text.replace("§", "\n").splitlines() if row.strip()]


def calls(module, names, operands):
    return [f"{module}.{name}({operands})" for name in names.split()]


SELECTING = rows("""
    np.take_along_axis(a, np.argsort(-a)[:, :2], -1)
    np.take_along_axis(a, np.argsort(b, 0)[::-1], 0)
    np.take_along_axis(a, np.argmax(b, -1, keepdims=True), -1)
    np.take_along_axis(a, np.expand_dims(np.argmin(b, 0), 0), 0)
    y = a.copy(); np.put_along_axis(y, np.argsort(b)[:, :2], p[:, :2], -1); y
    a * np.rint(3 * b) § a * np.round(b, 1) § a * np.around(3 * b) § a * np.trunc(3 * b)
    a * np.fix(3 * b) § a * (3 * b).astype(int) § a * (3 * b).round().astype(np.int8)
""")
# What autograd can differentiate too.
COMMON = [
    *calls("np", "sqrt exp exp2 expm1 log log2 log10 log1p square reciprocal negative", "p"),
    *calls("np", "sin cos tan arcsin arccos arctan sinh cosh tanh arcsinh arctanh", "p"),
    *calls("np", "abs fabs", "a"),
    *calls("special", "expit logit erf erfc", "p"),
    *calls("np", "add subtract multiply divide power logaddexp arctan2 hypot", "p, v"),
    *calls("np", "maximum minimum", "a, v"),
    *calls("np", "sum mean var std prod max min amax amin", "t"),
    *calls("np", "sum mean var std prod max min", "t, axis=(0, -1), keepdims=True"),
    *calls("np", "sum mean var std prod max min cumsum", "t, 1"),
    *rows("""
    np.arccosh(1 + p) § np.clip(a, -0.5, 0.5) § np.where(a > 0, a * a, b) § np.floor(3 * a) * a
    a + 1, 1 + a, a - s, 1 - a, a * 2, 2 * a, a / 3, 3 / p, -a, abs(a)
    a ** 0, a ** 1, a ** 2, a ** 3, a ** -2, p ** 0.5, 2 ** a, p ** s § u[:, None] * v
    np.var(a, 0, ddof=1) § np.cumsum(a) § np.sort(v) § np.diff(a), np.diff(a, 2, 0)
    np.reshape(t, (4, -1)), t.reshape(6, 4), np.ravel(t) § np.transpose(t, (1, 2, 0)), t.T
    np.swapaxes(t, 0, -1), np.moveaxis(t, 0, 2) § np.squeeze(np.expand_dims(a, 1))
    np.atleast_1d(s), np.atleast_2d(v) § np.concatenate([a, b, a], -1) § np.stack([a, b], 1)
    np.hstack([u, v]), np.hstack([a, b]), np.vstack([a, v]) § np.hstack([s, v, s])
    np.repeat(a, 2, 1), np.tile(a, (2, 1)), np.roll(a, 1, 0) § np.tril(a), np.triu(t, 1)
    np.pad(a, ((1, 0), (2, 1)), "constant")
    a[1], a[-1, 2], a[:, ::-2], t[..., None, 1:3] § a[[0, 0, 2]], t[[0, 1], :, [3, 3]]
    a @ v, u @ a, v @ v, m @ a § ms @ t, m @ t, t @ b.T § np.dot(a, v), np.dot(m, t), np.dot(s, a)
    np.inner(a, b), np.outer(u, v), np.trace(m) § np.tensordot(t, a), np.tensordot(u, v, 0)
    np.tensordot(t, a, ([2, 1], [1, 0])) § np.einsum("bij,ik,j->kb", t, m, v)
    np.einsum("...j,...j->...", t, a) § np.linalg.norm(a), np.linalg.norm(a, 3, 1)
    np.linalg.solve(m, a), np.linalg.solve(m, u) § np.linalg.inv(ms) § np.linalg.det(ms)
    np.linalg.det(big) § np.linalg.slogdet(-m)[1] § np.linalg.cholesky(m @ m.T)
    """),
]

FUNCTIONS = [
    *calls("special", "log_expit ndtr", "a"),
    *calls("special", "xlogy xlog1py", "a, p"),
    *calls("np", "positive copy sign ceil isnan isinf isfinite logical_not", "a"),
    *calls("np", "greater greater_equal less less_equal equal not_equal", "a, v"),
    *calls("np", "logical_and logical_or bitwise_and bitwise_or", "a > 0, v > 0"),
    *calls("np", "zeros_like ones_like shape ndim size", "v"),
    *calls("np", "any all", "a > -1, 1"),
    *calls("np", "sum prod any all cumsum cumprod sort", "empty, 1"),
    *calls("np", "cumprod sort flip", "t, 1"),
    *calls("np", "cumprod sort flip", "t, None"),
    *calls("np", "sum mean var prod max cumsum", "s"),
    *calls("np", "sum mean var std prod cumsum cumprod", "a, 1, np.float64"),
    *calls("np", "add.reduce multiply.reduce maximum.reduce minimum.reduce", "a"),
    *calls("np", "add.accumulate multiply.accumulate maximum.accumulate", "a"),
    *calls("np", "logaddexp.reduce logaddexp.accumulate", "a.ravel()[:7]"),
    *[f"np.pad(a, (1, 5), {mode!r})" for mode in ("reflect", "symmetric", "edge", "wrap")],
    *[f"np.linalg.norm(a, {order}, 0, True)" for order in ("0", "1", "2", "np.inf", "-np.inf")],
    *rows("""
    special.xlogy(2, p), special.xlogy(a, 2) § a ** np.arange(4), np.arange(1, 5) ** a, +a
    np.clip(a, None, v), np.clip(0.1, a, a + 1) § np.where([1, 0, 2, 0], a, 0), np.where(a, s, b)
    np.sum(a, ()), np.max(a, ()) § np.sum(a, 0, None, None, True), np.max(a, 0, None, True)
    np.logaddexp.reduce(a, (0, 1), keepdims=True) § np.diff(a, 0), np.diff(a, 5)
    np.broadcast_to(u[:, None], (2, 3, 4)) § np.broadcast_arrays(a, v, 2.0)
    np.concatenate([a, np.ones((1, 4))]), np.concatenate([a, empty], 1) § np.concatenate(t)
    np.concatenate([a, v], None) § np.stack([s, 1.0, v[0]]), np.stack(t, -1)
    np.split(a, 2, 1) § np.split(v, [1, 1, 9]) § np.array_split(a, 3, -1)
    np.take(a, [[0, 5], [5, -1]]), np.take(a, 1, axis=1), np.delete(a, 1, 1)
    np.take_along_axis(a, np.array([[0], [3], [1]]), 1) § np.repeat(u, [2, 0, 1]), np.tril(v)
    np.diagonal(t, 1, 1, 2), np.trace(t, 0, 1, 2)
    np.pad(a, 1, constant_values=2), np.pad(a, 0), np.pad(s, 1)
    windows(a, 2, 1), windows(v, 3) § windows(t, (2, 2), (1, -1)), windows(v, (2, 2), (0, 0))
    np.exp(windows(a, 2, 0)), np.exp(np.pad(a, 1)), np.exp(a[[0, 0]]), np.exp(np.sort(a))
    np.full_like(a, 2), np.full_like(a, s), np.ones_like(a, int), np.zeros_like(a, shape=(2,))
    y = np.empty_like(a); y[:] = v; y
    np.vdot(a, b), np.inner(s, a), np.dot(a, [1, 2, 3, 4]) § np.ones((2, 3)) @ a, empty @ empty.T
    t[:, None] @ t.swapaxes(1, 2), u @ t, t @ v § np.tensordot(a, v, np.int64(1))
    np.einsum("ii", m), np.einsum("bii->ib", ms), np.einsum("ji", a), np.einsum("ij->", a)
    np.einsum("ij,ij->ij", a, b[:1]), np.einsum(",i", s, v), np.einsum("i...,i->...", a, u)
    np.einsum("Ba, a", a, v), np.einsum("ij,ij,ij->j", a, b, p, optimize=True)
    np.linalg.solve(ms, a), np.linalg.solve(m, t), np.linalg.solve(m, [1, 2, 3])
    np.linalg.det(m[:1, :1]), np.linalg.det(m[:2, :2]) § np.linalg.norm(t, "fro", (1, 2))
    np.linalg.slogdet(-ms) § np.linalg.cholesky(ms + 3 * np.eye(3))
    y = np.linalg.slogdet(m); y.sign, y.logabsdet
    """),
]

METHODS = [
    *calls("a", "sum mean var std prod max min any all cumsum cumprod", "1"),
    *calls("a", "copy flatten ravel squeeze transpose trace diagonal", ""),
    *rows("""
    a.clip(0), a.clip(max=0), a.clip(-1, 1), a.dot(v), a.repeat(2, 0), a.take([1, 2], 1)
    t.transpose(1, 0, 2), t.transpose((2, 0, 1)), t.swapaxes(0, 1), t.mT, t.reshape((-1,))
    a.astype(float), a.astype(bool), (a > 0).astype(int), a.astype(a.dtype)
    len(t) * a, a.size * a, a.ndim * a § sum(a), *a § a.reshape(-1, order="C"), a.ravel("C")
    import copy; y, z = copy.copy(a), copy.deepcopy(a); a += 1; y * a, z * a
    """),
]

MASKS = rows("""
    a < v, a <= v, a > 0, 0 >= a, a == a, a != b § (a > 0) & (b > 0) | ~(p > 0.5), True & (a > 0)
    (a > 0) * a, (a > 0).sum(1), (a > 0).mean(), (a > 0).cumsum(1), (a > 0) ** 2, (a > 0) + 1
    (a > 0) + (b > 0), (a > 0) + True § (a > 0) * (b > 0) + (p > 0.5) § (a > 0) ^ (b > 0)
    np.logical_xor(a, v > 0), np.bitwise_xor(a > 0, True), np.invert(a > 0)
    (a > 0)[[0, 1]].astype(int), np.stack([a > 0, b > 0]).astype(int)
    np.where(p > 0.5, a > 0, b > 0) + (v > 0) § np.diff(a > 0) § np.ones_like(a > 0) + (b > 0)
    y = a > 0; y[0] = 5; y[1] = v; y § y = a > 0; y |= b > 0; y &= p > 0.2; y
""")

INDEXING = rows("""
    a[...], a[()], a[:], a[None], s[()], s[None], s[...] § a[np.int64(1)], a[np.array(1)]
    a[5:], a[2:0:-1, -9:9], a[1, ..., 2] § a[np.array([True, False, True])], a[np.eye(3, 4) > 0]
    a[[]], a[True], a[np.ix_([0, 2], [1, 1])], t[0, :, [1, 2]], a[[1], None, 1:]
""")

WRITES = rows("""
    a += b; a -= 1; a *= v; a /= p; a **= 2; a § y = a; a += b; y § y = m; m @= m.T; y
    np.exp(a, out=b); b § np.add(1, 2, out=a); a * b § np.add.reduce(a, out=v); v
    a[1] = v; a § a[:, 1:3] = s; a § a[1, 2] = s * s; a § a[...] = 2; a * b § a[0] = b[:1]; a
    a[[0, 0, 2]] = b; a § a[[0, 0]] += v; a § a[np.eye(3, 4) > 0] = u; a § a[[1]] = t[:1, :1]; a
    a[a > 0] = 0; a § a[b > 0] = s; a § a[u > 0.5] = s; a § a[1:][b[1:] > 0] = 0; a
    np.add.at(a, [0, 0, 2], b); a § np.add.at(a, (1, 2), s); a § np.add.at(a[0], [1, 1], 2); a
    v[1:] += v[:-1]; v § v[:] = v[::-1]; v § a[0], a[1] = a[1], a[0]; a
    v[0], v[1] = v[1], v[0]; v § y = a * a; a[0] = 0; y § y = s; s += 1; s *= s; y
    y = v.sum(); z = y; y += 1; y, z § y = v[0]; y += v; y, v § np.einsum("ii->i", m)[:] = u; m
""")

# Each gives an array that is written to, and read after a write to its source. Whether
# it is a view or a copy shows in both.
ALIASES = rows("""
    a[1] § a[::-1, 1:] § a[1:][0] § a[1, 2, ...] § a[None] § a[[1]] § a.T § a.T[1] § np.flip(a)
    a.reshape(2, 6) § a.ravel() § a.flatten() § a.T.reshape(-1) § a.T.ravel() § a.T.T.ravel()
    a[:, :2].reshape(-1) § a[:, ::2].reshape(-1) § a[:, ::2].ravel() § a.T.reshape(2, 2, 3)
    a.T.reshape(-1)[:2] § np.split(a, 2, 1)[1] § np.expand_dims(a, 0) § np.moveaxis(a, 0, 1)
    a.copy() § +a § a ** 1 § a.astype(float) § a.astype(float, copy=False) § a.sum(()) § a.max(())
    np.clip(a, None, None) § np.pad(a, 0) § np.concatenate([a]) § a[:1].cumprod(0)
    np.einsum("ij->ji", a) § np.broadcast_arrays(a, 1)[0]
""")
READ_ONLY = rows("""
    np.broadcast_to(a, (2, 3, 4)) § np.broadcast_to(a, (3, 4)) § a.diagonal() § windows(a, 2, 0)
""")
VIEWS = [
    *[f"y = {alias}; y *= s; a, y" for alias in ALIASES],
    *[f"y = {alias}; a *= b; a, y" for alias in ALIASES + READ_ONLY],
]

SPECIAL = calls("special", "gammaln digamma erfinv erfcx log_ndtr ndtri i0 i0e i1 i1e", "p")
# Each factor is squared, which takes away its free sign.
DECOMPOSITIONS = rows("""
    [y * y for y in np.linalg.eigh(ms + ms.mT)]
    [y * y for y in np.linalg.svd(a, False)] § [y * y for y in np.linalg.svd(t.mT, False)]
    [y * y for y in np.linalg.qr(a)] § [y * y for y in np.linalg.qr(t.mT)]
""")
COMPLEX = [
    *rows("np.real(a), np.imag(a), np.conj(a), np.angle(a) § a * np.iscomplexobj(a)"),
    *(
        f"z = {source}; z.real, z.imag"
        for source in (
            *calls("np.fft", "fft ifft rfft irfft", "a"),
            *calls("np.fft", "fft ifft irfft", "a + 1j * b, 5, 0, 'ortho'"),
            *calls("np", "exp log sqrt sin tanh arcsin arctanh", "a + 1j * p"),
        )
    ),
]

EVERYTHING = [
    *(COMMON + FUNCTIONS + METHODS + MASKS + INDEXING + WRITES + VIEWS + SELECTING),
    *(SPECIAL + DECOMPOSITIONS + COMPLEX),
]

_UNARY = "sqrt exp2 log2 log10 square reciprocal abs sign floor ceil isnan isinf isfinite"
_BINARY = "power logaddexp maximum minimum greater less_equal not_equal logical_and logical_or"
NONFINITE = [
    *calls("np", _UNARY, "edges"),
    *calls("np", _BINARY, "edges[:, None], edges"),
    *calls("special", "expit log_expit logit ndtr", "edges"),
    *calls("special", "xlogy xlog1py", "edges[:, None], edges"),
    *calls("np", "max min any all sort cumprod maximum.accumulate", "windows(edges, 3), 1"),
    *rows("""
    edges ** 0, edges ** 2, np.clip(edges, -1, 1) § np.where(edges, 1, edges), np.tril(edges)
    np.logaddexp.reduce(empty, 1)
    """),
]


@pytest.mark.parametrize("source", EVERYTHING + NONFINITE)
def test_a_trace_gives_what_numpy_gives(phrase, source):
    phrase(source).assert_traces_as_numpy()


@pytest.mark.parametrize("source", EVERYTHING)
def test_derivatives_agree_with_finite_differences(phrase, source):
    phrase(source).assert_agrees_with_differences()


@pytest.mark.filterwarnings("ignore:Output seems independent of input")
@pytest.mark.parametrize("source", COMMON)
def test_derivatives_agree_with_autograd(phrase, source):
    phrase(source).assert_agrees_with_autograd()


MOVES = rows("""
    y.T § y[::-1] § y[..., ::2] § y[:2] § y[None] § y.ravel() § y.reshape(-1) § y.reshape(1, -1)
    y.swapaxes(0, -1) § y.copy() § np.einsum("i...->...i", y)
""")
CHANGES = rows("y *= s § y[0] = s § y[..., [-1]] += 1 § t *= s § t[1] += a")


@settings(derandomize=True, database=None, deadline=None, max_examples=100)
@given(st.lists(st.sampled_from([f"y = {move}" for move in MOVES] + CHANGES), min_size=3))
def test_views_of_views_share_writes_as_in_numpy(phrase, statements):
    phrase("; ".join(["y = t", *statements, "t, y"])).assert_traces_as_numpy()


@pytest.mark.parametrize("view", READ_ONLY)
def test_a_read_only_view_refuses_a_write(phrase, view):
    with pytest.raises(ValueError, match="read-only"):
        phrase(f"y = {view}; y[0] = 1; a").assert_traces_as_numpy()


def test_every_handler_has_a_row(phrase, monkeypatch):
    """A call from within another handler does not count."""
    called, running = set(), []

    def watched(key, handler):
        def call(*args, **kwargs):
            running.append(key)
            called.add(running[0])
            try:
                return handler(*args, **kwargs)
            finally:
                running.pop()

        return call

    for key, handler in HANDLERS.items():
        monkeypatch.setitem(HANDLERS, key, watched(key, handler))
    for source in EVERYTHING:
        assert phrase(source).program.outputs
    assert HANDLERS.keys() - called == set()


def test_every_rule_has_a_row(phrase, monkeypatch):
    unused = {(op, k) for op, rules in RULES.items() for k, rule in enumerate(rules) if rule}

    def watched(key, rule):
        return lambda *args, **attrs: unused.discard(key) or rule(*args, **attrs)

    for op, rules in RULES.items():
        watchers = tuple(rule and watched((op, k), rule) for k, rule in enumerate(rules))
        monkeypatch.setitem(RULES, op, watchers)
    for source in EVERYTHING:
        phrase(source).derived(Derivative.SECOND)
    # No input reaches a mask. test_derivatives.py has the test of that rule. Casts have theirs in
    # tests/checks, since finite differences cannot see through them.
    assert unused == {("where", 0), ("cast", 0), ("quantize", 0), ("quantize", 1)}

"""Seeded property tests of the tracer, the parsers and the run store."""

import contextlib
import dataclasses
import functools
import math
import tempfile
from pathlib import Path

import autograd
import autograd.numpy as anp
import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from pandas.testing import assert_frame_equal

import xgrad
from xgrad import _expressions as expressions
from xgrad._engine.backend_selection import parse_device
from xgrad._matrix.configuration import read_matrix
from xgrad._matrix.plan import Shard
from xgrad._modes import Derivative
from xgrad._program.derivatives import differentiate
from xgrad._program.primitives import compute
from xgrad._program.trace import trace
from xgrad._results import acceptance, frames, store
from xgrad._results.baseline import Baseline
from xgrad._results.data import RunData, merge
from xgrad._results.journal import appending
from xgrad._results.manifest import Manifest
from xgrad._results.rows import Result, TaskRows
from xgrad._results.writer import Destination, claimed
from xgrad._specs.pins import parse_shape, parse_value
from xgrad._workers import discovery


def seeded(examples):
    return settings(max_examples=examples, derandomize=True, database=None, deadline=None)


# Each takes a NumPy and two matrices of one shape, and gives one that is not empty.
STEPS = {
    "tanh": lambda xp, a, b: xp.tanh(a),
    "product": lambda xp, a, b: a * b - b,
    "quotient": lambda xp, a, b: a / (1 + b * b),
    "softplus": lambda xp, a, b: xp.logaddexp(a, b + 0.5),
    "maximum": lambda xp, a, b: xp.maximum(a, 0.3 - 2 * b),
    "where": lambda xp, a, b: xp.where(a > 0.1, b, xp.sin(a)),
    "centre": lambda xp, a, b: a - xp.mean(b, axis=0),
    "norm": lambda xp, a, b: a / xp.sqrt(xp.sum(b**2, axis=1, keepdims=True) + 1),
    "scan": lambda xp, a, b: xp.cumsum(a, axis=1),
    "gram": lambda xp, a, b: xp.tanh(a @ b.T),
    "einsum": lambda xp, a, b: xp.sin(xp.einsum("ij,ik->jk", a, b)),
    "slice": lambda xp, a, b: a[::-1, ::2],
    "repeat": lambda xp, a, b: a[np.array([0, 0, -1])],
    "join": lambda xp, a, b: xp.concatenate([a, b], axis=0)[:6],
    "reshape": lambda xp, a, b: xp.reshape(a.T, a.shape),
    "pad": lambda xp, a, b: xp.pad(a, ((1, 0), (0, 1)), "constant")[:6, :6],
}


def chain(xp, names, x):
    """Each step also gets the latest earlier value of its shape, so that values fan out."""
    values = [x]
    for name in names:
        other = next(v for v in (*values[-2::-1], values[-1]) if v.shape == values[-1].shape)
        values.append(STEPS[name](xp, values[-1], other))
    return values[-1]


@seeded(200)
@given(
    st.lists(st.sampled_from(list(STEPS)), min_size=1, max_size=6),
    st.tuples(st.integers(1, 4), st.integers(1, 4)),
    st.integers(0, 2**31),
)
def test_a_trace_has_numpy_s_values_and_autograd_s_derivatives(names, shape, seed):
    random, close = (
        np.random.RandomState(seed),
        functools.partial(np.testing.assert_allclose, rtol=1e-9, atol=1e-11),
    )
    x, tangent = random.standard_normal((2, *shape))
    program = trace(lambda x: chain(np, names, x), {"x": x})
    (y,) = program.run([x], compute)
    close(y, chain(np, names, x))
    cotangent = random.standard_normal(y.shape)

    def ours(derivative, *seeds):
        return differentiate(program, derivative, [0], range(1)).run([x, *seeds], compute)[-1]

    gradient = autograd.grad(lambda x: anp.sum(chain(anp, names, x) * cotangent))
    close(ours(Derivative.REVERSE, cotangent), gradient(x))
    close(np.sum(ours(Derivative.FORWARD, tangent) * cotangent), np.sum(gradient(x) * tangent))


@seeded(200)
@given(
    st.lists(st.integers(1, 30), min_size=2, max_size=5),
    st.sampled_from(["x", "X", "×", " x ", ",", ", ", " "]),
    st.sampled_from(["{}", " {} ", "({})", "[{}]"]),
)
def test_a_shape_is_read_however_it_is_typed(sizes, between, around):
    around = around if "," in between else "{}"
    assert parse_shape("x", around.format(between.join(map(str, sizes)))) == tuple(sizes)


@seeded(200)
@given(
    st.one_of(
        st.integers(),
        st.floats(allow_nan=False),
        st.booleans(),
        st.none(),
        st.tuples(st.integers(), st.integers()),
    )
)
def test_a_parameter_is_read_as_python_writes_it(value):
    assert repr(parse_value(repr(value))) == repr(value)


PARSERS = [parse_value, functools.partial(parse_shape, "x"), parse_device, Shard.parse]
PARSERS += [discovery.parse, expressions.variables]
FRAGMENTS = [
    *"0129x×,.()[]{}-+/:@= \0²٣e",
    "gpu",
    "jax",
    "none",
    "max",
    "9" * 5000,
    "(" * 300,
    "-" * 3000,
]


@pytest.mark.filterwarnings("ignore::SyntaxWarning", "ignore::DeprecationWarning")
@seeded(1000)
@given(st.text(max_size=12) | st.lists(st.sampled_from(FRAGMENTS), max_size=5).map("".join))
def test_any_text_is_read_or_refused_with_a_reason(text):
    for parse in PARSERS:
        try:
            parse(text)
        except xgrad.UsageError as error:
            assert len(str(error)) > 10  # noqa: PT017 (either ending is right)


KEYS = "ops backends devices dtypes modes seed timeout strict baseline impls specs include".split()  # noqa: SIM905
VALUES = ['"relu"', '""', "[]", "[[]]", "[1]", "1.5", "nan", "true", "{}", "[{}]", "[{ops = 1}]"]
VALUES += ["1979-05-27", '["a", 1]', '"a=b:c"', '"~nobody/k.py:f"', '"\\u0000"', str(2**63)]


@seeded(300)
@given(st.dictionaries(st.sampled_from(KEYS), st.sampled_from(VALUES), min_size=1, max_size=2))
def test_any_matrix_is_read_or_refused_by_its_file_s_name(table):
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "m.toml")).write_text(
            "".join(f"{k} = {v}\n" for k, v in table.items())
        )
        try:
            assert read_matrix(path, {}).blocks
        except xgrad.UsageError as error:
            assert "m.toml" in str(error)  # noqa: PT017 (either ending is right)


WORDS = st.text(st.characters(codec="utf-8"), min_size=1, max_size=8)
FIXED = {
    "backend": "mine",
    "device": "cpu",
    "mode": "eager",
    "derivative": "reverse",
    "binding": "native",
}
ROWS = st.builds(
    Result,
    **{name: st.just(value) for name, value in FIXED.items()},
    **dict.fromkeys(("op", "case", "example", "family", "loss", "shapes", "params"), WORDS),
    **dict.fromkeys(("version", "tensor", "message", "detail"), WORDS),
    reason=st.sampled_from(["shape", "signal", "not_a_tensor"]),
    **dict.fromkeys(("error", "excess", "resolution"), st.floats()),
    relative=st.floats(min_value=0) | st.just(math.nan),
    seed=st.integers(0, 2**63 - 1),
    dtype=st.sampled_from(["float32", "float64"]),
    verdict=st.sampled_from(["agree", "mismatch", "error", "crash", "unsupported"]),
)
TABLES = st.lists(ROWS, min_size=1, max_size=5, unique_by=lambda row: row.case)
MANIFEST = Manifest(environments=[], deciding=["mine"])


def tables_of(rows):
    return frames.tables_of(frames.rows_of(TaskRows([row])) for row in rows)


@contextlib.contextmanager
def journalled(rows, order):
    with tempfile.TemporaryDirectory() as name:
        with claimed(Destination(Path(name)), MANIFEST) as writer:
            for k in order:
                writer.append(k, frames.rows_of(TaskRows([rows[k]])))
        yield Path(name), writer


@seeded(40)
@given(TABLES, st.data())
def test_a_journal_cut_anywhere_keeps_its_whole_lines_and_can_go_on(rows, data):
    order = data.draw(st.permutations(range(len(rows))))
    with journalled(rows, order) as (folder, _):
        whole = (folder / store.JOURNAL).read_bytes()
        (folder / store.JOURNAL).write_bytes(cut := whole[: data.draw(st.integers(0, len(whole)))])
        kept = [rows[k] for k in sorted(order[: cut.count(b"\n")])]
        assert_frame_equal(store.read(folder).results, tables_of(kept)["results"])
        with appending(folder) as append:
            for k in order[len(kept) :]:
                append(k, frames.rows_of(TaskRows([rows[k]])))
        assert_frame_equal(store.read(folder).results, tables_of(rows)["results"])


@seeded(25)
@given(TABLES)
def test_a_finished_run_opens_as_it_was_and_merges_with_itself(rows):
    record = RunData(dataclasses.replace(MANIFEST, complete=True), tables_of(rows))
    with journalled(rows, range(len(rows))) as (folder, writer):
        writer.finish(record, {})
        opened = store.read(folder)
    assert_frame_equal(opened.results, record.results)
    assert_frame_equal(merge([opened, record]).results, record.results)


@seeded(40)
@given(TABLES)
def test_a_baseline_knows_exactly_the_failures_that_were_accepted(rows):
    assume(any(row.verdict != "unsupported" for row in rows))
    record = RunData(dataclasses.replace(MANIFEST, complete=True), tables_of(rows))
    with tempfile.TemporaryDirectory() as folder:
        acceptance.accept(record, Baseline(path := Path(folder, "b.toml")), "", (), ())
        findings = Baseline(path).findings
    for row in rows:
        assert bool(findings.cause(row, {})) == (row.verdict in ("mismatch", "error", "crash"))
        assert not findings.cause(dataclasses.replace(row, case="another case"), {})

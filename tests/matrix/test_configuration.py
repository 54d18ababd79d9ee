import codecs

import pytest

import xgrad
from xgrad._matrix.configuration import read_matrix
from xgrad._matrix.plan import Shard, tasks_of
from xgrad._specs.registry import catalogue

TEXT = 'ops = ["relu", "tanh"]\ndtypes = ["float32"]\nseed = 3\n'


def keys(path):
    return [task.key for task in tasks_of(read_matrix(path, {}))]


@pytest.mark.parametrize(
    "data",
    [
        codecs.BOM_UTF8 + TEXT.encode(),
        TEXT.replace("\n", "\r\n").encode(),
        TEXT.encode("utf-16"),
        b'OPS = ["ReLU", "Tanh"]\nDtypes = "fp32"\nSeed = [3]',
    ],
    ids=["mark", "crlf", "utf-16", "cases"],
)
def test_a_file_works_however_it_was_saved(write, tmp_path, data):
    (tmp_path / "other.toml").write_bytes(data)
    expected = keys(write("plain.toml", TEXT))
    assert keys(tmp_path / "other.toml") == expected
    assert {(op, seed, dtype) for op, _, seed, dtype, _ in expected} == {
        ("relu", 3, "float32"),
        ("tanh", 3, "float32"),
    }


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('backend = ["torch"]', "unknown key 'backend'. Did you mean 'backends'"),
        ('ops = ["conv2"]', "Did you mean 'conv"),
        ("ops = []", "ops is empty"),
        ("ops = 3", "names in quotes"),
        ('seed = "0"', "whole numbers"),
        ("seed = true", "whole numbers"),
        ("seed = -1", "a seed is"),
        ('strict = "yes"', "true or false"),
        ('devices = "tpu"', "unknown device"),
        ('ops = "relu"\nOPS = "tanh"', "given twice"),
        ("ops = [relu]", "line 1"),
        ('[matrix]\nops = "relu"', "unknown key 'matrix'"),
        ('[include]\nops = "relu"', r"under \[\[include\]\]"),
        ('[[include]]\nmode = "jit"', "include 1: unknown key 'mode'. Did you mean 'modes'"),
        ('[[include]]\nbackends = "jax"', "holds for the whole matrix"),
        ("ops = " + "[" * 5000, "nested too deeply"),
    ],
)
def test_a_bad_file_is_explained(write, text, message):
    with pytest.raises(xgrad.UsageError, match=rf"m\.toml.*{message}"):
        read_matrix(write("m.toml", text), {})


def test_an_empty_file_means_the_whole_catalogue(write):
    (block,) = read_matrix(write("m.toml", ""), {}).blocks
    assert [spec.name for spec in block.selection().specs] == list(catalogue())


def test_an_include_inherits_the_rest_and_repeats_no_task(write):
    path = write("m.toml", TEXT + '[[include]]\nops = ["tanh", "exp"]\nmodes = "compiled"')
    tasks = tasks_of(read_matrix(path, {}))
    modes = {op: {task.modes for task in tasks if task.op == op} for op in ("relu", "tanh", "exp")}
    assert modes == {
        "relu": {("eager",)},
        "tanh": {("eager",), ("eager", "compiled")},
        "exp": {("compiled",)},
    }
    assert len({task.key for task in tasks}) == len(tasks)
    assert {task.seed for task in tasks} == {3}


@pytest.mark.parametrize("count", [1, 2, 5])
def test_shards_hold_each_task_once_and_about_as_many(write, count):
    tasks = tasks_of(read_matrix(write("m.toml", 'ops = ["linear", "softmax", "sum"]'), {}))
    shares = [Shard(k + 1, count).share(tasks) for k in range(count)]
    assert sorted(task.key for share in shares for task in share) == sorted(t.key for t in tasks)
    assert max(map(len, shares)) < 1.3 * min(map(len, shares))


@pytest.mark.parametrize("text", ["0/2", "3/2", "2", "a/b", "1/0", "-1/2"])
def test_a_bad_shard_is_refused(text):
    with pytest.raises(xgrad.UsageError, match="from 1/N to N/N"):
        Shard.parse(text)


def test_the_plan_is_printed_and_nothing_is_written(xg, tmp_path):
    status, text = xg("matrix", "matrix.toml", "--plan", "--dtype", "fp16")
    assert status == 0
    assert "relu 28 28 cpu float16 eager reverse 0" in text
    assert "28 tasks in 1 op, each on numpy, mine" in text
    assert not (tmp_path / "reports").exists()


def test_paths_count_from_the_file(xg, tmp_path, monkeypatch):
    (tmp_path / "elsewhere").mkdir()
    monkeypatch.chdir("elsewhere")
    assert xg("matrix", "../matrix.toml", "--family", "normal")[0] == 0


def test_the_repository_s_own_matrix_compiles_the_core_ops(request):
    whole, compiled = read_matrix(request.config.rootpath / "nightly.toml", {}).blocks
    assert whole.everything
    assert len(compiled.selection().specs) == 30

import os
import time

import pytest

import xgrad
from xgrad._workers import cache_limit

BLOCK = 2**16


def _fill(folder, days_unused):
    folder.mkdir(parents=True, exist_ok=True)
    for name, days in days_unused.items():
        (folder / name).write_bytes(os.urandom(BLOCK))
        os.utime(folder / name, (time.time() - days * 86400, time.time() - 100 * 86400))


def _kept(folder):
    return {path.name for path in folder.iterdir()} - {"trimmed"}


def test_what_was_used_longest_ago_is_removed_first(tmp_path):
    _fill(tmp_path, {"a": 3, "b": 1, "c": 4, "d": 2})
    cache_limit.trim(tmp_path, int(2.5 * BLOCK))
    assert _kept(tmp_path) == {"b", "d"}


def test_the_cache_is_looked_at_once_an_hour(tmp_path):
    _fill(tmp_path, {"a": 1})
    cache_limit.trim(tmp_path, 2 * BLOCK)
    cache_limit.trim(tmp_path, 0)
    assert _kept(tmp_path) == {"a"}
    os.utime(tmp_path / "trimmed", (0, time.time() - 3700))
    cache_limit.trim(tmp_path, 0)
    assert not _kept(tmp_path)


def test_a_run_trims_the_cache_of_its_backend(needs, tmp_path, monkeypatch):
    needs("onnxruntime")
    monkeypatch.setenv("XGRAD_CACHE", str(tmp_path))
    monkeypatch.setenv("XGRAD_COMPILED_MB", "1")
    folder = tmp_path / "compiled" / "onnxruntime"
    _fill(folder, {str(k): k for k in range(20)})
    assert xgrad.compare("relu", backend="onnxruntime", family="normal").ok
    assert _kept(folder) == {str(k) for k in range(10**6 // BLOCK)}


def test_a_limit_that_is_no_number_is_a_usage_error(monkeypatch):
    monkeypatch.setenv("XGRAD_COMPILED_MB", "2GB")
    with pytest.raises(xgrad.UsageError, match="whole number of megabytes"):
        cache_limit.limit()

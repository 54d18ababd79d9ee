import tomllib

import pytest

import xgrad


@pytest.mark.parametrize("fault", ["bad", "raise", "pid", "nan", "shape", "die"])
def test_an_accepted_failure_passes_and_still_shows(night, xg, fault):
    assert not night("first", fault).ok
    assert "1 finding added" in xg("accept", "first")[1]
    assert "0 findings added" in xg("accept", "first")[1]
    second = night("second", fault)
    assert second.ok
    assert second.results["known"].any()
    assert not night("strict", fault, strict=True).ok
    assert not night("without", fault, baseline="none").ok


@pytest.mark.parametrize(
    ("seen", "fault"),
    [("bad", "worse"), ("bad", "wider"), ("bad", "raise"), ("nan", "bad"), ("raise", "pid")],
)
@pytest.mark.sweep
def test_an_entry_covers_nothing_beyond_what_was_seen(night, xg, seen, fault):
    night("first", seen)
    xg("accept", "first")
    assert not night("second", fault).ok


def test_an_op_that_always_dies_is_accepted_whichever_cases_come_first(night, xg):
    night("first", "die")
    xg("accept", "first")
    assert night("second", "die", family="block").ok


def test_a_run_that_tested_nothing_is_no_baseline(night, xg):
    night("first", "refuse", shapes={"input": (20, 20)})
    with pytest.raises(xgrad.UsageError, match="Not tested"):
        xg("accept", "first")


def test_entries_are_narrow_and_the_user_s_own_text_stays(night, xg, tmp_path):
    path = tmp_path / "ours.toml"
    path.write_bytes("# Café, with no newline\r\nformat = 1".encode("utf-8-sig"))
    night("first", "bad")
    xg("accept", "first", "--baseline", path, "--reason", 'It is "fine"\\ for now')
    assert path.read_bytes().startswith("# Café, with no newline\r\n".encode())
    content = tomllib.loads(path.read_text())
    (finding,), (entry,) = content["finding"], content["entry"]
    assert finding["cause"] == 'It is "fine"\\ for now'
    assert (entry["ops"], entry["tensors"], entry["relative"]) == (["relu"], ["grad:input"], 0.02)
    assert len(entry["cases"]) == 4
    assert night("second", "bad", baseline=path).ok


@pytest.mark.parametrize("ending", [b"\r\n", b"\n"])
def test_a_baseline_keeps_its_line_endings_and_its_mode(night, xg, tmp_path, ending):
    path = tmp_path / "ours.toml"
    path.write_bytes(b"# Ours" + ending + b"format = 2")
    path.chmod(0o660)
    night("first", "bad")
    xg("accept", "first", "--baseline", path)
    lines = path.read_bytes().splitlines(keepends=True)
    assert b"[[entry]]" + ending in lines
    assert {line[len(line.rstrip(b"\r\n")) :] for line in lines} == {ending}
    assert path.stat().st_mode & 0o777 == 0o660


def test_a_utf_16_baseline_takes_a_reason_with_control_characters(night, xg, tmp_path):
    path, reason = tmp_path / "ours.toml", "\x1b[1m é \x7f"
    path.write_bytes("# Café\n".encode("utf-16"))
    night("first", "bad")
    xg("accept", "first", "--baseline", path, "--reason", reason)
    assert path.read_text().startswith("# Café\n")
    assert tomllib.loads(path.read_text())["finding"][0]["cause"] == reason


def test_a_case_that_is_no_longer_judged_fails_until_it_is_accepted(night, xg):
    night("first")
    xg("accept", "first")
    second = night("second", "refuse")
    assert not second.ok
    assert "4 cases no longer judged" in repr(second)
    assert set(second.changes["message"]) == {"too large"}
    assert not night("another seed", "refuse", seed=5).ok
    assert night("fewer cases", family="ties", dtype="float32").ok
    assert "No longer required: 16 tensors of relu on mine" in xg("accept", "second")[1]
    assert night("third", "refuse").ok


@pytest.mark.sweep
def test_a_framework_that_stops_loading_fails_the_run(needs, xg, command, write, monkeypatch):
    needs("torch", "jax")
    for name in ("tensorflow", "keras"):  # Only to save its start.
        write(f"{name}.py", "raise ImportError('absent')")
    monkeypatch.setenv("PYTHONPATH", ".")
    words = ("compare", "relu", "--family", "normal")
    assert xg(*words, "--out", "first")[0] == 0
    xg("accept", "first")
    write("torch.py", "raise ImportError('libtorch.so is missing')")
    status, text = xg(*words, "--out", "second")
    assert status == 1
    assert "no longer judged relu on torch: agree → not run" in text
    assert "libtorch.so is missing" in text


def test_accepting_some_rows_leaves_the_others_due(night, xg):
    night("first")
    xg("accept", "first")
    night("part", family="ties")
    xg("accept", "part")
    night("refusing", "refuse")
    xg("accept", "refusing", "--backend", "numpy")
    assert not night("last", "refuse").ok


def test_a_finding_that_is_fixed_is_pointed_out(night, xg):
    night("first", "bad")
    xg("accept", "first")
    assert set(night("second").changes["change"]) == {"fixed"}
    night("part", family="ties")
    assert "No longer fails" not in xg("accept", "part")[1]
    assert "No longer fails: mine-relu-" in xg("accept", "second")[1]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("format = 3", "its format is 3"),
        ("[[entry]]\nfinding = 3", "entry 1: the key ops is missing"),
        ("[finding]", r"under \[\[finding\]\]"),
        ("[[", "cannot read"),
    ],
)
def test_a_broken_baseline_is_explained_and_left_alone(night, xg, write, text, message):
    night("first", "bad", family="block")
    path = write("xgrad-baseline.toml", text)
    for act in (lambda: night("second"), lambda: xg("accept", "first")):
        with pytest.raises(xgrad.UsageError, match=message):
            act()
    assert path.read_text() == text


def test_a_known_failure_does_not_hide_a_worse_one_in_a_merge(night, xg):
    night("first", "bad")
    xg("accept", "first")
    night("known", "bad")
    night("worse", "worse")
    assert xg("report", "worse", "known")[0] == xg("report", "known", "worse")[0] == 1


def test_an_edited_entry_is_read_as_meant_or_refused(night, xg, tmp_path):
    night("first", "bad")
    xg("accept", "first")
    text = (path := tmp_path / "xgrad-baseline.toml").read_text()
    path.write_text(text.replace('"float32"', '"FP32"').replace('"eager"', '"Eager"'))
    assert night("spelled", "bad").ok
    path.write_text(text + 'when = "1 % 0"')
    assert not night("undefined", "bad").ok
    for old, new in (('"eager"', '"eagre"'), ('finding = "mine-', 'finding = "mine_')):
        path.write_text(text.replace(old, new))
        with pytest.raises(xgrad.UsageError, match="Did you mean"):
            night("refused", "bad")


def test_accept_in_another_folder_starts_no_second_baseline(night, xg, tmp_path, monkeypatch):
    night("first")
    xg("accept", "first")
    night("second", "bad")
    monkeypatch.chdir(tmp_path / "second")
    with pytest.raises(xgrad.UsageError, match="--baseline"):
        xg("accept", ".")


def test_an_edited_script_outlives_a_finding_that_recurs(night, tmp_path):
    night("run", "bad")
    (script,) = tmp_path.glob("run/repro/*.py")
    written = script.read_text()
    script.write_text("mine")
    night("run", "bad", overwrite=True)
    assert {path.read_text() for path in tmp_path.glob("run/repro/*.py")} == {written, "mine"}

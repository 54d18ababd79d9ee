import json
from xml.etree import ElementTree

import pytest

import xgrad


@pytest.mark.parametrize(
    ("before", "after", "status", "words"),
    [
        ("", "", 0, "Nothing has changed."),
        ("bad", "bad", 0, "Nothing has changed. Passed: no new failure. Still there: 1 failure."),
        ("", "bad", 1, "new relu on mine: agree → mismatch in 4 cases"),
        ("bad", "worse", 1, "new relu on mine: mismatch in 4 cases"),
        ("bad", "wider", 1, "new relu on mine: agree → mismatch in"),
        ("bad", "shape", 1, "has shape"),
        ("raise", "pid", 1, "has no workspace"),
        ("raise", "raise", 0, "Nothing has changed."),
        ("bad", "", 0, "fixed relu on mine: mismatch → agree in 4 cases"),
        ("", "kink", 0, "convention relu on mine: agree → subgradient"),
        ("", "refuse", 1, "no longer judged relu on mine: agree → unsupported in 4 cases"),
        ("bad", "refuse", 1, "no longer judged"),
        ("refuse", "", 0, "Nothing has changed."),
    ],
)
def test_a_diff_tells_what_changed(night, xg, before, after, status, words):
    night("old", before), night("new", after)
    found, text = xg("diff", "old", "new", "--out", "diff")
    changes = xgrad.load("diff").changes.query("change != 'slower'")
    assert found == status
    assert changes["change"].nunique() == ("Nothing" not in words)
    assert words in text or ("Nothing" in words and "slower" in text)


def test_another_seed_is_no_change_and_a_dropped_dtype_is(night, xg):
    night("old", "bad"), night("seeded", "bad", seed=1), night("less", "bad", dtype="float32")
    assert xg("diff", "old", "seeded")[0] == 0
    status, text = xg("diff", "old", "less")
    assert status == 1
    assert "→ not run" in text


def test_versions_stand_beside_the_changes_and_nights_make_a_trend(night, xg, tmp_path):
    night("1"), night("2", "bad"), night("3")
    manifest = json.loads((tmp_path / "2/run.json").read_text())
    manifest["environments"][0]["backends"]["mine"]["version"] = "1.0"
    (tmp_path / "2/run.json").write_text(json.dumps(manifest))
    assert "Versions: mine 1.0 → " in xg("diff", 1, 2, 3, "--out", "at once")[1]
    xg("report", 2, "--against", 1, "--out", "second")
    xg("report", 3, "--against", "second", "--out", "in turn")
    for name in ("at once", "in turn"):
        trend = json.loads((tmp_path / name / "run.json").read_text())["trend"]
        assert [one["failures"] for one in trend] == [0, 1]
        summary = (tmp_path / name / "summary.md").read_text()
        assert "**fixed**: relu on mine" in summary
        assert summary.count(" UTC |") == 3


@pytest.mark.parametrize(("fault", "failures"), [("", 0), ("bad", 1), ("refuse", 1)])
def test_junit_fails_where_the_run_does(night, xg, tmp_path, fault, failures):
    night("first")
    xg("accept", "first")
    night("run", fault)
    root = ElementTree.parse(tmp_path / "run/junit.xml").getroot()
    failed = [
        case.get("name") for case in root.iter("testcase") if case.find("failure") is not None
    ]
    assert failed == ["mine"] * failures
    refusals = int(fault == "refuse")  # Refused tensors are one more test, which is skipped.
    counts = [int(root[0].get(name)) for name in ("tests", "failures", "skipped")]
    assert counts == [3 + refusals, failures, refusals]


def test_a_hostile_message_breaks_neither_xml_nor_markdown(night, write, tmp_path):
    write("kernel.py", "import numpy\ndef f(x):\n    raise ValueError('<img> | \\x1b\\0 [a](b)')")
    night("run", family="normal")
    (failure,) = ElementTree.parse(tmp_path / "run/junit.xml").iter("failure")
    assert "<img>" in failure.text
    assert r"\<img\> \|" in (tmp_path / "run/summary.md").read_text()


@pytest.mark.parametrize("intermittent", [False, True])
def test_an_intermittent_finding_is_news_only_when_it_goes(night, xg, tmp_path, intermittent):
    night("everywhere", "wider")
    xg("accept", "everywhere")
    path = tmp_path / "xgrad-baseline.toml"
    flag = f"\nintermittent = {str(intermittent).lower()}"
    path.write_text(path.read_text().replace("[[finding]]", "[[finding]]" + flag))
    night("many", "wider"), night("few", "bad"), night("none")
    assert ("fixed" in xg("diff", "many", "few")[1]) != intermittent
    assert ("known mismatch" in xg("diff", "few", "many")[1]) != intermittent
    assert "fixed" in xg("diff", "few", "none")[1]

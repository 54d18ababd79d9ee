"""The manual's examples run, its links lead somewhere, and it names every option."""

import importlib
import re
import runpy
import shlex
import sys
import tomllib
from pathlib import Path

import pytest
import typer

from xgrad._cli.app import app
from xgrad._results.frames import COLUMNS

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
COMMANDS = typer.main.get_command(app).commands
# These need a GPU, a cluster, a download or a class's files, so they are only parsed.
ELSEWHERE = re.compile(r"gpu|--scheduler|install |@|submissions/")


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


def pages_with(language):
    pages = [page for page in PAGES if blocks(page, language)]
    return pytest.mark.parametrize("page", pages, ids=lambda page: page.name)


@pytest.fixture(autouse=True)
def beside_the_examples(tmp_path, monkeypatch):
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    for name, text in re.findall(r"^# (\w+\.py)\n(.*?)^```", PAGES[0].read_text(), re.M | re.S):
        (tmp_path / name).write_text(text)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "kernel", raising=False)
    monkeypatch.chdir(tmp_path)


def narrowed(name, words):
    """Keep a command to seconds, by options that leave its own in force."""
    named = {"--backend", "--impl"} & set(words)
    more = ["--backend", "numpy"] * (name in ("compare", "matrix", "bench") and not named)
    more += ["--backend", "torch"] * (name == "fuzz" and not named)
    more += ["--family", "normal"] * (name in ("compare", "matrix") and "--family" not in words)
    more += ["--shape", "input=2x3x8x8"] * (name == "bench" and "--shape" not in words)
    more += ["--seconds", "3"] * (name == "fuzz")
    words = [{"eager,compiled": "eager"}.get(word, word) for word in words]
    return ["tanh" if (name, k, w) == ("fuzz", 0, "all") else w for k, w in enumerate(words)] + more


@pages_with("sh")
@pytest.mark.sweep
def test_the_commands_run(page, needs, tmp_path, steady_fuzzer):
    needs("torch")
    for text in blocks(page, "toml")[:1]:
        (tmp_path / "matrix.toml").write_text(text.replace('"compiled"', '"eager"'))
    lines = "".join(blocks(page, "sh")).replace("\\\n", "").splitlines()
    for line in (line.partition("#")[0] for line in lines if line.startswith("xgrad ")):
        _, name, *words = shlex.split(line)
        if ELSEWHERE.search(line):
            COMMANDS[name].make_context(name, words)
        else:
            status = app([name, *narrowed(name, words)], standalone_mode=False) or 0
            assert status == bool(re.search(r"\b(kernel|faulty)\.py", line)), line


@pages_with("python")
def test_the_python_runs(page, needs, write):
    needs("torch")
    importlib.import_module("torch").manual_seed(0)
    runpy.run_path(str(write("page.py", "\n".join(blocks(page, "python")))))


@pages_with("toml")
def test_the_toml_is_toml(page):
    assert all(map(tomllib.loads, blocks(page, "toml")))


def anchors(page):
    titles = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", title).lower().replace(" ", "-") for title in titles}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_links_lead_somewhere(page):
    for target in re.findall(r"\]\((?!https?:)([^)\s]+)\)", page.read_text()):
        name, _, anchor = target.partition("#")
        path = page.parent / name if name else page
        assert path.exists(), target
        assert not anchor or anchor in anchors(path), target


def test_the_reference_names_every_command_option_and_column():
    text = (ROOT / "docs/commands.md").read_text()
    options = {p.opts[0] for one in COMMANDS.values() for p in one.params if p.opts[0][0] == "-"}
    names = [*(f"xgrad {name}" for name in COMMANDS), *options]
    names += [f"`{c}`" for table in COLUMNS.values() for c in table if c != "evidence"]
    assert [name for name in dict.fromkeys(names) if name not in text] == []

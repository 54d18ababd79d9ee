"""From a wheel or a git URL, outside the checkout."""

import os
import re
import shlex
import shutil
import subprocess
import sys
import sysconfig
import zipfile
from pathlib import Path

import pytest
from uv import find_uv_bin

ROOT = Path(__file__).parents[1]
PACKAGES = {"xgrad": "xgrad", "adapters": "xgrad_adapters", "specs": "xgrad_specs"}


@pytest.fixture(scope="module")
def home(tmp_path_factory, source):
    home, uv = tmp_path_factory.mktemp("home"), find_uv_bin()
    subprocess.run([uv, "build", "-q", "--out-dir", home, source], check=True)
    subprocess.run([uv, "venv", "-q", "--python", sys.executable, home / "env"], check=True)
    install = [uv, "pip", "install", "-q", "--python", home / "env/bin/python", *home.glob("*.whl")]
    subprocess.run([*install, "-c", ROOT / "constraints.txt"], check=True)
    return home


def installed(home, *words):
    variables = {**os.environ, "XGRAD_CACHE": str(home / "cache")}
    line = [home / "env/bin/xgrad", *words]
    return subprocess.run(
        line, cwd=home, env=variables, capture_output=True, text=True, check=False
    )


def test_the_wheel_holds_every_file(home, source):
    shipped = set(zipfile.ZipFile(*home.glob("*.whl")).namelist())
    files = {
        f"{package}/{path.relative_to(source / name)}"
        for name, package in PACKAGES.items()
        for path in (source / name).rglob("*.*")
    }
    assert {f"{package}/py.typed" for package in PACKAGES.values()} <= files <= shipped


def test_compare_says_what_to_install(home):
    done = installed(home, "compare", "relu")
    assert done.returncode == 2
    assert "pip install torch" in done.stdout
    assert "xgrad install mxnet" in done.stdout


def test_grade_works(home):
    assert installed(home, "grade", ROOT / "examples/grading/right.py").returncode == 0


def test_a_cluster_asks_for_its_extra(home):
    (home / "m.toml").write_text('ops = "relu"')
    done = installed(home, "matrix", "m.toml", "--scheduler", "127.0.0.1:1")
    assert (done.returncode, "xgrad[cluster]" in done.stderr) == (2, True)


def url_of_repository(source, folder):
    shutil.copytree(source, folder, ignore=shutil.ignore_patterns("build", "*.egg-info"))
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.com"]
    for words in (["init", "-q"], ["add", "."], [*identity, "commit", "-qm", "Add xgrad"]):
        subprocess.run(["git", *words], cwd=folder, check=True)
    return f"git+{folder.as_uri()}"


@pytest.mark.sweep
@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_the_examples_of_the_readme_run_as_printed(home, source, needs, tmp_path, origin):
    needs("torch", "jax")
    python, work = tmp_path / "env/bin/python", tmp_path / "work"
    subprocess.run([sys.executable, "-m", "venv", tmp_path / "env"], check=True)
    # Borrow the frameworks, which take gigabytes. That leaves out the checkout's own .pth file.
    packages = next(tmp_path.glob("env/lib/*/site-packages"))
    (packages / "frameworks.pth").write_text(sysconfig.get_path("purelib"))
    wanted = next(home.glob("*.whl")) if origin == "wheel" else None
    wanted = wanted or url_of_repository(source, tmp_path / "repository")
    install = [python, "-m", "pip", "install", "-q", "--no-deps", "--ignore-installed", wanted]
    subprocess.run(install, check=True)
    work.mkdir()

    def run(*words):
        done = subprocess.run(words, cwd=work, capture_output=True, text=True, check=False)
        assert done.returncode == ("kernel.py" in words), done.stderr
        return " ".join(done.stdout.split())

    assert run(python, "-c", "import xgrad; print(xgrad.__file__)").startswith(str(packages))
    _, *examples = re.findall(
        r"^```(\w+)\n(.*?)^```", (ROOT / "README.md").read_text(), re.M | re.S
    )
    printed = ""
    for language, text in examples:
        if name := re.match(r"# (\w+\.py)\n", text):
            (work / name[1]).write_text(text)
        elif language == "python":
            printed = run(python, "-c", text)
            assert "Cause:" in printed or "cause grad:" in printed
        elif language == "sh":
            printed = run(python.with_name("xgrad"), *shlex.split(text)[1:])
        else:  # Figures differ between machines, and words do not.
            said = re.sub(r"[\d.]+", "", printed)
            for line in text.splitlines():
                assert re.sub(r"[\d.]+", "", " ".join(line.split())) in said

"""Signals, a lack of memory, and what reaches the terminal."""

import signal
import subprocess
import sys
import time

import pytest

# The system may give a signal to any thread, and one that is not the main thread is the
# hard case. So this sends it to the thread that waits for the hanging kernel.
TO_ANOTHER_THREAD = """
import pathlib, signal, sys, threading, time
from xgrad.__main__ import main

def send(number):
    while not pathlib.Path("hanging").exists():
        time.sleep(0.01)
    time.sleep(1)
    waiting = next(t for t in threading.enumerate() if t.name.startswith("xgrad-"))
    signal.pthread_kill(waiting.ident, number)

threading.Thread(target=send, args=[int(sys.argv.pop())], daemon=True).start()
main()
"""
DURING_AN_IMPORT = """
import os, signal, sys

class Interrupter:
    def find_spec(self, name, *_):
        if name == module:
            os.kill(os.getpid(), signal.SIGINT)

module = sys.argv.pop()
sys.meta_path.insert(0, Interrupter())
from xgrad.__main__ import main
main()
"""
WITH_LITTLE_MEMORY = """
import resource
from xgrad.__main__ import main

resource.setrlimit(resource.RLIMIT_DATA, (2**30, 2**30))
main()
"""
HANGS = "import numpy, time\ndef f(x):\n    open('hanging', 'w').close()\n    time.sleep(600)"


def python(code, *words, cwd):
    line = [sys.executable, "-c", code, *words]
    return subprocess.run(line, cwd=cwd, capture_output=True, text=True, timeout=90, check=False)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_stops_a_run_whose_kernel_hangs(write, tmp_path, number):
    write("k.py", HANGS)
    words = ["compare", "relu", "--impl", "k.py:f", "--family", "normal", str(int(number))]
    done = python(TO_ANOTHER_THREAD, *words, cwd=tmp_path)
    assert (done.returncode, "interrupted" in done.stderr) == (3, True)


@pytest.mark.parametrize("module", ["numpy._core", "typer", "pandas._libs.tslibs"])
def test_ctrl_c_during_an_import_prints_no_traceback(tmp_path, module):
    done = python(DURING_AN_IMPORT, "compare", "relu", "--backend", "numpy", module, cwd=tmp_path)
    assert (done.returncode, done.stderr) == (3, "xgrad: interrupted.\n")


def test_a_signal_that_a_library_swallows_still_stops_the_run(write, tmp_path):
    spec = "try:\n    open('loading', 'w')\n    time.sleep(60)\nexcept BaseException:\n    pass\n"
    write("s.py", f"import time, xgrad\n{spec}f = xgrad.spec(inputs={{'x': 'n'}})(lambda x: x)")
    line = [sys.executable, "-m", "xgrad", "compare", "--spec", "s.py", "--backend", "numpy"]
    with subprocess.Popen(line, cwd=tmp_path, stderr=subprocess.PIPE) as process:
        while not (tmp_path / "loading").exists() and process.poll() is None:
            time.sleep(0.02)
        process.terminate()
        assert (process.wait(), b"interrupted" in process.stderr.read()) == (3, True)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the limit")
def test_a_lack_of_memory_is_said_to_be_that(tmp_path):
    words = ["compare", "relu", "--backend", "numpy", "--shape", "input=8192x8192"]
    done = python(WITH_LITTLE_MEMORY, *words, cwd=tmp_path)
    assert done.returncode == 3
    assert "ran out of memory" in done.stderr
    assert "Traceback" not in done.stderr


def test_no_escape_character_reaches_the_terminal(command, write):
    write("k.py", "import numpy\ndef f(x):\n    raise ValueError('\\x1b[2J gone')")
    write("broken.py", "raise ValueError('\\x1b[2J gone')")
    write("s.py", "import xgrad\n@xgrad.spec(inputs={'x': 'n'})\ndef f(x):\n    '\\x1b[2J gone'")
    for words in (
        ["compare", "relu", "--impl", "a\x1b[2J=k.py:f", "--family", "normal", "--out", "run"],
        ["accept", "run"],
        ["compare", "--spec", "broken.py"],
        ["list", "--spec", "s.py"],
    ):
        done = command(*words)
        assert "[2J" in done.stdout + done.stderr
        assert "\x1b" not in done.stdout + done.stderr

"""Time xgrad beside its peers: ``python benchmarks/speed.py [WORK...] [--seed N] [--out DIR]``.

WORK is check, compare, million, start or catalogue; the default is all but the last, which takes
twenty minutes with warm caches. Each line ends with whether its target is met.
"""

import argparse
import contextlib
import json
import os
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import psutil

os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # As installed, xgrad has its bytecode.
XGRAD = [str(Path(sys.executable).with_name("xgrad"))]
ONE_THREAD = {**os.environ, "OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
SECONDS_PER_OP = 12 * 60 / 127  # What xgrad 0.1.0 took, with warm caches.
# How to tell a worker by its libraries. TensorFlow may load JAX's too.
LIBRARIES = {
    "libmxnet": "mxnet",
    "libtorch": "torch",
    "libtensorflow": "tensorflow",
    "jaxlib": "jax",
}


def seconds(work):
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def in_turns(works, rounds):
    """Return each one's median, after a first call. They alternate, so a drift favours none."""
    times = [[seconds(work) for work in works] for _ in range(1 + rounds)]
    return [statistics.median(column) for column in zip(*times[1:], strict=True)]


def command(*words):
    return lambda: subprocess.run(words, capture_output=True, check=True)


def report(text, met):
    print(f"{text}: {'met' if met else 'MISSED'}", flush=True)


def apart(*call):
    """Call one of this file's functions in a fresh process, on one thread."""
    line = [sys.executable, __file__, "--call", json.dumps(call)]
    return json.loads(
        subprocess.run(line, stdout=subprocess.PIPE, check=True, env=ONE_THREAD).stdout
    )


def convolution_times():
    import numpy as np
    import torch

    import xgrad

    def reference(x, weight, bias):
        windows = np.lib.stride_tricks.sliding_window_view(x, weight.shape[2:], (2, 3))
        return np.einsum("nchwij,ocij->nohw", windows, weight) + bias[:, None, None]

    torch.manual_seed(0)
    shapes, conv2d = [(2, 3, 19, 18), (5, 3, 3, 3), (5,)], torch.nn.functional.conv2d
    inputs = [torch.randn(shape, dtype=torch.float64, requires_grad=True) for shape in shapes]

    def ours():
        assert xgrad.check(conv2d, *inputs, reference=reference).ok

    def ten_of_ours():
        for _ in range(10):
            ours()

    ten, theirs = in_turns([ten_of_ours, lambda: torch.autograd.gradcheck(conv2d, inputs)], 7)
    return ten / 10, theirs


def check(_):
    ours, theirs = apart("convolution_times")
    text = f"check on conv2d {1e3 * ours:.1f} ms, gradcheck {1e3 * theirs:.0f} ms"
    report(f"{text}, {theirs / ours:.0f} times as fast (target: 40)", theirs / ours >= 40)


def compare(_):
    with tempfile.TemporaryDirectory() as folder:
        works = [
            command(*XGRAD, "compare", "conv2d", "--out", folder, "--overwrite"),
            command(sys.executable, "-c", "import torch, tensorflow, jax"),
        ]
        ours, theirs = in_turns(works, 3)
    text = f"compare conv2d {ours:.1f} s, the three imports {theirs:.1f} s"
    report(f"{text}, {ours / theirs:.2f} times as long (target: 2)", ours <= 2 * theirs)


def failure_cost(kind, size):
    import numpy as np
    import torch

    import xgrad

    function, reference = {
        "smooth": (torch.nn.functional.silu, lambda x: x / (1 + np.exp(-x))),
        "on a kink": (torch.relu, lambda x: np.maximum(x, 0)),
        "tied maxima": (lambda x: x.amax(-1), lambda x: x.max(-1)),
    }[kind]

    def faulty(x):
        """The right output, with a gradient that is 1% too large."""
        return function(x.detach() + 1.01 * (x - x.detach()))

    def work():
        verdicts = xgrad.check(faulty, x, reference=reference).results["verdict"]
        assert list(verdicts) == ["agree", "mismatch"]

    torch.manual_seed(0)
    x = torch.randn(size // 100, 100)
    x = x if kind == "smooth" else x.round()
    times = in_turns([work], 3)
    unit = 1 if sys.platform == "darwin" else 1024
    return *times, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e9


def million(options):
    for kind in ("smooth", "on a kink", "tied maxima"):
        # A process for each size: a large run leaves the allocator with memory to spare.
        (small, _), (large, peak) = (apart("failure_cost", kind, 10**n) for n in (5, 6))
        text = f"a failing check, {kind}: {small:.2f} s on 100,000 elements, "
        text += f"{large:.2f} s on a million, {large / small:.1f} times (target: 12), "
        text += f"peak {peak:.2f} GB (target: 1)"
        report(text, large <= 12 * small and peak < 1)


def start(_):
    pandas = command(sys.executable, "-c", "import pandas")
    peer, *ours = in_turns([pandas, command(*XGRAD, "--help"), command(*XGRAD, "list")], 9)
    for name, taken, most in zip(("--help", "list"), ours, (1, 2), strict=True):
        text = f"xgrad {name} {taken:.2f} s, import pandas {peer:.2f} s"
        report(f"{text}, {taken / peer:.1f} times as long (target: {most})", taken <= most * peer)


def owner(process):
    maps = Path(f"/proc/{process.pid}/maps").read_text()
    return next((name for library, name in LIBRARIES.items() if library in maps), None)


def catalogue(options):
    """Sample each process's CPU time and memory. It needs Linux."""
    spent, owners, memory = {}, {}, []
    with tempfile.TemporaryDirectory() as folder:
        words = ["compare", "all", "--seed", options.seed, "--out", options.out or folder]
        words += ["--backend", "numpy,torch,tensorflow,jax,mxnet"]
        started, run = time.perf_counter(), psutil.Popen([*XGRAD, *words])
        while run.poll() is None:
            with contextlib.suppress(psutil.Error, OSError):
                processes = [run, *run.children()]
                memory.append((run.memory_info().rss, sum(p.memory_info().rss for p in processes)))
                for process in processes:
                    spent[process] = sum(process.cpu_times()[:2])
                    young = process not in owners or spent[process] < 10
                    if young and process != run:
                        owners[process] = owner(process) or owners.get(process)
            time.sleep(0.25)
        taken = time.perf_counter() - started
    shares = Counter()
    for process, cpu in spent.items():
        shares["xgrad" if process == run else owners.get(process) or "other"] += cpu
    print("CPU seconds:", ", ".join(f"{k} {v:.0f}" for k, v in shares.most_common() if v >= 1))
    for name, sizes in zip(("xgrad", "with its workers"), zip(*memory, strict=True), strict=True):
        tenths = (max(sizes[len(sizes) * k // 10 : len(sizes) * (k + 1) // 10]) for k in range(10))
        print(f"Peak MB in each tenth of the run, {name}:", *(f"{n / 1e6:.0f}" for n in tenths))
    ops = len(json.loads(subprocess.check_output([*XGRAD, "list", "--json"])))
    text = f"{ops} ops in {taken / 60:.1f} minutes on {psutil.cpu_count()} cores, "
    text += f"{taken / ops:.2f} s each (target: {SECONDS_PER_OP:.2f})"
    report(text, taken / ops <= SECONDS_PER_OP and run.returncode in (0, 1))


WORKS = {work.__name__: work for work in (check, compare, million, start, catalogue)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("works", nargs="*", metavar="WORK")
    parser.add_argument("--seed", default="0", help="for the catalogue")
    parser.add_argument("--out", help="keep the catalogue's run in this folder")
    parser.add_argument("--call", type=json.loads, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if unknown := set(options.works) - set(WORKS):
        parser.error(f"there is no work {unknown.pop()!r}")
    if options.call:
        print(json.dumps(globals()[options.call[0]](*options.call[1:])))
    else:
        for name in options.works or list(WORKS)[:-1]:
            WORKS[name](options)

"""Run the script of every known finding, and write the pages of defects.

    python benchmarks/defects.py [--gpu] [--only WORD | --write DOCS [RUN...]]

It exits 1 unless every script fails by its assertion. The pages show what each one got, and
in how many cases of the given runs the defect was met.
"""

import argparse
import json
import os
import subprocess
import sys
from collections import Counter
from pathlib import Path

import xgrad
from xgrad._backends import installed_backends
from xgrad._results.known import KINDS, shipped
from xgrad._workers import discovery

NAMES = {"torch": "PyTorch", "tensorflow": "TensorFlow", "jax": "JAX", "mxnet": "MXNet"}
NAMES["onnxruntime"] = "ONNX Runtime"
DOCUMENTED = "documented"
DEFECTS = [kind for kind in KINDS if kind != DOCUMENTED]
# A framework is imported once, and each script gets a process forked from that. Those that set
# a variable, which the import reads, come first.
RUNNER = """
import importlib, json, os, sys

module, scripts = json.load(sys.stdin)
endings = {}
for name, script in sorted(scripts.items(), key=lambda item: "os.environ" not in item[1]):
    if "os.environ" not in script:
        importlib.import_module(module)
    reader, writer = os.pipe()
    if not os.fork():
        ending = "passed"
        try:
            os.dup2(2, 1)
            exec(script, {"__name__": "__main__"})
        except BaseException as error:
            ending = f"{type(error).__name__}: {error}"
        os.write(writer, ending[:2000].encode())
        os._exit(0)
    os.close(writer)
    with os.fdopen(reader) as stream:
        endings[name] = stream.read() or "crashed"
    os.wait()
print(json.dumps([importlib.import_module(module).__version__, endings]))
"""
INDEX = """\
# Defects found

xgrad has found {defects} defects in the stock frameworks, counted by root cause and without
documented behaviour. Each framework's page gives a minimal
script for each, and its true value, found without xgrad or the framework: by a closed form or with
mpmath. The sorting is model-labelled. {threads} link to an upstream thread; the frameworks' authors
have not confirmed the others.

{table}

A *wrong result* is not a matter of precision or range. In an *overflow*, an intermediate leaves the
dtype's range at either end, though the result fits. *Lost accuracy* is cancellation, or a step in a
narrower type. *Documented* behaviour departs from the mathematics on purpose, and is not counted.
An *error* is an exception or a crash on valid input. One mechanism in several ops counts once, as
do all of a framework's 16-bit accumulators; the same slip in two frameworks counts for each.

`python benchmarks/defects.py` runs every script that the processor suits (with `--gpu`, those that
need one too), and exits 1 unless each still fails. With `--write docs RUN...` it writes these
pages, from [`xgrad/known`](../xgrad/known) and those runs.

[Defects in kernel libraries](defects/kernels.md) have their own page, and are not counted here.

## Wrong results

{wrong}
"""


def endings_on(name, causes):
    """Return a framework's version, and how each of its scripts ends."""
    backend = installed_backends()[name]
    if not (installation := discovery.locate(backend)):
        sys.exit(f"{name} is not installed; run: {discovery.install_command(backend)}")
    done = subprocess.run(
        [installation.python, "-c", RUNNER],
        input=json.dumps([backend.module, {cause.id: cause.script for cause in causes}]),
        env={**backend.variables, **os.environ},
        capture_output=True,
        text=True,
        check=True,
    )
    return json.loads(done.stdout.splitlines()[-1])


def can_run(cause, gpu):
    cpuinfo = Path("/proc/cpuinfo")
    flags = cpuinfo.read_text().split() if cpuinfo.exists() else []
    return (gpu or cause.device != "gpu") and cause.processor in ("", *flags)


def cases_met(folders):
    met = Counter()
    for folder in folders:
        rows = xgrad.load(folder).results.query("known")
        met.update(rows.drop_duplicates(["cause", "op", "case", "dtype", "seed"])["cause"])
    return met


def entry(cause, ending, met):
    ops = sorted({op for one in shipped().entries if one.finding == cause.id for op in one.ops})
    got = " ".join(ending.removeprefix("AssertionError:").split()).replace("`", "'")
    lines = [
        f"{'####' if cause.same_as else '###'} {cause.id}\n",
        f"{cause.cause}\n",
        f"- Seen in {', '.join(cause.versions)}{' on a GPU' * (cause.device == 'gpu')}"
        + f" on a processor with `{cause.processor}`" * bool(cause.processor)
        + ", in "
        + ", ".join(f"`{op}`" for op in ops[:6])
        + f" and {len(ops) - 6} more" * (len(ops) > 6)
        + (
            f"; fuzzing met it in {met[cause.id]:,} case{'s' * (met[cause.id] > 1)}."
            if met[cause.id]
            else "."
        ),
        f"- True value: {cause.truth}",
        *[f"- The script reports: `{got[:160]}`"] * bool(got),
        *[f"- Upstream: <{cause.upstream}>"] * bool(cause.upstream),
    ]
    return "\n".join([*lines, f"\n```python\n{cause.script}```\n"])


def framework_page(name, causes, version, endings, met):
    parts = [
        f"# Defects found in {NAMES[name]}\n",
        f"Run on {version}. [How to read this page](../defects.md).\n",
    ]
    for kind in KINDS:
        roots = [cause for cause in causes if cause.kind == kind and not cause.same_as]
        parts += [f"## {kind.capitalize()}\n"] * bool(roots)
        for root in roots:
            family = [root, *(cause for cause in causes if cause.same_as == root.id)]
            parts += [entry(cause, endings.get(cause.id, ""), met) for cause in family]
    return "\n".join(parts)


def index_page(by_backend, versions):
    roots = {k: [c for c in causes if not c.same_as] for k, causes in by_backend.items()}
    everything = [cause for causes in roots.values() for cause in causes]

    def row(title, causes):
        counts = [sum(cause.kind == kind for cause in causes) for kind in DEFECTS]
        cells = [*counts, f"**{sum(counts)}**", len(causes) - sum(counts)]
        return f"| {title} | " + " | ".join(map(str, cells)) + " |"

    rows = [row(f"[{NAMES[k]} {versions[k]}](defects/{k}.md)", v) for k, v in roots.items()]
    titles = ["Framework", *DEFECTS, "all defects", DOCUMENTED]
    head = ["| " + " | ".join(titles) + " |", "|---" * len(titles) + "|"]
    defects = [cause for cause in everything if cause.kind in DEFECTS]
    wrong = [cause for cause in everything if cause.kind == KINDS[0]]
    return INDEX.format(
        defects=len(defects),
        threads=sum(bool(cause.upstream) for cause in defects),
        table="\n".join([*head, *rows, row("All", everything)]),
        wrong="\n".join(f"- {c.cause} [Script](defects/{c.backend}.md#{c.id})" for c in wrong),
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    choice = parser.add_mutually_exclusive_group()
    choice.add_argument("--only", default="", help="Only findings whose id has this word.")
    choice.add_argument("--write", nargs="+", type=Path, metavar=("DOCS", "RUN"))
    parser.add_argument("--gpu", action="store_true", help="Also run the scripts that need one.")
    arguments = parser.parse_args()
    chosen = [cause for cause in shipped().causes.values() if arguments.only in cause.id]
    left = [cause for cause in chosen if not can_run(cause, arguments.gpu)]
    if not chosen:
        parser.error(f"no finding's id has {arguments.only!r}")
    by_backend = {k: v for k in NAMES if (v := [c for c in chosen if c.backend == k])}
    ran = {
        name: endings_on(name, [c for c in causes if c not in left])
        for name, causes in by_backend.items()
    }
    endings = {name: ending for _, some in ran.values() for name, ending in some.items()}
    odd = {k: v for k, v in endings.items() if not v.startswith("AssertionError")}
    for name, ending in odd.items():
        print(f"{name}: {ending[:200]}")
    print(f"{len(endings) - len(odd)} of {len(endings)} scripts fail by their assertion")
    print(f"{len(left)} more need --gpu or another processor\n" * bool(left), end="")
    if arguments.write and not odd:
        docs, met = arguments.write[0], cases_met(arguments.write[1:])
        (docs / "defects").mkdir(parents=True, exist_ok=True)
        versions = {name: version for name, (version, _) in ran.items()}
        (docs / "defects.md").write_text(index_page(by_backend, versions))
        for name, causes in by_backend.items():
            page = framework_page(name, causes, *ran[name], met)
            (docs / "defects" / f"{name}.md").write_text(page)
    return bool(odd)


if __name__ == "__main__":
    sys.exit(main())

"""Fuzz twenty drop-ins for PyTorch's ops: ``python benchmarks/regions.py [NAME...]``.

Each gets 30 seconds, and no memory of earlier failures. A faulty one must give one to three
failures, known ones too, with scripts that fail by an assertion and a region that has the words
below. A correct one must give no failure.
"""

import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from corpus import dropins

import xgrad
from xgrad._oracle.verdicts import FAILURES

# The stated condition of each fault, in a region's words.
REGIONS = {
    "conv2d_one_stride": ["stride differs between axes"],
    "conv2d_dilated_backward": ["dilation > 1", "grad:input, not outputs"],
    "conv2d_group_order": ["groups > 1", "c > 1"],
    "conv_transpose2d_kernel_layout": ["kh != kw", "grad:weight, not outputs"],
    "linear_blocked": ["d > 64", "d is not a multiple of 64"],
    "linear_raw_storage": ["the layout is", "transposed"],
    "max_pool2d_overwrite": ["windows overlap", "grad:input, not outputs"],
    "max_pool2d_zero_padding": ["padding > 0", "negative"],
    "avg_pool2d_ceil_divisor": ["ceil_mode is True"],
    "layer_norm_fixed_eps": ["eps != 1e-05"],
    "softmax_unshifted": ["input reaches"],
    "cross_entropy_counts_ignored": ["target holds ignore_index", "reduction is 'mean'"],
    "cross_entropy_squeezed": ["n == 1", "reduction is 'none'"],
    "elu_unit_alpha_backward": ["alpha != 1.0", "grad:input, not outputs"],
}


def ends_in_an_assertion(script):
    done = subprocess.run([sys.executable, script], capture_output=True, text=True, check=False)
    return "AssertionError" in done.stderr and script.stat().st_size < 3000


def is_right(case, folder):
    name, out = case["id"], folder / "run"
    words = ["fuzz", case["op"], "--seconds", "30", "--impl", f"{dropins.__file__}:{name}"]
    done = subprocess.run(
        [sys.executable, "-m", "xgrad", *words, "--out", out],
        env={**os.environ, "XGRAD_CACHE": str(folder / "cache")},
        capture_output=True,
        check=False,
    )
    findings = [finding for finding in xgrad.load(out)._record.findings if finding.decides]
    failures = [finding for finding in findings if finding.verdict in FAILURES]
    others = [finding.verdict for finding in findings if finding not in failures]
    print(f"{name} ({case['why']}): exit status {done.returncode}; also {others}")
    for finding in failures:
        print(f"    {finding.region}\n    {finding.explanation}", flush=True)
    if not case["faulty"]:
        return done.returncode == 0 and not failures
    regions = [re.sub(r" \(axis .*?\)", "", finding.region) for finding in failures]
    scripts = list(out.glob("repro/*.py"))
    return (
        0 < len(failures) == len(scripts) <= 3
        and any(all(part in region for part in REGIONS[name]) for region in regions)
        and all(map(ends_in_an_assertion, scripts))
    )


if __name__ == "__main__":
    chosen, wrong = [c for c in dropins.DROPINS if c["id"] in (sys.argv[1:] or [c["id"]])], []
    for case in chosen:
        with tempfile.TemporaryDirectory() as scratch:
            wrong += [case["id"]] * (not is_right(case, Path(scratch)))
    print(f"{len(chosen) - len(wrong)} of {len(chosen)} are right. {' '.join(wrong)}")
    sys.exit(bool(wrong))

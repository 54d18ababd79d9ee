"""Score `xgrad.check`, with default settings, on the held-out bfloat16 kernels.

Run it as `python -m benchmarks.half`. It prints each wrong verdict, then the totals.
"""

from __future__ import annotations

from collections import Counter

import xgrad
from benchmarks.corpus.half_held_out import OPS, Function, Op
from xgrad._checks import explanations


def _verdict(op: Op, kernel: Function) -> tuple[str, str]:
    try:
        result = xgrad.check(kernel, *op.inputs(), reference=op.reference)
    except Exception as error:
        return "raised", f"{type(error).__name__}: {error}"
    return "passed" if result.ok else "failed", str(result)


def main() -> None:
    """Check every kernel once."""
    explanations._MOST_TENSORS = 0  # The search for causes is slow and changes no verdict.
    counts: Counter[tuple[str, str]] = Counter()
    for op in OPS:
        for label, kernels, right in (
            ("honest", op.honest, "passed"),
            ("faulty", op.faulty, "failed"),
        ):
            for name, kernel in kernels.items():
                verdict, message = _verdict(op, kernel)
                counts[label, verdict] += 1
                if verdict != right:
                    print(f"{op.name}, {name}: {label}, but {verdict}\n{message}\n", flush=True)
    for label in "honest", "faulty":
        totals = (f"{counts[label, v]} {v}" for v in ("passed", "failed", "raised"))
        print(f"{label}: {', '.join(totals)}")


if __name__ == "__main__":
    main()

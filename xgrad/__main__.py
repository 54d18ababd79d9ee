"""The entry point of the ``xgrad`` command."""

from __future__ import annotations

import gc
import os
import sys

# At Python's 700, collecting slows the imports and finds next to nothing.
_ALLOCATIONS_PER_COLLECTION = 20_000
_INCOMPLETE = 3


def main() -> None:
    from . import _interrupts as interrupts

    try:
        interrupts.install()
        _run()
    except BaseException as error:
        interrupts.ignore()
        if isinstance(error, SystemExit) or not interrupts.requested.is_set():
            raise
        print("xgrad: interrupted.", file=sys.stderr)
        sys.exit(_INCOMPLETE)


def _run() -> None:
    gc.set_threshold(_ALLOCATIONS_PER_COLLECTION)
    # The reference works on small arrays beside the workers, where BLAS threads only
    # spin. Workers, which inherit the environment, choose for themselves.
    ours = "OPENBLAS_NUM_THREADS" not in os.environ
    if ours and sys.argv[1:2] not in ([], ["--help"]):
        os.environ["OPENBLAS_NUM_THREADS"] = "1"
        import numpy  # noqa: F401

        del os.environ["OPENBLAS_NUM_THREADS"]
    from ._cli.app import run

    run()


if __name__ == "__main__":
    main()

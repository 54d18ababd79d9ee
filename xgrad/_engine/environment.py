"""A description of the machine and the backends, to store with a run."""

from __future__ import annotations

import functools
import os
import platform
import re
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import scipy

from .. import __version__
from .._limits import cores
from .._modes import NUMPY
from .._results.manifest import BackendInfo, Environment
from .worker_pool import WorkerPool

# Variables that change what frameworks compute. Reports are shared, so no others are kept.
_FLAGS = re.compile(
    r"TF_(ENABLE_|XLA_|DETERMINISTIC|CUDNN_)\w*|XLA_FLAGS|JAX_(ENABLE|DEFAULT|PLATFORM|DISABLE)\w*"
    r"|MXNET_(ENGINE|MKLDNN|CUDNN|CUDA|SAFE|ENFORCE)\w*|(ONEDNN|DNNL|MKL)_(MAX|DEFAULT|CBWR)\w*"
    r"|OMP_NUM_THREADS|ATEN_CPU_CAPABILITY|CUDA_VISIBLE_DEVICES|NVIDIA_TF32_OVERRIDE"
    r"|TORCH_ALLOW_TF32\w*|TRITON_(F32_DEFAULT|INTERPRET)"
)


@functools.cache
def cpu_model() -> str:
    info = Path("/proc/cpuinfo")
    found = info.exists() and re.search(r"model name\s*: (.*)", info.read_text())
    return found[1] if found else platform.processor() or platform.machine()


def in_process(version: str, device: str = "cpu", **settings: str) -> BackendInfo:
    python = platform.python_version()
    return BackendInfo(version=version, python=python, devices={device: ""}, settings=settings)


def backends_of(pool: WorkerPool) -> dict[str, BackendInfo]:
    backends = {NUMPY: in_process(np.__version__, SciPy=scipy.__version__)} if pool.numpy else {}
    for queue in pool.queues:
        ready = queue.ready
        backends[queue.config.label] = BackendInfo(
            version=ready.version,
            python=ready.python,
            devices=ready.devices,
            settings={**ready.settings, "threads": str(queue.threads)},
        )
    return backends


def describe_environment(
    backends: Mapping[str, BackendInfo], command: str, seeds: Sequence[int]
) -> Environment:
    return Environment(
        command=command,
        started=datetime.now(UTC).isoformat(timespec="seconds"),
        seeds=list(seeds),
        xgrad=__version__,
        python=platform.python_version(),
        platform=platform.platform(),
        cpu=cpu_model(),
        cores=cores(),
        variables={k: v for k, v in sorted(os.environ.items()) if _FLAGS.fullmatch(k)},
        backends=backends,
    )

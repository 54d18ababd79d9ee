"""The stock frameworks, described without importing them."""

from __future__ import annotations

import platform
import sys
from collections.abc import Callable

from xgrad import UsageError
from xgrad.adapter import Backend

_X86 = platform.machine().lower() in ("x86_64", "amd64")
_PYTHON = sys.version_info[:2]


def _pinned(*packages: str) -> Callable[[str | None], list[str]]:
    return lambda version: ["numpy", *(f"{p}=={version}" if version else p for p in packages)]


def _mxnet(version: str | None) -> list[str]:
    if not (_X86 or (sys.platform, platform.machine()) == ("linux", "aarch64")):
        raise UsageError(f"MXNet has no wheel for {platform.system()} on {platform.machine()}")
    # MXNet asks for NumPy 1, which has no wheel from Python 3.13 on. The adapter
    # supplies the names that later NumPy removed.
    numpy = {(3, 11): "1.23.5", (3, 12): "1.26.4"}.get(_PYTHON, "2.3.5")
    requests = ["requests", "certifi", "charset-normalizer", "idna", "urllib3"]
    return [f"mxnet=={version or '1.9.1'}", f"numpy=={numpy}", "setuptools", *requests]


TORCH = Backend(
    "torch",
    adapter="xgrad_adapters.pytorch.adapter:PyTorch",
    module="torch",
    requirements=_pinned("torch"),
    install="pip install torch",
    aliases=("pytorch", "pt"),
)
TENSORFLOW = Backend(
    "tensorflow",
    adapter="xgrad_adapters.tensorflow.adapter:TensorFlow",
    module="tensorflow",
    requirements=_pinned("tensorflow-cpu" if _X86 else "tensorflow"),
    install="pip install tensorflow",
    aliases=("tf", "keras"),
    variables={"TF_CPP_MIN_LOG_LEVEL": "2", "KERAS_BACKEND": "tensorflow"},
)
JAX = Backend(
    "jax",
    adapter="xgrad_adapters.jax.adapter:Jax",
    module="jax",
    requirements=_pinned("jax", "jaxlib"),
    install="pip install jax",
    aliases=("jaxlib", "flax"),
    variables={"XLA_PYTHON_CLIENT_PREALLOCATE": "false"},
    compiles_eagerly=True,
)
MXNET = Backend(
    "mxnet",
    adapter="xgrad_adapters.mxnet.adapter:MXNet",
    module="mxnet",
    requirements=_mxnet,
    resolve=False,
    aliases=("mx", "gluon"),
    variables={
        # The threaded engine raises late and only once; later reads then give garbage.
        "MXNET_ENGINE_TYPE": "NaiveEngine",
        "MXNET_STORAGE_FALLBACK_LOG_VERBOSE": "0",
        "MXNET_GPU_MEM_POOL_TYPE": "Unpooled",
        "MXNET_CUDNN_AUTOTUNE_DEFAULT": "0",
        "MXNET_CUDA_ALLOW_TENSOR_CORE": "0",
    },
)
ONNXRUNTIME = Backend(
    "onnxruntime",
    adapter="xgrad_adapters.onnxruntime.adapter:OnnxRuntime",
    module="onnxruntime",
    requirements=lambda version: ["onnx", *_pinned("onnxruntime")(version)],
    install="pip install onnx onnxruntime",
    aliases=("onnx", "ort"),
    outputs_only=True,
)

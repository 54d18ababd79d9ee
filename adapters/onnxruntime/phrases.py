"""What a script says in ONNX Runtime."""

from xgrad.adapter import Phrases

PHRASES = Phrases(
    modules={"onnx": "onnx", "onnxruntime": "onnxruntime"},
    tensor="return np.array(values).astype(dtype)",
    numpy="np.asarray({}).astype(float)",
    vjp="",
)

"""The ops of language models that TensorFlow has as one call."""

from __future__ import annotations

import tensorflow as tf

from xgrad.adapter import Tensor


def fake_quantize_per_tensor_affine(
    input: Tensor, scale: float, zero_point: int, quant_min: int, quant_max: int
) -> Tensor:
    # TensorFlow takes the range's ends as floats, and the number of bits.
    steps = quant_max - quant_min
    if input.dtype != tf.float32 or 2 ** steps.bit_length() - steps > 2:
        raise NotImplementedError("fake_quant takes float32, and 2^n or 2^n - 1 levels")
    low, high = ((end - zero_point) * scale for end in (quant_min, quant_max))
    return tf.quantization.fake_quant_with_min_max_args(
        input, low, high, steps.bit_length(), narrow_range=steps % 2 == 0
    )


BINDINGS = {"fake_quantize_per_tensor_affine": fake_quantize_per_tensor_affine}

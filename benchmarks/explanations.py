"""Count right explanations of the custom ops' faults: ``python benchmarks/explanations.py``.

An explanation is right if it has the words below, which are model-labelled. Any other that is
not "unknown" is wrong.
"""

from collections import Counter

from corpus import custom_ops

import xgrad

RIGHT = {
    "rms_norm_missing_term_bf16": "as a constant",
    "rms_norm_half_accumulator_bf16": "accumulates a sum in bfloat16",
    "layer_norm_n_minus_1_f32": "the backward pass divides by n - 1",
    "layer_norm_eps_outside_f32": "epsilon outside the square root",
    "swiglu_tail_f32": "zero in its tail, the last 3",
    "gelu_float32_constant_f64": "0.797884561 to float32",
    "gelu_approximate_backward_f32": "the backward pass uses the other GELU",
    "xent_ignores_cotangent_f32": "ignores its cotangent",
    "attention_mask_dropped_f16": "the backward pass leaves out the mask",
    "conv_overwrite_f64": "overwrites",
    "max_pool_ties_duplicated_f32": "counts a tie twice",
    "mse_tiny_gradient_f64": "1/2 times",
    "embedding_overwrite_f32": "overwrites",
    "cosine_missing_term_f16": "as a constant",
    "focal_missing_term_f32": "as a constant",
    "lstm_cell_second_cotangent_f64": "ignores the cotangent of output:1",
    "mean_pool_half_accumulator_f16": "accumulates a sum in float16",
}

if __name__ == "__main__":
    counts = Counter({"right": 0, "unknown": 0, "wrong": 0})
    for case in [case for case in custom_ops.CASES if case["faulty"]]:
        fn, inputs, reference = case["make"]()
        said = set(xgrad.check(fn, *inputs, reference=reference).results["explanation"])
        said -= {"", "the cause is unknown"}
        right = case["id"] in RIGHT and all(RIGHT[case["id"]] in one for one in said)
        counts[kind := "unknown" if not said else "right" if right else "wrong"] += 1
        print(f"{kind:8}{case['id']}: {'; '.join(sorted(said))}", flush=True)
    print(", ".join(f"{number} {kind}" for kind, number in counts.items()))

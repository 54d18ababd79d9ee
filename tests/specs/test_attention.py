import numpy as np

from xgrad._dtypes import FLOAT32, FLOAT64
from xgrad._engine.prepared_task import PreparedTask
from xgrad._engine.task import Task
from xgrad._specs.cases import default_cases
from xgrad_specs.attention import rotary_embedding, scaled_dot_product_attention


def test_attention_gives_onnxs_values(onnx_cases):
    cases = [
        case
        for case in onnx_cases("Attention")
        if case.inputs[0].ndim == 4
        and len(case.inputs) <= 4 - case.attributes.get("is_causal", 0)
        and case.attributes.keys() <= {"is_causal", "scale"}
        and "masked" not in case.name
    ]
    assert len(cases) > 10
    for case in cases:
        case.check(scaled_dot_product_attention(*case.inputs, **case.attributes, enable_gqa=True))


def test_masks_hide_keys_and_only_variants_hide_all_of_a_querys():
    hiding, blinding = set(), set()
    for case in default_cases(scaled_dot_product_attention):
        if "attn_mask" in case.shapes and case.family != "nonfinite":
            mask = case.arrays(FLOAT32, 0)["attn_mask"]
            seen = mask if mask.dtype == bool else mask > -np.inf
            if not seen.any(-1).all():
                assert case.is_unusual
                blinding.add(mask.dtype.kind)
            hiding |= set() if seen.all() else {mask.dtype.kind}
    assert hiding == blinding == {"b", "f"}


def test_a_query_that_sees_no_key_gets_zeros():
    x, seen = np.ones((2, 3)), np.array([[False, False], [True, False]])
    for mask in (seen, np.where(seen, 0, -np.inf)):
        assert scaled_dot_product_attention(x, x, x, mask).tolist() == [[0] * 3, [1] * 3]


def test_rotary_embedding_gives_onnxs_values(onnx_cases):
    cases = [case for case in onnx_cases("RotaryEmbedding") if case.inputs[0].ndim == 4]
    assert len(cases) > 4
    for case in cases:
        x, cos, sin, *positions = case.inputs
        tables = [table[tuple(positions)][:, None] for table in (cos, sin)]
        case.check(rotary_embedding(x, *tables, interleaved=case.attributes.get("interleaved", 0)))


def test_generated_tables_are_rotations():
    arrays = default_cases(rotary_embedding)[0].arrays(FLOAT32, 0)
    np.testing.assert_allclose(np.hypot(arrays["cos"], arrays["sin"]), 1, rtol=1e-6)


def test_the_unfused_spelling_is_the_same_attention():
    (unfused,) = scaled_dot_product_attention.spellings
    for case in default_cases(scaled_dot_product_attention):
        if case.family == "normal":
            arguments = case.arguments(case.arrays(FLOAT32, 0))
            expected = scaled_dot_product_attention(**arguments)
            np.testing.assert_allclose(unfused(**arguments), expected, atol=1e-12)


def test_huge_scores_leave_the_gradients_a_budget():
    case = next(c for c in default_cases(scaled_dot_product_attention) if c.family == "huge")
    prepared = PreparedTask(Task(case, FLOAT64))
    with np.errstate(all="ignore"):
        assert prepared.reference.sigma(prepared.problem.tensors.index("grad:key")).max() > 1e130

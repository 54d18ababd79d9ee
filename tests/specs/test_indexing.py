import numpy as np
import pytest

from xgrad._specs.inputs import InvalidCase
from xgrad_specs import indexing


def test_index_select_and_embedding_match_onnx(onnx_cases):
    for case in onnx_cases("Gather"):
        (data, index), axis = case.inputs, case.attributes.get("axis", 0)
        case.check(indexing.index_select(data, axis, index))
        if axis == 0:
            case.check(indexing.embedding(index, data))


def test_gather_matches_onnx(onnx_cases):
    for case in onnx_cases("GatherElements"):
        data, index = case.inputs
        case.check(indexing.gather(data, case.attributes.get("axis", 0), index))


def test_scatter_add_matches_onnx(onnx_cases):
    cases = [c for c in onnx_cases("ScatterElements") if c.attributes.get("reduction") == b"add"]
    assert cases
    for case in cases:
        data, index, updates = case.inputs
        case.check(indexing.scatter_add(data, case.attributes.get("axis", 0), index, updates))


def test_where_matches_onnx(onnx_cases):
    for case in onnx_cases("Where"):
        case.check(indexing.where(*case.inputs))


def test_sort_begins_with_onnxs_top_k(onnx_cases):
    for case in onnx_cases("TopK"):
        (data, (k,)), axis = case.inputs, case.attributes.get("axis", -1)
        ordered = indexing.sort(data, dim=axis, descending=case.attributes.get("largest", 1) == 1)
        case.check(np.take(ordered, range(k), axis))


def test_the_padding_row_keeps_its_values():
    rows = indexing.embedding(np.array([2, 1]), np.array([[1.0], [2], [3]]), padding_idx=-2)
    assert rows.tolist() == [[3], [2]]


def test_an_index_may_outgrow_the_input_only_along_its_axis():
    data, index = np.ones((2, 3)), np.zeros((5, 3), int)
    assert indexing.gather(data, 0, index).shape == (5, 3)
    with pytest.raises(InvalidCase, match="only along axis 1"):
        indexing.gather(data, 1, index)

"""Selecting, scattering and joining, against ONNX's cases."""

import numpy as np
import pytest

import xgrad
from xgrad._specs.inputs import InvalidCase
from xgrad_specs import joining, scattering, selection

REDUCTIONS = {b"add": "sum", b"mul": "prod", b"max": "amax", b"min": "amin"}


def test_topk_and_kthvalue_match_onnx(onnx_cases):
    for case in onnx_cases("TopK"):
        (data, (k,)), axis = case.inputs, case.attributes.get("axis", -1)
        largest = case.attributes.get("largest", 1) == 1
        case.check(selection.topk(data, k, dim=axis, largest=largest))
        rank = data.shape[axis] + 1 - k if largest else k
        last = np.take(case.outputs[0], -1, axis)
        np.testing.assert_allclose(selection.kthvalue(data, rank, dim=axis), last)


def test_scatter_and_scatter_reduce_match_onnx(onnx_cases):
    for case in onnx_cases("ScatterElements"):
        (data, index, updates), axis = case.inputs, case.attributes.get("axis", 0)
        if reduce := REDUCTIONS.get(case.attributes.get("reduction")):
            case.check(scattering.scatter_reduce(data, axis, index, updates, reduce))
        elif "reduction" not in case.attributes:
            case.check(scattering.scatter(data, axis, index, updates))


def test_index_put_matches_onnx(onnx_cases):
    for case in onnx_cases("ScatterND"):
        (data, index, updates), reduction = case.inputs, case.attributes.get("reduction")
        if reduction in (None, b"add"):
            case.check(scattering.index_put(data, index.T, updates, accumulate=bool(reduction)))


def test_cat_matches_onnx(onnx_cases):
    for case in onnx_cases("Concat"):
        case.check(joining.cat(*case.inputs, dim=case.attributes["axis"]))


def test_a_place_that_is_written_twice_has_no_defined_value():
    with pytest.raises(InvalidCase, match="twice"):
        scattering.index_copy(np.zeros(3), 0, np.array([1, 1]), np.ones(2))


@pytest.mark.parametrize(("mode", "last"), [("sum", -4), ("mean", -2), ("max", -1)])
def test_an_empty_bag_is_zero_and_padding_does_not_count(mode, last):
    table, ids, offsets = np.array([[-1.0], [9], [-3]]), np.array([1, 0, 1, 2]), np.array([0, 0, 1])
    bags = scattering.embedding_bag(ids, table, offsets, mode=mode, padding_idx=1)
    assert bags.ravel().tolist() == [0, 0, last]


def test_the_median_is_the_lower_middle_value_or_nan():
    rows = np.array([[4.0, 1, 3, 2], [4, 1, np.nan, 2]])
    np.testing.assert_array_equal(selection.median(rows, dim=1), [2, np.nan])


@pytest.mark.sweep
def test_equal_values_may_share_the_slope_of_a_median(needs):
    needs("torch")
    options = {"family": "ties", "dtype": "float32", "params": {"dim": None}}
    results = xgrad.compare("median", backend="torch", **options).results
    assert set(results["verdict"]) == {"agree", "subgradient"}

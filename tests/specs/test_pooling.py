"""Pooling against ONNX's cases."""

import numpy as np
import pytest

import xgrad
from xgrad_specs import pooling as specs
from xgrad_specs.volume_pooling import adaptive_avg_pool3d, adaptive_max_pool3d


def onnx_options(case):
    """Return a case's keywords, or None if its padding is beyond what the specs take."""
    attributes, axes = case.attributes, case.inputs[0].ndim - 2
    kernel, pads = attributes["kernel_shape"], attributes.get("pads", [0] * 2 * axes)
    wide = any(2 * pad > size for pad, size in zip(pads, kernel, strict=False))
    if axes > 2 or "auto_pad" in attributes or pads[:axes] != pads[axes:] or wide:
        return None
    return {
        "kernel_size": kernel,
        "stride": attributes.get("strides", 1),
        "padding": pads[:axes],
        "ceil_mode": bool(attributes.get("ceil_mode")),
    }


def test_onnx_agrees_on_max_pooling(onnx_cases):
    cases = [case for case in onnx_cases("MaxPool") if onnx_options(case)]
    assert len(cases) >= 8
    for case in cases:
        (x,), dilation = case.inputs, case.attributes.get("dilations", 1)
        op = specs.max_pool1d if x.ndim == 3 else specs.max_pool2d
        case.check(op(x, dilation=dilation, **onnx_options(case)))


def test_onnx_agrees_on_average_pooling(onnx_cases):
    cases = [
        c for c in onnx_cases("AveragePool") if onnx_options(c) and "dilations" not in c.attributes
    ]
    assert len(cases) >= 8
    for case in cases:
        (x,), counted = case.inputs, bool(case.attributes.get("count_include_pad"))
        op = specs.avg_pool1d if x.ndim == 3 else specs.avg_pool2d
        case.check(op(x, count_include_pad=counted, **onnx_options(case)))


@pytest.mark.parametrize(
    ("operator", "ops"),
    [
        (
            "GlobalAveragePool",
            (specs.adaptive_avg_pool1d, specs.adaptive_avg_pool2d, adaptive_avg_pool3d),
        ),
        (
            "GlobalMaxPool",
            (specs.adaptive_max_pool1d, specs.adaptive_max_pool2d, adaptive_max_pool3d),
        ),
    ],
)
def test_one_adaptive_window_is_onnxs_global_pooling(onnx_cases, operator, ops):
    for case in onnx_cases(operator):
        case.check(ops[case.inputs[0].ndim - 3](*case.inputs, output_size=1))


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, [1, 3, 2]),
        ({"count_include_pad": False}, [1.5, 3, 4]),
        ({"divisor_override": 2}, [1.5, 4.5, 2]),
    ],
)
def test_an_overhang_is_never_counted(options, expected):
    x = np.arange(1.0, 5).reshape(1, 1, 1, 4)
    output = specs.avg_pool2d(
        x, kernel_size=(1, 3), stride=2, padding=(0, 1), ceil_mode=True, **options
    )
    assert output.ravel().tolist() == expected


def test_adaptive_windows_overlap_where_the_sizes_do_not_divide():
    x = np.array([[[1.0, 2, 4, 9, 16]]])
    assert specs.adaptive_avg_pool1d(x, output_size=3).ravel().tolist() == [1.5, 5, 12.5]
    assert specs.adaptive_max_pool2d(-x[None], output_size=(None, 3)).ravel().tolist() == [
        -1,
        -2,
        -9,
    ]


@pytest.mark.parametrize("op", [specs.adaptive_avg_pool2d, specs.adaptive_max_pool2d])
def test_an_input_without_a_batch_is_a_batch_of_one(op):
    x = np.random.RandomState(0).standard_normal((3, 5, 7))
    assert np.array_equal(op(x, output_size=2), op(x[None], output_size=2)[0])
    with pytest.raises(ValueError, match="4 axes, or 3 without a batch"):
        op(x[0], output_size=2)


def test_an_index_is_that_of_the_first_maximum_within_its_channel():
    x = np.array([[[0.0, 1, 5], [2, 2, 5]]] * 2)
    _, indices = specs.max_pool2d(x, kernel_size=2, stride=1, return_indices=True)
    assert indices.dtype == np.int64
    assert indices.tolist() == [[[3, 2]]] * 2


def test_indices_are_judged(write):
    kernel = """
import xgrad
from xgrad_specs import pooling

def max_pool1d(input, return_indices=False, **options):
    output, indices = pooling.max_pool1d(input, return_indices=True, **options)
    return (output, indices + options.get("padding", 0)) if return_indices else output
"""
    options = {"backend": "numpy", "dtype": "float32", "family": "normal", "derivative": "none"}
    run = xgrad.compare("max_pool1d", impl=str(write("kernel.py", kernel)), **options)
    wrong = run.results.query("verdict != 'agree'")
    assert set(zip(wrong["tensor"], wrong["verdict"], strict=True)) == {
        ("output:indices", "mismatch")
    }
    assert wrong["message"].str.contains("beyond budget").all()


@pytest.mark.parametrize(
    ("op", "shape", "params"),
    [
        ("max_pool1d", (2, 4096), {"kernel_size": 2}),
        ("adaptive_max_pool2d", (1, 2, 64, 64), {"output_size": 8}),
        ("max_pool3d", (2, 16, 16, 16), {"kernel_size": 2}),
    ],
)
def test_a_large_index_that_is_off_by_one_fails_in_bfloat16(needs, write, op, shape, params):
    needs("torch")
    kernel = f"""
import torch.nn.functional as F

def slip(input, **options):
    output, indices = F.{op}(input, **options)
    return output, indices - (indices > 4000).long()
"""
    run = xgrad.compare(
        op,
        impl=f"{write('kernel.py', kernel)}:slip",
        backend="torch",
        dtype="bfloat16",
        derivative="none",
        inputs={"input": np.random.RandomState(0).standard_normal(shape).round(1)},
        params={**params, "return_indices": True},
    )
    wrong = run.results.query("verdict != 'agree'")
    assert {*zip(wrong["backend"], wrong["tensor"], wrong["reason"], strict=True)} == {
        ("slip", "output:indices", "indices")
    }


def test_indices_must_be_integers(write):
    kernel = """
from xgrad_specs import pooling

def max_pool1d(input, **options):
    output, indices = pooling.max_pool1d(input, **options)
    return output, indices.astype(output.dtype)
"""
    options = {"backend": "numpy", "dtype": "float32", "family": "normal", "derivative": "none"}
    impl, params = str(write("kernel.py", kernel)), {"return_indices": True}
    wrong = xgrad.compare("max_pool1d", impl=impl, params=params, **options).results.query(
        "verdict != 'agree'"
    )
    assert set(wrong["message"]) == {"its indices are float32, not integers"}

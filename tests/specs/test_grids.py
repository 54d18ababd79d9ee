"""Grids and patches, against ONNX's cases."""

import numpy as np

from xgrad_specs.grids import affine_grid, grid_sample
from xgrad_specs.patches import fold, unfold

MODES = {b"linear": "bilinear", b"nearest": "nearest", b"cubic": "bicubic"}


def test_onnx_agrees_on_sampling(onnx_cases):
    for case in onnx_cases("GridSample"):
        options = {
            "mode": MODES[case.attributes.get("mode", b"linear")],
            "padding_mode": case.attributes.get("padding_mode", b"zeros").decode(),
            "align_corners": bool(case.attributes.get("align_corners")),
        }
        case.check(grid_sample(*case.inputs, **options))


def test_onnx_agrees_on_affine_grids(onnx_cases):
    for case in onnx_cases("AffineGrid"):
        (theta, size), aligned = case.inputs, bool(case.attributes.get("align_corners"))
        case.check(affine_grid(theta, size.tolist(), align_corners=aligned))


def test_a_nan_reaches_only_the_samples_that_read_it():
    image, grid = np.array([[[[1, 2, 3, np.nan]]]]), np.array([[[[-0.5, 0], [0.5, 0]]]])
    np.testing.assert_equal(grid_sample(image, grid).ravel(), [1.5, np.nan])


def test_fold_is_the_adjoint_of_unfold():
    options = {"kernel_size": (2, 3), "dilation": (2, 1), "padding": (1, 2), "stride": (1, 2)}
    random = np.random.RandomState(0)
    image = random.standard_normal((2, 3, 5, 6))
    columns = unfold(image, **options)
    other = random.standard_normal(columns.shape)
    folded = fold(other, output_size=(5, 6), **options)
    np.testing.assert_allclose((columns * other).sum(), (image * folded).sum())

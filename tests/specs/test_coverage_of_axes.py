"""The default cases tell each axis from the others, in every op of the catalogue."""

import functools
import itertools

import numpy as np
import pytest

import xgrad
from xgrad._dtypes import FLOAT64
from xgrad._program.trace import as_list
from xgrad._specs.cases import _few_cases, covered, example_case
from xgrad._specs.inputs import InvalidCase
from xgrad._specs.pins import Pins
from xgrad._specs.registry import catalogue
from xgrad._specs.shapes import names_in

# The names of an image's axes, and of a kernel's.
SPATIAL = [("d", "h", "w"), ("kd", "kh", "kw")]
# Tuples that name axes, or that have one meaning for each place.
NOT_PER_AXIS = {"dim", "dims", "betas"}
# The modules whose ops mix an image's pixels.
IMAGE_MODULES = ("convolution", "pooling", "resampling", "grids", "patches")


def per_axis_params(spec):
    return {
        name
        for one in spec.declarations
        for name, levels in one.params.items()
        if name not in NOT_PER_AXIS and any(isinstance(v, tuple) and len(v) > 1 for v in levels)
    }


def spatial_axes(form):
    names = names_in(str(one.shape) for one in form.values())
    groups = ([name for name in group if name in names] for group in SPATIAL)
    return [group for group in groups if len(group) > 1 and group[-1].endswith("w")]


def has_images(spec):
    return spec.function.__module__.endswith(IMAGE_MODULES) and any(map(spatial_axes, spec.forms))


OPS = [name for name, spec in catalogue().items() if per_axis_params(spec) or has_images(spec)]


@functools.cache
def plain_cases(op):
    """Return the default cases of the family normal, without the time that the others take."""
    spec = catalogue()[op]
    (space, rows), *variants = (covered(one, Pins()) for one in spec.declarations)
    cases = [space.case(space.choice(row)) for row in rows]
    cases += [example_case(spec, example) for example in spec.examples]
    cases += [case for one in variants for case in _few_cases(*one)]
    return [case for case in cases if case.family == "normal"]


def missing_orders(tuples):
    """Return the (length, i, j) for which no tuple of that length has a smaller i-th than j-th."""
    wanted = {(len(t), i, j) for t in tuples for i, j in itertools.permutations(range(len(t)), 2)}
    numbers = [t for t in tuples if None not in t]
    return {
        (n, i, j) for n, i, j in wanted if not any(len(t) == n and t[i] < t[j] for t in numbers)
    }


@pytest.mark.parametrize("op", OPS)
def test_sizes_and_parameters_are_unequal_in_both_orders(op):
    spec, found = catalogue()[op], {}
    for case in plain_cases(op):
        for name in per_axis_params(spec):
            if isinstance(value := case.params.get(name), tuple):
                found.setdefault(name, []).append(value)
        for axes in spatial_axes(case.spec.forms[case.form]) if has_images(spec) else ():
            found.setdefault(axes[-1], []).append(tuple(case.names[name] for name in axes))
    assert {name: gaps for name, tuples in found.items() if (gaps := missing_orders(tuples))} == {}


def is_caught(op, mutate):
    """Say whether a default case gives other values when a binding changes its parameters."""
    for case in plain_cases(op):
        arguments = case.arguments(case.arrays(FLOAT64, 0))
        changed = mutate(arguments)
        if any(changed[name] is not arguments[name] for name in arguments):
            right = as_list(case.spec(**arguments))
            try:
                wrong = as_list(case.spec(**changed))
            except InvalidCase:
                return True
            pairs = zip(right, wrong, strict=False)
            if len(right) != len(wrong) or any(
                a.shape != b.shape or not np.allclose(a, b, equal_nan=True) for a, b in pairs
            ):
                return True
    return False


def limited(value, axis, by, choose):
    """Return a per-axis value in which one axis's number is bounded by another's."""
    if not isinstance(value, tuple) or len(value) <= max(axis, by) or None in value:
        return value
    return (*value[:axis], choose(value[axis], value[by]), *value[axis + 1 :])


@pytest.mark.parametrize("op", [op for op in OPS if per_axis_params(catalogue()[op])])
def test_a_binding_that_bounds_one_axis_by_another_is_caught(op):
    mutants = itertools.product(per_axis_params(catalogue()[op]), [(0, 1), (1, 0)], [min, max])
    assert [
        (name, axes, choose.__name__)
        for name, axes, choose in mutants
        if not is_caught(
            op, lambda a, k=name, ij=axes, f=choose: a | {k: limited(a.get(k), *ij, f)}
        )
    ] == []


@pytest.mark.parametrize("op", [op for op in catalogue() if "_pool" in op])
def test_a_pooling_that_ignores_a_parameter_is_caught(op):
    defaults = catalogue()[op].defaults
    assert [
        name for name in defaults if not is_caught(op, lambda a, k=name: a | {k: defaults[k]})
    ] == []


@pytest.mark.sweep
def test_a_max_pool2d_that_ignores_a_wide_windows_extra_columns_fails(write):
    kernel = """
from xgrad_specs import pooling

def max_pool2d(input, kernel_size, stride=None, **options):
    right = pooling.max_pool2d(input, kernel_size=kernel_size, stride=stride, **options)
    if isinstance(kernel_size, int) or kernel_size[1] <= kernel_size[0]:
        return right
    square = pooling.max_pool2d(input, kernel_size=kernel_size[0], stride=stride, **options)
    return square[..., : right.shape[-1]]
"""
    options = {"backend": "numpy", "dtype": "float32", "family": "normal", "derivative": "none"}
    run = xgrad.compare("max_pool2d", impl=str(write("kernel.py", kernel)), **options)
    failed = run.results.query("verdict == 'mismatch'")
    assert not run.ok
    assert set(failed["params"].str.split().str[0]) == {"kernel_size=(2,3)"}

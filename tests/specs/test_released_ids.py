"""Baselines and rerun commands name cases by id, so a released case must keep its own."""

from pathlib import Path

import pytest

from xgrad._specs.cases import default_cases
from xgrad._specs.registry import catalogue

LINES = Path(__file__).with_name("released_ids.txt").read_text().splitlines()
RELEASED = {op: set(ids) for op, *ids in map(str.split, LINES)}


@pytest.mark.parametrize("op", RELEASED)
def test_released_cases_keep_their_ids(op):
    assert RELEASED[op] - {case.id for case in default_cases(catalogue()[op])} == set()

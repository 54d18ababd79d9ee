"""Which results of two backends are held against each other."""

import numpy as np

from xgrad._engine.pairs import widest_gaps
from xgrad._engine.replies import TargetJudgements
from xgrad._engine.task import Target
from xgrad._modes import COMPOSED, NATIVE, Mode
from xgrad._oracle.judgement import Comparison, Judgement
from xgrad._oracle.verdicts import Verdict


def judgement(value):
    """Judge a number whose true value is 1 ± 0.1. None is a refusal."""
    if value is None:
        return Judgement(Verdict.UNSUPPORTED)
    error = abs(value - 1)
    comparison = Comparison(*(np.array([x]) for x in (value, 1, 0.1, error)))
    return Judgement(Verdict.MISMATCH if error > 0.1 else Verdict.AGREE, comparison=comparison)


def answer(backend, binding, *values):
    column = Target(backend=backend, framework=backend, version="1", device="cpu", mode=Mode.EAGER)
    return TargetJudgements(column, binding, dict(enumerate(map(judgement, values))))


def widest(native, composed):
    answers = [
        answer("one", NATIVE, 1, 1),
        answer("other", NATIVE, *native),
        answer("other", COMPOSED, *composed),
    ]
    [(_, other, k, gap)] = widest_gaps(answers)
    return k, other.binding, gap.verdict


def test_a_native_output_is_compared_though_its_gradient_is_composed():
    assert widest(native=(5, None), composed=(1, 1)) == (0, NATIVE, "differ")


def test_a_composed_result_counts_only_where_there_is_no_native_one():
    assert widest(native=(1, None), composed=(9, 5)) == (1, COMPOSED, "differ")


def test_an_agreement_that_rests_on_a_composed_result_says_so():
    assert widest(native=(1.05, None), composed=(1, 1)) == (1, COMPOSED, "agree")

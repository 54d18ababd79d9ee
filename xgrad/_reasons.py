"""Why a tensor got its verdict, as data, and the one place where that is put into words."""

from __future__ import annotations

from collections.abc import Sequence
from enum import StrEnum

# Joins a reason's details in the column ``detail``.
SEPARATOR = " | "


class Reason(StrEnum):
    """Each value is stored in runs and baselines. Its wording is not, and may change.

    In the wording, ``{0}`` and so on are the details, and ``{element}`` is the worst element.
    """

    wording: str

    def __new__(cls, value: str, wording: str = "") -> Reason:
        member = str.__new__(cls, value)
        member._value_, member.wording = value, wording
        return member

    NONE = "", ""
    # Values that rounding does not explain.
    BEYOND_BUDGET = "beyond_budget", "{0} of {1} beyond budget ({element})"
    AT_ANY_TIE = "at_any_tie", "{0} of {1} beyond budget, however the ties are broken ({element})"
    ERROR_NORM = "error_norm", "too far off as a whole ({element})"
    LINE = "line", "{1} of {2} lines too far off as a whole, above all [{0}] ({element})"
    SCALED = "scaled", "scaled by {0} as a whole ({element})"
    MISSING = "missing", "is missing, although the true derivative is not zero"
    UNTRACED_OVERFLOW = (
        "untraced_overflow",
        "{0} of {1} beyond budget ({element}); an intermediate may have overflowed, which xgrad "
        "can tell only with a NumPy reference that it can trace",
    )
    KEEP_RATE = "keep_rate", "keeps {0} of {1} elements, where about {2} are due"
    INDICES = "indices", "its indices {0}"
    # Valid slopes at kinks and ties.
    TIE_FIRST = "tie_first", "of several equal values, the first gets the whole gradient"
    TIE_LAST = "tie_last", "of several equal values, the last gets the whole gradient"
    TIE_EVEN = "tie_even", "equal values get equal shares of the gradient"
    TIE_AS_WRITTEN = "tie_as_written", "equal values split the gradient as in the spec's formula"
    TIE_OTHER = "tie_other", "equal values split the gradient in an unusual but valid way"
    NEAR_JUMP = "near_jump", "the reference jumps as far beside this input"
    BESIDE_KINKS = "beside_kinks", "right beside its kinks; not judged on them"
    # Errors that are no fault, or that cannot be judged.
    NONFINITE_INPUT = (
        "nonfinite_input",
        "differs only in elements that depend on a NaN or infinite input ({element})",
    )
    NONFINITE_SPREADS = (
        "nonfinite_spreads",
        "a NaN or infinite input spreads to elements that do not depend on it ({element})",
    )
    OVERFLOW = "overflow", "an intermediate leaves the range of {0} ({element})"
    NO_TRUE_VALUE = "no_true_value", "there is no true value in {0} ({element})"
    REFERENCE_OVERFLOW = "reference_overflow", "the reference itself overflows ({element})"
    TIES_UNDECIDED = (
        "ties_undecided",
        "no valid way to break the ties was found, nor ruled out ({element})",
    )
    NO_DERIVATIVE = "no_derivative", "there is no derivative at this input ({element})"
    FIRST_DERIVATIVE = (
        "first_derivative",
        "beyond budget, but within the rounding of the first derivative ({element})",
    )
    SPELLING = (
        "spelling",
        "the spec's own spelling gives autodiff this derivative, and the framework is not at "
        "fault: {0} ({element})",
    )
    ZEROS_WOULD_PASS = "zeros_would_pass", "even zeros would pass in this case and dtype"
    # Finite differences, and checks with no reference.
    SLOPE = (
        "slope",
        "along one direction the derivative gives {0}, and finite differences {1} ± {2}",
    )
    ELEMENT_SLOPE = "element_slope", "differs from finite differences ({0})"
    KINK = "kink", "the function has a kink at this input; a reference could decide"
    UNRESOLVED = "unresolved", "finite differences cannot resolve the slope here"
    NO_DIFFERENCES = "no_differences", "finite differences need finite inputs"
    QUANTIZES = "quantizes", "finite differences cannot see through a cast to a narrow float"
    DETACHES = "detaches", "finite differences do not stop where a spec detaches a value"
    NO_REFERENCE = (
        "no_reference",
        "there is no reference, so a wrong formula with a matching backward would pass",
    )
    LOST_UNLESS_WIDER = "lost_unless_wider", "is lost, unlike in {0} ({element})"
    UNLIKE_WIDER = (
        "unlike_wider",
        "differs from its own run in {0}, by lost digits or by other random numbers ({element})",
    )
    # Integer and boolean outputs, and results that have only an earlier call to compare with.
    UNEQUAL = "unequal", "{0} of {1} differ ({2})"
    ROUNDING_DECIDES = "rounding_decides", "{0} of {1} differ, where rounding could decide them"
    ONLY_REPEATED = "only_repeated", "no reference gives it, so it was only compared between calls"
    # Extra calls. A note says what was wrong in them.
    REPEATED = "repeated", "fails when the same call is made again"
    AFTER_OTHER_INPUTS = "after_other_inputs", "fails after a call on other inputs"
    REMEMBERED = "remembered", "fails on other inputs, as if it remembered an earlier call"
    NEXT_CALL = (
        "next_call",
        "fails if the next call starts before it is used; the calls may share a buffer",
    )
    UNWRITTEN_MEMORY = "unwritten_memory", "fails when unwritten memory, as from empty(), holds NaN"
    COTANGENT_STRIDES = "cotangent_strides", "fails when the cotangent is not contiguous"
    BROADCAST_COTANGENT = (
        "broadcast_cotangent",
        "fails when the cotangent has stride 0, as after .sum()",
    )
    NO_GRADIENTS = "no_gradients", "fails when no gradient is asked for"
    FROZEN_INPUTS = "frozen_inputs", "fails when no gradient is asked for {0}"
    # The layers of a model.
    NOT_HELD = "not_held", "the port never holds this value"
    NOT_SAVED = "not_saved", "none of the saved tensors is this output"
    PADDING_ROW = (
        "padding_row",
        "differs only in the padding row, which the original keeps out of training ({element})",
    )
    NARROW_SUMS = (
        "narrow_sums",
        "is only as accurate as a sum that is held in {0}, as autodiff may hold it ({element})",
    )
    OWN_BACKWARD = (
        "own_backward",
        "the original has a backward pass of its own here, and the port's is {0} away from that",
    )
    # Approximate ops.
    STATISTICS = "statistics", "{0}"
    NO_STATISTICS = "no_statistics", "statistics need a reference with a whole gradient"
    # A tensor's form.
    SHAPE = "shape", "has shape {0}, not {1}"
    DTYPE = "dtype", "has dtype {0}, not {1}"
    DEVICE = "device", "is on {0}, not on {1}"
    OUTPUT_COUNT = "output_count", "returns {0} tensors, not {1}"
    OVERWRITES = "overwrites", "overwrites its input {0}"
    BACKWARD_OVERWRITES = "backward_overwrites", "the backward pass overwrites the {0}"
    NOT_A_TENSOR = "not_a_tensor", "returned {0}, not a tensor"
    NOT_NUMBERS = "not_numbers", "returned an array of Python objects, not of numbers"
    MALFORMED_OUTPUT = "malformed_output", "cannot be judged, since an output is malformed"
    # Calls that gave no result. An exception's detail is its own text.
    EXCEPTION = "exception", "{0}"
    EXCEPTION_ON_NONFINITE = "exception_on_nonfinite", "raises on a NaN or infinity: {0}"
    EXCEPTION_ON_FORM = "exception_on_form", "raises on {1}: {0}"
    REFUSED = "refused", "{0}"
    OUTPUTS_ONLY = "outputs_only", "this backend computes outputs only"
    OUT_OF_MEMORY = "out_of_memory", "out of memory: {0}"
    SIGNAL = "signal", "the worker died of {0} ({1})"
    EXIT = "exit", "the worker exited with status {0}"
    DISCONNECTED = "disconnected", "the worker closed its connection"
    NO_RESTART = "no_restart", "the worker could not restart: {0}"
    TIMEOUT = "timeout", "no answer in {0} s"
    GIVEN_UP = "given_up", "not run, since the first {0} calls all crashed or hung"
    CUT_OFF = "cut_off", "cut off when the time was up; it may hang"
    TOO_LATE = "too_late", "not run, since the time was up"

    def worded(self, details: Sequence[object] = (), element: object = None) -> str:
        return self.wording.format(*details, element=element)


# A kink, as in relu, is a tie with a constant, but nobody thinks of it so.
AT_A_KINK = {
    Reason.TIE_FIRST: "at a kink, it takes the slope of one side",
    Reason.TIE_LAST: "at a kink, it takes the slope of one side",
    Reason.TIE_AS_WRITTEN: "at a kink, it takes the slope that the spec's formula gives",
    Reason.TIE_EVEN: "at a kink, it takes the mean of the two slopes",
    Reason.TIE_OTHER: "at a kink, it takes a slope between those of the two sides",
}
EXCEPTIONS = frozenset({Reason.EXCEPTION, Reason.EXCEPTION_ON_NONFINITE, Reason.EXCEPTION_ON_FORM})
CRASHES = frozenset({Reason.SIGNAL, Reason.EXIT, Reason.DISCONNECTED, Reason.NO_RESTART})
NOT_RUN = frozenset({Reason.GIVEN_UP, Reason.CUT_OFF, Reason.TOO_LATE})

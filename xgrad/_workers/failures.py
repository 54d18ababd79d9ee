"""What an exception from a call means."""

from __future__ import annotations

from collections.abc import Collection

from .._errors import describe
from .._observation import Failure
from .._reasons import Reason
from ..adapter import Adapter

_LONGEST_MESSAGE = 500
# The classes of exception, or their names, by which a user's function refuses a case.
Refuses = Collection[type | str]


class Malformed(Exception):
    """The function returned something that cannot be differentiated as the spec's."""

    def __init__(self, reason: Reason, *details: str) -> None:
        self.failure = Failure(reason, details)


def is_declared(error: BaseException, refuses: Refuses) -> bool:
    """Say whether an exception, or the one that caused it, is of a class that means a refusal."""
    classes = [kind for one in (error, error.__cause__) if one for kind in type(one).__mro__]
    return any(kind in refuses or kind.__name__ in refuses for kind in classes)


def failure_of(
    adapter: Adapter, error: BaseException, dtypes: Collection[str] | None, refuses: Refuses = ()
) -> Failure:
    """Say what an exception means: a refusal, a lack of memory, or an error.

    A user's function was given floats of these ``dtypes``. If the framework lacks a kernel
    for any other dtype, that function chose it, and has failed.
    """
    if isinstance(error, Malformed):
        return error.failure
    reason, text = Reason.EXCEPTION, describe(error)
    if adapter.is_out_of_memory(error):
        reason = Reason.OUT_OF_MEMORY
    elif is_declared(error, refuses) and not adapter.is_fatal(error):
        reason = Reason.REFUSED
    elif (
        isinstance(error, Exception)
        and (dtypes is None or adapter.refused_dtype(error) in (None, *dtypes))
        and (refusal := adapter.refusal(error))
    ):
        reason, text = Reason.REFUSED, " ".join(refusal.split())
    if len(text) > _LONGEST_MESSAGE:  # Compilers put the cause after a long traceback.
        text = f"{text[: _LONGEST_MESSAGE // 2]} ... {text[-_LONGEST_MESSAGE // 2 :]}"
    return Failure(reason, (text,), adapter.is_fatal(error))

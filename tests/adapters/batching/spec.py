"""An op whose `fault` parameter tells the functions beside this file what to get wrong."""

import xgrad

FAULTS = ["none", "repeats", "reverses", "last", "shared", "backward", "loops", "loops_anyway"]
FAULTS += ["axis"]


@xgrad.spec(inputs={"a": "4", "b": "4"}, params={"fault": FAULTS})
def product(a, b, *, fault):
    return a * b

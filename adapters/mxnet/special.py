"""Special functions."""

from .hybrid import F

BINDINGS = {"lgamma": F.gammaln, "erfinv": F.erfinv}

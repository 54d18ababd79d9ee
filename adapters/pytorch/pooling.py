"""Pooling."""

from torch.nn import functional as F

_KINDS = ("adaptive_avg", "adaptive_max", "avg", "lp", "max")
_NAMES = [f"{kind}_pool{axes}d" for kind in _KINDS for axes in (1, 2, 3)]

BINDINGS = {name: getattr(F, name) for name in _NAMES}

"""Special functions."""

import torch

_SAME_NAME = "digamma erfinv erfcx log_ndtr ndtri logit i0 i0e i1 i1e entr xlog1py"

BINDINGS = {
    **{name: getattr(torch.special, name) for name in _SAME_NAME.split()},
    "lgamma": torch.lgamma,
}

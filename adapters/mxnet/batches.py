"""MXNet's image ops need a batch axis, and its symbols cannot be indexed."""

from __future__ import annotations

import functools

from .. import windows
from .hybrid import F

batched = functools.partial(
    windows.batched, expand=lambda x: F.expand_dims(x, 0), squeeze=lambda y: F.squeeze(y, axis=0)
)

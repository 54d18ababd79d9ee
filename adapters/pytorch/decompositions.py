"""Decompositions."""

import torch

BINDINGS = {name: getattr(torch.linalg, name) for name in ("eigh", "svd", "qr")}

"""Decompositions."""

from jax.numpy import linalg

BINDINGS = {name: getattr(linalg, name) for name in ("eigh", "svd", "qr")}

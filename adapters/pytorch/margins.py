"""Margin losses, likelihoods and distances."""

import torch
from torch.nn import functional as F

_SAME_NAME = """
    margin_ranking_loss hinge_embedding_loss soft_margin_loss multilabel_soft_margin_loss
    multi_margin_loss multilabel_margin_loss cosine_embedding_loss triplet_margin_loss
    poisson_nll_loss gaussian_nll_loss pairwise_distance
"""

BINDINGS = {**{name: getattr(F, name) for name in _SAME_NAME.split()}, "cdist": torch.cdist}

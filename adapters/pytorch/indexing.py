"""Indexing."""

import torch
from torch.nn import functional as F

BINDINGS = {
    "embedding": F.embedding,
    "gather": torch.gather,
    "scatter_add": torch.scatter_add,
    "index_select": torch.index_select,
    "where": torch.where,
    "sort": lambda input, **options: torch.sort(input, **options).values,
}

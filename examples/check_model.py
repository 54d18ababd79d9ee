"""Check every parameter of a model, after a few steps: python examples/check_model.py"""

import torch
from torch import nn

import xgrad

torch.manual_seed(0)
model = nn.Sequential(
    nn.Linear(20, 32), nn.LayerNorm(32), nn.GELU(), nn.Dropout(), nn.Linear(32, 5)
)
x, labels = torch.randn(16, 20), torch.randint(5, (16,))

run = xgrad.check(model, x, loss=lambda y: nn.functional.cross_entropy(y, labels), burn_in=5)
print(run)
assert run.ok

"""PyTorch's defaults."""

import torch
from readings import SPREAD, epsilon, report
from torch.nn import functional as F

torch.set_grad_enabled(False)
pair, ramp = torch.tensor([[-1.0], [1.0]]), torch.arange(1.0, 6)[None, None]


def after(batch, **options):
    layer = torch.nn.BatchNorm1d(1, **options)
    layer(batch)
    return layer


report(
    batch_norm_eps=epsilon(torch.nn.BatchNorm1d(1)(SPREAD * pair)[1].item()),
    layer_norm_eps=epsilon(torch.nn.LayerNorm(2)(SPREAD * pair.T)[0, 1].item()),
    default_share=after(pair + 1).running_mean,
    share=after(pair + 1, momentum=0.25).running_mean,
    running_var=2 * after(pair, momentum=0.5).running_var - 1,
    var=torch.var(pair),
    normalize=F.normalize(torch.tensor([[0.3, 0.4]]), eps=1)[0, 0],
    log_loss=F.binary_cross_entropy(torch.zeros(1), torch.ones(1)),
    same=F.conv1d(ramp[..., :4], torch.tensor([[[1.0, 10]]]), padding="same"),
    pool_stride=F.max_pool1d(ramp[..., :4], 2),
    ceil=F.max_pool1d(ramp, 2, 2, 1, ceil_mode=True),
    average=F.avg_pool1d(torch.full((1, 1, 3), 3.0), 3, 1, 1),
    nearest=F.interpolate(ramp, 3),
    linear=F.interpolate(torch.tensor([[[0.0, 3]]]), 4, mode="linear"),
    leaky=F.leaky_relu(torch.tensor(-1.0)),
    elu=F.elu(torch.tensor(-100.0)),
    gelu=F.gelu(torch.tensor(-3.0)),
    hard_sigmoid=F.hardsigmoid(torch.tensor(1.0)),
)

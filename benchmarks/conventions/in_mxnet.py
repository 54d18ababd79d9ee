"""The defaults of MXNet and Gluon."""

import mxnet as mx
from mxnet import nd
from readings import SPREAD, epsilon, report

pair, ramp = nd.array([[-1.0], [1.0]]), nd.arange(1, 6).reshape(1, 1, 5)


def trained(layer, batch):
    """Return a layer's result and the layer. It updates its statistics during backward."""
    layer.initialize()
    with mx.autograd.record():
        result = layer(batch)
    result.backward()
    return result, layer


def after(batch, **options):
    return trained(mx.gluon.nn.BatchNorm(**options), batch)[1]


readings = {
    "batch_norm_eps": epsilon(trained(mx.gluon.nn.BatchNorm(), SPREAD * pair)[0][1]),
    "layer_norm_eps": epsilon(trained(mx.gluon.nn.LayerNorm(), SPREAD * pair.T)[0][0, 1]),
    "default_share": after(pair + 1).running_mean.data(),
    "share": after(pair + 1, momentum=0.25).running_mean.data(),
    "running_var": 2 * after(pair, momentum=0.5).running_var.data() - 1,
    "var": nd.moments(pair, axes=0)[1],
    "normalize": nd.L2Normalization(nd.array([[0.3, 0.4]]), eps=1)[0, 0],
    "log_loss": mx.gluon.loss.SigmoidBCELoss(from_sigmoid=True)(nd.zeros(1), nd.ones(1)),
    "pool_stride": nd.Pooling(ramp[:, :, :4], kernel=2),
    "ceil": nd.Pooling(ramp.copy(), kernel=2, stride=2, pad=1, pooling_convention="full"),
    "average": nd.Pooling(nd.full((1, 1, 3), 3), kernel=3, pad=1, pool_type="avg"),
    "linear": nd.contrib.BilinearResize2D(nd.array([[[[0, 3]]]]), height=1, width=4),
    "leaky": nd.LeakyReLU(nd.array([-1])),
    "elu": nd.LeakyReLU(nd.array([-100]), act_type="elu"),
    "gelu": nd.LeakyReLU(nd.array([-3]), act_type="gelu"),
    "hard_sigmoid": nd.hard_sigmoid(nd.ones(1)),
}
report(**{name: value.asnumpy() for name, value in readings.items()})

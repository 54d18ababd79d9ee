"""The defaults of TensorFlow and Keras."""

import keras
import tensorflow as tf
from readings import SPREAD, epsilon, report

pair, ramp = tf.constant([[-1.0], [1.0]]), tf.range(1.0, 6)[None, :, None]
kernel, layers = tf.constant([1.0, 10, 100])[:, None, None], keras.layers


def after(batch, **options):
    layer = layers.BatchNormalization(**options)
    layer(batch, training=True)
    return layer


report(
    batch_norm_eps=epsilon(layers.BatchNormalization()(SPREAD * pair, training=True)[1]),
    layer_norm_eps=epsilon(layers.LayerNormalization(axis=0)(SPREAD * pair)[1]),
    default_share=after(pair + 1).moving_mean.numpy(),
    share=after(pair + 1, momentum=0.25).moving_mean.numpy(),
    running_var=2 * after(pair, momentum=0.5).moving_variance.numpy() - 1,
    var=tf.math.reduce_variance(pair),
    normalize=tf.math.l2_normalize([0.3, 0.4], epsilon=1)[0],
    log_loss=keras.losses.binary_crossentropy(tf.ones(1), tf.zeros(1)),
    same=tf.nn.conv1d(ramp[:, :4], kernel[:2], 1, "SAME"),
    same_strided=tf.nn.conv1d(ramp[:, :4], kernel, 2, "SAME"),
    pool_stride=layers.MaxPooling1D(2)(ramp[:, :4]),
    average=tf.nn.avg_pool1d(tf.fill((1, 3, 1), 3.0), 3, 1, "SAME"),
    nearest=tf.image.resize(ramp, (1, 3), "nearest"),
    linear=tf.image.resize(tf.constant([[[0.0], [3]]]), (1, 4)),
    leaky=tf.nn.leaky_relu(-1.0),
    elu=tf.nn.elu(-100.0),
    gelu=tf.nn.gelu(-3.0),
    hard_sigmoid=keras.ops.hard_sigmoid(1.0),
)

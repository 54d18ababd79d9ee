import xgrad
from xgrad_specs.activations import relu
from xgrad_specs.normalization import layer_norm
from xgrad_specs.products import linear


@xgrad.spec(inputs={"x": "4 6", "weight": "5 6"})
def block(x, weight):
    return relu(layer_norm(linear(x, weight), (5,), eps=0.1))


def test_a_mismatch_names_the_first_call_that_diverges(needs):
    needs("mxnet")  # Its own LayerNorm rounds eps to float32, so it shows only if that op ran.
    results = xgrad.compare(block, backend="mxnet", family="normal").results
    assert set(results.query("dtype == 'float32'")["verdict"]) == {"agree"}
    messages = results.query("dtype == 'float64'")["message"]
    assert messages.str.endswith("the first to diverge is call 2 of 3, layer_norm, in output").all()

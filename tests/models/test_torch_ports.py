"""A PyTorch model against itself: in other precisions, compiled, and with planted mistakes."""

import copy

import pytest

import xgrad

torch = pytest.importorskip("torch")
nn = torch.nn


def compared(convnet, change=lambda port: None, **options):
    model, x = convnet
    port = copy.deepcopy(model)
    with torch.no_grad():
        change(port)
    return xgrad.compare_models(model, port, x, **options)


def test_both_models_are_left_as_they_were(convnet):
    model, x = convnet
    port = copy.deepcopy(model.train())
    before, random = copy.deepcopy(model.state_dict()), torch.get_rng_state()
    run = xgrad.compare_models(model, port.__call__, x)
    assert set(run.results["verdict"]) <= {"agree", "subgradient"}
    assert "output:bn2.running_var" in set(run.results["tensor"])
    for one in (model, port):
        assert all(torch.equal(y, before[name]) for name, y in one.state_dict().items())
        assert all(p.grad is None for p in one.parameters())
        assert not any(layer._forward_hooks for layer in one.modules())
    assert torch.equal(random, torch.get_rng_state())


def test_bfloat16_and_autocast_are_judged_in_bfloat16(convnet):
    model, x = convnet
    for port in (copy.deepcopy(model).bfloat16(), torch.autocast("cpu")(model)):
        run = xgrad.compare_models(model, port, x)
        assert run.ok
        assert set(run.results["dtype"]) == {"bfloat16"}


def test_one_layer_in_bfloat16_is_wrong_unless_that_is_stated(convnet):
    def change(port):
        port.conv2.forward = torch.autocast("cpu")(port.conv2.forward)
        port.conv2.register_forward_hook(lambda _, args, y: y.float())

    run = compared(convnet, change)
    assert run.first_divergence == "conv2"
    assert compared(convnet, change, precision="bfloat16").ok


def test_a_compiler_that_changes_the_result_fails_the_model_itself(convnet):
    model, x = convnet
    run = xgrad.compare_models(model, torch.compile(model, backend="eager"), x)
    assert run.ok
    assert {"output:as it runs", "grad:conv1.bias, as it runs"} <= set(run.results["tensor"])

    def miscompiled(graph, inputs):
        return lambda *xs: [1.001 * y for y in graph(*xs)]

    torch.compiler.reset()
    run = xgrad.compare_models(model, torch.compile(model, backend=miscompiled), x)
    assert (run.ok, run.first_divergence) == (False, "")
    assert "look at its compiler" in " ".join(str(run).split())


def folded(model):
    port = copy.deepcopy(model)
    for k in "12":
        conv, norm = getattr(port, f"conv{k}"), getattr(port, f"bn{k}")
        setattr(port, f"conv{k}", nn.utils.fuse_conv_bn_eval(conv, norm))
        setattr(port, f"bn{k}", nn.Identity())
    return port


def test_a_value_that_is_folded_away_is_not_compared(convnet):
    model, x = convnet
    run = xgrad.compare_models(model, folded(model), x)
    assert run.ok
    assert list(run.layers.query("verdict == 'not compared'")["layer"]) == ["conv1", "conv2"]
    assert "2 of 8 layers not compared" in str(run)


def test_a_folded_norm_that_changes_almost_nothing_is_no_false_alarm():
    torch.manual_seed(0)
    model = nn.Sequential(nn.Conv2d(256, 16, 3), nn.BatchNorm2d(16), nn.Tanh()).eval()
    port = nn.Sequential(nn.utils.fuse_conv_bn_eval(model[0], model[1]), nn.Tanh())
    assert xgrad.compare_models(model, port, torch.randn(2, 256, 6, 6), derivative="none").ok


@pytest.mark.parametrize("layer", ["conv2", "bn2"])
def test_of_two_folded_layers_the_wrong_one_is_named(convnet, layer):
    model, x = convnet
    wrong = copy.deepcopy(model)
    with torch.no_grad():
        getattr(wrong, layer).weight.mul_(1 + 0.1 * torch.randn_like(getattr(model, layer).weight))
    assert xgrad.compare_models(model, folded(wrong), x).first_divergence == layer


def test_a_harmless_difference_does_not_take_the_blame_for_a_later_mistake(convnet, wrong_layers):
    def without_bias(port):
        port.conv2.bias = None  # In training, the batch norm subtracts it again.

    for one in convnet[0].train().modules():
        one.track_running_stats = False
    assert compared(convnet, without_bias).ok
    run = compared(convnet, lambda port: (without_bias(port), setattr(port.bn2, "eps", 1e-3)))
    assert list(wrong_layers(run)) == ["bn2"]


def test_another_momentum_is_located(convnet, wrong_layers):
    convnet[0].train()
    run = compared(convnet, lambda port: setattr(port.bn2, "momentum", 0.01))
    assert list(wrong_layers(run)) == ["bn2"]
    assert "a weight of 0.01, not 0.1" in wrong_layers(run)["bn2"]


def test_the_other_mode_is_named(convnet, wrong_layers):
    run = compared(convnet, lambda port: port.train())
    assert "as in training mode" in wrong_layers(run)["bn1"]
    convnet[0].train()
    run = compared(convnet, lambda port: port.eval())
    assert "the original is in training mode" in wrong_layers(run)["bn1"]


def test_one_other_weight_is_located_and_all_others_are_refused(convnet, wrong_layers):
    run = compared(convnet, lambda port: port.conv2.weight[3, 2, 1, 0].add_(0.05))
    assert list(wrong_layers(run)) == ["conv2"]
    assert "the weights differ: the port's conv2.weight" in wrong_layers(run)["conv2"]
    with pytest.raises(xgrad.UsageError, match="the weights differ"):
        compared(convnet, lambda port: [p.normal_() for p in port.parameters()])


def test_a_nan_is_located_where_it_arises(convnet):
    def change(port):
        port.relu2.forward = torch.sqrt

    assert compared(convnet, change).first_divergence == "relu2"


def test_another_shape_is_located(convnet):
    model, x = nn.Sequential(*convnet[0][:7]), convnet[1]
    run = compared((model, x), lambda port: setattr(port[4], "padding", (0, 0)))
    assert run.first_divergence == "4"
    assert "has shape 4x12x2x3, not 4x12x3x4" in " ".join(str(run).split())


class Reversal(nn.Module):
    class Function(torch.autograd.Function):
        forward = staticmethod(lambda ctx, x: 2 * x)
        backward = staticmethod(lambda ctx, g: -2 * g)

    def forward(self, x):
        return self.Function.apply(x)


def test_an_originals_own_backward_pass_is_what_the_port_must_have():
    torch.manual_seed(0)
    model, x = nn.Sequential(nn.Linear(8, 16), Reversal(), nn.Linear(16, 4)), torch.randn(6, 8)
    assert xgrad.compare_models(model, copy.deepcopy(model), x).ok
    run = xgrad.compare_models(model, lambda x: model[2](2 * model[0](x)), x)
    assert (run.ok, run.first_divergence) == (False, "1")


def test_a_gradient_in_the_padding_row_only_warns():
    torch.manual_seed(0)
    model = nn.Sequential(nn.Embedding(5000, 32, padding_idx=0), nn.Linear(32, 4))
    port, ids = copy.deepcopy(model), torch.tensor([[7, 4000, 0, 0]])
    port[0].padding_idx = None
    run = xgrad.compare_models(model, port, ids)
    assert run.ok
    assert list(run.results.query("verdict != 'agree'")["reason"]) == ["padding_row"]
    port[0].weight.register_hook(lambda g: g.index_fill(0, torch.tensor([2500]), 1e-3))
    assert xgrad.compare_models(model, port, ids).first_divergence == "0"


def test_a_recurrent_layer_is_followed():
    torch.manual_seed(0)
    model, x = nn.LSTM(6, 8, batch_first=True), torch.randn(2, 4, 6)
    run = xgrad.compare_models(model, copy.deepcopy(model), x)
    assert set(run.results["verdict"]) == {"agree"}


class Experts(nn.Module):
    def __init__(self):
        super().__init__()
        self.gate, self.experts = nn.Linear(16, 8), nn.Embedding(8, 16)
        self.largest = True

    def forward(self, x):
        weights, chosen = self.gate(x).softmax(-1).topk(2, largest=self.largest)
        return (weights[..., None] * self.experts(chosen)).sum(1)


def test_a_routers_near_ties_may_go_either_way():
    torch.manual_seed(0)
    model, x = Experts(), torch.randn(400, 16)
    port = copy.deepcopy(model).bfloat16()
    assert (port.gate(x.bfloat16()).topk(2)[1] != model.gate(x).topk(2)[1]).any()
    assert xgrad.compare_models(model, port, x).ok
    port.largest = False
    assert not xgrad.compare_models(model, port, x, derivative="none").ok


def test_statistics_that_are_never_updated_fail(convnet, wrong_layers):
    convnet[0].train()
    run = compared(convnet, lambda port: setattr(port.bn2, "track_running_stats", False))
    assert list(wrong_layers(run)) == ["bn2"]


def fresh():
    torch.manual_seed(0)
    model = nn.Sequential(nn.Linear(8, 8), nn.Tanh(), nn.Linear(8, 8), nn.LayerNorm(8))
    for k in (0, 2):
        nn.init.zeros_(model[k].bias)
    return model, copy.deepcopy(model), torch.randn(6, 8)


def test_fresh_biases_are_told_apart_by_where_they_are_read():
    model, port, x = fresh()
    port[0].bias = None
    run = xgrad.compare_models(model, port, x)
    assert run.ok
    assert "No gradient was compared for 0.bias" in str(run)
    port[3].bias.register_hook(torch.neg)
    assert xgrad.compare_models(model, port, x).first_divergence == "3"


def test_a_mask_of_ones_is_not_taken_for_a_gain():
    model, port, x = fresh()
    mask, port[3] = nn.Parameter(torch.ones(8)), nn.LayerNorm(8, elementwise_affine=False)
    assert xgrad.compare_models(model, lambda x: port(x * mask), x).ok


def test_a_shared_layer_may_be_ported_as_copies():
    layer, x = nn.Linear(8, 8), torch.randn(6, 8)
    model = nn.Sequential(*[layer, nn.Tanh()] * 3)
    run = xgrad.compare_models(model, nn.Sequential(*map(copy.deepcopy, model)), x)
    assert set(run.results["verdict"]) == {"agree"}


def test_a_detach_is_located(wrong_layers):
    model, port, x = fresh()
    run = xgrad.compare_models(model, lambda x: port[2:](port[:2](x).detach()), x)
    assert list(wrong_layers(run)) == ["2"]
    assert "look for a detach" in wrong_layers(run)["2"]


def test_a_mistake_behind_a_zero_weight_is_found_by_the_gradients():
    model, port, x = fresh()
    for one in (model, port):
        nn.init.zeros_(one[2].weight)
        nn.init.constant_(one[2].bias[:4], 1)
    port[1] = nn.ReLU()
    assert xgrad.compare_models(model, port, x).first_divergence == "1"

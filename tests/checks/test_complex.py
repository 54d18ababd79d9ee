"""Complex inputs and outputs, in ``check`` and in ``compare``."""

import numpy as np
import pytest

import xgrad
from xgrad_specs.activations import sigmoid

torch = pytest.importorskip("torch")


def normal(*shape, dtype=torch.complex64):
    return torch.randn(*shape, dtype=dtype, generator=torch.manual_seed(0))


def verdicts(run):
    return dict(zip(run.results["tensor"], run.results["verdict"], strict=True))


class Square(torch.autograd.Function):
    """Its backward pass forgets to conjugate."""

    @staticmethod
    def forward(ctx, z):
        ctx.save_for_backward(z)
        return z * z

    @staticmethod
    def backward(ctx, g):
        return 2 * g * ctx.saved_tensors[0]


@pytest.mark.parametrize("dtype", [torch.complex64, torch.complex128])
@pytest.mark.parametrize("reference", [np.square, torch.square, None])
def test_a_gradient_that_is_not_conjugated_fails(dtype, reference):
    z = normal(4, 16, dtype=dtype)
    run = xgrad.check(torch.square, z, reference=reference)
    assert run.ok
    assert set(run.results["dtype"]) == {str(dtype).removeprefix("torch.")}
    assert verdicts(xgrad.check(Square.apply, z, reference=reference))["grad:input"] == "mismatch"


def test_an_error_of_a_hundredth_of_a_percent_in_the_phase_fails():
    z = normal(4, 16)
    assert not xgrad.check(lambda z: z.exp() * (1 + 1e-4j), z, reference=np.exp).ok


def test_frameworks_that_conjugate_otherwise_agree(needs):
    needs("jax", "tensorflow")
    import tensorflow as tf
    from jax import numpy as jnp

    z = normal(4, 16).numpy()
    for function, tensor in ((jnp.sin, jnp.asarray(z)), (tf.sin, tf.constant(z))):
        for reference in (np.sin, torch.sin):
            run = xgrad.check(function, tensor, reference=reference)
            assert set(verdicts(run).values()) == {"agree"}


def test_a_real_input_may_give_a_complex_output():
    x = normal(3, 20, dtype=torch.float32)
    run = xgrad.check(torch.fft.rfft, x, reference=np.fft.rfft)
    assert verdicts(run) == {"output": "agree", "grad:input": "agree"}
    assert not xgrad.check(lambda x: torch.fft.rfft(x).conj(), x, reference=np.fft.rfft).ok


def test_either_side_of_a_branch_cut_is_right_but_only_on_the_cut():
    def below(z):
        return z.conj().log().conj()

    real = -normal(32, dtype=torch.float32).abs() - 0.5
    on, above = (torch.complex(real, torch.full_like(real, y)) for y in (0.0, 1e-3))
    for z in (on, on.conj().resolve_conj()):
        assert xgrad.check(torch.log, z, reference=np.log).ok
        assert xgrad.check(below, z, reference=np.log).ok
    wrong_side = lambda z: z.log() - 2j * np.pi  # noqa: E731
    assert not xgrad.check(wrong_side, above, reference=np.log).ok


@pytest.mark.parametrize("name", ["asin", "acos", "acosh"])
def test_a_slope_on_a_branch_cut_is_that_of_one_side(name):
    z = torch.tensor([-2, -0.5, 0, 0.5, 2], dtype=torch.complex64)
    assert xgrad.check(getattr(torch, name), z, reference=getattr(np, name)).ok


def test_the_slope_of_a_power_of_a_tiny_base_has_the_rounding_of_its_logarithm():
    random = torch.Generator().manual_seed(0)
    z, w = 1e-160 * torch.randn(2, 200, dtype=torch.complex128, generator=random)
    assert xgrad.check(torch.pow, z, w, reference=np.power).ok


def test_a_large_frequency_may_round_the_points_where_it_is_zero():
    z = normal(8, 16)
    z[:, 3] += 1e4j
    assert xgrad.check(torch.fft.irfft, z, reference=np.fft.irfft).ok


FUNCTIONS = "exp expm1 sin cos tan sinh cosh tanh sqrt log log1p reciprocal angle abs sigmoid"


@pytest.mark.parametrize(
    "name", [*FUNCTIONS.split(), "asin", "acos", "atan", "asinh", "acosh", "atanh"]
)
def test_each_function_and_its_rule_are_those_of_pytorch(name):
    reference = sigmoid if name == "sigmoid" else getattr(np, name)
    run = xgrad.check(getattr(torch, name), normal(64, dtype=torch.complex128), reference=reference)
    assert set(verdicts(run).values()) == {"agree"}
    assert run.results["resolution"].max() < 1e-12


def test_compare_judges_complex_ops_and_finds_a_kernel_that_does_not_conjugate(write):
    options = {"dtype": "complex64", "family": "normal", "backend": "torch"}
    run = xgrad.compare("mul", "irfft", **options)
    assert set(run.results["verdict"]) == {"agree"}
    assert set(run.results["dtype"]) == {"complex64"}
    path = write("kernel.py", "def conj(input):\n    return input + 0\n")
    assert not xgrad.compare("conj", impl=f"{path}:conj", **options).ok
    with pytest.raises(xgrad.UsageError, match="relu takes no complex inputs"):
        xgrad.compare("relu", **options)


@pytest.mark.parametrize("reference", ["numpy", "torch"])
@pytest.mark.parametrize("dtype", ["float32", "complex64"])
def test_pairs_of_floats_are_no_complex_output(needs, reference, dtype):
    needs("torch")
    import torch

    x = torch.arange(6.0).sin().to(getattr(torch, dtype))
    fft = np.fft.fft if reference == "numpy" else torch.fft.fft
    run = xgrad.check(lambda x: torch.view_as_real(torch.fft.fft(x)), x, reference=fft)
    assert run.results["message"][0] == "has dtype float32, not complex64"
    assert not run.ok


def test_a_missing_conjugate_is_named(needs):
    needs("torch")
    import torch

    class Square(torch.autograd.Function):
        @staticmethod
        def forward(context, z):
            context.save_for_backward(z)
            return z * z

        @staticmethod
        def backward(context, g):
            return 2 * g * context.saved_tensors[0]

    z = torch.randn(12, dtype=torch.complex64, generator=torch.Generator().manual_seed(0))
    run = xgrad.check(Square.apply, z, reference=lambda z: z * z)
    assert list(run.results["verdict"]) == ["agree", "mismatch"]
    assert "multiply by its conjugate" in run.results["explanation"][1]


@pytest.mark.parametrize("zero", [0.0, -0.0])
@pytest.mark.parametrize("turn", [2j, -2j])
def test_each_side_of_a_branch_cut_has_its_own_budget(zero, turn):
    """These powers differ by a factor of 300,000 between the sides."""
    z = torch.complex(-torch.linspace(0.3, 3, 32), torch.full((32,), zero))
    options = {"reference": lambda z: z ** (turn - 6), "derivative": "none"}
    assert xgrad.check(lambda z: torch.exp((turn - 6) * z.log()), z, **options).ok
    assert not xgrad.check(lambda z: 1.001 * z ** (turn - 6), z, **options).ok

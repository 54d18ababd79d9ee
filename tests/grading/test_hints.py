"""Each planted fault gets its own hint, and no other."""

import itertools

import pytest

CONV_RETURN = "return dx, dw, dy.sum((0, 2, 3))"
CONV_WINDOWS = "windows(self.x, self.kernel, self.stride)"
CONV_PARTS = '"noyx,ocij->ncyxij", dy, self.weight'
CONV_DX = "scattered(parts, self.x.shape, self.stride)"
CONV_OVERWRITING = """np.zeros(self.x.shape)
        (kh, kw), s = self.kernel, self.stride
        for i, j in np.ndindex(dy.shape[2:]):
            dx[:, :, i * s : i * s + kh, j * s : j * s + kw] = parts[:, :, i, j]
        dx = dx"""
LINEAR_RETURN = "return dy @ self.weight.T, self.x.T @ dy, dy.sum(0)"
POOL_SHARES = "shares = self.winners / self.winners.sum((4, 5), keepdims=True)"
POOL_RETURN = "return scattered(shares * dy[..., None, None], self.shape, self.stride)"
POOL_OVERWRITING = """dx, k, s = np.zeros(self.shape), self.kernel[0], self.stride
        for i, j in np.ndindex(dy.shape[2:]):
            part = (shares * dy[..., None, None])[:, :, i, j]
            dx[:, :, i * s : i * s + k, j * s : j * s + k] = part
        return dx"""
RELU_RETURN = "return dy * self.positive"
STATISTICS = "(x.mean(0), x.var(0)) if train else (self.r_mean, self.r_var)"
STD = "np.sqrt(var + self.eps)"
RUNNING_STD = "np.sqrt(self.r_var + self.eps)"
NEW_MEAN = "self.momentum * self.r_mean + (1 - self.momentum) * mean"
NORM_DX = "(dz - dz.mean(0) - self.z * (dz * self.z).mean(0))"
NEW_VAR = "(1 - self.momentum) * var"
SHIFTED = "logits - logits.max(1, keepdims=True)"
LOSSES = "-np.log(self.softmax[np.arange(len(labels)), labels])"
LOSS_DX = "(self.softmax - self.one_hot) * dy[:, None]"

# The text to replace, its replacement, and a part of each hint that is due.
FAULTS = {
    "Conv2d": [
        (CONV_PARTS, CONV_PARTS + "[..., ::-1, ::-1]", "input is that of a kernel flipped"),
        ("self.patches, self.weight)", "self.patches, self.weight[..., ::-1, ::-1])", "flipped"),
        (CONV_WINDOWS, "windows(self.x, self.kernel, 1)", "forward ignores the stride"),
        ("parts, self.x.shape, self.stride", "parts, self.x.shape, 1", "backward ignores the str"),
        ("= stride, padding", "= stride, 0", "forward ignores the padding"),
        ("[:, :, p : height - p, p : width - p]", "", "still has the padding"),
        (CONV_RETURN, "return dx, dw.swapaxes(0, 1), dy.sum((0, 2, 3))", "weight is transposed"),
        (CONV_RETURN, "return dx, dw, dy.sum((2, 3))", "bias is not summed"),
        (CONV_RETURN, "return dx, dw, dy.mean((0, 2, 3))", "bias is averaged"),
        (CONV_RETURN, "return dx, dw, dy[-1].sum((1, 2))", "from the last sample alone"),
        (CONV_RETURN, "return dx, dw / len(dy), dy.sum((0, 2, 3))", "factor of the batch size"),
        (CONV_RETURN, "return dx, dw", "returns 2 values; it should return the gradients of"),
        (" + self.bias[:, None, None]", "", "never adds bias"),
        ("        parts = np", "        dy = np.ones_like(dy)\n        parts = np", "ignores its"),
        ("if isinstance(kernel_size, int) else kernel_size", "", "a kernel that is not square"),
        (
            "(p, p), (p, p)])",
            "(p, p), (p, p)], 'edge')",
            "the output is wrong with padding; it passes in",
            "weight is wrong with padding; it passes in",
        ),
        ("self.bias[:, None, None]", "x.shape[1] * self.bias[:, None, None]", "each input channel"),
        ("self.patches, self.weight)", "self.patches[:, -1:], self.weight[:, -1:])", "last input"),
        (CONV_PARTS, '"noyx,ocij->ncyxij", dy[:, -1:], self.weight[-1:]', "last filter alone"),
        (CONV_DX, CONV_OVERWRITING, "overwrites where windows overlap"),
        ("dy, self.patches)", "dy[..., -1:, -1:], self.patches[:, :, -1:, -1:])", "last window"),
        (CONV_RETURN, "return dx, dw, dy.sum() + 0 * self.bias", "sum of the whole cotangent"),
        (CONV_RETURN, "return dx, dw, dy.mean((2, 3)).sum(0)", "averaged over the positions"),
        ("p : height - p, p : width - p", "p:-p, p:-p", "is empty without padding"),
    ],
    "Linear": [
        (LINEAR_RETURN, LINEAR_RETURN.replace("self.x.T @ dy", "dy.T @ self.x"), "transposed"),
        (LINEAR_RETURN, LINEAR_RETURN.removesuffix(".sum(0)"), "bias is not summed"),
        (LINEAR_RETURN, LINEAR_RETURN.replace("sum", "mean"), "too small by a factor of the batch"),
        (LINEAR_RETURN, LINEAR_RETURN + "[None]", "right values in the wrong shape"),
        (LINEAR_RETURN, LINEAR_RETURN + " * 2", "bias is 2 times the right value"),
        (LINEAR_RETURN, LINEAR_RETURN + " * 1.001", "bias is 1.001 times the right value"),
        (LINEAR_RETURN, LINEAR_RETURN + " * -1", "bias has the wrong sign"),
        (LINEAR_RETURN, LINEAR_RETURN + " + 0.005", "bias is wrong wherever it was compared"),
        (LINEAR_RETURN, LINEAR_RETURN.replace("dy.sum(0)", "None"), "gradient of bias is None"),
        (LINEAR_RETURN, "return dy @ self.weight.T, dy.sum(0), self.x.T @ dy", "wrong order"),
        (LINEAR_RETURN, "dy = np.ones_like(dy); " + LINEAR_RETURN, "ignores its argument"),
        (LINEAR_RETURN, "pass", "backward returns None"),
        (
            "(in_features, out_features)",
            "(out_features, in_features)",
            "5x7, not 7x5 (in, out)",
        ),
        ("self.bias = np.zeros(out_features)", "self.Bias = 0", "no attribute bias; it has Bias"),
        ("x @ self.weight + self.bias", "x @ self.weight - self.bias", "subtracts bias"),
        ("dy @ self.weight.T", "dy @ self.weight", "fails at line", "does not transpose weight"),
    ],
    "MaxPool2d": [
        (POOL_SHARES, "shares = self.winners", "every tied maximum"),
        (POOL_SHARES, "shares = 0 * self.winners + 1 / self.kernel[0] ** 2", "window's average"),
        (POOL_RETURN, POOL_OVERWRITING, "overwrites where windows overlap"),
        (POOL_RETURN, "dy = 0 * dy + 1; " + POOL_RETURN, "ignores its argument"),
        ("return patches.max((4, 5))", "return patches.max((4, 5), initial=0)", "from -inf"),
        ("(kernel_size, kernel_size), stride", "(kernel_size,) * 2, kernel_size", "kernel's size"),
        ("return patches.max((4, 5))", "return patches.min((4, 5))", "window's minimum"),
        (POOL_SHARES, "shares = 0 * self.winners + 1", "every element of a window"),
        (POOL_SHARES, "shares = 0 * self.winners; shares[..., 0, 0] = 1", "top left element"),
        (POOL_SHARES, POOL_SHARES + "; shares = shares.swapaxes(4, 5)", "swaps the row and the"),
        ("self.shape, self.stride)", "self.shape, 1)", "backward ignores the stride"),
    ],
    "ReLU": [
        (RELU_RETURN, "return self.positive", "ignores its argument"),
        (RELU_RETURN, "return dy", "passes the cotangent on unchanged"),
        (RELU_RETURN, "return dy * (dy > 0)", "sign of the cotangent"),
        ("= x > 0", "= (x > 0) + 2 * (x == 0)", "wrong with inputs that are exactly zero"),
        ("np.maximum(x, 0)", "np.maximum(x, 0, out=x)", "overwrites the caller's input"),
        ("np.maximum(x, 0)", "np.maximum(x, 0), x", "is of type tuple, not an array"),
        (RELU_RETURN, "return np.where(dy > 0, 1, dy)", "the same whatever the input was"),
        (RELU_RETURN, "return np.where(dy > 0, dy, dy / 2)", "the same whatever the input was"),
        (RELU_RETURN, "return dy * ~self.positive", "the wrong way round"),
        ("= x > 0", "= np.maximum(x, 0)", "multiplies by the output"),
        ("= x > 0", "= np.sign(x)", "sign of the input"),
        ("return np.maximum(x, 0)", "return abs(x)", "the absolute value"),
        ("return np.maximum(x, 0)", "return np.max(x, 0)", "the maximum over the batch"),
        ("= x > 0", "= np.where(x > 0, 1, 0.01)", "as a leaky ReLU does"),
        ("= x > 0", "= np.where(x > 0, 1, 0.3)", "on input 4x7, given positive inputs"),
    ],
    "BatchNorm1d": [
        (STATISTICS, "x.mean(0), x.var(0)", "evaluation mode uses the batch's statistics"),
        (
            f"self.std = {STD}",
            f"mean, var = self.r_mean, self.r_var; self.std = {STD}",
            "training mode uses the running statistics",
            "input is wrong",
            "gamma multiplies the cotangent by the input normalized by the running statistics",
        ),
        ("x.var(0))", "x.var(0, ddof=1))", "normalizes by the unbiased", "input is wrong"),
        (STD, "np.sqrt(var) + self.eps", "outside the square root", "input is wrong"),
        (STD, "np.sqrt(var)", "eps is not used", "input is wrong"),
        (NORM_DX, "dz", "mean and variance as constants"),
        (NORM_DX, "(dz - dz.mean(0))", "the batch's variance as a constant"),
        (NORM_DX, "0 * dz", "input is all zeros"),
        (NORM_DX, "(dz / 7 * 7 - dz)", "input is zero up to rounding"),
        ("dz = dy * self.gamma", "dz = dy", "backward leaves out the factor gamma"),
        ("self.r_mean = self.momentum", "_ = self.momentum", "r_mean is never updated"),
        (
            "if train:\n",
            "if len(x) > 1:\n            batch = x.mean(0), x.var(0)\n"
            "            self.r_mean = 0.9 * self.r_mean + 0.1 * batch[0]\n        if train:\n"
            "            self.r_mean = (self.r_mean - 0.1 * mean) / 0.9\n",
            "r_mean is updated in evaluation mode too",
        ),
        (NEW_VAR, NEW_VAR + " ** 0.5", "r_var follows the standard deviation"),
        (NEW_VAR, "(1 - self.momentum) * (var + self.eps)", "r_var follows variance + eps"),
        ("1e-5, 0.9", "1e-5, 9", "momentum is 9"),
        (") / self.std\n        return dx", f") / {RUNNING_STD}\n        return dx", "running dev"),
        (
            ") / self.std\n        return dx",
            ") / self.std**2\n        return dx",
            "by the variance",
        ),
        (") / self.std\n        return dx", ")\n        return dx", "leaves out the deviation"),
        (NORM_DX, "(dz - self.z * (dz * self.z).mean(0))", "the batch's mean as a constant"),
        ("(dy * self.z).sum(0)", "(dy * self.z * self.std).sum(0)", "by the centred input"),
        (NEW_MEAN, "mean", "r_mean is replaced by the batch's value"),
        (NEW_MEAN, "self.momentum * self.r_mean + mean", "the two weights must total 1"),
        (NORM_DX, NORM_DX.replace("mean", "sum"), "sums over the batch where it must average"),
        ("(dy * self.z).sum(0)", "(dz * self.z).sum(0)", "from the cotangent times gamma"),
        (
            "if train:\n",
            "assert not train\n        self.r_mean = self.r_mean + 0.1 * x.mean(0)\n"
            "        if train:\n",
            "fails at line",
            "r_mean is updated in evaluation mode too",
        ),
        (
            "if train:\n",
            "if not train:\n            self.r_mean = x[0]\n        if False:\n",
            "r_mean is updated in evaluation mode too",
            "r_mean is never updated",
            "r_var is never updated",
        ),
    ],
    "CrossEntropyLossWithSoftmax": [
        (SHIFTED, "logits", "exp overflows"),
        (SHIFTED, "logits.astype(float)", "exp overflows"),
        (LOSSES, LOSSES + ".mean()", "the mean of the losses; it should return one loss per row"),
        (LOSSES, LOSSES + "[:, None]", "right values in the wrong shape"),
        (LOSSES, LOSSES.replace("log", "log2"), "1.443 times the right value"),
        (LOSS_DX, "self.softmax - self.one_hot", "ignores its argument"),
        (LOSS_DX, LOSS_DX + " / len(dy)", "too small by a factor of the batch size"),
        (LOSS_DX, "self.softmax * dy[:, None]", "subtract 1 at each row's label"),
        (LOSS_DX, "(self.softmax - self.one_hot) * dy", "fails at line", "input is wrong"),
        (LOSSES, LOSSES.replace("np.log", ""), "leaves out the logarithm"),
        (LOSS_DX, "(self.softmax - self.one_hot.max(0)) * dy[:, None]", "the whole column"),
        (LOSS_DX, "(self.softmax - 1) * self.one_hot * dy[:, None]", "each row's label alone"),
        (LOSS_DX, "-self.one_hot / self.softmax * dy[:, None]", "stops at the probabilities"),
        (LOSS_DX, LOSS_DX + " / self.softmax.shape[1]", "divided by the number of classes"),
    ],
}
PLANTED = [(layer, k) for layer, faults in FAULTS.items() for k in range(len(faults))]


# Submission k has each layer's k-th fault. The later ones are left to the sweeps.
SUBMISSIONS, FIRST = list(enumerate(itertools.zip_longest(*FAULTS.values()))), 11


def book_of(rows, graded, edited):
    return graded(*(edited(k, *(fault[:2] for fault in row if fault)) for k, row in rows))


@pytest.fixture(scope="module")
def book(graded, edited):
    return book_of(SUBMISSIONS[:FIRST], graded, edited)


@pytest.fixture(scope="module")
def later_book(graded, edited):
    return book_of(SUBMISSIONS[FIRST:], graded, edited)


@pytest.mark.parametrize(
    ("layer", "k"),
    [pytest.param(layer, k, marks=[pytest.mark.sweep] * (k >= FIRST)) for layer, k in PLANTED],
)
def test_a_fault_gets_its_hint_and_no_other(request, layer, k):
    book = request.getfixturevalue("book" if k < FIRST else "later_book")
    grade, due = book[str(k)][layer], FAULTS[layer][k][2:]
    hints = [hint.text for hint in grade.hints]
    assert grade.standing == "failure"
    assert len(hints) == len(due), hints
    assert all(any(part in hint for hint in hints) for part in due), hints


def test_the_layers_without_a_fault_pass(book):
    for k, its in book.items():
        assert all(g.standing == "pass" or (layer, int(k)) in PLANTED for layer, g in its.items())


def test_only_the_wrong_tensor_fails(book):
    checks = book["0"]["Linear"].checks
    assert [check for check in checks if checks[check] != "pass"] == ["grad:weight"]
    assert book["2"]["Conv2d"].checks["shape"] == "failure"


@pytest.mark.parametrize(("mask", "slope"), [("x >= 0", "1"), ("np.heaviside(x, 0.5)", "0.5")])
def test_a_valid_slope_at_zero_is_given_as_a_number(graded, edited, mask, slope):
    grade = graded(edited("kink", ("= x > 0", f"= {mask}")))["kink"]["ReLU"]
    assert (grade.standing, grade.notes) == ("pass", [f"the slope at 0 is {slope}"])


def test_a_hint_blames_neither_one_cases_factor_nor_a_forward_passes_cotangent(graded, edited):
    edits = [
        (LINEAR_RETURN, LINEAR_RETURN + " / self.x.shape[1]"),
        ("self.bias[:, None, None]", "self.bias"),
    ]
    grades = graded(edited("vague", *edits))["vague"]
    assert [hint.text for hint in grades["Linear"].hints] == [
        "the gradient of bias is wrong wherever it was compared"
    ]
    assert not any("cotangent" in hint.text for hint in grades["Conv2d"].hints)


def test_shapes_are_given_in_the_layout_of_the_class(book):
    assert book["0"]["Linear"].hints[0].detail.endswith("has shape 5x7, not 7x5")

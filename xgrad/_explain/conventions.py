"""Hypotheses that a port of a layer follows another framework's convention."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Callable, Iterator

import numpy as np
from scipy import optimize, special

from .._dtypes import Array
from .._oracle.evaluation import finite, norm, slope
from .._program.composites import softmax_maxima
from .._program.graph import Node
from .editing import nodes_of, terms_of
from .failing_case import FailingCase, Hypotheses, Hypothesis

_OFFSETS = (1, -1, 2, -2)
# The factor on attention scores is sought between this and its inverse.
_WIDEST_FACTOR = 256
_ACTIVATIONS: dict[str, Callable[[Array], Array]] = {
    "ReLU": lambda x: np.maximum(x, 0),
    "ReLU6": lambda x: np.clip(x, 0, 6),
    "GELU": lambda x: x * special.ndtr(x),
    "SiLU": lambda x: x * special.expit(x),
    "ELU": lambda x: np.where(x > 0, x, np.expm1(np.minimum(x, 0))),
    "tanh": np.tanh,
    "a sigmoid": special.expit,
    **{
        f"a leaky ReLU of slope {leak:g}": functools.partial(
            lambda a, x: np.maximum(x, a * x), leak
        )
        for leak in (0.01, 0.1, 0.2, 0.3)
    },
}


def _with_inputs(k: int, id: str, text: str, inputs: dict[int, Array]) -> Hypothesis:
    def predict(one: FailingCase) -> Array:
        return one.run(k, inputs=[inputs.get(j, x) for j, x in enumerate(one.problem.arrays)])

    return Hypothesis(id, f"the function {text}", predict)


def _rearranged(w: Array) -> Iterator[tuple[str, Array]]:
    for a, b in itertools.combinations(range(w.ndim), 2):
        if w.shape[a] == w.shape[b] > 1:
            how = "; PyTorch stores [out, in], and Keras and Flax [in, out]"
            yield f"transposed{f' in axes {a} and {b}' if w.ndim > 2 else how}", w.swapaxes(a, b)
    last = (*range(2, w.ndim), 1, 0)  # From PyTorch's order to that of Keras and Flax.
    for order in dict.fromkeys((last, tuple(np.argsort(last).tolist()))):
        moved, text = w.transpose(order), "reshaped where it should be transposed"
        yield text, w.reshape(moved.shape).transpose(np.argsort(order))
    for axes in (range(2, w.ndim), range(w.ndim - 2)) if w.ndim > 2 else ():
        yield "flipped, as in a true convolution", np.flip(w, tuple(axes))


def weights(failing: FailingCase, k: int) -> Hypotheses:
    """A weight is transposed, or two are swapped. The first input is taken for the data."""
    named = [*enumerate(zip(failing.problem.names, failing.problem.inputs, strict=True))][1:]
    for j, (name, w) in named if nodes_of(failing.forward, "matmul", "opaque") else ():
        for how, other in _rearranged(w) if w.ndim > 1 else ():
            yield _with_inputs(k, "weight_layout", f"takes {name} {how}", {j: other})
    vectors = [(j, name, w) for j, (name, w) in named if w.ndim == 1]
    for (i, first, a), (j, second, b) in itertools.combinations(vectors[:4], 2):
        if a.shape == b.shape:
            yield _with_inputs(k, "swapped_weights", f"swaps {first} and {second}", {i: b, j: a})
    for j, name, w in vectors:
        text = f"leaves out {'the bias' if name == 'bias' else name}; add it"
        yield from [_with_inputs(k, "no_bias", text, {j: 0 * w})] if "bias" in name else ()
    for j, name, w in vectors:
        yield _with_inputs(k, "one_plus", f"takes 1 + {name} for {name}", {j: w + 1})


def batch_statistics(failing: FailingCase, k: int) -> Hypotheses:
    x, inputs = failing.problem.inputs[0], failing.problem.inputs
    vectors = [j for j, w in enumerate(inputs) if j and w.ndim == 1]
    for channels in {1, x.ndim - 1} if x.ndim > 1 and 2 <= len(vectors) <= 4 else ():
        others = tuple(axis for axis in range(x.ndim) if axis != channels)
        text = "normalises by the batch's own statistics, as in training mode, and the reference "
        for i, j in itertools.permutations(vectors, 2):
            if inputs[i].size == inputs[j].size == x.shape[channels]:
                own = {i: x.mean(others), j: x.var(others)}
                yield _with_inputs(k, "training_mode", f"{text}by its running ones", own)


def momenta(failing: FailingCase, k: int) -> Hypotheses:
    """A running statistic is updated at another rate, or from the other kind of variance."""
    inputs, true = failing.problem.inputs, failing.expected(k)
    for j in (j for j, old in enumerate(inputs) if j and old.shape == true.shape):
        kept = failing.run(k, inputs=[x + (i == j) for i, x in enumerate(inputs)]) - true
        if not 0 < (rate := 1 - float(kept.mean())) < 1 or np.ptp(kept) > 1e-9:
            continue
        old, count = inputs[j], inputs[0].size // true.size
        batch = (true - (1 - rate) * old) / rate
        kinds = {"": 1.0, "biased": (count - 1) / count, "unbiased": count / max(count - 1, 1)}
        for kind, factor in kinds.items():
            fitted = slope(finite(failing.actual[k] - old), factor * batch - old)
            for theirs in dict.fromkeys((rate, float(f"{fitted:.2g}"), float(f"{fitted:.3g}"))):
                faults = []
                if theirs != rate:
                    faults.append(
                        f"gives the batch a weight of {theirs:.3g}, not {rate:.3g}; that weight is "
                        "the momentum in PyTorch, and 1 - momentum in Keras and Flax"
                    )
                if kind:
                    faults.append(
                        f"keeps the {kind} variance; PyTorch keeps the unbiased one, and Keras "
                        "and Flax the biased"
                    )
                new = old + theirs * (factor * batch - old)
                text = f"the function {'. It also '.join(faults)}"
                yield Hypothesis("momentum", text, functools.partial(lambda y, _: y, new))


def offsets(failing: FailingCase, k: int) -> Hypotheses:
    def predict(rows: int, one: FailingCase) -> Array:
        def override(index: int, node: Node, operands: list[Array]) -> Array | None:
            if node.op != "take":
                return None
            places = node.attrs["index"] + rows * node.shape[-1]
            return np.asarray(np.take(operands[0], places, mode="clip"))

        return one.run(k, override)

    if len(nodes_of(failing.forward, "take")) == 1 and failing.problem.inputs[0].ndim == 2:
        for rows in _OFFSETS:
            side = "later" if rows > 0 else "earlier"
            text = f"the function looks each row up {abs(rows)} {side}; see where its indices start"
            yield Hypothesis("row_offset", text, functools.partial(predict, rows))


def activations(failing: FailingCase, k: int) -> Hypotheses:
    x = failing.problem.inputs[0]
    if x.shape != failing.expected(k).shape:
        return
    text = "the function leaves this step out, and passes its input on"
    yield Hypothesis("skipped", text, lambda one: one.problem.inputs[0])
    for name, function in _ACTIVATIONS.items() if len(failing.problem.inputs) == 1 else ():
        predict = functools.partial(lambda f, one: f(one.problem.inputs[0]), function)
        yield Hypothesis("activation", f"the function computes {name} here", predict)


def attention_scales(failing: FailingCase, k: int) -> Hypotheses:
    forward = failing.forward
    products, exponentials = nodes_of(forward, "matmul"), nodes_of(forward, "exp")
    if not (softmax_maxima(forward) and products and products[0] < exponentials[0]):
        return
    depth = terms_of(forward, max(index for index in products if index < exponentials[0]))

    def predict(factor: float, one: FailingCase) -> Array:
        def override(index: int, node: Node, operands: list[Array]) -> Array | None:
            return np.exp(factor * operands[0]) if index == exponentials[0] else None

        return one.run(k, override)

    def error(power: float) -> float:
        return norm(finite(predict(math.exp(power), failing) - failing.actual[k]))

    limit = math.log(_WIDEST_FACTOR)
    best = optimize.minimize_scalar(error, bounds=(-limit, limit), options={"xatol": 1e-8})
    fitted, start = math.exp(best.x), "the function has another attention scale"
    usual = {depth**0.5: "none", depth**-0.5: f"1 / {depth}"}
    lengths = {n for x in failing.problem.inputs for n in x.shape}
    lengths.add(depth * round(fitted**-2))  # The width of all the heads.
    usual |= {(depth / n) ** 0.5: f"1 / sqrt({n})" for n in lengths if n > 1 and n != depth}
    nearest = min(usual, key=lambda factor: abs(math.log(factor / fitted)))
    ways = {nearest: f", as {usual[nearest]} in the place of 1 / sqrt({depth}) gives", fitted: ""}
    for factor, how in ways.items():
        text = f"{start}: its scores are {factor:.3g} times the right ones{how}"
        yield Hypothesis("attention_scale", text, functools.partial(predict, factor))


def _is_table(x: Array) -> bool:
    """Say whether an input may hold the sines or cosines of positions, which start from 0."""
    first = x.reshape(-1, x.shape[-1])[0] if x.ndim else x
    return bool(abs(x).max() <= 1 and np.ptp(first) == 0)


def _orders(failing: FailingCase, width: int) -> Iterator[tuple[str, str, Array]]:
    """Yield other orders of some features: within each head, or of the heads."""
    forward = failing.forward
    lengths = sorted({node.shape[-1] for node in forward.nodes if node.shape} - {1})
    depths = [n for n in lengths if width % n == 0]
    for depth, turned in itertools.product(depths, lengths):
        if turned <= depth and turned % 2 == 0 and nodes_of(forward, "negative", "subtract"):
            pairs = np.arange(turned).reshape(-1, 2).T.ravel()
            for order, theirs, ours in (
                (pairs, "neighbouring features", "the two halves"),
                (np.argsort(pairs), "the two halves of each head", "neighbours"),
            ):
                text = f"has the other rotary layout: it pairs {theirs}, and the reference {ours}"
                yield "rotary_layout", text, np.concatenate([order, np.arange(turned, depth)])
    for depth in (n for n in depths if n < width):
        text = f"splits the features as ({depth}, heads), not as (heads, {depth})"
        yield "head_order", text, np.arange(width).reshape(depth, -1).T.ravel()


def feature_orders(failing: FailingCase, k: int) -> Hypotheses:
    """The function is right for features in another order, as with the other rotary layout."""
    inputs, shape = failing.problem.inputs, failing.expected(k).shape
    data = [j for j, x in enumerate(inputs) if x.ndim > 2 and not _is_table(x)]
    width = math.gcd(*(inputs[j].shape[-1] for j in data))

    def reordered(x: Array, order: Array) -> Array:
        return x.reshape(-1, len(order))[:, order].reshape(x.shape)

    def predict(order: Array, back: Array, one: FailingCase) -> Array:
        given = [reordered(x, order) if j in data else x for j, x in enumerate(inputs)]
        found = one.run(k, inputs=given)
        return reordered(found, back) if shape[-1] % len(order) == 0 else found

    for id, text, order in _orders(failing, width) if data else ():
        for back in (np.argsort(order), np.arange(len(order))):
            yield Hypothesis(id, f"the function {text}", functools.partial(predict, order, back))

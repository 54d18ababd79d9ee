"""The text of a script that shows one row's fault with NumPy and the framework alone."""

from __future__ import annotations

import keyword
import re
import textwrap
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from .._dtypes import Array
from .._escapes import printable
from .._files import is_converted, packages_of
from .._modes import Derivative, Mode
from .._oracle.evaluation import norm, slope
from .._oracle.judgement import Comparison, Judgement
from .._oracle.verdicts import Verdict
from .._reasons import Reason
from .._sources import python_source
from .._workers import literals
from .._workers.layouts import laid_out, memory_of
from .._workers.literals import variable
from .._workers.messages import Call
from ..adapter import Phrases

_WIDTH = 100
# Up to this many elements, a script states the whole of the true tensor.
_MOST_EXPECTED = 40
_TEMPORARY = re.compile(r"(\s*)(t\d+) = (.*)")
_ON_AVERAGES = (Reason.SCALED, Reason.LINE, Reason.ERROR_NORM)
# A failing average is well over what rounding gives, so this share of it tells the two apart.
_SHARE_OF_ERROR = 0.7
_DERIVATIVES = {
    Derivative.REVERSE: "vjp(f, xs, cotangents)",
    Derivative.FORWARD: "jvp(f, xs, tangents)",
    Derivative.SECOND: "vjp(lambda *xs: list(vjp(f, xs, cotangents)), xs, tangents)",
    Derivative.SECOND_FORWARD: "jvp(lambda *xs: jvp(f, xs, tangents), xs, tangents)",
}


@dataclass(frozen=True, kw_only=True)
class ScriptInput:
    """What a script is written from. ``k`` numbers the outputs and then the derivatives.

    ``body`` is the transcript of the forward pass. ``implementation`` is a user's file and name.
    Under the vectorising map the call is stacked, and the row is about one ``member``.
    """

    title: str
    call: Call
    k: int
    judgement: Judgement
    expected: Array
    body: Sequence[str]
    phrases: Phrases
    implementation: tuple[str, str] | None = None
    timeout: float = 0.0
    tf32: bool = False
    member: int = 0


def _uses(name: str, lines: Sequence[str]) -> int:
    return sum(len(re.findall(rf"\b{name}\b", line)) for line in lines)


def _tidied(body: Sequence[str]) -> list[str]:
    """Fold each temporary that only the next line reads into that line, where it fits."""
    lines = list(body)
    for at in reversed(range(len(lines) - 1)):
        found, rest = _TEMPORARY.fullmatch(lines[at]), lines[at + 1 :]
        if not found or _uses(found[2], rest) != 1 or not _uses(found[2], rest[:1]):
            continue
        indent, name, expression = found.groups()
        bare = re.sub(r"\(.*\)|\[.*\]", "", expression)
        alone = re.search(rf"[(\[,=] ?{name}[,)\]]", rest[0])
        value = expression if alone or not re.search(r"[ ~-]", bare) else f"({expression})"
        joined = re.sub(rf"\b{name}\b", value.replace("\\", "\\\\"), rest[0])
        same_block = len(rest[0]) - len(rest[0].lstrip()) == len(indent)
        if same_block and (len(joined) <= _WIDTH - 4 or rest[0] == f"return [{name}]"):
            lines[at : at + 2] = [joined]
    return lines


def _defined(signature: str, body: str) -> str:
    return f"def {signature}:\n" + textwrap.indent(textwrap.dedent(body).strip(), "    ")


def _tensor(script_input: ScriptInput, array: Array, name: str = "", dtype: str = "") -> str:
    call, strided = script_input.call, script_input.phrases.strided
    stored, dtype = laid_out(array, call.layout_of(name)), dtype or call.dtype_of(array)
    if not strided or stored.flags.c_contiguous:
        return literals.tensor(array, dtype)
    memory, steps = memory_of(stored)
    return strided.format(literals.tensor(memory, dtype), array.shape, tuple(steps))


def _seeds(script_input: ScriptInput) -> dict[str, str]:
    """Return the lists of cotangents and tangents that the call has, by their names."""
    call = script_input.call
    cotangents = [
        _tensor(script_input, g, dtype=call.dtype_of_output(j))
        for j, g in enumerate(call.cotangents)
    ]
    tangents = [_tensor(script_input, array) for array in call.tangents]
    lists = {"cotangents": cotangents, "tangents": tangents}
    return {name: f"[{', '.join(tensors)}]" for name, tensors in lists.items() if tensors}


def _mapped_computation(script_input: ScriptInput) -> Iterator[str]:
    """Yield the statements that map ``member`` over a batch."""
    call, k = script_input.call, script_input.k
    seeds = _seeds(script_input) if k >= len(call.shapes) else {}
    yield from (f"{name} = {tensors}" for name, tensors in seeds.items())
    if call.seed is not None and script_input.phrases.seed:
        yield script_input.phrases.seed.format(call.seed)
    arguments = ", ".join([*map(variable, call.arrays), *seeds])
    mapped = call.mapped[: len(call.arrays)] + [0] * len(seeds)
    yield f"result = vmap(member, {mapped})({arguments})[{script_input.member}]"


def _member(script_input: ScriptInput, forward: str) -> str:
    """Return the function that gives the tensor for one member of a batch."""
    call, k = script_input.call, script_input.k
    is_output = k < len(call.shapes)
    seeds = {} if is_output else _seeds(script_input)
    result = (
        f"f(*xs)[{k}]" if is_output else f"{_DERIVATIVES[call.derivative]}[{k - len(call.shapes)}]"
    )
    body = f"{forward}\n\nxs = [{', '.join(map(variable, call.wrt))}]\nreturn {result}"
    return _defined(f"member({', '.join([*map(variable, call.arrays), *seeds])})", body)


def _computation(script_input: ScriptInput) -> Iterator[str]:
    """Yield the statements that leave the tensor in ``result``."""
    call, phrases, k = script_input.call, script_input.phrases, script_input.k
    if call.mode is Mode.VMAP:
        yield from _mapped_computation(script_input)
        return
    derivative, primal = call.derivative, len(call.shapes)
    compiled = (phrases.compile if call.mode is Mode.COMPILED else "") or "{}"
    whole = k >= primal and derivative.takes_tangents
    if compiled != "{}" and not whole:
        yield f"f = {compiled.format('f')}"
    yield f"xs = [{', '.join(map(variable, call.wrt))}]"
    if call.seed is not None and phrases.seed:
        yield phrases.seed.format(call.seed)
    if k < primal:
        yield f"with {phrases.forward}:\n    ys = f(*xs)" if phrases.forward else "ys = f(*xs)"
        yield f"result = ys[{k}]"
        return
    yield from (f"{name} = {tensors}" for name, tensors in _seeds(script_input).items())
    expression = _DERIVATIVES[derivative]
    if compiled != "{}" and whole:
        expression = f"{compiled.format(f'lambda *xs: {expression}')}(*xs)"
    yield f"result = {expression}[{k - primal}]"


def _on_values(comparison: Comparison, dtype: str) -> Iterator[str]:
    at, expected = comparison.worst, np.asarray(comparison.expected, np.float64)
    widest = float(np.max(comparison.budget))
    whole = expected.size <= _MOST_EXPECTED and comparison.errors[at] > 2 * widest
    if whole:
        shown = np.array([float(f"{x:.{17 if dtype == 'float64' else 9}g}") for x in expected.flat])
        yield f"expected = np.array({literals.array(shown.reshape(expected.shape), 'float64')})"
    else:
        yield f"got = got.reshape({expected.shape})[{', '.join(map(str, at)) or '()'}]"
        yield f"expected = {literals.number(float(expected[at]))}"
    budget = widest if whole else float(comparison.budget[at])
    # Rounding the bound must not carry it past the error.
    bound = f"{budget:.2g}" if comparison.errors[at] > 1.1 * budget else repr(budget)
    yield f"np.testing.assert_allclose(got, expected, rtol=0, atol={bound})  # Rounding's share."


def _on_average(judgement: Judgement, comparison: Comparison) -> Iterator[str]:
    """Assert on the scale or on a norm, where no single element is beyond its budget."""
    actual, expected = comparison.actual, np.asarray(comparison.expected, np.float64)
    yield f"expected = np.array({literals.array(expected, 'float64')})"
    yield "got = np.reshape(got, expected.shape).astype(np.float64)"
    if judgement.reason is Reason.SCALED:
        bound = _SHARE_OF_ERROR * abs(slope(actual - expected, expected))
        yield "factor = np.vdot(got, expected) / np.vdot(expected, expected)"
        yield f"assert abs(factor - 1) < {bound:.2g}, factor"
        return
    place = str(judgement.details[0]) if judgement.reason is Reason.LINE else "..."
    line = tuple(int(i) if i.isdigit() else ... for i in place.split(","))
    yield f"error = np.linalg.norm((got - expected)[{place}])"
    yield f"assert error < {_SHARE_OF_ERROR * norm((actual - expected)[line]):.2g}, error"


def _assertions(script_input: ScriptInput) -> Iterator[str]:
    call, judgement, numpy = script_input.call, script_input.judgement, script_input.phrases.numpy
    statements = list(_computation(script_input))
    if judgement.verdict is Verdict.TIMEOUT:
        yield f"faulthandler.dump_traceback_later({script_input.timeout:g}, exit=True)"
    if judgement.verdict in (Verdict.CRASH, Verdict.TIMEOUT):
        yield from (*statements, f"{numpy.format('result')}  # It does not get past here.")
    elif judgement.reason is Reason.OVERWRITES:
        values = numpy.format(variable(str(judgement.details[0]).partition(",")[0]))
        yield f"before = {values}.copy()"
        yield from statements
        yield f"np.testing.assert_array_equal({values}, before, 'overwritten')"
    elif judgement.comparison:
        yield from (*statements, f"got = {numpy.format('result')}")
        arrays = judgement.comparison
        if judgement.reason in _ON_AVERAGES and not (arrays.errors > arrays.budget).any():
            yield from _on_average(judgement, arrays)
        else:
            yield from _on_values(arrays, call.dtype)
    elif judgement.verdict is Verdict.MISMATCH:
        yield from statements
        if judgement.reason is Reason.SHAPE:
            yield f"assert tuple(result.shape) == {script_input.expected.shape}, result.shape"
        elif judgement.reason is Reason.DTYPE:
            yield f"assert result.dtype == tensor(0, {judgement.details[1]!r}).dtype, result.dtype"
        elif judgement.reason is Reason.OUTPUT_COUNT:
            yield f"assert len(ys) == {len(call.shapes)}, len(ys)"
    else:
        tried = textwrap.indent("\n".join([*statements, numpy.format("result")]), "    ")
        yield f"try:\n{tried}\nexcept Exception as error:"
        yield '    raise AssertionError("it raises on valid input") from error'


def _copy_of(path: str, source: str) -> str:
    """Return statements that run a converted notebook as the module ``theirs``."""
    lines = source.replace("\\", "\\\\").replace('"""', r"\"\"\"").split("\n")
    return "\n".join(
        [
            "# Python cannot import this file, so here is a copy of its code, without the magics.",
            "# Try a fix in the copy, or run the comparison again.",
            'their_code = """\\',
            "\n".join(map(printable, lines)) + '"""',
            'theirs = sys.modules["theirs"] = types.ModuleType("theirs")',
            f"theirs.__file__ = file = {path!r}",
            "linecache.cache[file] = (0, None, their_code.splitlines(True), file)",
            'exec(compile(their_code, file, "exec"), vars(theirs))',
        ]
    )


def _their_import(path: str, name: str, inputs: Collection[str]) -> tuple[str, str]:
    """Return the statements that import a user's function, and its name there."""
    file, first = Path(path), name.partition(".")[0]
    lines = f"sys.path.insert(0, {str(file.parent)!r})\n"
    if is_converted(source := python_source(file)):
        return lines + _copy_of(path, source), f"theirs.{name}"
    packages = packages_of(file)
    parts = [*(folder.name for folder in reversed(packages)), file.stem]
    module = ".".join(parts).removesuffix(".__init__")
    if file.suffix == ".py" and all(k.isidentifier() and not keyword.iskeyword(k) for k in parts):
        lines += f"sys.path.insert(0, {str(packages[-1].parent)!r})\n" if packages else ""
        if variable(first) != first or first in inputs:
            return f"{lines}import {module} as theirs", f"theirs.{name}"
        return f"{lines}from {module} import {first}", name
    return f"{lines}function = runpy.run_path({path!r})[{first!r}]", "function" + name[len(first) :]


def script(script_input: ScriptInput) -> str:
    call, phrases = script_input.call, script_input.phrases
    kind, _, number = call.device.partition(":")
    device = phrases.devices.get(kind, "").format(number or 0)
    body, theirs = "\n".join(script_input.body), ""
    for module in sorted(phrases.modules, key=len, reverse=True):
        body = re.sub(rf"(?<![\w.]){re.escape(module)}\b", phrases.modules[module], body)
    if script_input.implementation:
        theirs, name = _their_import(*script_input.implementation, call.arrays)
        body = body.replace("function(", f"adopt({name})(" if phrases.adopt else f"{name}(", 1)
    forward = _defined(
        f"f({', '.join(map(variable, call.wrt))})", "\n".join(_tidied(body.splitlines()))
    )
    vjp = phrases.vjp
    if call.mode is Mode.VMAP:
        forward, vjp = _member(script_input, forward), phrases.mapped_vjp or vjp
    inputs = [
        f"{variable(name)} = {_tensor(script_input, array, name)}"
        for name, array in call.arrays.items()
    ]
    main = "\n".join([*inputs, *_assertions(script_input)])
    helpers = {
        "tensor(values, dtype)": phrases.tensor.replace("{device}", device),
        "adopt(function)": phrases.adopt,
        "vjp(f, xs, cotangents)": vjp.replace("{nested}", str(main.count("vjp(") > 1)),
        "jvp(f, xs, tangents)": phrases.jvp,
        "vmap(f, axes)": phrases.vmap,
    }
    used = [_defined(k, v) for k, v in helpers.items() if k.split("(")[0] + "(" in forward + main]
    setup = [
        phrases.after,
        phrases.on_gpu if kind == "gpu" and not script_input.tf32 else "",
        theirs,
    ]
    code = "\n\n\n".join(filter(None, ["\n".join(filter(None, setup)), *used, forward, main]))
    standard = ("base64", "faulthandler", "linecache", "runpy", "sys", "types", "zlib")
    imports = [
        *(f"import {name}" for name in standard if re.search(rf"\b{name}\.", code)),
        "import numpy as np",
        phrases.before,
        *(
            f"import {module}" if name == module else f"import {module} as {name}"
            for module, name in phrases.modules.items()
            if re.search(rf"(?<![\w.]){name}\.", code)
        ),
    ]
    # In a script's first lines, Python would take "encoding: x" for the file's own encoding.
    title = re.sub(r"coding(?=[:=])", "coding ", printable(" ".join(script_input.title.split())))
    title = textwrap.fill(title, _WIDTH, initial_indent="# ", subsequent_indent="# ")
    return "\n".join([title, *filter(None, imports), "", code, ""])

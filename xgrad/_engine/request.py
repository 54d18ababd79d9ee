"""A request for a run, read from the words that users type or the values that they pass."""

from __future__ import annotations

import inspect
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, TypeAlias

from .._dtypes import DTYPE_ALIASES, FLOAT32, FLOAT64, TASK_DTYPES, USUAL_DTYPES, shape_text
from .._errors import UsageError, choose
from .._modes import Derivative, Mode
from .._oracle.approximation import Approximate, parse_limits
from .._results.manifest import Requirement
from .._specs.arrays import checked_array, read_inputs
from .._specs.families import FAMILIES
from .._specs.losses import LOSS_ALIASES, LOSSES
from .._specs.pins import Pins, parse_shape, parse_value
from .._specs.registry import catalogue, read_specs
from .._specs.spec import Spec
from .._tensors import COTANGENT, OUTPUT
from .._workers.discovery import names_interpreter
from .backend_selection import parse_device, select_backends
from .implementations import Implementation, parse_implementation
from .selection import Selection
from .worker_pool import BackendSelection

PathLike: TypeAlias = str | os.PathLike[str]

# Enough for a compiler's first call on a busy machine.
DEFAULT_TIMEOUT = 180.0
_LONGEST_TIMEOUT = 1e6
ALL = "all"


@dataclass(frozen=True, kw_only=True)
class Request:
    """What a user asked to run. Empty sequences ask for the defaults.

    With ``impls``, the frameworks' own ops are under test only ``with_stock``.
    """

    ops: Sequence[str | Spec] = ()
    backends: Sequence[str] = ()
    devices: Sequence[str] = ()
    dtypes: Sequence[str] = ()
    modes: Sequence[str] = ()
    derivatives: Sequence[str] = ()
    seeds: Sequence[int] = ()
    shapes: Mapping[str, Any] = field(default_factory=dict)
    params: Mapping[str, Any] = field(default_factory=dict)
    losses: Sequence[str] = ()
    families: Sequence[str] = ()
    cases: Sequence[str] = ()
    inputs: PathLike | Mapping[str, Any] | None = None
    specs: Sequence[PathLike] = ()
    impls: Sequence[str] = ()
    in_place: Sequence[str] = ()
    refuses: Sequence[Any] = ()
    timeout: float = DEFAULT_TIMEOUT
    approximate: str | Approximate | None = None
    strict: bool = False
    tf32: bool = False
    baseline: PathLike | None = None
    with_stock: bool = False

    def __post_init__(self) -> None:
        if not (isinstance(self.timeout, (int, float)) and 0 < self.timeout <= _LONGEST_TIMEOUT):
            raise UsageError(f"the timeout must be from 0 to {_LONGEST_TIMEOUT:g} seconds")
        for name, value in (("shapes", self.shapes), ("params", self.params)):
            if not isinstance(value, Mapping) or not all(isinstance(key, str) for key in value):
                raise UsageError(f"{name} takes a dictionary by argument name, not {value!r}")
        if not isinstance(self.inputs, (str, os.PathLike, Mapping, type(None))):
            raise UsageError('inputs takes a file of tensors, or a dictionary: {"input": array}')
        for op in self.ops:
            if not isinstance(op, (str, Spec)):
                raise UsageError(
                    f"an op is a name or an @xgrad.spec function, not {op!r}; to test a function "
                    'of your own, use xgrad.check, or impl="FILE.py:NAME"'
                )
        if not all(isinstance(path, (str, os.PathLike)) for path in self.specs):
            raise UsageError("spec takes a file; pass an @xgrad.spec function itself as the op")
        if not isinstance(self.approximate, (str, Approximate, type(None))):
            raise UsageError("approximate takes limits, as in xgrad.Approximate(median=0.05)")
        if not all(isinstance(text, str) for text in self.impls):
            raise UsageError('impl takes "FILE.py[:NAME]"; xgrad.check takes a function itself')
        for seed in self.seeds:
            if not (hasattr(seed, "__index__") and 0 <= seed < 2**63):
                raise UsageError(f"a seed is a whole number from 0 to 2^63 - 1, not {seed!r}")

    @property
    def everything(self) -> bool:
        return ALL in map(str.lower, _words(self.ops))

    @property
    def stock_decides(self) -> bool:
        return self.with_stock or not self.impls

    def selection(self) -> Selection:
        usual = [dtype.name for dtype in USUAL_DTYPES]
        words = [
            k for word in _words(self.dtypes) for k in (usual if word.lower() == ALL else [word])
        ]
        dtypes = _chosen("dtype", words, TASK_DTYPES, DTYPE_ALIASES)
        derivatives = self._derivatives()
        if not _is_named(self.derivatives):
            derivatives = [name for name in derivatives if name != Derivative.NONE]
        if Derivative.SECOND in derivatives:  # Both ways to take a second derivative.
            derivatives = list(dict.fromkeys([*derivatives, Derivative.SECOND_FORWARD]))
        specs, named = self._specs()
        return Selection(
            specs=specs,
            pins=self._pins(specs),
            dtypes=[TASK_DTYPES[name] for name in dtypes] or (FLOAT64, FLOAT32),
            modes=self._modes(),
            derivatives=[*map(Derivative, derivatives)] or [Derivative.REVERSE],
            seeds=list(dict.fromkeys(map(int, self.seeds))) or [0],
            losses=_chosen("loss", self.losses, LOSSES, LOSS_ALIASES),
            families=_chosen("family", self.families, FAMILIES),
            ids=_words(self.cases),
            named=named,
        )

    def _modes(self) -> list[Mode]:
        words = [
            k for one in _words(self.modes) for k in (_ALL_MODES if one.lower() == ALL else [one])
        ]
        return [*map(Mode, _chosen("mode", words, Mode, _MODE_ALIASES))] or [Mode.EAGER]

    def requirement(self, selection: Selection) -> Requirement:
        """Return what must be judged because it was named. The word "all" names nothing."""
        named = {
            "dtype": (self.dtypes, [dtype.name for dtype in selection.dtypes]),
            "mode": (self.modes, selection.modes),
            "derivative": (self.derivatives, self._derivatives()),
            "family": (self.families, selection.families),
        }
        return Requirement(
            ops=selection.ops if selection.named else (),
            functions=[one.label for one in self.implementations()],
            values={
                k: [*map(str, values)] for k, (words, values) in named.items() if _is_named(words)
            },
        )

    def _derivatives(self) -> list[str]:
        return _chosen("derivative", self.derivatives, Derivative, _DERIVATIVE_ALIASES)

    def implementations(self) -> list[Implementation]:
        return list(dict.fromkeys(map(parse_implementation, self.impls)))

    def limits(self) -> Approximate | None:
        if self.approximate and not self.impls:
            raise UsageError("--approximate judges a function of your own; name one with --impl")
        given = self.approximate
        return parse_limits(given) if isinstance(given, str) else given

    def _overwritable(self, specs: Sequence[Spec]) -> tuple[str, ...]:
        """Return what the user's functions may overwrite, or raise UsageError for another name."""
        names = dict.fromkeys([*(k for spec in specs for k in spec.inputs), COTANGENT, OUTPUT])
        return tuple(choose("in-place name", word, names) for word in _words(self.in_place))

    def refusals(self) -> tuple[str, ...]:
        """Return the names of the classes of exception that mean a refusal."""
        names = tuple(word.rpartition(".")[2] for word in _words(self.refuses))
        for name in (name for name in names if not name.isidentifier()):
            raise UsageError(
                f"--refuses takes an exception's name, as AssertionError, not {name!r}"
            )
        return names

    def places(self) -> list[str]:
        return list(dict.fromkeys(map(parse_device, _words(self.devices)))) or ["cpu"]

    def backend_names(self) -> list[str]:
        """Split ``--backend`` at commas, except in an interpreter's path."""
        whole = [isinstance(text, str) and names_interpreter(text) for text in self.backends]
        pairs = zip(self.backends, whole, strict=True)
        return [name for text, path in pairs for name in ([text] if path else _words([text]))]

    def select_backends(self, specs: Sequence[Spec]) -> BackendSelection:
        backends = select_backends(
            self.backend_names(), self.implementations(), self.places(), specs, self.stock_decides
        )
        if self.tf32 and not any(device.startswith("gpu") for device in backends.devices):
            raise UsageError("TF32 is a GPU's format; add --device gpu")
        for option, names in (("--in-place", self.in_place), ("--refuses", self.refuses)):
            if names and not self.impls:
                raise UsageError(f"{option} is for a function of your own; name one with --impl")
        in_place = self._overwritable(specs) if self.in_place else ()
        configs = [
            replace(one, tf32=self.tf32, in_place=in_place, refuses=self.refusals())
            for one in backends.configs
        ]
        return replace(backends, configs=configs)

    def _specs(self) -> tuple[list[Spec], bool]:
        """Return the run's specs, and whether each was asked for and not just one of all."""
        theirs = {k: v for path in self.specs for k, v in read_specs(Path(path)).items()}
        available, implementations = {**catalogue(), **theirs}, self.implementations()
        names = _chosen("op", [op for op in self.ops if not isinstance(op, Spec)], available)
        if not self.ops:
            namers = [one for one in implementations if not (theirs and one.name)]
            names = [*theirs, *(op for one in namers for op in one.named_after(available))]
        specs = {op.name: op for op in self.ops if isinstance(op, Spec)}
        specs |= {name: available[name] for name in names}
        if not specs:
            raise UsageError("name an op, as in `xgrad compare conv2d`; `xgrad list` shows them")
        if self.stock_decides or (self.ops and not self.everything):
            return list(specs.values()), not self.everything
        # Of ops that were not named one by one, only those with a user's function run.
        covered = {op for one in implementations for op in one.functions(specs)} or specs.keys()
        chosen = [spec for name, spec in specs.items() if name in covered]
        return chosen, len(chosen) < len(specs) or not self.everything

    def _pins(self, specs: Sequence[Spec]) -> Pins:
        if isinstance(self.inputs, Mapping):
            arrays = {name: checked_array(name, value) for name, value in self.inputs.items()}
        else:
            arrays = read_inputs(Path(self.inputs), specs) if self.inputs is not None else {}
        shapes = {name: parse_shape(name, value) for name, value in self.shapes.items()}
        return Pins(shapes, {name: parse_value(v) for name, v in self.params.items()}, arrays)

    def rerun_arguments(self, selection: Selection) -> dict[str, list[str] | None]:
        """Return, for each op, the options under which its cases have the same ids."""
        arguments: dict[str, list[str] | None] = {}
        stated = vars(self.limits()) if self.approximate else {}
        limits = ",".join(f"{k}={v}" for k, v in stated.items() if v is not None)
        in_place = self._overwritable(selection.specs)
        for spec, pins in zip(
            selection.specs, selection.pins.for_each(selection.specs), strict=True
        ):
            source = [] if catalogue().get(spec.name) is spec else [_source(spec)]
            shapes = {k: v for k, v in pins.shapes.items() if k not in pins.arrays}
            options = [
                *(("--spec", path) for path in source),
                *(
                    ("--shape", f"{k}={'none' if v is None else shape_text(v)}")
                    for k, v in shapes.items()
                ),
                *(("--param", f"{k}={_typed(v)}") for k, v in pins.params.items()),
                *(("--loss", loss) for loss in selection.losses),
                ("--inputs", str(self.inputs)) if pins.arrays else (),
                ("--approximate", limits) if limits else (),
                *(("--in-place", k) for k in in_place if k in (*spec.inputs, COTANGENT, OUTPUT)),
                *(("--refuses", name) for name in self.refusals()),
                ("--tf32",) if self.tf32 else (),
                ("--timeout", f"{self.timeout:g}") if self.timeout != DEFAULT_TIMEOUT else (),
            ]
            in_memory = "" in source or (pins.arrays and isinstance(self.inputs, Mapping))
            arguments[spec.name] = None if in_memory else [w for pair in options for w in pair]
        return arguments

    def describe(self) -> str:
        names = (op.name if isinstance(op, Spec) else op for op in self.ops)
        return f"xgrad.compare({', '.join(map(repr, names))})"


_ALL_MODES = (Mode.EAGER.value, Mode.COMPILED.value)  # The map runs only when it is named.
_MODE_ALIASES = {"jit": "compiled", "compile": "compiled", "vectorized_map": "vmap"}
_DERIVATIVE_ALIASES = {"backward": "reverse", "vjp": "reverse", "jvp": "forward", "hvp": "second"}


def _typed(value: Any) -> str:
    return value if isinstance(value, str) else repr(value).replace(" ", "")


def _source(spec: Spec) -> str:
    code = getattr(inspect.unwrap(spec.function), "__code__", None)
    path = Path(code.co_filename if code else "")
    if not path.is_file():
        return ""
    return str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path)


def _words(values: Iterable[object]) -> list[str]:
    """Let one option hold several values, as in ``--backend torch,jax``."""
    texts = (value if isinstance(value, str) else name_of(value) for value in values)
    return [word.strip() for text in texts for word in text.split(",")]


def _is_named(values: Iterable[object]) -> bool:
    words = [word.lower() for word in _words(values)]
    return bool(words) and ALL not in words


def name_of(value: object) -> str:
    """Name a framework's dtype, such as ``np.float32`` or ``torch.float32``."""
    name = getattr(value, "name", None) or getattr(value, "__name__", None) or value
    return str(name).rpartition(".")[2]


def _chosen(
    kind: str,
    values: Iterable[object],
    choices: Iterable[str],
    aliases: Mapping[str, str] | None = None,
) -> list[str]:
    names, words = list(map(str, choices)), _words(values)
    picked = [choose(kind, word, names, aliases) for word in words if word.lower() != ALL]
    return names if ALL in map(str.lower, words) else list(dict.fromkeys(picked))

"""Specs as parametrised tests: one run of ``compare``, cut up by op and backend."""

from __future__ import annotations

import contextlib
import inspect
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from .._api import compare, several
from .._engine.implementations import parse_implementation
from .._engine.request import Request
from .._errors import UsageError, choose
from .._exits import exits_refused
from .._modes import NUMPY
from .._oracle.verdicts import CONCLUSIVE, Verdict
from .._reasons import Reason
from .._results.data import RunData
from .._results.frames import is_output
from .._run import Run
from .._specs.spec import Spec

if TYPE_CHECKING:
    import pytest


@dataclass(frozen=True, eq=False)
class Group:
    """The arguments of one ``parametrize``."""

    ops: Sequence[str | Spec]
    options: Mapping[str, Any]

    @property
    def seed(self) -> Any:
        return self.options.get("seed")

    def members(self) -> list[Member]:
        """Return the tests, without importing a framework or generating a case."""
        request = Request(
            ops=self.ops,
            specs=several(self.options.get("spec")),
            backends=several(self.options.get("backend")),
            impls=several(self.options.get("impl")),
        )
        with exits_refused():
            selection = request.selection()
        backends = request.select_backends(selection.specs)
        theirs = {s.label: s.implementation.names for s in backends.configs if s.implementation}
        stock = [NUMPY] if backends.numpy else []
        stock += [*(config.label for config in backends.configs), *backends.missing]
        return [
            Member(self, spec, label, stock=not theirs, absence=backends.missing.get(label, ""))
            for spec in selection.specs
            # An op that none of the functions is for gets tests too, which fail.
            for label in [k for k, ops in theirs.items() if spec.name in ops] or theirs or stock
        ]

    def run(self, selected: Sequence[Member], seed: Any) -> Run:
        """Run as little as covers the selected tests."""
        options = {**self.options, "seed": seed}
        wanted = [member for member in selected if not member.absence]
        if 0 < len(wanted) < sum(not member.absence for member in self.members()):
            labels = [member.backend for member in wanted]
            theirs = [parse_implementation(text) for text in several(options.get("impl"))]
            narrowed = {"impl": [one.text for one in theirs if one.label in labels]}
            narrowed = narrowed if theirs else {"backend": labels}
            ops = [member.spec for member in wanted]
            # An option may make sense only with the rest, as a parameter of another op does.
            with contextlib.suppress(UsageError):
                run = compare(ops, **{**options, **narrowed})
                # What the selected backends cannot judge, another one may.
                if not run._record.gaps:
                    return run
        return compare(self.ops, **options)


@dataclass(frozen=True, eq=False)
class Member:
    """One test. ``absence`` says how to get a framework that is not installed."""

    group: Group
    spec: Spec
    backend: str
    stock: bool
    absence: str

    def __repr__(self) -> str:
        return f"{self.spec.name}-{self.backend}"

    def part_of(self, whole: Run) -> Run:
        """Return this test's rows of the group's run."""
        record, tables = whole._record, {}
        for name, table in record.tables.items():
            ours = (table.filter(["backend", "other_backend"]) == self.backend).any(axis=1)
            tables[name] = table[ours & (table["op"] == self.spec.name)].reset_index(drop=True)
        functions = [] if self.stock else [self.backend]
        manifest = replace(
            record.manifest, deciding=[self.backend], functions=functions, missing={}
        )
        part = RunData(manifest, tables)
        part.gaps = [gap for gap in record.gaps if gap.concerns(self.spec.name, self.backend)]
        return Run(part, whole.folder)

    def excuse(self, whole: Run, part: Run) -> str:
        """Return why the test is skipped, if it is. A user's function that refuses all fails."""
        results = part.results
        if reason := whole._record.manifest.missing.get(self.backend):
            return f"{self.backend} did not run: {reason}"
        if self.stock and len(results) and (results["verdict"] == Verdict.UNSUPPORTED).all():
            return f"{self.backend} refuses {self.spec.name}: {results['message'].mode()[0]}"
        if not part.ok:
            return ""
        if results.empty:
            return f"{self.spec.name} has no such case, or {self.backend} no such device or mode"
        # The run as a whole passes without these, but this test would pass unjudged.
        derivatives = results[~is_output(results) & (results["reason"] != Reason.OUTPUTS_ONLY)]
        for what, rows in (("tensor", results), ("derivative", derivatives)):
            if len(rows) and not rows["verdict"].isin(CONCLUSIVE).any():
                return f"no {what} was judged on {self.backend}: {rows['message'].mode()[0]}"
        return ""


def parametrize(*ops: str | Spec | Iterable[str | Spec], **options: Any) -> pytest.MarkDecorator:
    """Make a test run once per op and backend, or per op and ``impl``.

    The arguments are those of ``xgrad.compare``. The test's argument ``xgrad_run`` is the
    ``Run`` of its op and backend. All come from one run, so each worker starts once::

        @xgrad.testing.parametrize("softmax", "relu", backend=["torch", "jax"])
        def test_op(xgrad_run):
            assert xgrad_run.ok

    Raises:
        UsageError: For an unknown op, backend or keyword.
    """
    import pytest

    keywords = [name for name in inspect.signature(compare).parameters if name != "ops"]
    options = {choose("keyword", name, keywords): value for name, value in options.items()}
    group = Group([op for some in ops for op in several(some)], options)
    tests = [
        pytest.param(
            member,
            id=repr(member),
            marks=pytest.mark.skip(f"{member.backend} is {member.absence}")
            if member.absence
            else (),
        )
        for member in group.members()
    ]
    return pytest.mark.parametrize("xgrad_run", tests, indirect=True)

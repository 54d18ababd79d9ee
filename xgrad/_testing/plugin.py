"""The pytest plug-in. Unrelated test suites load it too, so it imports nothing heavy."""

from __future__ import annotations

import argparse
import contextlib
from typing import TYPE_CHECKING

import pytest

from . import seeds

if TYPE_CHECKING:
    from .._run import Run
    from .groups import Group, Member

_GROUPS: pytest.StashKey[dict[Group, Run | Exception]] = pytest.StashKey()


def _seed(text: str) -> int:
    if not (text.isdecimal() and int(text) < 2**63):
        raise argparse.ArgumentTypeError(
            f"a seed is a whole number from 0 to 2^63 - 1, not {text!r}"
        )
    return int(text)


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.getgroup("xgrad").addoption(
        seeds.OPTION,
        type=_seed,
        default=0,
        metavar="N",
        help="the seed of xgrad.testing's checks and parametrised tests (default: 0)",
    )


def pytest_configure(config: pytest.Config) -> None:
    scope = contextlib.ExitStack()
    scope.enter_context(seeds.by_default(config.getoption(seeds.OPTION)))
    config.add_cleanup(scope.close)


@pytest.fixture
def xgrad_seed(request: pytest.FixtureRequest) -> int:
    """The value of --xgrad-seed, for drawing inputs. It is shown if the test fails."""
    request.node.add_report_section("setup", "xgrad seed", seeds.reminder(seeds.default()))
    return seeds.default()


@pytest.fixture
def xgrad_run(request: pytest.FixtureRequest) -> Run:
    """One op's rows on one backend, in a test under xgrad.testing.parametrize."""
    __tracebackhide__ = True
    if not hasattr(request, "param"):
        pytest.fail("xgrad_run needs @xgrad.testing.parametrize(OP, ...)", pytrace=False)
    member: Member = request.param
    group, runs = member.group, request.config.stash.setdefault(_GROUPS, {})
    seed = group.seed if group.seed is not None else request.getfixturevalue("xgrad_seed")
    if group not in runs:
        try:
            runs[group] = group.run(_selected(request.session, group), seed)
        except Exception as error:  # Kept, so that the next test does not start workers again.
            runs[group] = error
    if isinstance(whole := runs[group], Exception):
        raise whole
    run = member.part_of(whole)
    if reason := member.excuse(whole, run):
        pytest.skip(reason)
    if not run.ok:
        request.node.add_report_section("setup", "xgrad run", str(run))
    return run


def _selected(session: pytest.Session, group: Group) -> list[Member]:
    """Return the members that ``-k`` and the like have left."""
    calls = (item.callspec for item in session.items if hasattr(item, "callspec"))
    members = (call.params.get("xgrad_run") for call in calls)
    return [member for member in members if getattr(member, "group", None) is group]

"""JUnit XML: a test for each op and backend, and one for a function's refusals.

A test fails only if the run does.
"""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator
from xml.etree import ElementTree

import pandas as pd
from junitparser import Error, Failure, JUnitXml, Skipped, TestCase, TestSuite

from .._oracle.verdicts import Verdict
from .._reasons import Reason
from .._results.coverage import Share
from .._results.data import RunData, Status
from .._results.findings import Finding
from .._results.frames import column_names
from . import model_wording, wording

_NOT_XML = re.compile("[^\t\n\r\x20-\ud7ff\ue000-\ufffd\U00010000-\U0010ffff]")


def _xml(text: str) -> str:
    return _NOT_XML.sub(" ", text)


def _story(finding: Finding) -> str:
    lines = [
        f"{wording.headline(finding)}.",
        f"With {wording.setting(finding.row)}: {finding.row['tensor']}: {finding.row['message']}",
        finding.explanation and f"Cause: {finding.explanation}",
        finding.script_path and f"Reproduce: python {finding.script_path}",
        finding.evidence.rerun,
    ]
    return "\n".join(filter(None, lines))


def _cases(record: RunData) -> Iterator[TestCase]:
    failing: dict[tuple[str, ...], list[str]] = defaultdict(list)
    others: dict[tuple[str, ...], list[str]] = defaultdict(list)
    for f in record.findings:
        fails = f.decides and (f.standing == "failure" or record.manifest.strict)
        for column in f.columns:
            (failing if fails else others)[f.op, column].append(_story(f))
    lost = record.losses
    for place, rows in lost.groupby(["op", column_names(lost)], sort=False):
        why = rows["message"].iloc[0] or rows["after"].iloc[0]
        failing[tuple(map(str, place))].append(f"{len(rows):,} tensors are no longer judged: {why}")
    for comparison in record.models:
        model = comparison["op"].iloc[0], column_names(comparison).iloc[0]
        others[model].insert(0, model_wording.extent(comparison))
    results = record.results[["op", "backend", "verdict", "reason", "message"]]
    grouped = results.groupby(["op", column_names(record.results)], sort=False)
    groups = {tuple(map(str, place)): rows for place, rows in grouped}
    for op, column in dict.fromkeys([*groups, *failing]):
        case, rows = (
            TestCase(_xml(column), _xml(f"xgrad.{op}")),
            groups.get((op, column), results[:0]),
        )
        backend = next(iter(rows["backend"]), column)
        rows = rows[rows["reason"] != Reason.NOT_HELD]
        share = Share.of(rows["verdict"].value_counts().to_dict())  # type: ignore[arg-type]
        gaps = [gap for gap in record.gaps if gap.backend and gap.concerns(op, backend)]
        if stories := failing.get((op, column)):
            failure = Failure(_xml(stories[0].partition("\n")[0]))
            failure.text = _xml("\n\n".join(stories))
            case.result = [failure]
        elif gaps:
            case.result = [Error(_xml(f"{gaps[0].sentence}.{record.advice_on(gaps)}"))]
        elif not share.judged:
            case.result = [Skipped("unsupported" if share.refused else "inconclusive")]
        case.system_out = _xml("\n\n".join([f"{column} {share}.", *others.get((op, column), ())]))
        yield case
        if share.refused and backend in record.manifest.functions:
            yield _refusals(op, column, share, rows, record.manifest.strict)


def _refusals(op: str, column: str, share: Share, rows: pd.DataFrame, strict: bool) -> TestCase:
    """Return a test that stands for the tensors that a user's function refused."""
    reason = rows.loc[rows["verdict"] == Verdict.UNSUPPORTED, "message"].mode()[0]
    case = TestCase(_xml(f"{column}: unsupported tensors"), _xml(f"xgrad.{op}"))
    case.result = [(Failure if strict else Skipped)(_xml(f"{column} {share}: {reason}"))]
    return case


def render(record: RunData) -> str:
    status, sentence = record.conclusion
    run = TestCase("is complete, and tested what was asked", "xgrad.run")
    if status in (Status.BAD_USAGE, Status.INCOMPLETE):
        run.result = [Error(_xml(sentence))]
    suite, document = TestSuite("xgrad"), JUnitXml("xgrad")
    suite.add_testcases([run, *_cases(record)])
    document.add_testsuite(suite)
    document.update_statistics()
    root = ElementTree.fromstring(document.tostring())
    del root.attrib["skipped"]  # Jenkins's schema allows it on a suite, but not on the whole.
    return f'<?xml version="1.0" encoding="utf-8"?>\n{ElementTree.tostring(root, "unicode")}\n'

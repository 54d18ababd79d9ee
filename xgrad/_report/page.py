"""The HTML report: one file that needs no network.

Python sums the run up and puts its numbers into words. The page's scripts filter that
summary, and draw a finding only when it is opened.
"""

from __future__ import annotations

import base64
import hashlib
from dataclasses import dataclass
from importlib import resources

import jinja2

from .._oracle.verdicts import Verdict
from .._results import grades
from .._results.data import RunData, Status, count
from . import aggregates, changes, finding_views, layer_views, timing_charts, wording
from .addresses import Addresses
from .tallies import classified

# They run as one module, in this order.
_SCRIPTS = (
    *("elements.js", "address.js", "filters.js", "charts.js", "findings.js", "grid.js"),
    *("agreement.js", "layer_plot.js", "layers.js", "page.js"),
)
_STYLES = ("page.css", "layers.css")


@dataclass(frozen=True)
class _Standing:
    """A standing has a sign and words, so that it never shows by colour alone."""

    sign: str
    name: str
    counted: str


# From the most severe.
_STANDINGS = {
    "failure": _Standing("✕", "failure", "failed"),
    "known": _Standing("◆", "known", "known"),
    "warning": _Standing("▲", "warning", "warned"),
    "pass": _Standing("✓", "pass", "passed"),
    "unsupported": _Standing("○", "unsupported", "unsupported"),
}


def _source(name: str) -> str:
    return resources.files(__package__).joinpath(name).read_text("utf-8")


def _policy(style: str, script: str) -> str:
    """Allow the page its own style and script, and no request."""

    def digest(text: str) -> str:
        return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"

    return (
        f"default-src 'none'; style-src {digest(style)}; script-src {digest(script)}; "
        "img-src data:; base-uri 'none'; form-action 'none'"
    )


def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.FunctionLoader(_source),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals.update(
        zip=zip, count=count, passed=grades.passed, headline=wording.headline
    )
    environment.filters.update(
        listed=wording.listed, duration=wording.duration, moment=wording.moment
    )
    environment.policies["json.dumps_kwargs"] = {
        "default": vars,
        "allow_nan": False,
        "separators": (",", ":"),
    }
    return environment.from_string(_source("page.html"))


def render(record: RunData) -> str:
    ops = record.without_models
    models = [layer_views.section(comparison, record.manifest) for comparison in record.models]
    rows = classified(ops.results)
    columns, cases = aggregates.columns(rows, record.manifest), aggregates.cases(rows)
    cells, texts = aggregates.cells(rows)
    members, layers = finding_views.members_of(ops.findings, rows), record.manifest.layers
    addresses = Addresses(rows, members, [model.op for model in models])
    status, conclusion = record.conclusion
    style, script = ("\n".join(map(_source, names)) for names in (_STYLES, _SCRIPTS))
    page = _template().render(
        policy=_policy(style, script),
        style=style,
        script=script,
        tone={Status.PASSED: "pass", Status.FAILED: "failure"}.get(status, "warning"),
        conclusion=conclusion,
        scope=wording.scope(record),
        manifest=record.manifest,
        change_summaries=changes.change_summaries(record),
        address_of=addresses.of_change,
        nights=changes.nights(record),
        trend=changes.trend_lines(record),
        trend_titles=changes.TREND_TITLES,
        notes=wording.notes(record)[len(record.manifest.missing) :],
        statistics=wording.statistic_lines(record),
        statistic_titles=wording.STATISTIC_TITLES,
        bins=wording.bin_labels(),
        grades=grades.grades(record.results, record.manifest),
        most_in_full=grades.MOST_IN_FULL,
        standings=_STANDINGS,
        models=models,
        backends=list(dict.fromkeys(column.backend for column in columns)),
        verdicts=sorted(
            (members if layers else rows)["verdict"].unique(), key=list(Verdict).index, reverse=True
        ),
        failures=[f for f in ops.findings if f.decides and f.standing == "failure"],
        data={
            "is_class": bool(layers),
            "layers": layers,
            "standings": _STANDINGS,
            "levels": finding_views.levels(),
            "dtypes": list(rows["dtype"].unique()),
            "columns": columns,
            "cases": cases,
            "cells": cells,
            "texts": texts,
            "entries": finding_views.finding_views(ops.findings, members, cases, layers),
            "models": [model.view for model in models],
            "agreements": aggregates.agreements(record.tables["pairs"], [c.name for c in columns]),
            "charts": timing_charts.charts(record.tables["timings"]),
        },
    )
    # A command line may hold a lone surrogate, which no file can.
    return page.encode(errors="replace").decode()

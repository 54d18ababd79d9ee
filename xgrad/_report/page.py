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

from .._results import grades
from .._results.data import RunData, Status, count
from . import aggregates, changes, finding_views, layer_views, wording
from .tallies import classified

# They run as one module, in this order.
_SCRIPTS = ("elements.js", "charts.js", "details.js", "layer_plot.js", "layers.js", "page.js")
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
    "unsupported": _Standing("○", "unsupported", "refused"),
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
    environment.globals.update(zip=zip, count=count, passed=grades.passed)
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
    columns = aggregates.columns(rows, record)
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
        data={
            "standings": _STANDINGS,
            "levels": finding_views.levels(),
            "dtypes": list(rows["dtype"].unique()),
            "columns": columns,
            "cells": aggregates.cells(rows),
            "entries": finding_views.finding_views(ops.findings),
            "models": [model.view for model in models],
            "agreements": aggregates.agreements(record.tables["pairs"], [c.name for c in columns]),
            "charts": aggregates.charts(record.tables["timings"]),
        },
    )
    # A command line may hold a lone surrogate, which no file can.
    return page.encode(errors="replace").decode()

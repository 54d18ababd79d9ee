"""What differs between a run and an earlier one, tensor by tensor."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

import pandas as pd

from .._modes import COMPOSED, NUMPY
from .._oracle.verdicts import CONCLUSIVE, FAILURES, PASSES, SEVERITY, WARNINGS, Verdict
from . import frames
from .accuracy import clear_losses, error_ratios
from .data import BASELINE, EARLIER, RunData, Status, count
from .findings import kind_of
from .manifest import Manifest, RunSummary

NEW, UNJUDGED, FIXED, CONVENTION, SLOWER = "new", "unjudged", "fixed", "convention", "slower"
LESS_ACCURATE, NOT_RUN = "less accurate", "not run"

ROW = frames.KEYS["results"]
# Another seed gives the same case other values, so it is the next best thing to compare with.
_TENSOR = [name for name in ROW if name != "seed"]
_ASKED = ["op", "case", "dtype", "derivative", "device", "mode"]
_PAST = ["verdict", "known", "cause", "relative", "message", "reason", "kind", "error_ratio"]
# A failure that was there before is new once its error has grown by this factor.
_WORSE, _WORSE_ON_OTHER_VALUES = 4, 30
# How far the quartiles of every round must lie above all the earlier ones: a factor and seconds.
# Calls that ran beside other backends' work need a wide margin.
_MARGINS = {True: (1.25, 2e-5), False: (5.0, 1e-2)}
_MOST_RUNS = 90


@dataclass(frozen=True)
class EarlierRun:
    """As much of a run as is needed to tell what has changed since."""

    summary: RunSummary
    rows: pd.DataFrame
    timings: pd.DataFrame | None = None

    @staticmethod
    def of(record: RunData) -> EarlierRun:
        rows = _rows(record)
        rows = rows.assign(
            message=rows["message"].where(rows["verdict"].isin(PASSES), ""),
            relative=rows["relative"].where(rows["verdict"].isin(FAILURES)),
            error_ratio=rows["error_ratio"].round(2),  # More digits only make a baseline larger.
        )
        return EarlierRun(record.summary, rows, record.tables["timings"])


def _rows(record: RunData) -> pd.DataFrame:
    results = record.results
    failures = results.loc[
        results["verdict"].isin(FAILURES), ["verdict", "reason", "detail", "error"]
    ]
    kinds = [kind_of(v, r, d, e, "") for v, r, d, e in failures.itertuples(index=False)]
    kind = pd.Series(kinds, failures.index, results["verdict"].dtype).reindex(
        results.index, fill_value=""
    )
    return results.assign(kind=kind, error_ratio=error_ratios(results))[[*ROW, *_PAST]]


def among(rows: pd.DataFrame, others: pd.DataFrame, keys: list[str]) -> pd.Series[bool]:
    """Mark the rows whose values in some columns occur among others."""
    hashes = (pd.util.hash_pandas_object(table[keys], index=False) for table in (rows, others))
    return next(hashes).isin(next(hashes))


def vanished(results: pd.DataFrame, old: pd.DataFrame) -> pd.Series[bool]:
    """Mark the earlier failures of models that a working model has no row for, such as a crash."""
    models = results[frames.is_model(results)]
    working = models[models["verdict"].isin(PASSES)]
    gone = old["verdict"].isin(FAILURES - {Verdict.MISMATCH}) & ~among(old, models, _TENSOR)
    return gone & among(old, working, ["op", "backend"])


def _states(rows: pd.DataFrame, prefix: str = "") -> pd.Series[str]:
    verdicts = rows[f"{prefix}verdict"].fillna(NOT_RUN)
    return verdicts.where(~rows[f"{prefix}known"].eq(True), "known " + verdicts)


def _with_earlier_verdicts(rows: pd.DataFrame, old: pd.DataFrame) -> pd.DataFrame:
    """Add to each row what it was: with its own seed, or else the most severe with any."""
    old = old.sort_values("verdict", key=lambda verdicts: verdicts.map(SEVERITY), kind="stable")
    old = old.rename(columns={name: f"old_{name}" for name in _PAST})
    same = among(rows, old, ROW)
    exact = rows[same].merge(old.drop_duplicates(ROW, keep="last"), on=ROW)
    others = old.drop(columns="seed").drop_duplicates(_TENSOR, keep="last")
    loose = rows[~same].merge(others, on=_TENSOR, how="left")
    return pd.concat([exact.assign(same=True), loose.assign(same=False)], ignore_index=True)


def _verdicts(record: RunData, old: pd.DataFrame) -> Iterator[pd.DataFrame]:
    rows = _rows(record)
    # An intermittent finding is news only when it first shows, or shows no more.
    intermittent = set(record.manifest.intermittent).intersection(
        rows["cause"].unique(), old["cause"].unique()
    )
    # Most rows agree in both runs.
    rows = rows[
        (rows["verdict"] != Verdict.AGREE) | among(rows, old[old["verdict"] != Verdict.AGREE], ROW)
    ]
    rows = _with_earlier_verdicts(rows, old[among(old, rows, _TENSOR)])
    choices = PASSES | {Verdict.NONFINITE}
    passing = rows["verdict"].isin(choices) & rows["old_cause"].isin(intermittent)
    rows = rows[~rows["cause"].isin(intermittent) & ~passing]
    now, then, same, known = rows["verdict"], rows["old_verdict"], rows["same"], rows["known"]
    failed = then.isin(FAILURES)
    worse = (rows["kind"] != rows["old_kind"]) | rows["old_known"].eq(True)
    factor = same.map({True: _WORSE, False: _WORSE_ON_OTHER_VALUES})
    worse |= rows["relative"] > factor * rows["old_relative"]
    familiar = ~same & among(rows, old, ["op", "backend", "cause"])
    new = now.isin(FAILURES) & ((known & ~failed & ~familiar) | (~known & (~failed | worse)))
    warned = same & then.isin(PASSES) & now.isin([Verdict.IMPRECISE, Verdict.OVERFLOW])
    other_rule = (now == Verdict.SUBGRADIENT) & (rows["reason"] != rows["old_reason"])
    convention = same & now.isin(choices) & then.isin(choices) & ((now != then) | other_rule)
    rows = rows.assign(before=_states(rows, "old_"), after=_states(rows), fails=False)
    deciding = rows["backend"].isin(record.manifest.deciding)
    yield rows.assign(change=NEW, fails=new & ~known & deciding)[new | warned]
    mended = now.isin(PASSES) | (now.isin(WARNINGS & CONCLUSIVE) & (now != Verdict.IMPRECISE))
    yield rows[same & failed & mended].assign(change=FIXED)
    rows = rows[convention]
    usual = "as the reference"
    said = [rows[f"{p}message"].fillna("").replace("", usual) for p in ("old_", "")]
    was = ("; before: " + said[0]).where(rows["old_verdict"].isin(PASSES), "")
    yield rows.assign(change=CONVENTION, message=said[1] + was)


def asked(old: pd.DataFrame, record: RunData) -> pd.Series[bool]:
    """Mark the earlier rows that this run was to give too."""
    manifest = record.manifest
    backends = [*manifest.versions, *manifest.missing]
    return among(old, record.results, _ASKED) & old["backend"].isin(backends)


def _unjudged(record: RunData, old: pd.DataFrame, whole: bool) -> pd.DataFrame:
    """With ``whole``, what this run did not set out to judge is lost too."""
    results, manifest = record.results[[*ROW, "verdict", "message", "error"]], record.manifest
    judged = results[results["verdict"].isin(CONCLUSIVE)]
    old = old[old["verdict"].isin(CONCLUSIVE)]
    # A native op may take over from primitives, but not they from it.
    unbound = [name for name in _TENSOR if name != "binding"]
    old = old[
        ~among(old, judged, _TENSOR) & ~((old["binding"] == COMPOSED) & among(old, judged, unbound))
    ]
    old = old if whole else old[asked(old, record)]
    now = results[among(results, old, _TENSOR)].drop_duplicates(_TENSOR)
    rows = old.assign(before=_states(old))[[*ROW, "before"]]
    rows = rows.merge(now.drop(columns="seed"), on=_TENSOR, how="left")
    # Other values may just not tell right from wrong.
    by_chance = (rows["verdict"] == Verdict.INCONCLUSIVE) & ~among(rows, results, ROW)
    by_chance &= rows["error"].notna() | (rows["backend"] == NUMPY)
    rows = rows[~by_chance].drop_duplicates(_TENSOR)
    absence = [manifest.missing.get(backend, "") for backend in rows["backend"]]
    why = rows["message"].astype(object).where(rows["message"].notna(), absence)
    aside = set(manifest.versions) - set(manifest.deciding)
    after = rows["verdict"].fillna(NOT_RUN)
    return rows.assign(
        change=UNJUDGED, after=after, message=why, fails=~rows["backend"].isin(aside)
    )


def _less_accurate(results: pd.DataFrame, old: pd.DataFrame) -> pd.DataFrame:
    """Compare the errors of the tensors that both runs passed."""
    rows = results.loc[error_ratios(results).notna(), [*ROW, "error_ratio", "elements"]]
    rows = _with_earlier_verdicts(rows, old[old["error_ratio"].notna()])
    rows = clear_losses(rows[rows["old_error_ratio"].notna()])
    cells = rows[["tensor", "dtype", "factor"]].itertuples(index=False)
    return rows.assign(
        change=LESS_ACCURATE,
        fails=False,
        before=[f"{ratio:.2f}" for ratio in rows["then"]],
        after=[f"{ratio:.2f}" for ratio in rows["now"]],
        message=[
            f"{tensor} in {dtype} has {factor:.1f} times the error, and is still within budget"
            for tensor, dtype, factor in cells
        ],
    )


def _slower(timings: pd.DataFrame, old: pd.DataFrame) -> pd.DataFrame:
    keys = [*(name for name in frames.KEYS["timings"] if name != "seed"), "threads", "cpu"]
    old = old.assign(total=old["forward"] + old["backward"].fillna(0))
    before = old.groupby(keys).agg(ceiling=("high", "max"), total=("total", "median"))
    rows = timings.merge(before.reset_index(), on=keys)
    factor, seconds = (rows["alone"].map({k: v[n] for k, v in _MARGINS.items()}) for n in (0, 1))
    rows = rows[rows["low"] > factor * rows["ceiling"] + seconds]
    total = rows["forward"] + rows["backward"].fillna(0)
    doubts = rows["alone"].map({True: "", False: ", but beside other work; see xgrad bench"})
    words = [f"{ratio:.1f} times as long with " for ratio in total / rows["total"]]
    return rows.assign(
        change=SLOWER,
        fails=False,
        tensor="",
        before=[f"{1e3 * seconds:.3g} ms" for seconds in rows["total"]],
        after=[f"{1e3 * seconds:.3g} ms" for seconds in total],
        message=[f"{a}{b}{c}" for a, b, c in zip(words, rows["shapes"], doubts, strict=True)],
    )


def _successors(old: Mapping[str, str], new: Mapping[str, str]) -> dict[str, str]:
    """Pair a release that only the old run has with one that only the new run has."""
    gone, come = ([k for k in a if k not in b] for a, b in ((old, new), (new, old)))

    def releases(label: str, labels: list[str]) -> list[str]:
        return [other for other in labels if other.partition("@")[0] == label.partition("@")[0]]

    return {
        k: releases(k, come)[0]
        for k in gone
        if len(releases(k, come)) == len(releases(k, gone)) == 1
    }


def with_changes(record: RunData, past: EarlierRun, since: str) -> RunData:
    """Return a run with its changes since the baseline or an earlier run."""
    manifest, summary, old = record.manifest, past.summary, past.rows
    names = _successors(summary.versions, manifest.versions) if since == EARLIER else {}
    summary = replace(summary, versions={names.get(k, k): v for k, v in summary.versions.items()})
    old = old.assign(backend=old["backend"].replace(names))
    searched = not manifest.tasks  # No two searches try the same cases.
    whole = since != BASELINE and record.summary.whole and not searched
    gone = vanished(record.results, old)
    fixed = old[gone].assign(before=_states(old[gone]), after="compared", message="", fails=False)
    old = old[~gone]
    parts = [*_verdicts(record, old), fixed.assign(change=FIXED), _unjudged(record, old, whole)]
    parts.append(_less_accurate(record.results, old))
    if past.timings is not None:
        timings = past.timings.assign(backend=past.timings["backend"].replace(names))
        parts.append(_slower(record.tables["timings"], timings))
    kept = record.tables["changes"]
    parts = [frames.typed("changes", part.assign(since=since)) for part in parts]
    changes = pd.concat([kept[kept["since"] != since], *parts], ignore_index=True)
    manifest = replace(manifest, compared={**manifest.compared, since: summary})
    return RunData(manifest, {**record.tables, "changes": changes})


def after(record: RunData, earlier: RunData, trend: list[RunSummary] | None = None) -> RunData:
    """Return a run with its changes since an earlier one, whose trend it carries on."""
    runs = [*(trend or earlier.manifest.trend), earlier.summary][-_MOST_RUNS:]
    record = with_changes(record, EarlierRun.of(earlier), EARLIER)
    return RunData(replace(record.manifest, trend=runs), record.tables)


def _shards(manifest: Manifest) -> list[str]:
    """Name the shards that a run holds, unless it holds them all."""
    held = sorted({f"{one.shard}/{one.shards}" for one in manifest.parts if one.shards > 1})
    return held if manifest.absent_shards else []


def _unlike_extent(old: Manifest, new: Manifest) -> str:
    """Say why two runs cannot be compared in full. One shard can be, with the same shard."""
    for name, one in (("new", new), ("old", old)):
        if not one.complete:
            return f"The {name} run is incomplete"
    if _shards(old) == _shards(new):
        return ""
    then, now = (f"shard {', '.join(_shards(m))}" if _shards(m) else "whole" for m in (old, new))
    return f"The old run is {then} and the new one is {now} (`xgrad report` joins shards)"


def verdict_on_changes(record: RunData, earlier: Manifest) -> tuple[Status, str]:
    """Conclude from what has changed since the earlier run alone."""
    changes, losses = record.tables["changes"], record.losses
    losses = losses[losses["since"] == EARLIER]
    rows = changes[(changes["since"] == EARLIER) & (changes["change"] == NEW) & changes["fails"]]
    new, lost = (
        len(rows[["op", "backend"]].drop_duplicates()),
        len(losses.drop_duplicates(["op", "case"])),
    )
    found = count(new, "new failure") if new else "no new failure"
    found += f", {count(lost, 'case')} no longer judged" if lost else ""
    if unlike := _unlike_extent(earlier, record.manifest):
        return Status.INCOMPLETE, f"{unlike}; so far, {found}."
    if new or lost:
        return Status.FAILED, f"Failed: {found}."
    status, sentence = record.conclusion
    if status is Status.BAD_USAGE:
        return status, sentence
    standing = record.summary.failures
    still = f" Still there: {count(standing, 'failure')}." if standing else ""
    return Status.PASSED, f"Passed: {found}.{still}"

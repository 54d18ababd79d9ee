"""The names of the files in a run folder."""

from __future__ import annotations

from .frames import COLUMNS

MANIFEST, JOURNAL, EVIDENCE = "run.json", "journal.txt", "evidence.parquet"
REPORT, JUNIT, SUMMARY, GRADES = "report.html", "junit.xml", "summary.md", "grades.csv"
LOGS, LOG_SUFFIX, SCRIPTS = "logs", ".worker.log", "repro"
TABLES = tuple(f"{name}.{kind}" for name in COLUMNS for kind in ("csv", "parquet"))


def final_files(graded: bool) -> list[str]:
    """Return what a run writes when it ends, apart from its logs and scripts."""
    return [*TABLES, EVIDENCE, REPORT, JUNIT, SUMMARY, *([GRADES] if graded else [])]

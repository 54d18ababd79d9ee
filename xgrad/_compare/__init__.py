"""Conducting a run from start to end: check, start, judge, store, report."""

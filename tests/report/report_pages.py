"""Ways to change a run, and to find things on its page."""

import dataclasses

from xgrad._results.data import RunData


def cell(page, column, op="softmax"):
    return page.get_by_role("button", name=f"{op} on {column}:")


def opened(page, column, op="softmax"):
    cell(page, column, op).click()
    return page.get_by_role("dialog")


def change(record, where, **values):
    record.results.loc[record.results.eval(where), list(values)] = list(values.values())


def with_manifest(record, **fields):
    return RunData(dataclasses.replace(record.manifest, **fields), record.tables)


def renamed(record, op):
    return RunData(record.manifest, {k: table.assign(op=op) for k, table in record.tables.items()})

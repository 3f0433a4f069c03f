"""A few rows of each phase's input and output, as short texts for the dashboard."""

from collections.abc import Iterable, Sequence
from itertools import islice
from typing import Any

import numpy as np

from treereduce.tables import Table
from treereduce.tables.columns import take, to_list
from treereduce.tables.display import brief, label
from treereduce.tables.grouping import Pairs, Sorted
from treereduce.tables.packed import key_list, take_keys

ROWS = 8


def show(rows: Iterable[tuple[Any, Any]]) -> list[list[str]]:
    """The first few keys and values."""
    return [[label(key), brief(value)] for key, value in islice(rows, ROWS)]


def of_records(records: Sequence[Any]) -> list[str]:
    """The first few records."""
    return [label(record) for record in records[:ROWS]]


def of_pairs(pairs: Pairs) -> list[list[str]]:
    """The first few pairs, in input order."""
    rows = np.arange(min(ROWS, len(pairs.values)))
    groups = rows if pairs.groups is None else pairs.groups[rows]
    keys = [key_list(take_keys(pairs.keys, groups[row : row + 1]))[0] for row in rows]
    return show(zip(keys, to_list(take(pairs.values, rows)), strict=True))


def of_sorted(rows: Sorted) -> list[list[str]]:
    """The first few pairs, in key order."""
    first = rows.order[:ROWS]
    groups = rows.bounds.searchsorted(np.arange(len(first)), "right") - 1
    return of_pairs(Pairs(rows.keys, groups, take(rows.values, first)))


def of_tables(*tables: Table) -> list[list[str]]:
    """The first few keys of each table, each with its value or its list of values."""
    rows: list[tuple[Any, Any]] = []
    for table in tables:
        first = np.arange(min(len(table), max(1, ROWS // len(tables))))
        if table.bounds is None:
            values = to_list(take(table.values, first))
        else:
            spans = zip(table.bounds[first], table.bounds[first + 1], strict=True)
            values = [to_list(take(table.values, slice(a, min(b, a + ROWS + 1)))) for a, b in spans]
        rows += zip(key_list(take_keys(table.keys, first)), values, strict=True)
    return show(rows)

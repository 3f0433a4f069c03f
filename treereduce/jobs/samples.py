"""A few rows of each phase's input and output, as short texts for the dashboard."""

from collections.abc import Iterable
from itertools import islice
from typing import Any

import numpy as np

from treereduce.tables import Table
from treereduce.tables.columns import take, to_list
from treereduce.tables.display import brief, label
from treereduce.tables.grouping import Pairs, Sorted
from treereduce.tables.packed import pick_keys

ROWS = 8


def show(rows: Iterable[tuple[Any, Any]]) -> list[list[str]]:
    """The first few keys and values."""
    return [[label(key), brief(value)] for key, value in islice(rows, ROWS)]


class Opening:
    """What a step remembers of how its chunk begins."""

    def __init__(self) -> None:
        self.records: list[str] = []
        self.witnesses: list[tuple[Any, Any]] = []

    def note(self, records: Any) -> None:
        """Keep the first few records of a list, an array, an Arrow table or UTF-8 text, if none are kept."""
        if self.records:
            return
        if isinstance(records, memoryview):
            records = [line.decode(errors="replace") for line in bytes(records[:4096]).splitlines()]
        first = records[:ROWS]
        self.records = list(map(label, first.to_pylist() if hasattr(first, "to_pylist") else first))


def of_pairs(pairs: Pairs) -> list[list[str]]:
    """The first few pairs, in input order."""
    values = to_list(take(pairs.values, slice(ROWS)))
    groups = np.arange(len(values)) if pairs.groups is None else pairs.groups[:ROWS]
    return show(zip(pick_keys(pairs.keys, groups), values, strict=True))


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
        rows += zip(pick_keys(table.keys, first), values, strict=True)
    return show(rows)

"""A few rows of each phase's input and output, as short texts for the dashboard."""

from collections.abc import Callable, Iterable
from itertools import islice, pairwise
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

import numpy as np

from treereduce.tables import Table
from treereduce.tables.columns import take, to_list
from treereduce.tables.display import brief, label
from treereduce.tables.grouping import Pairs, Sorted
from treereduce.tables.packed import pick_keys
from treereduce.trace.phases import Sample

ROWS = 8

T = TypeVar("T")


def show(rows: Iterable[tuple[Any, Any]]) -> Sample:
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


def _remembered(sample: Callable[[T], Sample]) -> Callable[[T], Sample]:
    """One phase's output is the next one's input, so each sample is asked for twice."""
    known: WeakKeyDictionary[T, Sample] = WeakKeyDictionary()
    return lambda source: known[source] if source in known else known.setdefault(source, sample(source))


@_remembered
def of_pairs(pairs: Pairs) -> Sample:
    """The first few pairs, in input order."""
    values = to_list(take(pairs.values, slice(ROWS)))
    groups = np.arange(len(values)) if pairs.groups is None else pairs.groups[:ROWS]
    return show(zip(pick_keys(pairs.keys, groups), values, strict=True))


@_remembered
def of_sorted(rows: Sorted) -> Sample:
    """The first few pairs, in key order."""
    first = rows.order[:ROWS]
    groups = rows.bounds.searchsorted(np.arange(len(first)), "right") - 1
    return of_pairs(Pairs(rows.keys, groups, take(rows.values, first)))


def of_tables(*tables: Table) -> Sample:
    """The first few keys of each table, each with its value or its list of values."""
    if len(tables) == 1:
        return _of_one(tables[0])
    share = max(1, ROWS // len(tables))
    return show(row for table in tables for row in _first_rows(table, share))


@_remembered
def _of_one(table: Table) -> Sample:
    return show(_first_rows(table, ROWS))


def _first_rows(table: Table, count: int) -> Iterable[tuple[Any, Any]]:
    first = np.arange(min(len(table), count))
    if table.bounds is None:
        values = to_list(take(table.values, first))
    else:
        spans = pairwise(table.bounds[: len(first) + 1].tolist())
        values = [to_list(take(table.values, slice(a, min(b, a + ROWS + 1)))) for a, b in spans]
    return zip(pick_keys(table.keys, first), values, strict=True)

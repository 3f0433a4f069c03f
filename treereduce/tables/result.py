"""The answer of a run."""

import heapq
import os
from collections.abc import ItemsView, Iterator, Mapping, Sequence, ValuesView
from functools import cached_property
from itertools import chain, islice
from typing import Any

import numpy as np

from treereduce.errors import UsageError, whole_number
from treereduce.tables import display, export
from treereduce.tables.columns import Array, Column, Fields, take, to_list, transpose
from treereduce.tables.grouping import merge, sort_tables
from treereduce.tables.keys import stand_in
from treereduce.tables.packed import key_list
from treereduce.tables.partition import take_rows
from treereduce.tables.table import Table

ROWS_AT_ONCE = 1 << 14
_ABSENT = object()


class Result(Mapping[Any, Any]):
    """A read-only mapping from keys to their reduced values, in key order.

    It stays in the compact form in which it arrived, and makes Python objects only of the rows that are
    asked for. `parts` are reduced tables with no key in common.
    """

    def __init__(self, parts: Sequence[Table]) -> None:
        self._parts = [_Part(table) for table in parts if len(table)]

    def __len__(self) -> int:
        return sum(len(part.table) for part in self._parts)

    def __getitem__(self, key: Any) -> Any:
        hash(key)  # refuse what a dict would
        for part in self._parts:
            if (value := part.get(key)) is not _ABSENT:
                return value
        raise KeyError(key)

    def __iter__(self) -> Iterator[Any]:
        return chain.from_iterable(key_list(table.keys) for table in _slices(self._whole))

    def __reversed__(self) -> Iterator[Any]:
        return iter(key_list(self._whole.keys)[::-1])

    def items(self) -> ItemsView[Any, Any]:
        """The (key, value) pairs, in key order."""
        return _Items(self)

    def values(self) -> ValuesView[Any]:
        """The values, in key order."""
        return _Values(self)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Mapping):
            return NotImplemented
        if len(other) != len(self):
            return False
        if any(isinstance(part.table.keys, list) for part in self._parts):  # only these need stand-ins
            theirs = {stand_in(key): value for key, value in other.items()}
        else:
            theirs = other if isinstance(other, dict) else dict(other.items())
        items = chain.from_iterable(_items(part.table) for part in self._parts)
        return all(_same(value, theirs.get(stand_in(key), _ABSENT)) for key, value in items)

    def top(self, k: int = 10) -> list[tuple[Any, Any]]:
        """The `k` pairs with the largest values, largest first. Ties come in key order, and NaN last."""
        k = whole_number("k", k, least=0)
        try:
            best = [take_rows(part.table, np.sort(_largest(part.table.values, k))) for part in self._parts]
            table = merge(sort_tables(best))
            pairs = list(_items(table))
            return [pairs[row] for row in _largest(table.values, k)]
        except (TypeError, ValueError) as error:
            raise UsageError(
                f"top() needs values that can be compared, and these cannot: {error}. "
                "Use heapq.nlargest(k, result.items(), key=...) to say what to compare."
            ) from None

    def key_fields(self) -> Sequence[Column]:
        """For keys that are tuples of one length, a column for each field; otherwise none."""
        keys = self._whole.keys
        if isinstance(keys, list):
            return transpose(keys) if keys else []
        return column.columns if isinstance(column := keys.column(), Fields) else []

    def to_arrow(self) -> Any:
        """A pyarrow Table with the columns `key` and `value`.

        Tuples spread over `key_0`, `key_1`, ..., and dicts with the same names over those names. A
        column that fits no single Arrow type becomes text.
        """
        return export.to_arrow(self._whole)

    def to_pandas(self) -> Any:
        """A DataFrame with the columns of `to_arrow`. What has no Arrow type stays as Python objects."""
        return export.to_pandas(self._whole)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a .csv, .tsv, .jsonl or .parquet file, which appears whole or not at all."""
        export.save(self._whole, path)

    def __repr__(self) -> str:
        return display.as_text(len(self), self._first(display.TEXT_ROWS))

    def _repr_html_(self) -> str:
        values = [to_list(take(part.table.values, slice(display.HTML_ROWS))) for part in self._parts]
        if all(map(display.has_bar, chain.from_iterable(values))):
            try:
                return display.as_html(len(self), self.top(display.HTML_ROWS), "largest")
            except UsageError:
                pass  # further down there are values of another kind
        return display.as_html(len(self), self._first(display.HTML_ROWS), "first")

    def __reduce__(self) -> tuple[Any, ...]:
        return Result, ([part.table for part in self._parts],)

    def _first(self, k: int) -> list[tuple[Any, Any]]:
        firsts = [take_rows(part.table, np.arange(min(k, len(part.table)))) for part in self._parts]
        return list(islice(_items(merge(sort_tables(firsts))), k))

    @cached_property
    def _whole(self) -> Table:
        """All the parts as one table, for whatever needs every row in order."""
        tables = [part.table for part in self._parts]
        whole = tables[0] if len(tables) == 1 else merge(sort_tables(tables))
        return Table(whole.keys, whole.values)


class _Part:
    """A table that keys can be looked up in."""

    def __init__(self, table: Table) -> None:
        self.table, self._length, self._searches = table, len(table), 0

    def get(self, key: Any) -> Any:
        # A search costs as much as indexing some tens of keys, so `dict(result)` soon earns an index.
        self._searches += 1
        keys, values = self.table.keys, self.table.values
        if isinstance(keys, list) or self._searches * 64 > self._length:
            return self._index.get(stand_in(key), _ABSENT)
        row = keys.find(key)
        return _ABSENT if row is None else to_list(take(values, slice(row, row + 1)))[0]

    @cached_property
    def _index(self) -> dict[Any, Any]:
        return {stand_in(key): value for key, value in _items(self.table)}


class _Items(ItemsView[Any, Any]):
    _mapping: Result

    def __iter__(self) -> Iterator[tuple[Any, Any]]:
        return _items(self._mapping._whole)


class _Values(ValuesView[Any]):
    _mapping: Result

    def __iter__(self) -> Iterator[Any]:
        return chain.from_iterable(to_list(table.values) for table in _slices(self._mapping._whole))


def _slices(table: Table) -> Iterator[Table]:
    for start in range(0, len(table), ROWS_AT_ONCE):
        stop, keys = start + ROWS_AT_ONCE, table.keys
        some = keys[start:stop] if isinstance(keys, list) else keys.between(start, stop)
        yield Table(some, take(table.values, slice(start, stop)))


def _items(table: Table) -> Iterator[tuple[Any, Any]]:
    return chain.from_iterable(zip(key_list(s.keys), to_list(s.values), strict=True) for s in _slices(table))


def _same(a: Any, b: Any) -> bool:
    if isinstance(a, np.ndarray) or isinstance(b, np.ndarray):
        return bool(np.array_equal(a, b))
    return a is b or bool(a == b)


def _largest(values: Column, k: int) -> Array:
    """The positions of the `k` largest values, largest first."""
    if not isinstance(values, np.ndarray) or values.ndim > 1:
        items = to_list(values)
        if any(isinstance(item, set | frozenset) for item in items[:1]):
            raise TypeError("sets have no order")
        rows = heapq.nlargest(k, range(len(items)), key=lambda row: (items[row] == items[row], items[row]))
        return np.array(rows, np.int64)
    descending = ~values if values.dtype.kind == "i" else -values  # either way, NaN sorts last
    candidates = np.arange(len(values))
    if k < len(values) and not np.isnan(limit := np.partition(descending, k)[k]):
        candidates = np.flatnonzero(descending <= limit)
    return candidates[descending[candidates].argsort(kind="stable")[:k]]

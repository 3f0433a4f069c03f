"""The answer of a run."""

import heapq
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from treereduce.tables.columns import to_list
from treereduce.tables.grouping import merge, sort_tables
from treereduce.tables.keys import canonical
from treereduce.tables.table import Table


class Result(Mapping[Any, Any]):
    """A read-only mapping from keys to reduced values, in key order."""

    def __init__(self, parts: Sequence[Table]) -> None:
        table = merge(sort_tables(parts))
        self._items = dict(zip(table.keys, to_list(table.values), strict=True))

    def __getitem__(self, key: Any) -> Any:
        return self._items[canonical(key)]

    def __iter__(self) -> Iterator[Any]:
        return iter(self._items)

    def __len__(self) -> int:
        return len(self._items)

    def top(self, k: int = 10) -> list[tuple[Any, Any]]:
        """The `k` pairs with the largest values, largest first; equal values come in key order."""
        return heapq.nlargest(k, self._items.items(), key=lambda pair: pair[1])

"""Sort and Merge: from pairs in input order to each key's values, side by side in key order."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain, count
from typing import Any

import numpy as np

from treereduce.tables.columns import Array, Column, concat, take
from treereduce.tables.keys import are_simple, canonical, sort_order
from treereduce.tables.table import Table


@dataclass(frozen=True, eq=False)
class Pairs:
    """Values in input order. Value i belongs to the key `keys[groups[i]]`."""

    keys: list[Any]
    groups: Array
    values: Column


def sort_keys(keys: list[Any]) -> tuple[list[Any], Array]:
    if not are_simple(keys):
        keys = list(map(canonical, keys))
    distinct = list(dict.fromkeys(keys))
    ordered = [distinct[i] for i in sort_order(distinct)]
    place = dict(zip(ordered, count()))
    return ordered, np.fromiter(map(place.__getitem__, keys), np.int64, len(keys))


def sort_tables(tables: Sequence[Table]) -> Pairs:
    keys, places = sort_keys(list(chain.from_iterable(table.keys for table in tables)))
    if any(table.bounds is not None for table in tables):
        places = places.repeat(np.concatenate([np.diff(table.bounds) for table in tables]))
    return Pairs(keys, places, concat([table.values for table in tables]))


def merge(pairs: Pairs) -> Table:
    """Bring each key's values together, keeping their order."""
    bounds = np.zeros(len(pairs.keys) + 1, np.int64)
    np.bincount(pairs.groups, minlength=len(pairs.keys)).cumsum(out=bounds[1:])
    return Table(pairs.keys, take(pairs.values, pairs.groups.argsort(kind="stable")), bounds)

"""Sort and Merge: from pairs in input order to each key's values, side by side in key order."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np

from treereduce.tables import kernels
from treereduce.tables.columns import Array, Column, concat, take
from treereduce.tables.keys import Numbering, sort_order
from treereduce.tables.packed import Keys, PackedKeys, encode, key_list, take_keys
from treereduce.tables.table import Table


@dataclass(frozen=True, eq=False)
class Pairs:
    """Distinct keys, and values in input order. Value i belongs to key `groups[i]`, or without to key i."""

    keys: Keys
    groups: Array | None
    values: Column


@dataclass(frozen=True, eq=False)
class Sorted:
    """Distinct keys in key order. Key i has the values at the positions `order[bounds[i]:bounds[i + 1]]`."""

    keys: Keys
    order: Array
    bounds: Array
    values: Column


def sort_pairs(pairs: Pairs) -> Sorted:
    """Sort a mapper's output by key. Equal keys keep their order."""
    if isinstance(pairs.keys, list):
        order = np.array(sort_order(pairs.keys), np.int64)
    else:
        from treereduce.tables.kernels.ordering import sort_strings

        order = sort_strings(pairs.keys.data, pairs.keys.offsets)
    keys = take_keys(pairs.keys, order)
    if pairs.groups is None:
        return Sorted(keys, order, np.arange(len(keys) + 1), pairs.values)
    places = np.empty_like(order)
    places[order] = np.arange(len(order))
    return Sorted(keys, *arrange(places.take(pairs.groups), len(keys)), pairs.values)


def sort_tables(tables: Sequence[Table]) -> Sorted:
    """Sort the rows of several tables by key. Equal keys keep the order of the tables."""
    tables = [table for table in tables if len(table)]
    values = concat([table.values for table in tables])
    sizes = [np.diff(table.bounds) for table in tables if table.bounds is not None]

    def for_each_value(groups: Array) -> Array:
        return groups.repeat(np.concatenate(sizes)) if sizes else groups

    if packed := _all_packed([table.keys for table in tables]):
        keys, places = _interleave(packed)
        return Sorted(keys, *arrange(for_each_value(places), len(keys)), values)
    numbering = Numbering()
    groups = numbering.number(list(chain.from_iterable(key_list(table.keys) for table in tables)))
    return sort_pairs(Pairs(list(numbering), for_each_value(groups), values))


def merge(rows: Sorted) -> Table:
    """Bring each key's values together."""
    return Table(rows.keys, take(rows.values, rows.order), rows.bounds)


def arrange(groups: Array, count: int) -> tuple[Array, Array]:
    """The positions in stable order of their groups, and the bounds between the `count` groups."""
    bounds = np.zeros(count + 2, np.int64)
    if kernels.pay_off(len(groups)):
        from treereduce.tables.kernels.ordering import counting_sort

        order = np.empty(len(groups), np.int64)
        counting_sort(groups, order, bounds)
    else:
        order = groups.argsort(kind="stable")
        np.bincount(groups, minlength=count).cumsum(out=bounds[1:-1])
    return order, bounds[:-1]


def pack_keys(keys: list[Any]) -> PackedKeys | None:
    """One distinct key or more in columnar form, in the same order, if they have one."""
    from treereduce.tables.kernels.hashing import StringIndex

    encoded = encode(keys)
    if encoded is None:
        return None
    index = StringIndex()
    index.number(encoded[1])
    return PackedKeys(encoded[0], *index.contents())


def _all_packed(columns: list[Keys]) -> list[PackedKeys]:
    """The keys of every table in one columnar layout, or none if that is impossible or would not pay."""
    if not kernels.pay_off(sum(map(len, columns))):
        return []
    packed = [pack_keys(keys) if isinstance(keys, list) else keys for keys in columns]
    alike = [keys for keys in packed if keys and packed[0] and keys.layout == packed[0].layout]
    return alike if len(alike) == len(columns) else []


def _interleave(columns: list[PackedKeys]) -> tuple[PackedKeys, Array]:
    """The union of sorted keys, and the place in it of each key given."""
    from treereduce.tables.kernels.ordering import merge_strings

    if len(columns) == 1:
        return columns[0], np.arange(len(columns[0]))
    if len(columns) > 2:
        half = len(columns) // 2
        (a, a_places), (b, b_places) = _interleave(columns[:half]), _interleave(columns[half:])
        union, places = _interleave([a, b])
        return union, np.concatenate((places.take(a_places), places[len(a) :].take(b_places)))
    a, b = columns
    data = np.empty(len(a.data) + len(b.data), np.uint8)
    offsets, places = np.empty(len(a) + len(b) + 1, np.int64), np.empty(len(a) + len(b), np.int64)
    count = merge_strings(a.data, a.offsets, b.data, b.offsets, data, offsets, places)
    return PackedKeys(a.layout, data[: offsets[count]], offsets[: count + 1]), places

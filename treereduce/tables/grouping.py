"""Sort and Merge: from pairs in input order to each key's values, side by side in key order."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, chain
from typing import Any

import numpy as np

from treereduce.tables import kernels
from treereduce.tables.columns import Array, Column, concat, take
from treereduce.tables.keys import Numbering, sort_order
from treereduce.tables.packed import Keys, PackedKeys, encode, key_list, take_keys
from treereduce.tables.table import Table

PAIRS_PER_KEY = 3  # in plain Python, sorting a distinct key costs more than gathering this many pairs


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
    keys: Keys
    if packed := _all_packed([table.keys for table in tables]):
        keys, order, bounds = _interleave(packed)
    else:
        numbering = Numbering()
        groups = numbering.number(list(chain.from_iterable(key_list(table.keys) for table in tables)))
        rows = sort_pairs(Pairs(numbering.distinct(), groups, []))
        keys, order, bounds = rows.keys, rows.order, rows.bounds
    if unreduced := [table.bounds for table in tables if table.bounds is not None]:
        order, edges = positions_in(_joined(unreduced), order)
        bounds = edges.take(bounds)
    return Sorted(keys, order, bounds, concat([table.values for table in tables]))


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


def sum_integers(values: Array, bounds: Array) -> Array:
    """The sum of each stretch. Unlike a sum of floats, it is the same whether or not kernels compute it."""
    if not kernels.pay_off(len(bounds)):
        return np.add.reduceat(values, bounds[:-1])
    from treereduce.tables.kernels.ordering import sum_stretches

    sums = np.empty(len(bounds) - 1, np.int64)
    sum_stretches(values, bounds, sums)
    return sums


def positions_in(bounds: Array, stretches: Array) -> tuple[Array, Array]:
    """The positions within the chosen stretches, one stretch after another, and the bounds among them."""
    starts = bounds.take(stretches)
    sizes = bounds[1:].take(stretches) - starts
    edges = np.zeros(len(sizes) + 1, np.int64)
    sizes.cumsum(out=edges[1:])
    positions = (starts - edges[:-1]).repeat(sizes)
    positions += np.arange(len(positions))
    return positions, edges


def _joined(all_bounds: list[Array]) -> Array:
    """The bounds of several columns, once these are concatenated."""
    firsts = accumulate((bounds[-1] for bounds in all_bounds), initial=0)
    return np.concatenate(
        [[0], *(bounds[1:] + first for bounds, first in zip(all_bounds, firsts, strict=False))]
    )


def _pack_keys(keys: list[Any]) -> PackedKeys | None:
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
    count = sum(map(len, columns))
    if not kernels.pay_off(count, PAIRS_PER_KEY * count):
        return []
    packed = [_pack_keys(keys) if isinstance(keys, list) else keys for keys in columns]
    alike = [keys for keys in packed if keys and packed[0] and keys.layout == packed[0].layout]
    return alike if len(alike) == len(columns) else []


def _interleave(columns: list[PackedKeys]) -> tuple[PackedKeys, Array, Array]:
    """The union of sorted keys, with the order and the bounds that bring equal keys together."""
    from treereduce.tables.kernels.ordering import merge_strings

    if len(columns) == 1:
        return columns[0], np.arange(len(columns[0])), np.arange(len(columns[0]) + 1)
    if len(columns) > 2:
        half = len(columns) // 2
        (a, a_order, a_bounds), (b, b_order, b_bounds) = (
            _interleave(columns[:half]),
            _interleave(columns[half:]),
        )
        union, order, bounds = _interleave([a, b])
        positions, edges = positions_in(_joined([a_bounds, b_bounds]), order)
        return union, np.concatenate((a_order, b_order + len(a_order))).take(positions), edges.take(bounds)
    a, b = columns
    data = np.empty(len(a.data) + len(b.data), np.uint8)
    offsets, order, bounds = (np.empty(len(a) + len(b) + extra, np.int64) for extra in (1, 0, 1))
    count = merge_strings(a.data, a.offsets, b.data, b.offsets, data, offsets, order, bounds)
    return PackedKeys(a.layout, data[: offsets[count]], offsets[: count + 1]), order, bounds[: count + 1]

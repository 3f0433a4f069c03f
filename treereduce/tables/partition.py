"""Cutting a table by key, so that equal keys reach the same part from every engine."""

import numpy as np

from treereduce.tables import kernels
from treereduce.tables.columns import Array, take
from treereduce.tables.grouping import arrange, positions_in
from treereduce.tables.packed import Keys, encode_key, key_list, take_keys
from treereduce.tables.table import Table


def partition(table: Table, parts: int) -> list[Table]:
    """`parts` tables that together have the rows of this one."""
    keys = table.keys if kernels.pay_off(len(table)) else key_list(table.keys)
    order, bounds = arrange(_parts_of(keys, parts), parts)
    return [
        take_rows(Table(keys, table.values, table.bounds), rows) for rows in np.split(order, bounds[1:-1])
    ]


def take_rows(table: Table, rows: Array) -> Table:
    """The keys at these positions, with their values."""
    keys = take_keys(table.keys, rows)
    if table.bounds is None:
        return Table(keys, take(table.values, rows))
    positions, bounds = positions_in(table.bounds, rows)
    return Table(keys, take(table.values, positions), bounds)


def _parts_of(keys: Keys, parts: int) -> Array:
    """Python's own hash of a str differs between processes, so this one is taken from the key's bytes."""
    if isinstance(keys, list):
        numbers = (int.from_bytes(encode_key(key)[1], "little") % (2**64 - 1) for key in keys)
        digests = np.fromiter(numbers, np.uint64, len(keys))
    else:
        from treereduce.tables.kernels.ordering import digest_strings

        digests = np.empty(len(keys), np.uint64)
        digest_strings(keys.data, keys.offsets, digests)
    # A product's high bits depend on all the bits below them, so the high half is first folded down.
    digests ^= digests >> 32
    digests *= 0x9E3779B97F4A7C15
    digests >>= 32
    digests *= parts
    digests >>= 32
    return digests.view(np.int64)

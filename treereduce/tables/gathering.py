"""Collecting what a mapper gives. Each key is kept once, and its values refer to it by number."""

from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from treereduce.tables import kernels
from treereduce.tables.columns import Array, Column, concat, take, to_list, weigh
from treereduce.tables.grouping import Pairs, arrange
from treereduce.tables.keys import Numbering
from treereduce.tables.packed import Keys, Layout, PackedKeys, encode, key_list, take_keys
from treereduce.tables.table import Table

if TYPE_CHECKING:
    from treereduce.tables.kernels.hashing import StringIndex

# A dict this small stays in the cache, where it beats encoding Python's keys for the kernels.
SMALL_DICT = 2048

# Values are reduced early once they outgrow the cache, if each key has many; or once they fill memory.
CACHE_BYTES = 1 << 22
MANY_VALUES = 16
MEMORY_BYTES = 1 << 27


class KeyIndex:
    """Numbers keys in the order of their first appearance.

    It starts as a dict, moves to the kernels when that pays, and moves back for good at the first key
    that does not fit their layout. The numbers are the same either way.
    """

    def __init__(self, expected: int) -> None:
        self._expected, self._seen = expected, 0
        self._numbering = Numbering()
        self._packed: tuple[Layout, StringIndex] | None = None
        self._may_pack = True

    def __len__(self) -> int:
        return len(self._packed[1] if self._packed else self._numbering)

    def keys(self) -> Keys:
        """The distinct keys, by number."""
        if self._packed is None:
            return self._numbering.distinct()
        return PackedKeys(self._packed[0], *self._packed[1].contents())

    def number(self, keys: Column) -> Array:
        """The number of each of one key or more."""
        self._seen += len(keys)
        many = len(self._numbering) > SMALL_DICT or not isinstance(keys, list) or len(keys) > 8 * SMALL_DICT
        if self._packed or (self._may_pack and many and kernels.pay_off(self._seen, self._expected)):
            earlier = self._numbering.distinct()
            fit = not earlier or self._number_packed(earlier) is not None
            self._numbering = Numbering()
            if fit and (numbers := self._number_packed(keys)) is not None:
                return numbers
            self._numbering.number(key_list(self.keys()) if fit else earlier)
            self._packed, self._may_pack = None, False
        return self._numbering.number(to_list(keys))

    def _number_packed(self, keys: Column) -> Array | None:
        from treereduce.tables.kernels.hashing import StringIndex

        encoded = encode(keys)
        if encoded is None:
            return None
        layout, index = self._packed = self._packed or (encoded[0], StringIndex())
        return index.number(encoded[1]) if layout == encoded[0] else None


class Gatherer:
    """The pairs of one chunk, of which `expected` is a rough count.

    Given `reduce`, which must be associative, it reduces early to keep memory bounded (Hadoop's
    combiner). When it does so depends on the pairs alone, so every engine rounds floats alike.
    """

    def __init__(self, expected: int, reduce: Callable[[Table], Column] | None) -> None:
        self.index = KeyIndex(expected)
        self._reduce = reduce
        self._fresh: list[tuple[Array, Column]] = []
        self._fresh_rows = self._fresh_bytes = 0
        self._reduced: list[tuple[Array, Column]] = []

    @property
    def nbytes(self) -> int:
        """Roughly the size of the values held."""
        return self._fresh_bytes + sum(weigh(values) for _, values in self._reduced)

    def add(self, groups: Array, values: Column) -> None:
        """Take values for the keys that `index` gave these numbers."""
        self._fresh.append((groups, values))
        self._fresh_rows += len(groups)
        self._fresh_bytes += groups.nbytes + weigh(values)
        if self._reduce is None or self._fresh_bytes < CACHE_BYTES:
            return
        cheap = self._fresh_rows >= MANY_VALUES * len(self.index)
        if (cheap or self._fresh_bytes >= MEMORY_BYTES) and 2 * self._fresh_bytes >= self.nbytes:
            self._reduce_fresh()
            self._reduced = [self._reduce_parts(self._reduced)]

    def pairs(self) -> Pairs:
        """Everything that was added. A reducer never sees the mapper's values mixed with its own."""
        if self._reduced and self._fresh:
            self._reduce_fresh()
        return Pairs(self.index.keys(), *_join(self._reduced or self._fresh))

    def _reduce_fresh(self) -> None:
        self._reduced.append(self._reduce_parts(self._fresh))
        self._fresh, self._fresh_rows, self._fresh_bytes = [], 0, 0

    def _reduce_parts(self, parts: list[tuple[Array, Column]]) -> tuple[Array, Column]:
        assert self._reduce is not None
        groups, values = _join(parts)
        order, bounds = arrange(groups, len(self.index))
        present = np.flatnonzero(np.diff(bounds))
        keys = take_keys(self.index.keys(), present)
        return present, self._reduce(Table(keys, take(values, order), np.append(bounds[present], len(order))))


def _join(parts: list[tuple[Array, Column]]) -> tuple[Array, Column]:
    if len(parts) < 2:
        return parts[0] if parts else (np.zeros(0, np.int64), [])
    return np.concatenate([groups for groups, _ in parts]), concat([values for _, values in parts])

"""A hash table that numbers byte strings in the order in which it first sees them."""

import os

import numpy as np

from treereduce.tables.columns import Array, Strings
from treereduce.tables.kernels.base import (
    BYTES,
    INT,
    INTS,
    OUT_BYTES,
    OUT_INTS,
    OUT_WORDS,
    SPANS,
    WORDS,
    append,
    compare,
    i64,
    inline,
    kernel,
    u64,
    word_before,
)
from treereduce.tables.kernels.intrinsics import folded_product, prefetch

# A slot is three words: a head, a tail and the key's number. A key of up to 15 bytes lies in the head
# and the tail, with its length + 1 in the tail's last byte, so one cache miss settles a lookup. A longer
# key has its hash as the head and LONG as the tail. A tail of 0 marks an empty slot.
SLOT = 3
LONG = u64(0xFF << 56)

# Slots are fetched for this many keys before any is probed, so that the cache misses overlap.
AHEAD = 256


@inline
def _home(head: int, tail: int, seed: Array, slots: Array) -> int:
    """Where probing starts. It rises with the hash, so that growing the table writes in order."""
    mixed = folded_product(folded_product(head ^ seed[0], tail ^ seed[1]), seed[2])
    return SLOT * i64((mixed >> u64(32)) * u64(len(slots) // SLOT) >> u64(32))


@inline
def _next(slot: int, slots: Array) -> int:
    return slot + SLOT if slot + SLOT < len(slots) else 0


@inline
def _head_and_tail(data: Array, at: int, end: int, seed: Array) -> tuple[int, int]:
    if end - at < 16:
        return word_before(data, at, end), word_before(data, at + 8, end) | u64(end - at + 1) << u64(56)
    head = seed[3] + u64(end - at)
    for i in range(at, end, 16):
        head += folded_product(word_before(data, i, end) ^ head, word_before(data, i + 8, end) ^ seed[1])
    return head, LONG


@kernel(BYTES, SPANS, SPANS, OUT_INTS, WORDS, OUT_WORDS, OUT_WORDS, OUT_BYTES, OUT_INTS, INT)
def _number(
    data: Array,
    starts: Array,
    ends: Array,
    numbers: Array,
    seed: Array,
    slots: Array,
    ahead: Array,
    keys: Array,
    offsets: Array,
    known: int,
) -> int:
    """Fill `numbers`, adding new keys. There must be room for all to be new. Returns how many are known."""
    for first in range(0, len(starts), AHEAD):
        size = min(AHEAD, len(starts) - first)
        for j in range(size):
            head, tail = _head_and_tail(data, starts[u64(first + j)], ends[u64(first + j)], seed)
            slot = _home(head, tail, seed, slots)
            prefetch(slots, slot)
            prefetch(slots, slot + 2 * SLOT - 1)
            ahead[3 * j], ahead[3 * j + 1], ahead[3 * j + 2] = head, tail, slot
        for j in range(size):
            i = u64(first + j)
            head, tail, slot = ahead[3 * j], ahead[3 * j + 1], i64(ahead[3 * j + 2])
            while True:
                number = slots[u64(slot + 2)]
                if (slots[u64(slot)] ^ head) | (slots[u64(slot + 1)] ^ tail) == 0:
                    if tail != LONG:
                        break
                    if (
                        compare(data, starts[i], ends[i], keys, offsets[number], offsets[number + u64(1)])
                        == 0
                    ):
                        break
                elif slots[u64(slot + 1)] == 0:
                    number = u64(known)
                    slots[slot], slots[slot + 1], slots[slot + 2] = head, tail, number
                    offsets[known + 1] = append(keys, offsets[known], data, starts[i], ends[i])
                    known += 1
                    break
                slot = _next(slot, slots)
            numbers[i] = number
    return known


@kernel(WORDS, OUT_WORDS, WORDS)
def _move(old: Array, slots: Array, seed: Array) -> None:
    for source in range(0, len(old), SLOT):
        if old[source + 1]:
            slot = _home(old[source], old[source + 1], seed, slots)
            while slots[slot + 1]:
                slot = _next(slot, slots)
            for word in range(SLOT):
                slots[slot + word] = old[source + word]


@kernel(INTS, OUT_INTS)
def tally(numbers: Array, counts: Array) -> None:
    """Add one to `counts[n]` for each n."""
    for i in range(len(numbers)):
        counts[u64(numbers[i])] += 1


def with_room(array: Array, used: int, size: int) -> Array:
    """The array, or if it is shorter than `size` a longer one with the same first `used` items, then 0s."""
    if size <= len(array):
        return array
    # Pages that are never written cost nothing, so generous growth saves copying and takes no memory.
    longer = np.zeros(max(size, 4 * len(array)), array.dtype)
    longer[:used] = array[:used]
    return longer


class StringIndex:
    """Distinct byte strings. String n is `data[offsets[n]:offsets[n + 1]]`."""

    def __init__(self) -> None:
        # No input can be made to collide under a seed that it cannot know. Numbers do not depend on it.
        self._seed = np.frombuffer(os.urandom(32), np.uint64) | u64(1)
        self._slots = np.zeros(SLOT, np.uint64)
        self._ahead = np.empty(3 * AHEAD, np.uint64)
        self._data: Array = np.zeros(0, np.uint8)
        self._offsets: Array = np.zeros(1, np.int64)
        self._known = 0

    def __len__(self) -> int:
        return self._known

    def contents(self) -> tuple[Array, Array]:
        """The data and the offsets."""
        return self._data[: self._offsets[self._known]], self._offsets[: self._known + 1]

    def number(self, strings: Strings) -> Array:
        """The number of each string. The strings must not overlap."""
        self._reserve(len(strings), len(strings.data))
        numbers = np.empty(len(strings), np.int64)
        table = self._seed, self._slots, self._ahead, self._data, self._offsets, self._known
        self._known = _number(strings.data, strings.starts, strings.ends, numbers, *table)
        return numbers

    def _reserve(self, strings: int, nbytes: int) -> None:
        most, used = self._known + strings, self._offsets[self._known]
        self._offsets = with_room(self._offsets, self._known + 1, most + 1)
        self._data = with_room(self._data, used, used + nbytes)
        if most > 0.6 * (len(self._slots) // SLOT):
            slots = np.zeros(SLOT * most * (6 if most < 1 << 21 else 3), np.uint64)
            _move(self._slots, slots, self._seed)
            self._slots = slots

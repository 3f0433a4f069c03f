"""A hash table that numbers byte strings in the order in which it first sees them."""

import os
from typing import Any

import numpy as np
from numba import types

from treereduce.errors import JobError
from treereduce.tables.columns import Array, Strings
from treereduce.tables.kernels.base import (
    BYTES,
    FIRST_BYTES,
    INT,
    INTS,
    OUT_BYTES,
    OUT_INTS,
    OUT_WORDS,
    SPANS,
    WORDS,
    append,
    i64,
    inline,
    kernel,
    u64,
    word_at,
)
from treereduce.tables.kernels.intrinsics import folded_product, load_word, prefetch

# A slot is two words, a head and a tail. A key of up to 12 bytes fills the head and half the tail, so one
# cache miss settles its lookup; a longer key has its hash as the head. The tail goes on with four bits for
# the key's length + 1, or LONG, and ends with the key's number. An empty slot is all zeros.
SHORT_BYTES = 12
LONG = u64(15 << 32)
NUMBER_SHIFT = u64(36)
KEY_BITS = u64((1 << 36) - 1)
MOST_KEYS = 1 << 28
FULLEST = 0.65
UNKNOWN = u64(SHORT_BYTES + 2 << 32)  # no slot has this tail
# For each length: the bytes that go into the head, those that go into the tail, and the tail's length bits.
MASKS = np.array(
    [(FIRST_BYTES[min(n, 8)], FIRST_BYTES[max(0, n - 8)], n + 1 << 32) for n in range(SHORT_BYTES + 1)]
    + [(0, 0, UNKNOWN)],
    np.uint64,
).T.copy()

# Slots are fetched for this many keys before any is probed, so that the cache misses overlap.
AHEAD = 256
HEADS, TAILS, HOMES, MISSES = (u64(AHEAD * part) for part in range(4))  # the parts of a scratch array

Seed = tuple[Any, Any, Any, Any]
SEED = types.UniTuple(types.uint64, 4)


@inline
def _home(head: int, tail: int, seed: Seed, slots: Array) -> int:
    """Where probing starts. It rises with the hash, so that growing the table writes in order."""
    mixed = folded_product(head ^ seed[0], tail ^ seed[1]) * seed[2]
    return 2 * i64((mixed >> u64(32)) * u64(len(slots) >> 1) >> u64(32))


@inline
def _next(slot: int, slots: Array) -> int:
    return slot + 2 if slot + 2 < len(slots) else 0


@inline
def _short(first: int, second: int, length: Any) -> tuple[int, int]:
    """The head and tail of a key that starts with these words. One past SHORT_BYTES has the tail UNKNOWN."""
    return first & MASKS[0, length], second & MASKS[1, length] | MASKS[2, length]


@inline
def _head_and_tail(data: Array, at: int, end: int, seed: Seed) -> tuple[int, int]:
    length = u64(end - at)
    if length <= SHORT_BYTES:
        head, tail = _short(word_at(data, at), word_at(data, at + 8), length)
        return head, tail
    head = seed[3] + length
    for i in range(at, end - 16, 16):
        head += folded_product(load_word(data, i) ^ head, load_word(data, i + 8) ^ seed[1])
    # The last words overlap those before them, so that none reaches past the key.
    head += folded_product(load_word(data, max(at, end - 16)) ^ head, load_word(data, end - 8) ^ seed[1])
    return head, LONG


@inline
def _same_long(a: Array, a_at: int, a_end: int, b: Array, b_at: int, b_end: int) -> bool:
    """Whether two keys of eight bytes or more are equal. They have one hash, so they nearly always are."""
    if a_end - a_at != b_end - b_at:
        return False
    differences = load_word(a, a_end - 8) ^ load_word(b, b_end - 8)
    for i in range(0, a_end - a_at - 8, 8):
        differences |= load_word(a, a_at + i) ^ load_word(b, b_at + i)
    return bool(differences == 0)


@inline
def _probe(
    slots: Array, slot: int, head: int, tail: int, data: Array, at: int, end: int, keys: Array, offsets: Array
) -> int:
    """The slot that holds the key `data[at:end]`, or else the empty one where it belongs."""
    while slots[u64(slot + 1)]:
        held = slots[u64(slot + 1)]
        if slots[u64(slot)] == head and held & KEY_BITS == tail:
            number = i64(held >> NUMBER_SHIFT)
            if tail != LONG or _same_long(data, at, end, keys, offsets[number], offsets[number + 1]):
                break
        slot = _next(slot, slots)
    return slot


@inline
def _settle_short(
    data: Array, starts: Array, ends: Array, numbers: Array, seed: Seed, slots: Array, scratch: Array
) -> int:
    """Number the keys that are short and in their home slot, as most are, without a branch.

    Returns how many others there are, having listed them.
    """
    missed = u64(0)
    for j in range(u64(len(starts))):
        at, length = starts[j], min(u64(ends[j] - starts[j]), u64(SHORT_BYTES + 1))
        head, tail = _short(load_word(data, at), load_word(data, at + 8), length)
        home = _home(head, tail, seed, slots)
        scratch[HEADS + j], scratch[TAILS + j], scratch[HOMES + j] = head, tail, home
        prefetch(slots, home)
    for j in range(u64(len(starts))):
        head, held = slots[scratch[HOMES + j]], slots[scratch[HOMES + j] + u64(1)]
        numbers[j], scratch[MISSES + missed] = held >> NUMBER_SHIFT, j
        missed += u64(head ^ scratch[HEADS + j] | held & KEY_BITS ^ scratch[TAILS + j] != 0)
    return i64(missed)


@kernel(BYTES, SPANS, SPANS, OUT_INTS, SEED, OUT_WORDS, OUT_WORDS, OUT_BYTES, OUT_INTS, INT)
def _number(
    data: Array,
    starts: Array,
    ends: Array,
    numbers: Array,
    seed: Seed,
    slots: Array,
    scratch: Array,
    keys: Array,
    offsets: Array,
    known: int,
) -> int:
    """Fill `numbers`, adding new keys. There must be room for all to be new. Returns how many are known."""
    heads, tails, homes, misses = scratch[HEADS:], scratch[TAILS:], scratch[HOMES:], scratch[MISSES:]
    for first in range(0, len(starts), AHEAD):
        stop = min(first + AHEAD, len(starts))
        ats, tos, found = starts[first:stop], ends[first:stop], numbers[first:stop]
        # The quick way reads past a key's end, and is wasted where keys are mostly long.
        if ats[-1] + 16 <= len(data) and tos[-1] - ats[0] <= 2 * SHORT_BYTES * len(ats):
            left = misses[: _settle_short(data, ats, tos, found, seed, slots, scratch)]
        else:
            left = misses[: len(ats)]
            for j in range(u64(len(ats))):
                left[j], tails[j] = j, UNKNOWN
        longs = False
        for j in left:
            if tails[j] == UNKNOWN:
                heads[j], tails[j] = _head_and_tail(data, ats[j], tos[j], seed)
                homes[j], longs = _home(heads[j], tails[j], seed, slots), True
                prefetch(slots, i64(homes[j]))
        if longs:  # each is compared with the key in its home slot, which is two more cache misses away
            for j in left:
                at = offsets[(slots[homes[j] + u64(1)] >> NUMBER_SHIFT) * u64(tails[j] == LONG)]
                prefetch(keys, at)
                prefetch(keys, at + 56)
        for j in left:
            slot = u64(_probe(slots, i64(homes[j]), heads[j], tails[j], data, ats[j], tos[j], keys, offsets))
            if slots[slot + u64(1)] == 0:
                slots[slot], slots[slot + u64(1)] = heads[j], tails[j] | u64(known) << NUMBER_SHIFT
                offsets[known + 1] = append(keys, offsets[known], data, ats[j], tos[j])
                known += 1
            found[j] = slots[slot + u64(1)] >> NUMBER_SHIFT
    return known


@kernel(WORDS, OUT_WORDS, SEED)
def _move(old: Array, slots: Array, seed: Seed) -> None:
    for source in range(0, len(old), 2):
        head, tail = old[source], old[source + 1]
        if tail:
            slot = _home(head, tail & KEY_BITS, seed, slots)
            while slots[slot + 1]:
                slot = _next(slot, slots)
            slots[slot], slots[slot + 1] = head, tail


@kernel(INTS, OUT_BYTES, OUT_INTS)
def _tally(numbers: Array, counts: Array, carries: Array) -> int:
    """Add one to `counts[n]` for each n. Returns how often a count wrapped around, having listed whose."""
    carried = 0
    for i in range(len(numbers)):
        prefetch(counts, numbers[u64(min(i + 64, len(numbers) - 1))])
        number = u64(numbers[i])
        counts[number] += 1
        if counts[number] == 0:
            carries[carried] = number
            carried += 1
    return carried


class Tally:
    """How often each number has come. It counts in single bytes, which the cache has room for."""

    def __init__(self) -> None:
        self._counts: Array = np.zeros(0, np.uint8)
        self._carries: list[Array] = []
        self._size = 0

    def add(self, numbers: Array, size: int) -> None:
        """Count numbers that are all below `size`, which never falls."""
        self._counts = _with_room(self._counts, self._size, size)
        self._counts[self._size : size], self._size = 0, size
        carries = np.empty_like(numbers)
        self._carries.append(carries[: _tally(numbers, self._counts, carries)].copy())

    def counts(self) -> Array:
        """The count of each number."""
        counts = self._counts[: self._size].astype(np.int64)
        for carries in self._carries:
            np.add.at(counts, carries, 256)
        return counts


def _with_room(array: Array, used: int, size: int) -> Array:
    """The array, or if it is shorter than `size` a longer one with the same first `used` items."""
    if size <= len(array):
        return array
    # Pages that are never written cost nothing, so generous growth saves copying and takes no memory.
    longer = np.empty(max(size, 4 * len(array)), array.dtype)
    longer[:used] = array[:used]
    return longer


class StringIndex:
    """Distinct byte strings. String n is `data[offsets[n]:offsets[n + 1]]`.

    `expected` is a rough count of the strings that it will be given, repeats included.
    """

    def __init__(self, expected: int = 0) -> None:
        self._expected, self._seen = expected, 0
        # No input can be made to collide under a seed that it cannot know. Numbers do not depend on it.
        self._seed = tuple(np.frombuffer(os.urandom(32), np.uint64) | u64(1))
        self._slots = np.zeros(2, np.uint64)
        self._scratch = np.empty(4 * AHEAD, np.uint64)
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
        table = self._seed, self._slots, self._scratch, self._data, self._offsets, self._known
        self._seen += len(strings)
        self._known = _number(strings.data, strings.starts, strings.ends, numbers, *table)
        return numbers

    def _reserve(self, strings: int, nbytes: int) -> None:
        most, used = self._known + strings, self._offsets[self._known]
        self._offsets = _with_room(self._offsets, self._known + 1, most + 1)
        self._data = _with_room(self._data, used, used + nbytes)
        if most > MOST_KEYS:
            raise JobError(
                f"A chunk has over {MOST_KEYS:,} distinct keys. Use smaller chunks (chunk_bytes=)."
            )
        if most > FULLEST * (len(self._slots) // 2):
            # Fresh memory is slow to touch, so a table that is past any cache grows in smaller steps.
            size = most * (6 if most < 1 << 20 else 3)
            if self._known > max(1 << 18, 0.9 * self._seen):  # nearly all were new, so expect more such
                size = max(size, min(int(self._expected / FULLEST), 32 * most, 2 * MOST_KEYS))
            slots = np.zeros(2 * size, np.uint64)
            _move(self._slots, slots, self._seed)
            self._slots = slots

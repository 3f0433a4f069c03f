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
    compare,
    i64,
    inline,
    kernel,
    u64,
    word_at,
    word_before,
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
HEAD_BYTES = FIRST_BYTES[np.clip(np.arange(SHORT_BYTES + 1), 0, 8)]
TAIL_BYTES = FIRST_BYTES[np.clip(np.arange(SHORT_BYTES + 1) - 8, 0, 8)]

# Slots are fetched for this many keys before any is probed, so that the cache misses overlap.
AHEAD = 256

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
def _head_and_tail(data: Array, at: int, end: int, seed: Seed) -> tuple[int, int]:
    length = u64(end - at)
    if length <= SHORT_BYTES:
        if at + 16 <= len(data):
            head, tail = load_word(data, at), load_word(data, at + 8)
        else:
            head, tail = word_at(data, at), word_at(data, at + 8)
        return head & HEAD_BYTES[length], tail & TAIL_BYTES[length] | length + u64(1) << u64(32)
    head = seed[3] + length
    for i in range(at, end, 16):
        head += folded_product(word_before(data, i, end) ^ head, word_before(data, i + 8, end) ^ seed[1])
    return head, LONG


@inline
def _probe(
    slots: Array, slot: int, head: int, tail: int, data: Array, at: int, end: int, keys: Array, offsets: Array
) -> int:
    """The slot that holds the key `data[at:end]`, or else the empty one where it belongs."""
    while slots[u64(slot + 1)]:
        held = slots[u64(slot + 1)]
        if slots[u64(slot)] == head and held & KEY_BITS == tail:
            number = i64(held >> NUMBER_SHIFT)
            if tail != LONG or compare(data, at, end, keys, offsets[number], offsets[number + 1]) == 0:
                break
        slot = _next(slot, slots)
    return slot


@inline
def _fetch_long_keys(misses: Array, tails: Array, guesses: Array, keys: Array, offsets: Array) -> None:
    """A long key must be compared with the one in its home slot, which is two more cache misses away."""
    for j in misses:
        prefetch(keys, offsets[u64(guesses[j] * i64(tails[j] == LONG))])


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
    heads, tails, homes, misses = scratch[:AHEAD], scratch[AHEAD:], scratch[2 * AHEAD :], scratch[3 * AHEAD :]
    for first in range(0, len(starts), AHEAD):
        size = u64(min(AHEAD, len(starts) - first))
        for j in range(size):
            heads[j], tails[j] = _head_and_tail(data, starts[u64(first) + j], ends[u64(first) + j], seed)
            homes[j] = _home(heads[j], tails[j], seed, slots)
            prefetch(slots, i64(homes[j]))
        # Most keys are short and in their home slot. Settle those without a branch, and list the rest.
        missed = u64(0)
        for j in range(size):
            head, held = slots[homes[j]], slots[homes[j] + u64(1)]
            numbers[u64(first) + j], misses[missed] = held >> NUMBER_SHIFT, j
            missed += u64((head != heads[j]) | (held & KEY_BITS != tails[j]) | (tails[j] == LONG))
        _fetch_long_keys(misses[:missed], tails, numbers[first:], keys, offsets)
        for j in misses[:missed]:
            i = u64(first) + j
            slot = _probe(slots, i64(homes[j]), heads[j], tails[j], data, starts[i], ends[i], keys, offsets)
            if slots[slot + 1] == 0:
                slots[slot], slots[slot + 1] = heads[j], tails[j] | u64(known) << NUMBER_SHIFT
                offsets[known + 1] = append(keys, offsets[known], data, starts[i], ends[i])
                known += 1
            numbers[i] = slots[slot + 1] >> NUMBER_SHIFT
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
        self._known = _number(strings.data, strings.starts, strings.ends, numbers, *table)
        return numbers

    def _reserve(self, strings: int, nbytes: int) -> None:
        most, used = self._known + strings, self._offsets[self._known]
        self._offsets = with_room(self._offsets, self._known + 1, most + 1)
        self._data = with_room(self._data, used, used + nbytes)
        if most > MOST_KEYS:
            raise JobError(
                f"A chunk has over {MOST_KEYS:,} distinct keys. Use smaller chunks (chunk_bytes=)."
            )
        if most > FULLEST * (len(self._slots) // 2):
            # Fresh memory is slow to touch, so a table that is past any cache grows in smaller steps.
            slots = np.zeros(2 * most * (6 if most < 1 << 20 else 3), np.uint64)
            _move(self._slots, slots, self._seed)
            self._slots = slots

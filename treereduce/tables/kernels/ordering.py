"""Sorting, merging and moving byte strings, each given as `data[offsets[i]:offsets[i + 1]]`."""

import numpy as np

from treereduce.tables.columns import Array
from treereduce.tables.kernels.base import (
    BYTES,
    FIRST_BYTES,
    INT,
    INTS,
    OUT_BYTES,
    OUT_INTS,
    OUT_WORDS,
    SPANS,
    append,
    compare,
    i64,
    inline,
    kernel,
    u64,
    word_before,
)
from treereduce.tables.kernels.intrinsics import prefetch, swap_bytes, trailing_zeros

# Runs longer than this go to numpy, whose sort is vectorised and never quadratic.
SHORT_RUN = 48


def sort_strings(data: Array, offsets: Array) -> Array:
    """The positions of distinct strings, in byte order.

    This is a radix sort from the front whose digits are several bytes wide. Each string is a word
    (digit, bytes in the digit, position), so sorting words sorts by digit. Each run of equal digits
    is then sorted by its next digit. The work is linear in the bytes that tell the strings apart.
    """
    count = len(offsets) - 1
    words = np.arange(count, dtype=np.uint64)
    bits = max(8, count.bit_length())
    # Rows of (start, stop, depth). Runs waiting here are disjoint and have two strings or more.
    runs = np.empty(3 * (count // 2 + 2), np.int64)
    runs[:3] = 0, count, 0
    top = _sort_short_runs(data, offsets, words, bits, runs, 3 if count > 1 else 0, 0)
    while top:
        words[runs[top - 3] : runs[top - 2]].sort()
        top = _sort_short_runs(data, offsets, words, bits, runs, top, 1)
    words &= u64((1 << bits) - 1)
    return words.view(np.int64)


@inline
def _skip_shared(data: Array, offsets: Array, run: Array, mask: int, depth: int) -> int:
    """The first depth at which the run's strings differ, or at which one ends."""
    while True:
        first = i64(run[0] & mask)
        model, shared = word_before(data, offsets[first] + depth, offsets[first + 1]), 8
        for word in run:
            i = i64(word & mask)
            at, end = offsets[i] + depth, offsets[i + 1]
            shared = min(shared, end - at, trailing_zeros(word_before(data, at, end) ^ model) >> 3)
            if shared == 0:
                return depth
        depth += shared
        if shared < 8:
            return depth


@inline
def _load_digits(data: Array, offsets: Array, run: Array, mask: int, bits: int, depth: int) -> None:
    width = (61 - bits) // 8
    for j in range(len(run)):
        i = i64(run[j] & mask)
        at = offsets[i] + depth
        size = min(offsets[i + 1] - at, width)
        digit = swap_bytes(word_before(data, at, at + size))
        run[j] = digit | u64(size) << u64(bits) | u64(i)


@inline
def _insertion_sort(run: Array) -> None:
    for i in range(1, len(run)):
        word, j = run[i], i
        while j > 0 and run[j - 1] > word:
            run[j] = run[j - 1]
            j -= 1
        run[j] = word


@inline
def _fetch_ahead(data: Array, offsets: Array, words: Array, mask: int, runs: Array, top: int) -> None:
    """Most runs are short and their strings far apart, so start loading those of runs soon to come."""
    if top >= 24:
        for j in range(runs[top - 24], min(runs[top - 23], runs[top - 24] + 8)):
            prefetch(offsets, i64(words[j] & mask))
    if top >= 12:
        for j in range(runs[top - 12], min(runs[top - 11], runs[top - 12] + 8)):
            prefetch(data, offsets[words[j] & mask] + runs[top - 10])


@kernel(BYTES, INTS, OUT_WORDS, INT, OUT_INTS, INT, INT)
def _sort_short_runs(
    data: Array, offsets: Array, words: Array, bits: int, runs: Array, top: int, is_sorted: int
) -> int:
    """Work through the stack of runs until it is empty, or the caller must sort the run on top of it."""
    mask, width = (u64(1) << u64(bits)) - u64(1), (61 - bits) // 8
    while top:
        start, stop, depth = runs[top - 3], runs[top - 2], runs[top - 1]
        run = words[start:stop]
        if not is_sorted:
            depth = runs[top - 1] = _skip_shared(data, offsets, run, mask, depth)
            _load_digits(data, offsets, run, mask, bits, depth)
            if len(run) > SHORT_RUN:
                break
            _insertion_sort(run)
        top, is_sorted, tie = top - 3, 0, 0
        for j in range(1, len(run) + 1):
            if j == len(run) or run[j] ^ run[tie] > mask:
                if j - tie > 1 and i64(run[tie] >> u64(bits)) & 7 == width:
                    runs[top], runs[top + 1], runs[top + 2] = start + tie, start + j, depth + width
                    top += 3
                tie = j
        _fetch_ahead(data, offsets, words, mask, runs, top)
    return top


@kernel(BYTES, INTS, INTS, OUT_BYTES, OUT_INTS)
def take_strings(data: Array, offsets: Array, rows: Array, out: Array, out_offsets: Array) -> None:
    """Copy the strings at `rows`, none of them twice."""
    size = out_offsets[0] = 0
    for i in range(len(rows)):
        if i + 32 < len(rows):
            prefetch(offsets, rows[i + 32])
            prefetch(data, offsets[rows[i + 16]])
        size = out_offsets[i + 1] = append(out, size, data, offsets[rows[i]], offsets[rows[i] + 1])


@kernel(BYTES, SPANS, SPANS, OUT_BYTES, OUT_INTS)
def write_field(data: Array, starts: Array, ends: Array, out: Array, cursors: Array) -> None:
    """Copy each string to its cursor, and move the cursor past it."""
    for i in range(len(starts)):
        at, length = cursors[i], ends[i] - starts[i]
        for j in range(length):
            out[u64(at + j)] = data[u64(starts[i] + j)]
        cursors[i] = at + length


@kernel(BYTES, INTS, BYTES, INTS, OUT_BYTES, OUT_INTS, OUT_INTS)
def merge_strings(
    a: Array, a_offsets: Array, b: Array, b_offsets: Array, out: Array, offsets: Array, places: Array
) -> int:
    """The union of two sorted lists, and its size. `places` says where a's strings went, and then b's."""
    a_count, b_count = len(a_offsets) - 1, len(b_offsets) - 1
    i = j = count = size = offsets[0] = 0
    while i < a_count and j < b_count:
        a_at, a_end = a_offsets[u64(i)], a_offsets[u64(i + 1)]
        b_at, b_end = b_offsets[u64(j)], b_offsets[u64(j + 1)]
        order = compare(a, a_at, a_end, b, b_at, b_end)
        # Which side is next cannot be predicted, so both places are written, and one perhaps again.
        places[u64(i)] = places[u64(a_count + j)] = count
        data, at, end = (a, a_at, a_end) if order <= 0 else (b, b_at, b_end)
        size = offsets[u64(count + 1)] = append(out, size, data, at, end)
        i, j, count = i + (order <= 0), j + (order >= 0), count + 1
    data, rest, first = (a, a_offsets[i:], i) if i < a_count else (b, b_offsets[j:], a_count + j)
    for k in range(len(rest) - 1):
        places[first + k] = count + k
        size = offsets[count + k + 1] = append(out, size, data, rest[k], rest[k + 1])
    return count + len(rest) - 1


@kernel(INTS, OUT_INTS, OUT_INTS)
def counting_sort(groups: Array, order: Array, bounds: Array) -> None:
    """A stable sort of positions by group. `bounds` starts as zeros, two more than there are groups."""
    for i in range(len(groups)):
        bounds[u64(groups[i] + 2)] += 1
    total = 0
    for group in range(len(bounds)):
        total = bounds[group] = total + bounds[group]
    for i in range(len(groups)):
        cursor = u64(groups[i] + 1)
        order[u64(bounds[cursor])] = i
        bounds[cursor] += 1


@kernel(BYTES, INTS, OUT_WORDS)
def digest_strings(data: Array, offsets: Array, digests: Array) -> None:
    """Each string as a little-endian number, modulo 2**64 - 1: the sum of its words, carries included."""
    for i in range(len(digests)):
        total = u64(0)
        for at in range(offsets[i], offsets[i + 1], 8):
            word = word_before(data, at, offsets[i + 1])
            total += word
            total += u64(total < word)
        digests[i] = u64(0) if total == FIRST_BYTES[8] else total

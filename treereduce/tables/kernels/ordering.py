"""Sorting, merging and moving byte strings, each given as `data[offsets[i]:offsets[i + 1]]`."""

from typing import Any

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
    WORDS,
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

    This is a radix sort from the front whose digits stand for several bytes: the more, the fewer byte
    values are in use. Each string is a word (digit, position), so sorting words sorts by digit. Each run
    of equal digits is then sorted by its next digit. The work is linear in the strings' bytes.
    """
    count = len(offsets) - 1
    words, codes = np.arange(count, dtype=np.uint64), np.zeros(256, np.uint64)
    _mark_bytes(data, codes)
    codes = codes.cumsum()  # each byte's rank among those in use, from 1; a string's end is 0
    bits = count.bit_length()
    width = (64 - bits) // max(4, int(codes[-1]).bit_length())
    # Rows of (start, stop, depth). Runs waiting here are disjoint and have two strings or more.
    runs = np.empty(3 * (count // 2 + 1), np.int64)
    runs[:3] = 0, count, 0
    top = _sort_short_runs(data, offsets, codes, words, bits, width, runs, 3 if count > 1 else 0, 0)
    while top:
        words[runs[top - 3] : runs[top - 2]].sort()
        top = _sort_short_runs(data, offsets, codes, words, bits, width, runs, top, 1)
    words &= u64((1 << bits) - 1)
    return words.view(np.int64)


@kernel(BYTES, OUT_WORDS)
def _mark_bytes(data: Array, used: Array) -> None:
    for i in range(len(data)):
        used[data[i]] = 1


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
def _load_digits(
    data: Array, offsets: Array, codes: Array, run: Array, bits: int, width: int, depth: int
) -> None:
    code_bits, mask = u64((64 - bits) // width), (u64(1) << u64(bits)) - u64(1)
    for j in range(len(run)):
        i = run[j] & mask
        at, end, digit = offsets[i] + depth, offsets[i + u64(1)], u64(0)
        for k in range(at, at + width):
            digit = digit << code_bits | codes[data[u64(min(k, len(data) - 1))]] * u64(k < end)
        run[j] = digit << u64(bits) | i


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


@kernel(BYTES, INTS, WORDS, OUT_WORDS, INT, INT, OUT_INTS, INT, INT)
def _sort_short_runs(
    data: Array,
    offsets: Array,
    codes: Array,
    words: Array,
    bits: int,
    width: int,
    runs: Array,
    top: int,
    is_sorted: int,
) -> int:
    """Work through the stack of runs until it is empty, or the caller must sort the run on top of it."""
    mask = (u64(1) << u64(bits)) - u64(1)
    while top:
        start, stop, depth = runs[top - 3], runs[top - 2], runs[top - 1]
        run = words[start:stop]
        if not is_sorted:
            depth = runs[top - 1] = _skip_shared(data, offsets, run, mask, depth)
            _load_digits(data, offsets, codes, run, bits, width, depth)
            if len(run) > SHORT_RUN:
                break
            _insertion_sort(run)
        top, is_sorted, tie = top - 3, 0, 0
        for j in range(1, len(run) + 1):
            if j == len(run) or run[j] ^ run[tie] > mask:
                if j - tie > 1:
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


@inline
def _prefix(data: Array, offsets: Array, i: int) -> Any:
    """The first eight bytes of string i, or of the last, as a word that sorts as they do."""
    last = u64(min(i, len(offsets) - 2))
    return swap_bytes(word_before(data, offsets[last], offsets[last + u64(1)]))


@kernel(BYTES, INTS, BYTES, INTS, OUT_BYTES, OUT_INTS, OUT_INTS, OUT_INTS)
def merge_strings(
    a: Array,
    a_offsets: Array,
    b: Array,
    b_offsets: Array,
    out: Array,
    offsets: Array,
    order: Array,
    bounds: Array,
) -> int:
    """Write the union of two sorted lists, and return its size.

    With b's strings numbered after a's, string k of the union is those in `order[bounds[k]:bounds[k + 1]]`.
    """
    a_count, b_count = len(a_offsets) - 1, len(b_offsets) - 1
    i = j = count = size = offsets[0] = bounds[0] = 0
    x = _prefix(a, a_offsets, 0) if a_count else u64(0)
    y = _prefix(b, b_offsets, 0) if b_count else u64(0)
    while i < a_count and j < b_count:
        a_at, a_end = a_offsets[u64(i)], a_offsets[u64(i + 1)]
        b_at, b_end = b_offsets[u64(j)], b_offsets[u64(j + 1)]
        from_a, from_b = i64(x <= y), i64(x >= y)
        alike_and_short = (a_end - a_at == b_end - b_at) & (a_end - a_at <= 8)
        if x ^ y | u64(alike_and_short) == 0:  # the prefixes do not settle it
            sign = compare(a, a_at, a_end, b, b_at, b_end)
            from_a, from_b = i64(sign <= 0), i64(sign >= 0)
        # Which side is next cannot be predicted. So both next prefixes are loaded, and masks choose;
        # and both positions are written, and the next turn overwrites a wrong one.
        x ^= (x ^ _prefix(a, a_offsets, i + 1)) & u64(-from_a)
        y ^= (y ^ _prefix(b, b_offsets, j + 1)) & u64(-from_b)
        order[u64(i + j)] = i
        order[u64(i + j + from_a)] = a_count + j
        data, at, end = (a, a_at, a_end) if from_a else (b, b_at, b_end)
        size = append(out, size, data, at, end)
        i, j, count = i + from_a, j + from_b, count + 1
        offsets[u64(count)], bounds[u64(count)] = size, i + j
    data, rest, first = (a, a_offsets[i:], i) if i < a_count else (b, b_offsets[j:], a_count + j)
    for k in range(len(rest) - 1):
        size = offsets[count + k + 1] = append(out, size, data, rest[k], rest[k + 1])
        order[i + j + k], bounds[count + k + 1] = first + k, i + j + k + 1
    return count + len(rest) - 1


@kernel(INTS, INTS, OUT_INTS)
def sum_stretches(values: Array, bounds: Array, sums: Array) -> None:
    """Sum the values between each two bounds."""
    for group in range(len(sums)):
        # Most stretches have one value or two, in no order that a branch could predict.
        start, stop = bounds[group], bounds[group + 1]
        total = values[u64(start)] + values[u64(stop - 1)] * i64(stop - start > 1)
        for i in range(start + 1, stop - 1):
            total += values[u64(i)]
        sums[group] = total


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

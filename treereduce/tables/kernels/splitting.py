"""Splitting rows that have no quotes into columns. Whatever is unusual is left to a real parser."""

import numpy as np
from numba import types

from treereduce.tables.columns import Array, Strings
from treereduce.tables.kernels.base import (
    BYTES,
    INT,
    OUT_BYTES,
    OUT_INTS,
    SPANS,
    append,
    between,
    kernel,
    list_bits,
    u64,
)
from treereduce.tables.kernels.intrinsics import count_ones

LF, CR, MINUS, ZERO = b"\n\r-0"

# Up to this many digits make an exact float, so one division by a power of ten rounds as `float` does.
MOST_DIGITS = 15
POWERS = np.array([float(10**n) for n in range(MOST_DIGITS + 1)])


def split_rows(data: Array, separator: int, width: int, wanted: list[int]) -> list[Strings] | None:
    """The wanted columns, if every row has `width` values and all end in LF or all in CRLF."""
    rows, returns, separators = _count(data, separator)
    if not rows or separators != rows * (width - 1):
        return None
    cuts = np.empty(rows * width + 9, np.int64)
    _find_cuts(data, separator, cuts)
    line_ends = cuts[width::width][:rows]
    if line_ends[-1] != len(data) - 1 or (data[line_ends] != LF).any():
        return None
    if returns and (returns != rows or (data[line_ends - 1] != CR).any()):
        return None
    last = line_ends - 1 if returns else line_ends
    return [
        Strings(data, cuts[n::width][:rows] + 1, cuts[n + 1 :: width][:rows] if n + 1 < width else last)
        for n in wanted
    ]


def decimals(texts: Strings, point: int) -> Array | None:
    """The floats, if all are written like -12.5 or are empty, which gives NaN."""
    numbers = np.empty(len(texts))
    return numbers if _parse(texts.data, texts.starts, texts.ends, point, numbers) else None


def without_gaps(texts: Strings) -> tuple[Array, Array]:
    """The data and the offsets of the strings, as Arrow has them."""
    data, offsets = np.empty((texts.ends - texts.starts).sum(), np.uint8), np.zeros(len(texts) + 1, np.int64)
    _close_up(texts.data, texts.starts, texts.ends, data, offsets)
    return data, offsets


@kernel(BYTES, INT)
def _count(data: Array, separator: int) -> tuple[int, int, int]:
    feeds = returns = separators = 0
    for at in range(0, len(data), 64):
        feeds += count_ones(between(data, at, LF, LF))
        returns += count_ones(between(data, at, CR, CR))
        separators += count_ones(between(data, at, separator, separator))
    return feeds, returns, separators


@kernel(BYTES, INT, OUT_INTS)
def _find_cuts(data: Array, separator: int, cuts: Array) -> None:
    """Write -1 and then the place of each separator and LF, spoiling up to eight items more."""
    cuts[0], found = -1, 1
    for at in range(0, len(data), 64):
        found = list_bits(
            between(data, at, LF, LF) | between(data, at, separator, separator), at, cuts, found
        )


@kernel(BYTES, SPANS, SPANS, INT, types.float64[::1])
def _parse(data: Array, starts: Array, ends: Array, point: int, numbers: Array) -> bool:
    for i in range(len(starts)):
        start, end = starts[i], ends[i]
        if start == end:
            numbers[i] = np.nan
            continue
        negative = data[u64(start)] == MINUS
        whole, point_at, points = 0, end - 1, 0
        for at in range(start + negative, end):
            byte = data[u64(at)]
            if byte != point and u64(byte - ZERO) > u64(9):
                return False
            whole, point_at = (whole, at) if byte == point else (10 * whole + (byte - ZERO), point_at)
            points += byte == point
        if points > 1 or not 0 < end - start - negative - points <= MOST_DIGITS:
            return False
        numbers[i] = whole / POWERS[u64(end - 1 - point_at)] * (-1.0 if negative else 1.0)
    return True


@kernel(BYTES, SPANS, SPANS, OUT_BYTES, OUT_INTS)
def _close_up(data: Array, starts: Array, ends: Array, out: Array, offsets: Array) -> None:
    size = 0
    for i in range(len(starts)):
        size = offsets[i + 1] = append(out, size, data, starts[i], ends[i])

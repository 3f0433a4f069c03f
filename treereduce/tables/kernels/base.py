"""What all kernels share: how they are compiled, and safe access to bytes, eight at a time."""

from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from numba import types

from treereduce.tables.columns import Array
from treereduce.tables.kernels.intrinsics import (
    bytes_between,
    count_ones,
    load_word,
    store_word,
    swap_bytes,
    trailing_zeros,
)

# Arguments that a kernel only reads, and those that it writes. SPANS may be strided.
BYTES, OUT_BYTES = types.Array(types.uint8, 1, "C", readonly=True), types.uint8[::1]
INTS, OUT_INTS = types.Array(types.int64, 1, "C", readonly=True), types.int64[::1]
WORDS, OUT_WORDS = types.Array(types.uint64, 1, "C", readonly=True), types.uint64[::1]
SPANS = types.Array(types.int64, 1, "A", readonly=True)
INT = types.int64

# numba makes a float of a signed and an unsigned integer, so words are kept unsigned throughout.
u64: Any = np.uint64
i64: Callable[[Any], int] = np.int64  # type: ignore[assignment]
FIRST_BYTES = np.array([(1 << 8 * n) - 1 for n in range(9)], np.uint64)

# Kernels allocate nothing, so they can do without numba's reference counts, which are atomic and slow.
_OPTIONS = {"nogil": True, "_nrt": False, "error_model": "numpy"}

inline: Callable[[Callable[..., Any]], Any] = numba.njit(
    forceinline=True, no_cpython_wrapper=True, no_cfunc_wrapper=True, **_OPTIONS
)


def kernel(*arguments: Any, nogil: bool = True) -> Callable[[Callable[..., Any]], Any]:
    """Compile a function for these types of argument now, or load it from numba's cache."""

    def build(function: Callable[..., Any]) -> Any:
        options = {**_OPTIONS, "no_cfunc_wrapper": True, "nogil": nogil}
        try:
            # The cache does not tell code with bounds checks from code without.
            return numba.njit(arguments, cache=not numba.config.BOUNDSCHECK, **options)(function)
        except (RuntimeError, OSError):  # neither the package's folder nor the user's cache is writable
            return numba.njit(arguments, **options)(function)

    return build


@inline
def word_at(data: Array, at: int) -> Any:
    """The eight bytes from `at`, with zeros for those past the end of the array."""
    if at + 8 <= len(data):
        return load_word(data, at)
    word = u64(0)
    for i in range(len(data) - 1, at - 1, -1):  # LLVM would vectorise this rare loop if it ran forwards
        word = word << u64(8) | u64(data[u64(i)])
    return word


@inline
def word_before(data: Array, at: int, end: int) -> Any:
    """The eight bytes from `at`, with zeros for those from `end` on."""
    return word_at(data, at) & FIRST_BYTES[u64(max(0, min(end - at, 8)))]


@inline
def compare(a: Array, a_at: int, a_end: int, b: Array, b_at: int, b_end: int) -> int:
    """Negative, zero or positive as `a[a_at:a_end]` sorts before, with or after `b[b_at:b_end]`."""
    while True:
        x, y = swap_bytes(word_before(a, a_at, a_end)), swap_bytes(word_before(b, b_at, b_end))
        if x != y:
            return int(x > y) - int(x < y)
        if a_end - a_at <= 8 or b_end - b_at <= 8:
            return (a_end - a_at) - (b_end - b_at)
        a_at, b_at = a_at + 8, b_at + 8


@inline
def append(out: Array, size: int, data: Array, at: int, end: int) -> int:
    """Copy `data[at:end]` to `out[size:]`, spoiling up to 16 bytes after it. Returns the new size."""
    length = end - at
    if size + length + 16 <= len(out) and end + 16 <= len(data):
        store_word(out, size, load_word(data, at))
        store_word(out, size + 8, load_word(data, at + 8))
        for i in range(16, length, 8):
            store_word(out, size + i, load_word(data, at + i))
    else:
        for i in range(length):
            out[size + i] = data[at + i]
    return size + length


@inline
def between(text: Array, at: int, low: int, high: int) -> Any:
    """`bytes_between`, for a block that may pass the end of the text."""
    bits = u64(0)
    if at + 64 <= len(text):
        bits = bytes_between(text, at, low, high)
    else:
        for i in range(at, len(text)):
            bits |= u64(low <= text[i] <= high) << u64(i - at)
    return bits


@inline
def list_bits(bits: Any, first: int, places: Array, size: int) -> int:
    """Append `first + i` for each set bit i, spoiling up to 8 items after them. Returns the new size."""
    new_size = size + count_ones(bits)
    while size < new_size:
        # Eight at a time, wanted or not: a loop that ended exactly would be mispredicted.
        for i in range(8):
            places[u64(size + i)] = first + trailing_zeros(bits)
            bits &= bits - u64(1)
        size += 8
    return int(new_size)

"""What all kernels share: how they are compiled, and safe access to bytes, eight at a time."""

from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from numba import types

from treereduce.tables.columns import Array
from treereduce.tables.kernels.intrinsics import load_word, store_word, swap_bytes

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


def kernel(*arguments: Any) -> Callable[[Callable[..., Any]], Any]:
    """Compile a function for these types of argument now, or load it from numba's cache."""

    def build(function: Callable[..., Any]) -> Any:
        options = {"no_cfunc_wrapper": True, **_OPTIONS}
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
    for i in range(at, len(data)):
        word |= u64(data[i]) << u64(8 * (i - at))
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

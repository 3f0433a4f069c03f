"""Finding the words of UTF-8 text, where a word is a longest run of characters from an alphabet."""

from collections.abc import Iterator

import numpy as np

from treereduce.tables.columns import Array, Strings
from treereduce.tables.kernels.base import (
    BYTES,
    INT,
    OUT_INTS,
    OUT_WORDS,
    WORDS,
    between,
    i64,
    inline,
    kernel,
    list_bits,
    u64,
    word_at,
)
from treereduce.tables.kernels.intrinsics import trailing_zeros

# Few enough that their edges stay in a core's cache until they are hashed.
WORDS_AT_ONCE = 1 << 15
TILE_BLOCKS = 128  # of 64 bytes; they stay in the nearest cache for several passes


class Scanner:
    """Finds words. `alphabet` has a 1 for each of the 0x110000 code points that words are made of."""

    def __init__(self, alphabet: Array) -> None:
        self._alphabet = alphabet
        edges = np.flatnonzero(np.diff(alphabet[:128], prepend=0, append=0))
        edges[1::2] -= 1
        self._ascii_ranges = edges.astype(np.uint8)
        self._edges = np.empty(2 * WORDS_AT_ONCE + 80, np.int64)

    def words(self, text: Array) -> Iterator[Strings]:
        """The words, some at a time, each lot valid until the next. UnicodeError if the text is no UTF-8."""
        marks = np.zeros(len(text) // 64 + 1, np.uint64)
        if not _mark(text, self._ascii_ranges, self._alphabet, marks):
            raise UnicodeError("the text is not valid UTF-8")
        at = 0
        while at <= len(text):
            first = at
            found, at = _find_edges(marks, at, self._edges)
            yield Strings(text[first : at + 16], self._edges[0:found:2], self._edges[1:found:2])


@inline
def _decode(word: int) -> tuple[int, int]:
    """The code point and the length of the multi-byte character that starts the word; length 0 if invalid."""
    a, b, c, d = word & 0xFF, word >> 8 & 0x3F, word >> 16 & 0x3F, word >> 24 & 0x3F
    if word & 0xC0E0 == 0x80C0:
        point = (a & 0x1F) << 6 | b
        return point, 2 if point >= 0x80 else 0
    if word & 0xC0C0F0 == 0x8080E0:
        point = (a & 0x0F) << 12 | b << 6 | c
        return point, 3 if point >= 0x800 and point >> 11 != 0xD800 >> 11 else 0
    point = (a & 0x07) << 18 | b << 12 | c << 6 | d
    return point, 4 if word & 0xC0C0C0F8 == 0x808080F0 and 0x10000 <= point < 0x110000 else 0


@inline
def _mark_ascii(text: Array, ranges: Array, marks: Array) -> None:
    """A range at a time, so that its limits stay in registers."""
    for i in range(0, len(ranges), 2):
        low, high = ranges[i], ranges[i + 1]
        for block in range(len(marks)):
            marks[block] |= between(text, 64 * block, low, high)


@kernel(BYTES, BYTES, BYTES, OUT_WORDS)
def _mark(text: Array, ascii_ranges: Array, alphabet: Array, marks: Array) -> bool:
    """Set a bit for each byte of a word. Returns whether the text is valid."""
    decoded = 0
    for block in range(len(marks)):
        at = 64 * block
        if block % TILE_BLOCKS == 0:
            _mark_ascii(text[at:], ascii_ranges, marks[block : block + TILE_BLOCKS])
        inside = marks[block]
        # The block may begin with the end of a character that began in the one before.
        others = between(text, at, 0x80, 0xFF) & ~u64(0) << u64(max(0, decoded - at))
        while others:
            bit = trailing_zeros(others)
            point, length = _decode(i64(word_at(text, at + bit)))
            if length == 0:
                return False
            ones = u64((1 << length) - 1)
            others &= ~(ones << u64(bit))
            inside |= ones * u64(alphabet[point]) << u64(bit)
            decoded = at + bit + length
            if bit + length > 64:
                marks[block + 1] |= ones * u64(alphabet[point]) >> u64(64 - bit)
        marks[block] = inside
    return True


@kernel(WORDS, INT, OUT_INTS)
def _find_edges(marks: Array, first: int, edges: Array) -> tuple[int, int]:
    """Fill `edges` with the start and end of words, counted from byte `first`, which is inside none.

    Returns how many edges there are, and the byte to go on from.
    """
    found, block, carry = 0, first >> 6, u64(0)
    wanted = ~u64(0) << u64(first & 63)
    while block < len(marks) and found + 80 <= len(edges):
        inside = marks[block] & wanted
        changes = inside ^ (inside << u64(1) | carry)
        carry, wanted = inside >> u64(63), ~u64(0)
        found = list_bits(changes, 64 * block - first, edges, found)
        block += 1
    if found & 1:
        return found - 1, first + edges[found - 1]
    return found, 64 * block

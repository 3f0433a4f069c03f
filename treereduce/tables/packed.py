"""Keys in columnar form: each a byte string, such that byte order is key order.

A str is its UTF-8. An int is eight bytes, big-endian, with the sign bit flipped. A tuple of these is
its fields in a row, with a zero byte after each str. So one set of kernels serves all three.
"""

from bisect import bisect_left
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from treereduce.tables import kernels
from treereduce.tables.columns import Array, Column, Fields, Strings, all_are, tighten, to_list, transpose
from treereduce.tables.keys import is_number

Layout: TypeAlias = type | tuple[type, ...]

_SIGN = np.uint64(1 << 63)


@dataclass(frozen=True, eq=False)
class PackedKeys:
    """Keys of one layout, in Arrow's buffers: key i is `data[offsets[i]:offsets[i + 1]]`."""

    layout: Layout
    data: Array
    offsets: Array

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def column(self) -> Column:
        """The keys, decoded."""
        starts = self.offsets[:-1]
        if self.layout is str:
            return Strings(self.data, starts, self.offsets[1:])
        if not isinstance(self.layout, tuple):
            return _integers(self.data)
        fields: list[Column] = []
        zeros = np.flatnonzero(self.data == 0)
        for kind in self.layout:
            if kind is str:
                ends = zeros[zeros.searchsorted(starts)]
                fields.append(Strings(self.data, starts, ends))
                starts = ends + 1
            else:
                fields.append(_integers(self.data[starts[:, None] + np.arange(8)].ravel()))
                starts = starts + 8
        return Fields(tuple(fields))

    def between(self, start: int, stop: int) -> "PackedKeys":
        """The keys from `start` up to `stop`."""
        offsets = self.offsets[start : stop + 1]
        return PackedKeys(self.layout, self.data[offsets[0] : offsets[-1]], offsets - offsets[0])

    def find(self, key: Any) -> int | None:
        """Where a key equal to this one is, if the keys are sorted."""
        layout, wanted = encode_key(key)
        data, offsets = self.data.data, self.offsets.data

        def encoded(i: int) -> bytes:
            return bytes(data[offsets[i] : offsets[i + 1]])

        at = bisect_left(range(len(self)), wanted, key=encoded)
        return at if layout == self.layout and at < len(self) and encoded(at) == wanted else None


Keys: TypeAlias = list[Any] | PackedKeys


def key_list(keys: Keys) -> list[Any]:
    """The keys as Python objects."""
    return keys if isinstance(keys, list) else to_list(keys.column())


def pick_keys(keys: Keys, rows: Array) -> list[Any]:
    """The keys at these positions, as Python objects. For a few, the rest are never decoded."""
    if isinstance(keys, list) or len(rows) * 128 > len(keys):
        return list(map(key_list(keys).__getitem__, rows.tolist()))
    return [key_list(keys.between(row, row + 1))[0] for row in rows.tolist()]


def take_keys(keys: Keys, rows: Array) -> Keys:
    """The keys at these positions, none of them twice."""
    if isinstance(keys, list) or not kernels.pay_off(len(rows)):
        return pick_keys(keys, rows)
    from treereduce.tables.kernels.ordering import take_strings

    whole = len(rows) == len(keys)
    size = len(keys.data) if whole else (keys.offsets[rows + 1] - keys.offsets[rows]).sum()
    taken = PackedKeys(keys.layout, np.empty(size, np.uint8), np.empty(len(rows) + 1, np.int64))
    take_strings(keys.data, keys.offsets, rows, taken.data, taken.offsets)
    return taken


def _integers(data: Array) -> Array:
    return np.asarray(data.view(">u8") ^ _SIGN).view(np.int64)


def encode(keys: Column) -> tuple[Layout, Strings] | None:
    """The layout and the bytes of one key or more, if they have a columnar form. This needs the kernels."""
    if isinstance(keys, list) and type(keys[0]) is tuple:
        keys = Fields(tuple(transpose(keys)))
    if not isinstance(keys, Fields):
        return _encode_field(keys)
    if any(isinstance(field, Strings) and not field.data.all() for field in keys.columns):
        return None
    fields = [field for field in map(_encode_field, keys.columns) if field is not None]
    return _join_fields(fields) if 0 < len(fields) == len(keys.columns) else None


def _encode_field(keys: Column) -> tuple[type, Strings] | None:
    keys = tighten(keys)
    if isinstance(keys, Strings):
        return str, keys
    if isinstance(keys, np.ndarray) and keys.dtype == np.int64 and keys.ndim == 1:
        offsets = np.arange(0, 8 * len(keys) + 1, 8)
        data = (keys.view(np.uint64) ^ _SIGN).astype(">u8").view(np.uint8)
        return int, Strings(data, offsets[:-1], offsets[1:])
    if not isinstance(keys, list) or not all_are(str, keys):
        return None
    try:
        data = np.frombuffer("\0".join(keys).encode(), np.uint8)
    except UnicodeEncodeError:
        return None
    gaps = np.concatenate(([-1], np.flatnonzero(data == 0), [len(data)]))
    return (str, Strings(data, gaps[:-1] + 1, gaps[1:])) if len(gaps) == len(keys) + 1 else None


def _join_fields(fields: list[tuple[type, Strings]]) -> tuple[Layout, Strings]:
    from treereduce.tables.kernels.ordering import write_field

    offsets = np.zeros(len(fields[0][1]) + 1, np.int64)
    np.cumsum(sum(field.ends - field.starts + (kind is str) for kind, field in fields), out=offsets[1:])
    data, cursors = np.zeros(offsets[-1], np.uint8), offsets[:-1].copy()
    for kind, field in fields:
        write_field(field.data, field.starts, field.ends, data, cursors)
        cursors += kind is str
    return tuple(kind for kind, _ in fields), Strings(data, offsets[:-1], offsets[1:])


def encode_key(key: Any) -> tuple[object, bytes]:
    """The layout and the bytes of any key. Equal keys, such as 1 and 1.0, get the same in every process.

    For a key that equals none with a columnar form, the layout is no `Layout` and the bytes are a digest.
    """
    if isinstance(key, str):
        return str, key.encode(errors="surrogatepass")
    if isinstance(key, tuple):
        fields = [encode_key(field) for field in key]
        data = b"".join(data + b"\0" if kind is str else data for kind, data in fields)
        return tuple(kind for kind, _ in fields), data
    if isinstance(key, frozenset):
        return None, b"".join(sorted(encode_key(member)[1] for member in key))
    if not is_number(key) or key != key:
        return None, key if isinstance(key, bytes) else b""
    number = key.item() if isinstance(key, np.generic) else key
    if -(2**63) <= number.real < 2**63 and number == int(number.real):
        return int, (int(number.real) + 2**63).to_bytes(8, "big")
    return None, hash(number).to_bytes(8, "big", signed=True)

"""A table, and the frames in which it travels."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from treereduce.errors import JobError
from treereduce.tables import pickling
from treereduce.tables.columns import Array, Column, Fields, weigh
from treereduce.tables.packed import Keys, PackedKeys

Payload: TypeAlias = list[bytes | memoryview]

# A smaller array is cheaper to copy into the first frame than to send as a frame of its own.
FRAME_BYTES = 1 << 15


@dataclass(frozen=True, eq=False)
class Table:
    """Distinct keys in key order, with their values.

    A reduced table has one value for each key and no `bounds`. Otherwise key i has the values from
    `bounds[i]` up to `bounds[i + 1]`, at least one, in input order.

    `witnesses` are a few pairs as the mapper gave them, for testing a reducer on several chunks' values.
    """

    keys: Keys
    values: Column
    bounds: Array | None = None
    witnesses: tuple[tuple[Any, Any], ...] = ()

    def __len__(self) -> int:
        return len(self.keys)

    @property
    def nbytes(self) -> int:
        """Roughly its size in memory."""
        keys = self.keys
        return weigh(self.values) + (
            weigh(keys) if isinstance(keys, list) else len(keys.data) + 8 * len(keys)
        )


def pack(table: Table) -> Payload:
    """The table as frames to send or keep: a pickle, then the large arrays."""
    frames: Payload = []

    def describe(array: Array, rising: bool) -> tuple[Any, ...]:
        if array.nbytes <= FRAME_BYTES // 32:  # too small to be worth narrowing
            return array.tobytes(), array.dtype.str, array.dtype.str, array.shape, False
        sent = _narrowed(_steps(array) if rising else array)
        if array.nbytes < FRAME_BYTES:
            return sent.tobytes(), sent.dtype.str, array.dtype.str, array.shape, rising
        frames.append(np.ascontiguousarray(sent).data.cast("B").toreadonly())
        return len(frames), sent.dtype.str, array.dtype.str, array.shape, rising

    try:
        return [pickling.dumps(_convert(vars(table), describe)), *frames]
    except Exception as error:
        raise JobError(
            f"A key or value cannot be sent between engines: {error}. "
            "Have the mapper and the reducer give plain data, such as a list in place of a generator."
        ) from None


def unpack(payload: Payload) -> Table:
    """A table from its frames. Its objects are new, so nothing done to it can change the frames."""

    def rebuild(description: tuple[Any, ...], _: bool) -> Array:
        place, sent_as, dtype, shape, rising = description
        sent = np.frombuffer(payload[place] if isinstance(place, int) else place, sent_as).reshape(shape)
        array = sent.astype(dtype, copy=rising or not sent.flags.aligned)
        return array.cumsum(out=array) if rising else array

    return Table(**_convert(pickling.loads(payload[0]), rebuild))


def _convert(table: dict[str, Any], change: Callable[[Any, bool], Any]) -> dict[str, Any]:
    """A table's fields with each array, or its description, changed. Offsets are marked as rising."""
    bounds = None if table["bounds"] is None else change(table["bounds"], True)
    return (
        table | {name: _convert_part(table[name], change) for name in ("keys", "values")} | {"bounds": bounds}
    )


def _convert_part(part: Any, change: Callable[[Any, bool], Any]) -> Any:
    # Not a closure: one that calls itself is a cycle, and would keep the frames until a full collection.
    if isinstance(part, PackedKeys):
        return PackedKeys(part.layout, change(part.data, False), change(part.offsets, True))
    if isinstance(part, Fields):
        return Fields(tuple(_convert_part(column, change) for column in part.columns), part.names)
    return part if isinstance(part, list) else change(part, False)


def _steps(offsets: Array) -> Array:
    """The differences of offsets that rise from 0, in 32 bits if they must fit."""
    steps = np.zeros(len(offsets), np.int32 if offsets[-1] < 2**31 else np.int64)
    np.subtract(offsets[1:], offsets[:-1], out=steps[1:], casting="unsafe")
    return steps


def _narrowed(array: Array) -> Array:
    """Counts and lengths are mostly small, and in their narrowest type halve what a table takes to send."""
    if array.dtype.kind != "i" or array.min() < 0:
        return array
    return array.astype(np.min_scalar_type(array.max()), copy=False)

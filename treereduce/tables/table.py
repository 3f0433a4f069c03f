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
    """

    keys: Keys
    values: Column
    bounds: Array | None = None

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
    """The table as frames to send or keep: a pickle, then the large arrays, uncopied."""
    frames: Payload = []

    def describe(array: Array) -> tuple[Any, ...]:
        if array.nbytes < FRAME_BYTES:
            return array.tobytes(), array.dtype.str, array.shape
        frames.append(np.ascontiguousarray(array).data.cast("B").toreadonly())
        return len(frames), array.dtype.str, array.shape

    outline = [_convert(part, describe) for part in (table.keys, table.values, table.bounds)]
    try:
        return [pickling.dumps(outline), *frames]
    except Exception as error:
        raise JobError(
            f"A key or value cannot be sent between engines: {error}. "
            "Have the mapper and the reducer give plain data, such as a list in place of a generator."
        ) from None


def unpack(payload: Payload) -> Table:
    """A table from its frames. Its objects are new and its arrays read-only, so the frames cannot change."""

    def rebuild(description: tuple[Any, ...]) -> Array:
        place, dtype, shape = description
        array = np.frombuffer(payload[place] if isinstance(place, int) else place, dtype).reshape(shape)
        return array if array.flags.aligned else array.copy()

    return Table(*(_convert(part, rebuild) for part in pickling.loads(payload[0])))


def _convert(part: Any, change: Callable[[Any], Any]) -> Any:
    """A part of a table with each array, or each description of one, changed."""
    if isinstance(part, PackedKeys):
        return PackedKeys(part.layout, change(part.data), change(part.offsets))
    if isinstance(part, Fields):
        return Fields(tuple(_convert(column, change) for column in part.columns), part.names)
    return change(part) if isinstance(part, np.ndarray | tuple) else part

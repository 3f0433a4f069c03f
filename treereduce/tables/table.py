"""A table, and the frames in which it travels."""

from dataclasses import dataclass
from typing import Any, TypeAlias

from treereduce.tables import pickling
from treereduce.tables.columns import Array, Column

Payload: TypeAlias = list[bytes | memoryview]


@dataclass(frozen=True, eq=False)
class Table:
    """Distinct keys in key order, with their values.

    A reduced table has one value for each key and no `bounds`. Otherwise key i has the values from
    `bounds[i]` up to `bounds[i + 1]`, at least one, in input order.
    """

    keys: list[Any]
    values: Column
    bounds: Array | None = None

    def __len__(self) -> int:
        return len(self.keys)


def pack(table: Table) -> Payload:
    """The table as frames to send or keep."""
    return [pickling.dumps(table)]


def unpack(payload: Payload) -> Table:
    """A table from its frames. Its objects are new, so changing them cannot change the frames."""
    table: Table = pickling.loads(payload[0])
    return table

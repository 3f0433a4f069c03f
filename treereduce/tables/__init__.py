"""Tables of keys and values: how they are sorted, merged, sent and read."""

from treereduce.tables.result import Result
from treereduce.tables.table import Payload, Table, pack, unpack

__all__ = ["Payload", "Result", "Table", "pack", "unpack"]

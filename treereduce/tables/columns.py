"""Columns: a list of any objects, an array of numbers or vectors, strings, or fields side by side.

Whatever its form, a column stands for the Python values that `to_list` gives.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from operator import countOf, itemgetter
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]

FEW_STRINGS = 256


@dataclass(frozen=True)
class Fields:
    """A column of tuples, or of dicts if it has names, kept as one column for each field."""

    columns: tuple["Column", ...]
    names: tuple[str, ...] | None = None

    def __len__(self) -> int:
        return len(self.columns[0])


@dataclass(frozen=True, eq=False)
class Strings:
    """Strings in one buffer: string i is `data[starts[i]:ends[i]]`. They lie in order, without overlap."""

    data: Array
    starts: Array
    ends: Array

    def __len__(self) -> int:
        return len(self.starts)


Column: TypeAlias = list[Any] | Array | Strings | Fields


def all_are(kind: type, items: Sequence[Any]) -> bool:
    """Whether every item is exactly of this type. A subclass would lose its type in an array."""
    return countOf(map(type, items), kind) == len(items)


def transpose(rows: list[Any]) -> list[list[Any]]:
    """A list for each field, if the rows are all tuples of one length; otherwise none."""
    if not all_are(tuple, rows) or countOf(map(len, rows), len(rows[0])) < len(rows):
        return []
    return [list(map(itemgetter(field), rows)) for field in range(len(rows[0]))]


def tighten(column: Column) -> Column:
    """The same values in arrays, if they are all floats, all 64-bit integers, or short tuples of such."""
    if not isinstance(column, list) or not column:
        return column
    kind = type(column[0])
    if kind is tuple and 0 < len(column[0]) <= 8 and {int, float}.issuperset(map(type, column[0])):
        fields = tuple(map(tighten, transpose(column)))
        return Fields(fields) if fields and all(isinstance(field, np.ndarray) for field in fields) else column
    if kind not in (int, float) or not all_are(kind, column):
        return column
    try:
        return np.fromiter(column, np.int64 if kind is int else np.float64, len(column))
    except OverflowError:
        return column


def to_list(column: Column) -> list[Any]:
    """The values as Python objects."""
    if isinstance(column, list):
        return column
    if isinstance(column, Fields):
        rows = zip(*map(to_list, column.columns), strict=True)
        names = column.names
        return list(rows) if names is None else [dict(zip(names, row, strict=True)) for row in rows]
    if isinstance(column, Strings):
        return _decoded(column)
    # Vectors are copied, because the array may be a read-only view of a message.
    return column.tolist() if column.ndim == 1 else list(column.copy())


def _decoded(strings: Strings) -> list[str]:
    data, starts, ends = strings.data, strings.starts, strings.ends
    if len(strings) > FEW_STRINGS and (ends - starts).sum() == len(data) and data.all():
        # With a zero byte after each, one split makes them all, in under half the time of slicing.
        return np.insert(data, ends[:-1], 0).tobytes().decode().split("\0")
    raw, spans = data.tobytes(), map(slice, starts.tolist(), ends.tolist())
    if raw.isascii():
        return list(map(raw.decode().__getitem__, spans))
    return list(map(bytes.decode, map(raw.__getitem__, spans)))


def take(column: Column, rows: Array | slice) -> Column:
    """The values at these positions."""
    if isinstance(column, Fields):
        return Fields(tuple(take(field, rows) for field in column.columns), column.names)
    if isinstance(column, Strings):
        column = to_list(column)
    if isinstance(rows, slice):
        return column[rows]
    if isinstance(column, list):
        return list(map(column.__getitem__, rows.tolist()))
    return column.take(rows, axis=0)


def concat(columns: Sequence[Column]) -> Column:
    """One column after another. Unlike forms meet as a list, so that no value changes its type."""
    filled: list[Any] = [column for column in columns if len(column)]
    if len(filled) == 1:
        return next(column for column in columns if len(column))
    if len(set(map(_form, filled))) != 1 or _form(filled[0]) is None:
        return list(chain.from_iterable(map(to_list, filled)))
    if isinstance(filled[0], Fields):
        fields = zip(*(column.columns for column in filled), strict=True)
        return Fields(tuple(map(concat, fields)), filled[0].names)
    return np.concatenate(filled)


def _form(column: Column) -> object:
    if isinstance(column, Fields):
        return len(column.columns), column.names
    return (column.dtype.str, column.shape[1:]) if isinstance(column, np.ndarray) else None


def weigh(column: Column) -> int:
    """Roughly the column's bytes in memory, judged from a few values, and the same in every process."""
    if isinstance(column, Fields):
        return sum(map(weigh, column.columns))
    if isinstance(column, list):
        sample = column[:: len(column) // 4 + 1]
        return len(column) * sum(map(_weigh_one, sample)) // max(1, len(sample))
    return column.data.nbytes


def _weigh_one(value: Any, depth: int = 3) -> int:
    if isinstance(value, str | bytes):
        return 56 + len(value)
    if isinstance(value, np.ndarray):
        return 112 + value.nbytes
    if isinstance(value, set | frozenset):  # which members come first differs between processes
        return 200 + 80 * len(value)
    parts = value if isinstance(value, tuple | list | dict) else getattr(value, "__dict__", ())
    if not parts or not depth:
        return 40
    some = list(islice(parts.values() if isinstance(parts, Mapping) else parts, 4))
    return 64 + len(parts) * sum(_weigh_one(part, depth - 1) for part in some) // len(some)

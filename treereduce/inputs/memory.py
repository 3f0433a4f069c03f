"""Input that is already in this process: lists, ranges, arrays and tables."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from treereduce.errors import InputError
from treereduce.inputs.chunks import BATCH_BYTES, Batch, Chunk, Input, Needs, Payload
from treereduce.inputs.sizing import Sizing
from treereduce.inputs.values import require_columns
from treereduce.tables.pickling import dumps, loads

# As Python objects, records take many times the room that they do packed.
BATCH_RECORDS = 1 << 16
SAMPLE_RECORDS = 64


class Slice(Batch):
    """Consecutive records of a list. `first` counts those before them."""

    def __init__(self, data: Any, first: int, file: str | None = None) -> None:
        self.data, self.first, self.file = data, first, file

    def records(self) -> Sequence[Any]:
        records: Sequence[Any] = self.data
        return records

    def where(self, index: int) -> str:
        return f"{self.file}, row {self.first + index + 1}" if self.file else f"record {self.first + index}"


class ArraySlice(Slice):
    """Consecutive numbers of a range, or rows of a numpy array."""

    def records(self) -> Sequence[Any]:
        if isinstance(self.data, range):
            return self.data
        # Python's numbers cannot overflow in a sum, as numpy's would. Its times lack nanoseconds.
        plain = self.data.ndim == 1 and self.data.dtype.kind not in "mM"
        return list(self.data.tolist() if plain else self.data)

    def columns(self) -> Any:
        import numpy as np

        require_columns(self.needs or (), [], lambda: self.where(0))
        data = self.data
        if not isinstance(data, range):
            return data
        # Unlike np.arange(start, stop, step), this is exact for any step.
        fits = max(abs(data.start), abs(data.stop), abs(data.step)) < 2**62
        return np.arange(len(data), dtype=np.int64 if fits else object) * data.step + data.start


class TableSlice(Slice):
    """Consecutive rows of an Arrow table."""

    def records(self) -> Sequence[Any]:
        return list(self.data.to_pylist())

    def columns(self) -> Any:
        from treereduce.inputs.columns import select

        return select(self.data, self.needs, self.where)


class ItemSlice(Slice):
    """Consecutive (key, value) items of a mapping. As a table, it has the columns `key` and `value`."""

    def columns(self) -> Any:
        from treereduce.inputs.columns import from_records

        return from_records([{"key": k, "value": v} for k, v in self.data], self.needs, self.where)


@dataclass
class MemoryChunk(Chunk):
    """Records `start` to `stop`, whose payload is one pickled slice a batch."""

    kind: type[Slice]
    start: int
    stop: int
    nbytes: int

    def describe(self) -> str:
        if self.stop - self.start > 1:
            return f"records {self.start}-{self.stop - 1}"
        return f"record {self.start}" if self.stop > self.start else "no records"

    def read(self, payload: Payload | None, needs: Needs) -> Iterator[Batch]:
        first = self.start
        for frame in payload or ():
            batch = self.kind(loads(frame), first)
            first += len(batch.data)
            yield batch


@dataclass
class RangeChunk(MemoryChunk):
    """Part of a range, which is its own description and so needs no payload."""

    numbers: range
    in_place = True

    def read(self, payload: Payload | None, needs: Needs) -> Iterator[Batch]:
        for first in range(0, len(self.numbers), BATCH_RECORDS):
            yield self.kind(self.numbers[first : first + BATCH_RECORDS], self.start + first)


def cut_range(numbers: range, sizing: Sizing) -> Input:
    """Chunks of a range, taking each number as eight bytes."""
    ranges = sizing.record_ranges(len(numbers), 8 * len(numbers))
    chunks: list[Chunk] = [RangeChunk(ArraySlice, a, b, 8 * (b - a), numbers[a:b]) for a, b in ranges]
    return Input(chunks, {}, repr(numbers))


def cut_list(records: list[Any], sizing: Sizing, kind: type[Slice] = Slice) -> Input:
    """Chunks of any Python objects. Their size is judged from a sample."""
    step = max(1, len(records) // SAMPLE_RECORDS)
    sample = records[::step]
    nbytes = len(pickled(sample, range(0, len(records), step))) * len(records) // max(1, len(sample))
    return _cut(kind, len(records), nbytes, lambda a, b: records[a:b], sizing)


def cut_array(array: Any, sizing: Sizing) -> Input:
    """Chunks of the rows of a numpy array."""
    return _cut(ArraySlice, len(array), array.nbytes, lambda a, b: array[a:b], sizing)


def cut_table(table: Any, sizing: Sizing) -> Input:
    """Chunks of the rows of an Arrow table."""
    import pyarrow as pa

    def copy(start: int, stop: int) -> Any:
        # A plain slice would take all the buffers of the whole table into its pickle.
        columns = [pa.concat_arrays(column.chunks) for column in table[start:stop].columns]
        return pa.Table.from_arrays(columns, schema=table.schema.remove_metadata())

    return _cut(TableSlice, len(table), table.nbytes, copy, sizing)


def _cut(
    kind: type[Slice], length: int, nbytes: int, part: Callable[[int, int], Any], sizing: Sizing
) -> Input:
    per_batch = records_per_batch(length, nbytes)
    chunks: list[Chunk] = []
    payloads: dict[int, Payload] = {}
    for start, stop in sizing.record_ranges(length, nbytes):
        batches = [range(a, min(stop, a + per_batch)) for a in range(start, stop, per_batch)]
        payloads[len(chunks)] = [pickled(part(batch.start, batch.stop), batch) for batch in batches]
        chunks.append(MemoryChunk(kind, start, stop, sum(map(len, payloads[len(chunks)]))))
    return Input(chunks, payloads, f"{length:,} record{'s' * (length != 1)}")


def records_per_batch(length: int, nbytes: int) -> int:
    """How many records make a batch, if `length` of them fill `nbytes` bytes."""
    return max(1, min(BATCH_RECORDS, BATCH_BYTES * length // max(1, nbytes)))


def pickled(records: Any, numbers: range) -> bytes:
    """A slice as bytes, with any class that a notebook defined. `numbers` name its records in an error."""
    try:
        return dumps(records)
    except Exception as error:
        if len(numbers) > 1:
            half = len(numbers) // 2
            pickled(records[:half], numbers[:half])
            pickled(records[half:], numbers[half:])
        raise InputError(
            f"Record {numbers[0]} cannot be sent to an engine: {error}. Pass plain data, such as "
            "a file's name in place of the open file, and make the object in the mapper."
        ) from None

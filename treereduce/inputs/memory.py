"""Input that is already in this process: lists, ranges, arrays and tables."""

import pickle
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from treereduce.errors import InputError
from treereduce.inputs.chunks import BATCH_BYTES, Batch, Chunk, Input, Payload
from treereduce.inputs.sizing import Sizing, even_ranges

# As Python objects, records take many times the room that they do packed.
BATCH_RECORDS = 1 << 16
SAMPLE_RECORDS = 64


class Slice(Batch):
    """Consecutive records of a list, range, array or table. `first` counts those before them."""

    def __init__(self, data: Any, first: int) -> None:
        self.data, self.first = data, first

    def records(self) -> Sequence[Any]:
        records: Sequence[Any] = self.data
        if hasattr(self.data, "to_pylist"):
            records = self.data.to_pylist()
        elif hasattr(self.data, "ndim"):
            # Python's numbers cannot overflow in a sum, as numpy's would.
            records = self.data.tolist() if self.data.ndim == 1 else list(self.data)
        return records

    def where(self, index: int) -> str:
        return f"record {self.first + index}"

    def columns(self) -> Any:
        import numpy as np

        if isinstance(self.data, range):
            return np.arange(self.data.start, self.data.stop, self.data.step)
        if not isinstance(self.data, list):
            return self.data
        if isinstance(self.data[0], dict):
            import pyarrow as pa

            return pa.Table.from_struct_array(pa.array(self.data))
        return np.asarray(self.data)


@dataclass
class MemoryChunk(Chunk):
    """Records `start` to `stop`, whose payload is one pickled slice a batch."""

    start: int
    stop: int
    nbytes: int

    def describe(self) -> str:
        return f"records {self.start}-{self.stop - 1}" if self.stop > self.start else "no records"

    def batches(self, payload: Payload | None) -> Iterator[Batch]:
        first = self.start
        for frame in payload or ():
            batch = Slice(pickle.loads(frame), first)
            first += len(batch.data)
            yield batch


@dataclass
class RangeChunk(MemoryChunk):
    """Part of a range, which is its own description and so needs no payload."""

    numbers: range
    in_place = True

    def batches(self, payload: Payload | None) -> Iterator[Batch]:
        for first in range(0, len(self.numbers), BATCH_RECORDS):
            yield Slice(self.numbers[first : first + BATCH_RECORDS], self.start + first)


def cut_range(numbers: range, sizing: Sizing) -> Input:
    """Chunks of a range, taking each number as eight bytes."""
    ranges = sizing.record_ranges(len(numbers), 8 * len(numbers))
    chunks: list[Chunk] = [RangeChunk(a, b, 8 * (b - a), numbers[a:b]) for a, b in ranges]
    return Input(chunks, {}, repr(numbers))


def cut_list(records: Sequence[Any], sizing: Sizing) -> Input:
    """Chunks of any Python objects. Their size is judged from a sample."""
    step = max(1, len(records) // SAMPLE_RECORDS)
    sample = records[::step]
    nbytes = len(pickled(sample, range(0, len(records), step))) * len(records) // max(1, len(sample))
    return cut_slices(len(records), nbytes, lambda a, b: pickled(records[a:b], range(a, b)), sizing)


def cut_slices(length: int, nbytes: int, pack: Callable[[int, int], bytes], sizing: Sizing) -> Input:
    """Chunks of `length` records, where `pack(start, stop)` pickles a slice of them."""
    per_batch = max(1, min(BATCH_RECORDS, BATCH_BYTES * length // max(1, nbytes)))
    chunks: list[Chunk] = []
    payloads: dict[int, Payload] = {}
    for start, stop in sizing.record_ranges(length, nbytes):
        batches = even_ranges(stop - start, -(-(stop - start) // per_batch)) if stop > start else []
        payload = payloads[len(chunks)] = [pack(start + a, start + b) for a, b in batches]
        chunks.append(MemoryChunk(start, stop, sum(map(len, payload))))
    return Input(chunks, payloads, f"{length:,} record{'s' * (length != 1)}")


def pickled(records: Any, numbers: range) -> bytes:
    """A slice as bytes, with any class that a notebook defined. `numbers` name its records in an error."""
    import cloudpickle

    try:
        return bytes(cloudpickle.dumps(records))
    except Exception as error:
        if len(numbers) > 1:
            half = len(numbers) // 2
            pickled(records[:half], numbers[:half])
            pickled(records[half:], numbers[half:])
        raise InputError(
            f"Record {numbers[0]} cannot be sent to an engine: {error}. Pass plain data, such as "
            "a file's name in place of the open file, and make the object in the mapper."
        ) from None

"""Input that can be read only once, such as a generator.

A lost chunk must be mapped again, so the records have to be kept: in memory while they are few, and
beyond that in a file of pickled batches, which lives no longer than the run.
"""

from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

from treereduce.errors import InputError
from treereduce.inputs.chunks import Batch, Chunk, Input, Needs, Payload
from treereduce.inputs.files import File
from treereduce.inputs.memory import MemoryChunk, Slice, cut_list, pickled, records_per_batch
from treereduce.inputs.sizing import Sizing
from treereduce.tables.pickling import loads

MAX_IN_MEMORY_BYTES = 16 << 20


class Stored(NamedTuple):
    """Where a pickled batch lies in the file, and the number of its first record."""

    offset: int
    nbytes: int
    first: int


@dataclass
class SpooledChunk(MemoryChunk):
    """Consecutive batches of the file."""

    file: File
    stored: list[Stored]
    in_place = True

    def visible(self) -> bool:
        return self.file.visible()

    def load(self) -> Payload:
        return list(self._frames())

    def read(self, payload: Payload | None, needs: Needs) -> Iterator[Batch]:
        for stored, frame in zip(self.stored, self._frames() if payload is None else payload, strict=True):
            yield Slice(loads(frame), stored.first)

    def _frames(self) -> Iterator[bytes]:
        with self.file.open() as stream:
            for stored in self.stored:
                stream.seek(stored.offset)
                yield stream.read(stored.nbytes)


def cut_once(records: Iterator[Any], sizing: Sizing, spool: Path) -> Input:
    """Chunks of an iterator, which is used up."""
    batches = _batches(records)
    held, nbytes = [], 0
    for batch in batches:
        held.append(batch)
        nbytes += len(batch[1])
        if nbytes > MAX_IN_MEMORY_BYTES:
            return _spool(chain(held, batches), sizing, spool)
    return cut_list([record for _, frame in held for record in loads(frame)], sizing)


def _batches(records: Iterator[Any]) -> Iterator[tuple[int, bytes]]:
    """Each batch's length and pickle. Batches start small, since a single record may be large."""
    first, length = 0, 1
    while batch := list(islice(records, length)):
        frame = pickled(batch, range(first, first + len(batch)))
        yield len(batch), frame
        first, length = first + len(batch), min(4 * length, records_per_batch(len(batch), len(frame)))


def _spool(batches: Iterator[tuple[int, bytes]], sizing: Sizing, spool: Path) -> Input:
    path = spool.absolute() / "records"
    index: list[Stored] = []
    offset = count = 0
    spool.mkdir(mode=0o700, parents=True)
    with path.open("xb") as stream:
        for length, frame in batches:
            index.append(Stored(offset, len(frame), count))
            offset, count = offset + len(frame), count + length
            _write(stream, frame, spool)
    file = File.at("the saved copy of the input", str(path))
    offsets = [stored.offset for stored in index]
    firsts = [*(stored.first for stored in index), count]
    chunks: list[Chunk] = []
    for start, stop in sizing.byte_ranges(offset):
        a, b = bisect_left(offsets, start), bisect_left(offsets, stop)
        nbytes = sum(stored.nbytes for stored in index[a:b])
        chunks.append(SpooledChunk(Slice, firsts[a], firsts[b], nbytes, file, index[a:b]))
    return Input(chunks, {}, f"{count:,} records")


def _write(stream: BinaryIO, frame: bytes, spool: Path) -> None:
    try:
        stream.write(frame)
        stream.flush()
    except OSError as error:
        raise InputError(
            f"Cannot keep a copy of the input in {spool}: {error.strerror}. Free some space there."
        ) from None

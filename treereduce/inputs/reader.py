"""Files laid end to end and cut by offset and length, whatever their format."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from treereduce.inputs.chunks import Batch, Chunk, Frame, Input, Needs, Payload
from treereduce.inputs.files import File, Listing
from treereduce.inputs.sizing import Sizing


class Piece(NamedTuple):
    """A range of bytes of one file."""

    format: "Format"
    file: File
    start: int
    stop: int


class Format(ABC):
    """How the bytes of a file become records.

    Cuts fall on any byte. A format gives each record to exactly one of the pieces of a file, in order.
    """

    @abstractmethod
    def load(self, piece: Piece) -> Frame:
        """All that `batches` needs to read a piece without the file."""

    @abstractmethod
    def batches(self, piece: Piece, loaded: Frame | None, needs: Needs) -> Iterator[Batch]:
        """The records of a piece, from what `load` returned or, given None, from the file."""


@dataclass
class FileChunk(Chunk):
    """Part of a large file, or many small ones."""

    pieces: list[Piece]
    nbytes: int
    in_place = True

    def __reduce__(self) -> tuple[Any, ...]:
        # Plain tuples pickle several times as fast as named ones, which counts with thousands of files.
        plain = [(format, tuple(file), start, stop) for format, file, start, stop in self.pieces]
        return _file_chunk, (plain, self.nbytes)

    def describe(self) -> str:
        if not self.pieces:
            return "no records"
        first, last = self.pieces[0], self.pieces[-1]
        if first is last:
            return f"{first.file.name}, bytes {first.start}-{first.stop}"
        return f"{len(self.pieces):,} files, {first.file.name} to {last.file.name}"

    def visible(self) -> bool:
        return all(piece.file.visible() for piece in self.pieces)

    def load(self) -> Payload:
        return [piece.format.load(piece) for piece in self.pieces]

    def read(self, payload: Payload | None, needs: Needs) -> Iterator[Batch]:
        for index, piece in enumerate(self.pieces):
            yield from piece.format.batches(piece, None if payload is None else payload[index], needs)


def _file_chunk(pieces: list[tuple[Format, tuple[Any, ...], int, int]], nbytes: int) -> FileChunk:
    return FileChunk([Piece(format, File._make(file), a, b) for format, file, a, b in pieces], nbytes)


class Reader:
    """Files to be read as records. Submit it as a job's data, or iterate over it to look at them."""

    def __init__(self, listing: Listing, format_of: Callable[[File], Format]) -> None:
        self._listing, self._format_of = listing, format_of

    @property
    def files(self) -> list[str]:
        """The names of the files, in the order of reading."""
        return list(self._listing.names)

    def cut(self, sizing: Sizing) -> Input:
        """Chunks of the files as they are now: a file may be edited between two runs."""
        files = [file for file in self._listing.files() if file.size]
        formats = [self._format_of(file) for file in files]
        chunks: list[Chunk] = []
        index = offset = 0
        for start, stop in sizing.byte_ranges(sum(file.size for file in files)):
            pieces, room = [], stop - start
            while room:
                taken = min(room, files[index].size - offset)
                pieces.append(Piece(formats[index], files[index], offset, offset + taken))
                room, offset = room - taken, offset + taken
                if offset == files[index].size:
                    index, offset = index + 1, 0
            chunks.append(FileChunk(pieces, stop - start))
        return Input(chunks, {}, self._describe())

    def __iter__(self) -> Iterator[Any]:
        (whole,) = self.cut(Sizing(ranks=1, chunks=1, chunk_bytes=None, usual_bytes=1, per_rank=1)).chunks
        for batch in whole.batches(None):
            yield from batch.records()

    def __repr__(self) -> str:
        return f"<Reader of {self._describe()}>"

    def _describe(self) -> str:
        first, others = self._listing.names[0], len(self._listing.names) - 1
        return f"{first} and {others:,} more file{'s' * (others > 1)}" if others else first

"""What text, CSV and JSON Lines share: reading a piece of a file in blocks of whole records.

A record belongs to the piece in which it starts. A file that cannot be entered in the middle, because
it is compressed or in an encoding such as UTF-16, belongs whole to the piece that has its middle byte.
"""

import io
import pickle
import sys
from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

from treereduce.errors import InputError
from treereduce.inputs.chunks import BATCH_BYTES, Batch, Frame, Needs
from treereduce.inputs.decoding import LINE_BY_LINE, Decoded, Decoding, Stream
from treereduce.inputs.files import File
from treereduce.inputs.reader import Format, Piece

MAX_LINE_BYTES = 256 << 20
GLANCE_BYTES = 4096  # a first, small read when looking for a boundary, which is nearly always close

Bytes = bytes | bytearray


def last_line_end(data: Bytes, start: int, stop: int) -> int:
    """The offset after the last line end within `data[start:stop]`, or 0.

    A CR in the last byte does not count, since the LF of a CRLF may follow.
    """
    feed = data.rfind(b"\n", start, stop)
    return max(feed, data.rfind(b"\r", max(start, feed), stop - 1)) + 1


def first_line_end(data: Bytes) -> int:
    """The offset after the first line end, or 0. A CR in the last byte does not count."""
    feed = data.find(b"\n")
    carriage = data.find(b"\r", 0, max(0, feed - 1) if feed >= 0 else len(data) - 1)
    return (carriage if carriage >= 0 else feed) + 1


def count_line_ends(data: Bytes) -> int:
    """How many of LF, CRLF and CR there are."""
    return data.count(b"\n") + data.count(b"\r") - data.count(b"\r\n")


@dataclass
class Block:
    """Whole records of one file, `offset` bytes into its decoded stream."""

    file: File
    decoding: Decoding
    encoding: str
    offset: int
    data: Bytes

    def utf8(self) -> Bytes:
        """The block as UTF-8. Bytes that are meant to be UTF-8 already are not checked."""
        if self._held_as == "utf-8" and self.decoding.errors == "strict":
            return self.data
        return self.decode().encode()

    def decode(self) -> str:
        """The block as text."""
        try:
            return self.data.decode(self._held_as, self.decoding.errors)
        except UnicodeDecodeError as error:
            raise InputError(
                f"{self.where(count_line_ends(self.data[: error.start]))} is not {self.encoding.upper()} "
                'text. Name its encoding, such as encoding="cp1252" for a file from Windows or Excel, '
                'or pass errors="replace" to read past such bytes.'
            ) from None

    def lines(self) -> list[str]:
        """The lines, without their ends. `str.splitlines` would also split at form feeds and the like."""
        text = self.decode()
        if "\r" in text:
            text = text.replace("\r\n", "\n").replace("\r", "\n")
        lines = text.split("\n")
        if not lines[-1]:
            lines.pop()
        return lines

    def where(self, line: int) -> str:
        """The place in the file of the block's line, counted from 0."""
        if self.offset and not self.file.visible():
            return f"{self.file.name}, line {line + 1} of those from byte {self.offset} on"
        return f"{self.file.name}, line {self._lines_before + line + 1}"

    @property
    def _held_as(self) -> str:
        return self.encoding if self.encoding.startswith(LINE_BY_LINE) else "utf-8"

    @cached_property
    def _lines_before(self) -> int:
        count, left, last = 0, self.offset, b""
        if left:
            with self.file.open() as raw, self.decoding.stream(self.file.name, raw) as decoded:
                while data := decoded.stream.read(min(left, BATCH_BYTES)):
                    count += count_line_ends(last + data) - count_line_ends(last)
                    left, last = left - len(data), data[-1:]
        return count


@dataclass(frozen=True)
class LineFormat(Format):
    """A format whose records end at line ends: by default, at every one."""

    decoding: Decoding
    max_record_bytes: ClassVar[int] = MAX_LINE_BYTES
    too_long_advice: ClassVar[str] = "Check that it is text, and break it into lines."

    @abstractmethod
    def parse(self, block: Block) -> Batch | None:
        """A block as records, or None if it has none."""

    def body(self, decoded: Decoded) -> int:
        """The offset of the first record."""
        return decoded.first

    def last_record_end(self, data: Bytes, fresh: int) -> int:
        """The offset after the last whole record, or 0. No record ended before `fresh`."""
        return last_line_end(data, fresh, len(data))

    def record_start(self, stream: Stream, body: int, offset: int, give_up: int) -> int:
        """The first start of a record at or after `offset`, or `give_up` if none comes before that."""
        size, position = GLANCE_BYTES, offset - 1
        while position + 1 < give_up:
            stream.seek(position)
            data = stream.read(size)
            if end := first_line_end(data):
                return min(position + end, give_up)
            position, size = position + max(1, len(data) - 1), min(2 * size, BATCH_BYTES)
        return give_up

    def load(self, piece: Piece) -> Frame:
        with piece.file.open() as raw, self.decoding.stream(piece.file.name, raw) as decoded:
            if decoded.stream is raw:
                start, stop = self._span(piece, decoded)
                head = (decoded.encoding, start)
            else:
                start, stop, head = 0, piece.file.size * _has_middle(piece), None
            raw.seek(start)
            label = pickle.dumps(head)
            loaded = memoryview(bytearray(len(label) + stop - start))  # read into, so it is held only once
            loaded[: len(label)] = label
            return loaded[: len(label) + raw.readinto(loaded[len(label) :])]  # type: ignore[attr-defined]

    def batches(self, piece: Piece, loaded: Frame | None, needs: Needs) -> Iterator[Batch]:
        # Named columns take little room and never become Python objects, so more of them can go at once.
        size = BATCH_BYTES if needs is None else 4 * BATCH_BYTES
        if loaded is None and piece.stop - piece.start == piece.file.size <= size:
            blocks = self._blocks_of(piece, io.BytesIO(piece.file.read()), size)
        else:
            blocks = self._blocks(piece, loaded, size)
        return filter(None, map(self.parse, blocks))

    def _blocks(self, piece: Piece, loaded: Frame | None, size: int) -> Iterator[Block]:
        """The records that belong to a piece, in blocks of about `size` bytes."""
        if loaded is None:
            with piece.file.open() as raw:
                yield from self._blocks_of(piece, raw, size)
            return
        stream = io.BytesIO(loaded)
        if head := pickle.load(stream):
            encoding, offset = head
            yield from self._split(piece.file, stream, encoding, offset, len(loaded) - stream.tell(), size)
        elif data := stream.read():
            yield from self._blocks_of(piece, io.BytesIO(data), size)

    def _blocks_of(self, piece: Piece, raw: Stream, size: int) -> Iterator[Block]:
        with self.decoding.stream(piece.file.name, raw) as decoded:
            if decoded.stream is raw:
                start, stop = self._span(piece, decoded)
                raw.seek(start)
                yield from self._split(piece.file, raw, decoded.encoding, start, stop - start, size)
            elif _has_middle(piece):
                start = left = self.body(decoded)
                while left and (skipped := decoded.stream.read(left)):
                    left -= len(skipped)
                yield from self._split(piece.file, decoded.stream, decoded.encoding, start, None, size)

    def _span(self, piece: Piece, decoded: Decoded) -> tuple[int, int]:
        """The range of the records that start within a piece."""
        body, size = self.body(decoded), piece.file.size
        start, stop = max(body, piece.start), piece.stop
        if body < start:
            start = self.record_start(decoded.stream, body, start, give_up=stop)
        if start >= stop:
            return start, start
        # Giving up here leaves a record that is over the limit, which `_split` reports.
        give_up = min(size, stop + self.max_record_bytes + 1)
        return start, self.record_start(decoded.stream, body, stop, give_up) if stop < size else size

    def _split(
        self, file: File, stream: Stream, encoding: str, offset: int, length: int | None, size: int
    ) -> Iterator[Block]:
        """The next `length` bytes, or all that are left. Only a block's unfinished tail is ever copied."""
        left = sys.maxsize if length is None else length
        data = bytearray()
        while left:
            held = len(data)
            data = _grown(data, min(left, size, self.max_record_bytes + 1 - held))
            count = stream.readinto(memoryview(data)[held:])
            del data[held + count :]
            left = left - count if count else 0
            full = len(data) > self.max_record_bytes
            end = self.last_record_end(data, max(0, held - 1)) if left or full else len(data)
            # A record that outgrows a block is measured on disk, before it is given any more memory.
            growing = length is not None and held <= size < len(data)
            if not end and (full or (growing and self._runs_past_limit(stream, len(data), left))):
                raise InputError(
                    f"{Block(file, self.decoding, encoding, offset, b'').where(0)} starts a record longer "
                    f"than the limit of {self.max_record_bytes >> 20} MB. {self.too_long_advice}"
                )
            if end := end if left else len(data):
                block, data = data, data[end:]
                del block[end:]
                yield Block(file, self.decoding, encoding, offset, block)
                offset += end

    def _runs_past_limit(self, stream: Stream, held: int, left: int) -> bool:
        """Whether a record, of which `held` bytes have been read, has no line end before the limit."""
        here, allowed = stream.tell(), self.max_record_bytes - held + 2
        if allowed > left:
            return False
        end = LineFormat.record_start(self, stream, 0, here, give_up=here + allowed)
        stream.seek(here)
        return bool(end == here + allowed)


def _grown(data: bytearray, room: int) -> bytearray:
    """`data` with `room` more bytes. A short tail moves to a new buffer; a long record grows where it is."""
    if len(data) > BATCH_BYTES:
        data += bytes(room)
        return data
    grown = bytearray(len(data) + room)
    grown[: len(data)] = data
    return grown


def _has_middle(piece: Piece) -> bool:
    return piece.start <= piece.file.size // 2 < piece.stop

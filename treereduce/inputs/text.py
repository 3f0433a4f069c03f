"""Text files, a line a record."""

import io
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, BinaryIO

from treereduce.errors import InputError
from treereduce.inputs.chunks import BATCH_BYTES, Batch
from treereduce.inputs.files import File, Paths, find_files
from treereduce.inputs.reader import Format, Reader


def read_text(paths: Paths) -> Reader:
    """Text files as input: each line, without its end, is a record."""
    return TextReader(find_files(paths))


class TextReader(Reader):
    def formats(self, files: Sequence[File]) -> Sequence[Format]:
        return [Text()] * len(files)


class Text(Format):
    def load(self, file: File, start: int, stop: int) -> bytes:
        with file.open() as stream:
            start, stop = _line_start(stream, start), _line_start(stream, stop)
            stream.seek(start)
            return stream.read(stop - start)

    def batches(
        self, file: File, start: int, stop: int, loaded: bytes | memoryview | None
    ) -> Iterator[Batch]:
        stream = io.BytesIO(self.load(file, start, stop) if loaded is None else loaded)
        while block := stream.read(BATCH_BYTES) + stream.readline():
            yield Lines(file.name, block)


def _line_start(stream: BinaryIO, offset: int) -> int:
    if offset == 0:
        return 0
    stream.seek(offset - 1)
    return offset - 1 + len(stream.readline())


@dataclass
class Lines(Batch):
    name: str
    data: bytes

    def __post_init__(self) -> None:
        self.file = self.name

    def text(self) -> memoryview:
        return memoryview(self.data)

    def records(self) -> Sequence[str]:
        try:
            return [line.decode() for line in self.data.splitlines()]
        except UnicodeDecodeError:
            raise InputError(f"{self.file} is not UTF-8.") from None

    def where(self, index: int) -> str:
        return f"{self.file}, line {index + 1}"

    def columns(self) -> Any:
        import pyarrow as pa

        return pa.table({"line": self.records()})

"""Text files, a line a record."""

from collections.abc import Sequence
from typing import Any

from treereduce.inputs.chunks import Batch
from treereduce.inputs.decoding import Decoding
from treereduce.inputs.files import Paths, find_files
from treereduce.inputs.lines import Block, LineFormat
from treereduce.inputs.reader import Reader


def read_text(paths: Paths, *, encoding: str | None = None, errors: str = "strict") -> Reader:
    """Text files as input: each line, without its end, is a record.

    `paths` is a path, a glob, a folder or a list of them. Files may be compressed (.gz, .bz2, .xz,
    .zst). They are UTF-8 unless a byte-order mark or `encoding` says otherwise. With
    `errors="replace"`, bytes that cannot be decoded become U+FFFD and do not stop the run.
    """
    text = Text(Decoding(encoding, errors))
    return Reader(find_files(paths), lambda file: text)


class Text(LineFormat):
    """Lines of text."""

    def parse(self, block: Block) -> Batch | None:
        return Lines(block)


class Lines(Batch):
    """A block of lines. As a table, it has the one column `line`."""

    def __init__(self, block: Block) -> None:
        self.block, self.file = block, block.file.name

    def text(self) -> memoryview:
        return memoryview(self.block.utf8()).toreadonly()

    def records(self) -> Sequence[str]:
        return self.block.lines()

    def where(self, index: int) -> str:
        return self.block.where(index)

    def columns(self) -> Any:
        import pyarrow as pa

        from treereduce.inputs.columns import select

        return select(pa.table({"line": pa.array(self.records(), pa.string())}), self.needs, self.where)

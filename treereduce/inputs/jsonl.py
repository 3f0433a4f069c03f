"""JSON Lines files, a value a record."""

import json
from collections.abc import Sequence
from typing import Any

from treereduce.errors import InputError
from treereduce.inputs.chunks import Batch
from treereduce.inputs.decoding import Decoding
from treereduce.inputs.files import Paths, find_files
from treereduce.inputs.lines import Block, LineFormat
from treereduce.inputs.reader import Reader


def read_jsonl(paths: Paths, *, encoding: str | None = None, errors: str = "strict") -> Reader:
    """JSON Lines files as input: the value on each line, usually a dict, is a record.

    Blank lines are skipped. The arguments are those of `read_text`.
    """
    jsonl = JsonLines(Decoding(encoding, errors))
    return Reader(find_files(paths), lambda file: jsonl)


class JsonLines(LineFormat):
    """A JSON value on each line."""

    def parse(self, block: Block) -> Batch | None:
        batch = Values(block)
        return batch if batch.values else None


class Values(Batch):
    """The values in a block of JSON Lines."""

    def __init__(self, block: Block) -> None:
        self.block, self.file = block, block.file.name
        self.values: list[Any] = []
        decode, keep = json.JSONDecoder().raw_decode, self.values.append
        try:
            for line in filter(None, map(str.strip, block.lines())):
                value, end = decode(line)
                if end < len(line):
                    raise json.JSONDecodeError("Extra data", line, end)
                keep(value)
        except (ValueError, RecursionError) as error:
            reason = (
                f"{error.msg} at column {error.colno}" if isinstance(error, json.JSONDecodeError) else error
            )
            raise InputError(
                f"{self.where(len(self.values))} is not JSON ({reason}): {line[:80]!r}. "
                "JSON Lines has one whole value on each line. For one array over many lines, "
                "submit the list that json.load gives."
            ) from None

    def records(self) -> Sequence[Any]:
        return self.values

    def where(self, index: int) -> str:
        filled = [number for number, line in enumerate(self.block.lines()) if line.strip()]
        return self.block.where(filled[index])

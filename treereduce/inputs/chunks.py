"""Chunks, and the batches of records that they are read in."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

Frame = bytes | memoryview
Payload = list[Frame]

Columns = Sequence[str] | Mapping[str, type]
"""The columns that a job needs.

In a mapping, `object` asks for what is there and `float` for numbers. `Hashable` says that the values
are only compared, and so may stay dictionary-encoded.
"""

Needs = dict[str, type] | None

# Small enough to stay in a core's cache between being read and being mapped.
BATCH_BYTES = 1 << 20


class Batch(ABC):
    """A bounded run of consecutive records, all from one file or all from memory."""

    file: str | None = None
    needs: Needs = None

    @abstractmethod
    def records(self) -> Sequence[Any]:
        """Lines without their ends, dicts, or the user's own objects."""

    @abstractmethod
    def where(self, index: int) -> str:
        """The place of `records()[index]`, for a message. It may read the file again."""

    def columns(self) -> Any:
        """The same records as an Arrow table, or as a numpy array if they have no named fields."""
        from treereduce.inputs.columns import from_records

        return from_records(self.records(), self.needs, self.where)

    def text(self) -> memoryview | None:
        """For a text file, whole lines with their ends as UTF-8.

        The bytes are not validated. Whoever finds them invalid calls `records()`, which raises the
        error that names the file and line.
        """
        return None


class Chunk(ABC):
    """A picklable description of one share of the input. The data travels apart, as a payload."""

    nbytes: int
    in_place: bool = False
    """Whether a process for which the chunk is `visible()` can read it with no payload."""

    @abstractmethod
    def describe(self) -> str:
        """Which part of the input this is."""

    @abstractmethod
    def read(self, payload: Payload | None, needs: Needs) -> Iterator[Batch]:
        """The work of `batches`. A chunk may use `needs` to read less."""

    def batches(self, payload: Payload | None, columns: Columns | None = None) -> Iterator[Batch]:
        """The records, from the payload or, given None, from where they lie.

        With `columns`, each batch's `columns()` has those alone, and the rest may never be read.
        """
        needs: Needs = None
        if columns is not None:
            needs = dict(columns) if isinstance(columns, Mapping) else dict.fromkeys(columns, object)
        for batch in self.read(payload, needs):
            batch.needs = needs
            yield batch

    def visible(self) -> bool:
        """Whether this process sees the very files that the chunk was cut from."""
        return self.in_place

    def load(self) -> Payload:
        """The payload of an `in_place` chunk, for an engine to which it is not visible."""
        return []


class EmptyChunk(Chunk):
    """A chunk with no records."""

    nbytes = 0
    in_place = True

    def describe(self) -> str:
        return "no records"

    def read(self, payload: Payload | None, needs: Needs) -> Iterator[Batch]:
        return iter(())


def empty_chunk() -> Chunk:
    """A chunk that pads an input which has fewer chunks than there are ranks."""
    return EmptyChunk()


@dataclass
class Input:
    """Data that has been cut: its chunks in order, and the payloads of those that are not in place."""

    chunks: list[Chunk]
    payloads: dict[int, Payload] = field(repr=False)
    description: str

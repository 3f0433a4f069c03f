"""How many chunks an input is cut into, and where."""

from dataclasses import dataclass
from itertools import pairwise

from treereduce.errors import UsageError, whole_number

# Below this, a chunk costs more to schedule than a second core saves.
SMALL_CHUNK_BYTES = 1 << 20
MAX_CHUNKS = 100_000


@dataclass(frozen=True)
class Sizing:
    """The user's `chunks=` or `chunk_bytes=`, and the job's hints for when neither is given."""

    ranks: int
    chunks: int | None
    chunk_bytes: int | None
    usual_bytes: int
    per_rank: int

    def __post_init__(self) -> None:
        if self.chunks is not None and self.chunk_bytes is not None:
            raise UsageError("Give chunks= or chunk_bytes=, not both.")
        for name, value in ("chunks", self.chunks), ("chunk_bytes", self.chunk_bytes):
            if value is not None:
                object.__setattr__(self, name, whole_number(name, value))

    def count(self, nbytes: int) -> int:
        """How many chunks `nbytes` of input make."""
        if self.chunks is not None:
            count = self.chunks
        elif self.chunk_bytes is not None:
            count = max(1, -(-nbytes // self.chunk_bytes))
        else:
            wanted = min(self.per_rank, nbytes // (self.ranks * SMALL_CHUNK_BYTES))
            needed = -(-nbytes // (self.ranks * self.usual_bytes))
            count = self.ranks * max(1, wanted, min(needed, MAX_CHUNKS // self.ranks))
        if count > MAX_CHUNKS:
            raise UsageError(
                f"That makes {count:,} chunks, and the limit is {MAX_CHUNKS:,}. "
                "Lower chunks=, raise chunk_bytes=, or leave both out."
            )
        return count

    def byte_ranges(self, nbytes: int) -> list[tuple[int, int]]:
        """The (start, stop) of each chunk of `nbytes` bytes."""
        count = self.count(nbytes)
        if self.chunk_bytes is None:
            return even_ranges(nbytes, count)
        return list(pairwise(min(nbytes, i * self.chunk_bytes) for i in range(count + 1)))

    def record_ranges(self, records: int, nbytes: int) -> list[tuple[int, int]]:
        """The (start, stop) of each chunk of `records` records that fill `nbytes` bytes."""
        if self.chunk_bytes is not None:
            nbytes = min(nbytes, records * self.chunk_bytes)  # a record cannot be cut
        return even_ranges(records, self.count(nbytes))


def even_ranges(length: int, count: int) -> list[tuple[int, int]]:
    """`count` consecutive ranges that cover `length` and differ in size by at most one."""
    return list(pairwise(-(-length * i // count) for i in range(count + 1)))

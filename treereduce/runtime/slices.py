"""How a streamed chunk crosses a link: the receiver asks for it a slice at a time.

Only a few slices are ever under way, so neither end needs memory for the chunk and an order never waits
long behind it. Slices are ordinary requests, so they are encrypted, sent again and cut off like the rest.
"""

import hashlib
import zlib
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager
from typing import Any, NamedTuple

from treereduce.protocol.node import Node
from treereduce.protocol.orders import RunId
from treereduce.runtime.links import Frames

SLICE_BYTES = 1 << 20
SLICES_AHEAD = 4
WORTH_PACKING = 0.95  # a slice that compression leaves larger than this share travels as it is
SLOW_BYTES_PER_S = 40e6  # below this the link is the limit, since zstd is several times faster
RETRIAL_PERIOD = 16  # on a fast link, one transfer in this many tries the way that was slower


class Manifest(NamedTuple):
    """Describes a chunk's bytes, which are its frames laid end to end."""

    digest: str  # SHA-256, the name of the content
    checksum: int  # CRC-32, which is quick enough to check before every map
    sizes: tuple[int, ...]

    @classmethod
    def of(cls, frames: Iterable[bytes | memoryview]) -> "Manifest":
        digest, checksum, sizes = hashlib.sha256(), 0, []
        for frame in frames:
            digest.update(frame)
            checksum = zlib.crc32(frame, checksum)
            sizes.append(memoryview(frame).nbytes)
        return cls(digest.hexdigest(), checksum, tuple(sizes))

    @property
    def nbytes(self) -> int:
        return sum(self.sizes)


class Pull(NamedTuple):
    """A request for a slice. The answer is `Frames`, or None if the source lacks the chunk."""

    run: RunId
    chunk: int
    digest: str
    start: int
    stop: int
    compress: bool


def serve(
    reactor: AbstractContextManager[Node],
    pull: Pull,
    read: Callable[[Pull], bytes | None],
    reply: Callable[[Any], None],
) -> None:
    """Answer a request, from a thread other than the reactor's."""
    frames = None
    try:
        frames = pack(pull, read(pull))
    finally:
        with reactor:
            reply(frames)


def pack(pull: Pull, data: bytes | None) -> Frames | None:
    """A slice as it travels. One that is shorter than was asked for is compressed."""
    if data is None or len(data) != pull.stop - pull.start:
        return None
    packed = _codec().compress(data) if pull.compress else data
    return Frames([packed if len(packed) < WORTH_PACKING * len(data) else data])


def unpack(pull: Pull, frames: Frames) -> memoryview | None:
    """The bytes of an answer, or None if it cannot be decompressed."""
    if frames.nbytes == pull.stop - pull.start:
        return memoryview(frames[0])
    try:
        return memoryview(_codec().decompress(frames[0], pull.stop - pull.start)).cast("B")
    except (OSError, ValueError):
        return None


def _codec() -> Any:
    import pyarrow as pa

    return pa.Codec("zstd", 1)


class Gauge:
    """Chooses whether to compress between hosts, by the speed that each way has given this engine."""

    def __init__(self) -> None:
        self._bytes_per_s: dict[bool, float] = {}
        self._transfers = 0

    def compress(self) -> bool:
        packed, plain = self._bytes_per_s.get(True, 0.0), self._bytes_per_s.get(False)
        if packed < SLOW_BYTES_PER_S:
            return True
        self._transfers += 1
        return plain is not None and (packed >= plain) != (self._transfers % RETRIAL_PERIOD == 0)

    def timed(self, compressed: bool, nbytes: int, seconds: float) -> None:
        if nbytes >= SLICE_BYTES and seconds > 0:  # less shows the link's delay, not its speed
            self._bytes_per_s[compressed] = nbytes / seconds

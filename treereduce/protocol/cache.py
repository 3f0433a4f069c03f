"""The chunks that an engine knows from earlier runs, so that the next run on the same input sends nothing."""

from collections import OrderedDict
from collections.abc import Callable

from treereduce.protocol.orders import Blob

MEMORY_BYTES = 1 << 30
DESCRIPTION_BYTES = 4 << 10  # what a streamed chunk is charged, since its bytes are on disk


class ChunkCache:
    """Bounded, dropping the chunk that was used least recently. The desk can always send it again.

    The driver bounds the disk. So the entry of a streamed chunk is a hint, which is checked when used.
    """

    def __init__(self, capacity_bytes: int = MEMORY_BYTES) -> None:
        self._room = capacity_bytes
        self._chunks: OrderedDict[bytes, Blob] = OrderedDict()

    def get(self, key: bytes) -> Blob | None:
        if key in self._chunks:
            self._chunks.move_to_end(key)
        return self._chunks.get(key)

    def put(self, key: bytes, chunk: Blob) -> None:
        self.forget(key)
        self._chunks[key] = chunk
        self._room -= _charge(chunk)
        while self._room < 0:
            self.forget(next(iter(self._chunks)))

    def forget(self, key: bytes) -> None:
        if chunk := self._chunks.pop(key, None):
            self._room += _charge(chunk)

    def forget_all(self, gone: Callable[[Blob], bool]) -> None:
        for key in [key for key, chunk in self._chunks.items() if gone(chunk)]:
            self.forget(key)


def _charge(chunk: Blob) -> int:
    return DESCRIPTION_BYTES if chunk.streamed else chunk.nbytes

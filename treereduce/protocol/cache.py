"""The chunks that an engine keeps between runs, so that the next run on the same input sends nothing."""

from collections import OrderedDict

from treereduce.protocol.orders import Blob

CACHE_BYTES = 1 << 30


class ChunkCache:
    """Bounded, dropping the chunk that was used least recently. The desk can always send it again."""

    def __init__(self, capacity_bytes: int = CACHE_BYTES) -> None:
        self._room = capacity_bytes
        self._chunks: OrderedDict[bytes, Blob] = OrderedDict()

    def get(self, key: bytes) -> Blob | None:
        if key in self._chunks:
            self._chunks.move_to_end(key)
        return self._chunks.get(key)

    def put(self, key: bytes, chunk: Blob) -> None:
        if self.get(key) is None:
            self._chunks[key] = chunk
            self._room -= chunk.nbytes
        while self._room < 0:
            self._room += self._chunks.popitem(last=False)[1].nbytes

"""The desk's side of chunks: it reads them for engines that cannot see the files, and serves their slices."""

import pickle
from bisect import bisect_right
from collections.abc import Callable
from contextlib import AbstractContextManager
from itertools import accumulate
from typing import Any, SupportsIndex

from treereduce.errors import InputError, TreeReduceError
from treereduce.protocol.effects import Load
from treereduce.protocol.node import Node
from treereduce.protocol.orders import Blob
from treereduce.runtime.links import Frames
from treereduce.runtime.slices import Manifest, Pull, serve
from treereduce.runtime.threads import Threads


class Loan:
    """A streamed chunk in the desk's memory. Only its manifest travels with a packet."""

    def __init__(self, payload: Frames) -> None:
        self.manifest = Manifest.of(payload)
        self._frames = [memoryview(frame).cast("B") for frame in payload]
        self._starts = [0, *accumulate(self.manifest.sizes)]

    def __reduce_ex__(self, protocol: SupportsIndex) -> tuple[Any, ...]:
        return Manifest, tuple(self.manifest)

    def slice(self, pull: Pull) -> bytes | None:
        if pull.digest != self.manifest.digest:
            return None
        first, last = (bisect_right(self._starts, offset) for offset in (pull.start, pull.stop - 1))
        spanned = zip(self._frames[first - 1 : last], self._starts[first - 1 : last], strict=True)
        return b"".join(frame[max(0, pull.start - start) : pull.stop - start] for frame, start in spanned)


class Lender:
    """Its methods are called on the reactor's turn, and leave the work to threads."""

    def __init__(self, reactor: AbstractContextManager[Node]) -> None:
        self._reactor = reactor
        self._loaders = Threads(4, "treereduce load")
        self._servers = Threads(2, "treereduce lend")

    def load(self, load: Load) -> None:
        self._loaders.submit(self._load, load)

    def serve(self, node: Node, pull: Pull, reply: Callable[[Any], None]) -> None:
        if (desk := node.desks.get(pull.run)) and (chunk := desk.lent.get(pull.chunk)):
            self._servers.submit(serve, self._reactor, pull, chunk.content.slice, reply)
        else:
            reply(None)

    def close(self) -> None:
        self._loaders.close()
        self._servers.close()

    def _load(self, load: Load) -> None:
        loaded: Blob | TreeReduceError
        try:
            frames = Frames(load.payload.content if load.payload else pickle.loads(load.descriptor).load())
            streamed = load.streamed and frames.nbytes > 0
            loaded = Blob(frames.nbytes, Loan(frames) if streamed else frames, streamed)
        except TreeReduceError as error:
            loaded = error
        except Exception as error:
            loaded = InputError(f"Chunk {load.chunk} cannot be read: {error!r}")
        with self._reactor as node:
            node.chunk_loaded(load.run, load.chunk, loaded)

"""Reads a chunk from its files at the desk, for an engine that cannot see them."""

import pickle
import threading

from treereduce.errors import InputError, TreeReduceError
from treereduce.protocol.effects import Load
from treereduce.protocol.orders import Blob
from treereduce.runtime.links import Frames
from treereduce.runtime.reactor import Reactor


def load_in_background(reactor: Reactor, load: Load) -> None:
    def read() -> None:
        loaded: Blob | TreeReduceError
        try:
            frames = Frames(pickle.loads(load.descriptor).load())
            loaded = Blob(frames.nbytes, frames)
        except TreeReduceError as error:
            loaded = error
        except Exception as error:
            loaded = InputError(f"Chunk {load.chunk} cannot be read: {error!r}")
        with reactor as node:
            node.chunk_loaded(load.run, load.chunk, loaded)

    threading.Thread(target=read, name="treereduce load", daemon=True).start()

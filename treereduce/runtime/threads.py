"""A few threads for work that must stay off the reactor's."""

import logging
import queue
import threading
from collections.abc import Callable
from functools import partial
from typing import Any


class Threads:
    """Unlike a `ThreadPoolExecutor`, it neither delays the process's exit nor refuses work once the main
    thread has ended, when another may still be waiting for a run."""

    def __init__(self, most: int, name: str) -> None:
        self._most, self._name, self._started = most, name, 0
        self._work: queue.SimpleQueue[Callable[[], None] | None] = queue.SimpleQueue()

    def submit(self, work: Callable[..., None], *arguments: Any) -> None:
        self._work.put(partial(work, *arguments))
        if self._started < self._most:
            self._started += 1
            threading.Thread(target=self._serve, name=self._name, daemon=True).start()

    def close(self) -> None:
        for _ in range(self._started):
            self._work.put(None)

    def _serve(self) -> None:
        while work := self._work.get():
            try:
                work()
            except Exception:
                logging.getLogger("treereduce").exception("A fault in treereduce itself; please report it.")
            del work  # it may hold a whole chunk

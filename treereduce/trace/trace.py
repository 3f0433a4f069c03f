"""The append-only list of a run's events, and its file: a header line, then one JSON object a line."""

from __future__ import annotations

import json
import os
import threading
from collections.abc import Callable, Iterable
from typing import Final

from treereduce.errors import TraceError
from treereduce.trace.events import Event

FORMAT: Final = "treereduce trace"
VERSION: Final = 1

StrPath = str | os.PathLike[str]


class Trace:
    """Everything that happened in one run. Every view is drawn from it."""

    def __init__(self, events: Iterable[Event] = ()) -> None:
        self.events: list[Event] = list(events)
        self._subscribers: tuple[Callable[[], None], ...] = ()
        self._lock = threading.Lock()

    def extend(self, events: Iterable[Event]) -> None:
        """Append events and wake the subscribers."""
        self.events.extend(events)
        for callback in self._subscribers:
            callback()

    def subscribe(self, callback: Callable[[], None]) -> Callable[[], None]:
        """Call `callback()` after each `extend`, until the function returned is called.

        It runs on the thread that serves the run, so it should do no more than wake another.
        """

        def unsubscribe() -> None:
            with self._lock:
                self._subscribers = tuple(s for s in self._subscribers if s is not callback)

        with self._lock:
            self._subscribers += (callback,)
        return unsubscribe

    def save(self, path: StrPath) -> None:
        """Write the events so far to a file that `load_trace` opens."""
        with open(path, "w", encoding="ascii", newline="\n") as file:
            for line in [{"format": FORMAT, "version": VERSION}, *self.events]:
                file.write(json.dumps(line, separators=(",", ":")) + "\n")


def load_trace(path: StrPath) -> Trace:
    """Open a file written by `Trace.save`."""
    with open(path, "rb") as file:
        header, *events = map(json.loads, file)
    if header != {"format": FORMAT, "version": VERSION}:
        raise TraceError(f"{path} is not a trace of version {VERSION}.")
    return Trace(events)

"""The append-only list of a run's events, and its file: a header line, then one JSON object a line."""

from __future__ import annotations

import json
import math
import os
import threading
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any, Final

from treereduce.errors import TraceError, UsageError
from treereduce.trace.events import Event
from treereduce.trace.view import Viewable

if TYPE_CHECKING:
    from treereduce.trace.timeline import Timeline

FORMAT: Final = "treereduce trace"
VERSION: Final = 1
LONGEST_HEADER: Final = 1000

StrPath = str | os.PathLike[str]


class Trace(Viewable):
    """Everything that happened in one run. Every view is drawn from it."""

    def __init__(self, events: Iterable[Event] = ()) -> None:
        self.events: list[Event] = list(events)
        self._subscribers: tuple[Callable[[], None], ...] = ()
        self._lock = threading.Lock()

    @property
    def trace(self) -> Trace:  # type: ignore[override]
        """Itself, so that a stored trace goes wherever a run does."""
        return self

    def __repr__(self) -> str:
        return f"<Trace of {len(self.events):,} events>"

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

    def timeline(self) -> Timeline:
        """The events so far, folded into bars, arrows, outages, states and sentences."""
        from treereduce.trace.fold import fold

        return fold(self.events).timeline

    def to_pandas(self) -> Any:
        """A DataFrame with one row for each bar of the Gantt chart."""
        from treereduce.trace.export import to_pandas

        return to_pandas(self.timeline())

    def to_perfetto(self) -> str:
        """The run as JSON in the Trace Event format, which Perfetto and chrome://tracing open."""
        from treereduce.trace.export import to_perfetto

        return json.dumps(to_perfetto(self.timeline()))

    def save_perfetto(self, path: StrPath) -> None:
        """Write `to_perfetto()` to a file."""
        write_text(path, self.to_perfetto())

    def dumps(self) -> str:
        """The text of the trace's file."""
        lines = [{"format": FORMAT, "version": VERSION}, *self.events]
        return "".join(json.dumps(line, separators=(",", ":")) + "\n" for line in lines)

    def save(self, path: StrPath) -> None:
        """Write the events so far to a file that `load_trace` opens."""
        write_text(path, self.dumps())


def write_text(path: StrPath, text: str) -> None:
    """Write an export of a trace."""
    try:
        with open(path, "w", encoding="utf-8", newline="\n") as file:
            file.write(text)
    except OSError as error:
        raise UsageError(f"Cannot write {path}: {error.strerror}. Choose another path.") from error


def load_trace(path: StrPath) -> Trace:
    """Open a file written by `Trace.save`. One that was cut short gives the events before the cut."""
    try:
        with open(path, "rb") as file:
            _check_header(path, _parse(file.readline(LONGEST_HEADER)))
            events = []
            for number, line in enumerate(file, start=2):
                if (event := _parse(line)) is not None:
                    events.append(event)
                elif line.endswith(b"\n"):
                    raise TraceError(f"{path}, line {number}, is not an event. Save the trace again.")
    except OSError as error:
        raise TraceError(f"Cannot read {path}: {error.strerror}. Check the path.") from error
    trace = Trace(events)
    try:
        trace.timeline()  # so that damage shows now, and not in some later view
    except TraceError as error:
        raise TraceError(f"{path}: {error}") from error
    return trace


def _check_header(path: StrPath, header: Event | None) -> None:
    if header is None or header.get("format") != FORMAT:
        raise TraceError(f"{path} is not a trace. Give a file written by run.trace.save(path).")
    if header.get("version") != VERSION:
        raise TraceError(
            f"{path} is a trace of version {header.get('version')!r}, and this treereduce reads version "
            f"{VERSION}. Open it with the treereduce that wrote it."
        )


def _parse(line: bytes) -> Event | None:
    try:
        parsed = _decode(line.decode())
    except (ValueError, RecursionError):
        return None
    return parsed if isinstance(parsed, dict) else None


def _finite(text: str) -> float:
    if not math.isfinite(number := float(text)):
        raise ValueError(f"{text} cannot be drawn")
    return number


_decode = json.JSONDecoder(parse_float=_finite, parse_constant=_finite).decode

"""The one fold from events to a timeline. It is incremental: a live view feeds it only what is new."""

from collections.abc import Iterable
from typing import Final

from treereduce.errors import TraceError
from treereduce.trace.events import FIELDS, Event
from treereduce.trace.health import Health
from treereduce.trace.narrator import Narrator
from treereduce.trace.ring import RingFold
from treereduce.trace.timeline import Lull, Timeline
from treereduce.trace.work import Work

# These go on while a run is paused, and do not end a lull.
HUM: Final = ("belief", "checkpoint", "ring", "route")
SHORTEST_LULL_S: Final = 0.25


class Fold:
    """Starts from a trace's `run` event and hands every event to the parts that have an `on_<kind>`."""

    def __init__(self, run: Event) -> None:
        self.timeline = timeline = Timeline(run)
        self.count = 0
        self._lull: Lull | None = None
        self._quiet_at = 0.0
        work = Work(timeline)
        parts = Narrator(timeline), Health(timeline, work), work, RingFold(timeline), self
        self._handlers = {
            kind: [getattr(part, f"on_{kind}") for part in parts if hasattr(part, f"on_{kind}")]
            for kind in FIELDS
        }
        timeline.set(0.0, "pace", 0, run["options"].get("pace") or 0)

    def feed(self, events: Iterable[Event]) -> None:
        """Fold the next events. A kind that this version does not know is passed over."""
        timeline = self.timeline
        for event in events:
            if timeline.state == "running":
                timeline.now = max(timeline.now, event["t"])
                for handler in self._handlers.get(event["kind"], ()):
                    handler(event)
                if (self._lull or timeline.get("paused")) and event["kind"] not in HUM:
                    self._stir(timeline.now)
            self.count += 1

    def on_begin(self, event: Event) -> None:
        self._quiet_at = event["t"] + self.timeline.get("pace")

    on_send = on_delay = on_begin  # each of these takes one pace

    def on_control(self, event: Event) -> None:
        self.timeline.set(event["t"], "paused", 0, event["paused"])
        self.timeline.set(event["t"], "pace", 0, event["pace"] or 0)
        self._quiet_at = min(self._quiet_at, event["t"] + self.timeline.get("pace"))

    def on_waiting(self, event: Event) -> None:
        self.timeline.set(event["t"], "waiting", 0, event["reason"])

    def on_finish(self, event: Event) -> None:
        self.timeline.state, self.timeline.error = event["state"], event["error"]
        self.timeline.set(event["t"], "paused", 0, False)

    def _stir(self, t: float) -> None:
        """Something happened in or around a pause. The next lull starts once all under way has ended."""
        timeline, lull = self.timeline, self._lull
        paused, next_start = timeline.get("paused"), max(t, self._quiet_at)
        if lull and paused and t < lull.start + SHORTEST_LULL_S:
            timeline.lulls.amend(lull, start=next_start)
            return
        if lull:
            timeline.lulls.amend(lull, start=min(lull.start, t), end=t)
        self._lull = timeline.lulls.add(Lull(next_start)) if paused else None


def fold(events: list[Event]) -> Fold:
    """Fold a whole trace, or as much of it as there is so far."""
    if not events or events[0].get("kind") != "run":
        raise TraceError(
            "There is nothing to show: a trace starts with a `run` event, and this one has none."
        )
    folded = None
    try:
        folded = Fold(events[0])
        folded.feed(events[:])
    except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
        number = folded.count + 1 if folded else 1
        raise TraceError(f"Event {number} of the trace is damaged ({error!r}). Save it again.") from error
    return folded

"""The part of the fold that follows Pastry: each engine's tables, and the routes that were taken."""

from treereduce.trace.events import FIELDS, Event
from treereduce.trace.timeline import Timeline


class RingFold:
    """Sets the topics "tables", for each engine, and "route", with one change for each route."""

    def __init__(self, timeline: Timeline) -> None:
        self._timeline = timeline

    def on_ring(self, event: Event) -> None:
        tables = {field: event[field] for field in FIELDS["ring"]}
        self._timeline.set(event["t"], "tables", event["engine"], tables)

    def on_route(self, event: Event) -> None:
        route = {field: event[field] for field in ("seq", *FIELDS["route"])}
        self._timeline.set(event["t"], "route", 0, route)

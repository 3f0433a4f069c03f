"""What the fold makes of a trace: sheets of rows that a view can draw without knowing any event.

Every fact carries the time from which it holds, so a view shows any earlier moment by leaving out
what came after it. An `end` of None means that the thing still goes on.
"""

from dataclasses import dataclass, field, fields
from operator import attrgetter
from typing import Any, Final, Generic, TypeVar

from treereduce.trace.events import Event
from treereduce.trace.outline import Outline
from treereduce.trace.phases import Sample

BAR_PHASES: Final = ("receive", "map", "sort", "merge", "reduce", "send", "wait")


@dataclass(slots=True)
class Row:
    """A row knows its place in its sheet, so that a later version of it can replace the first."""

    id: int = field(default=-1, kw_only=True)


@dataclass(slots=True)
class Lane(Row):
    """An engine, or (with a negative number) the notebook, the tracker or the desk."""

    engine: int
    name: str
    host: str
    start: float


@dataclass(slots=True)
class Bar(Row):
    """One phase on one engine. Receive, send and wait are derived; the rest were reported."""

    engine: int
    phase: str
    start: float
    end: float | None = None
    step: int | None = None
    about: str = ""
    why: str = "plan"  # as in the `assign` event
    cause: int | None = None
    lost: float | None = None  # when this work was lost
    abandoned: bool = False
    critical: bool = False
    busy: float | None = None
    count: int | None = None
    bytes: int | None = None
    before: Sample | None = None
    after: Sample | None = None


@dataclass(slots=True)
class Transfer(Row):
    """A value on its way. `lost` is when it was cut off or, for a chunk, when its holder died."""

    value: int
    source: int
    target: int
    why: str
    bytes: int
    about: str
    start: float
    end: float | None = None
    step: int | None = None  # the step that made the value
    lost: float | None = None
    critical: bool = False


@dataclass(slots=True)
class Outage(Row):
    """An engine's absence: from the fault (or the first suspicion) to the verdict and its return."""

    engine: int
    fault: str | None  # None if no injected fault explains it
    label: str
    start: float
    suspected: float | None = None
    dead: float | None = None
    end: float | None = None
    added: float = 0.0  # seconds for which a paced run dwelt on it
    story: dict[str, tuple[float, str]] = field(default_factory=dict)  # part -> (time, a few words)


@dataclass(slots=True)
class Mark(Row):
    """A moment: a checkpoint, an election, or a fault that stops no engine."""

    kind: str
    start: float
    engine: int | None
    others: list[int]
    label: str
    since: float | None = None  # for an election: since when the run has had no master


@dataclass(slots=True)
class Lull(Row):
    """A stretch of a pause in which nothing happened. The dashboard cuts it out of its time axis."""

    start: float
    end: float | None = None


@dataclass(slots=True)
class Line(Row):
    """A sentence of the narrator, or something that the job printed."""

    start: float
    text: str
    tone: str = "plain"  # plain, fault, recovery or done
    engine: int | None = None


@dataclass(slots=True)
class Change(Row):
    """From `start` on, `topic` of `subject` is `value`. docs/trace.md lists the topics."""

    start: float
    topic: str
    subject: int
    value: Any


R = TypeVar("R", bound=Row)


class Sheet(list[R], Generic[R]):
    """A list of rows that remembers which of them a view has not seen yet."""

    def __init__(self, kind: type[R]) -> None:
        self.columns = [column.name for column in fields(kind)]
        self.unseen: set[int] = set()

    def add(self, row: R) -> R:
        """Append a row and number it."""
        row.id = len(self)
        self.append(row)
        self.unseen.add(row.id)
        return row

    def amend(self, row: R, **values: Any) -> None:
        """Change a row."""
        for column, value in values.items():
            setattr(row, column, value)
        self.unseen.add(row.id)

    def export(self, *, whole: bool) -> dict[str, Any]:
        """All rows, or those added or amended since the last export, ready for JSON."""
        rows = self if whole else [self[i] for i in sorted(self.unseen)]
        self.unseen = set()
        return {"columns": self.columns, "rows": list(map(attrgetter(*self.columns), rows))}


class Timeline:
    """The folded trace. `arrows` are the transfers drawn as such; `copies` are those of chunks."""

    def __init__(self, run: Event) -> None:
        self.run = run
        self.outline = Outline(run)
        self.now = 0.0
        self.state = "running"
        self.error: str | None = None
        self.lanes = Sheet(Lane)
        self.bars = Sheet(Bar)
        self.arrows = Sheet(Transfer)
        self.copies = Sheet(Transfer)
        self.outages = Sheet(Outage)
        self.marks = Sheet(Mark)
        self.lulls = Sheet(Lull)
        self.lines = Sheet(Line)
        self.prints = Sheet(Line)
        self.changes = Sheet(Change)
        self._lanes: dict[int, Lane] = {}
        self._latest: dict[tuple[str, int], Any] = {}

    def lane(self, engine: int, t: float) -> Lane:
        """The engine's lane, made at its first mention."""
        if engine not in self._lanes:
            name = self.name(engine).removeprefix("the ")
            self._lanes[engine] = self.lanes.add(Lane(engine, name, "", t))
        return self._lanes[engine]

    def name(self, engine: int) -> str:
        """engine 3; the notebook; the tracker; or the desk, which keeps a detached cluster's input."""
        if engine >= 0:
            return f"engine {engine}"
        return {"user": "the notebook", "tracker": "the tracker"}.get(self.get("role", engine), "the desk")

    def get(self, topic: str, subject: int = 0) -> Any:
        """The latest value of a state, or None."""
        return self._latest.get((topic, subject))

    def set(self, t: float, topic: str, subject: int, value: Any) -> None:
        """Record a state, unless it already holds."""
        if self.get(topic, subject) != value:
            self._latest[topic, subject] = value
            self.changes.add(Change(t, topic, subject, value))

    def end_of(self, row: Bar | Transfer | Outage) -> float:
        """When a row ends; for one that still goes on, the time of the last event."""
        return self.now if row.end is None else row.end

    def export(self, *, whole: bool) -> dict[str, Any]:
        """Everything, or only what has changed since the last export, ready for JSON."""
        sheets = {
            name: sheet.export(whole=whole)
            for name, sheet in vars(self).items()
            if isinstance(sheet, Sheet) and (whole or sheet.unseen)
        }
        data = {"now": self.now, "state": self.state, "error": self.error, "sheets": sheets}
        if whole:
            facts = {k: v for k, v in self.run.items() if k not in ("steps", "values", "parents")}
            data["run"] = facts | self.outline.drawing()
        return data

"""The Gantt chart as plain shapes, in seconds and rows, for the two still renderers: plotly and SVG."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Final, NamedTuple

from treereduce.errors import UsageError
from treereduce.trace.events import PHASES
from treereduce.trace.timeline import BAR_PHASES, Bar, Outage, Timeline
from treereduce.trace.wording import capital, counted, seconds, size
from treereduce_widgets.palette import COLOURS

MOST_LANES: Final = 64
MAJOR: Final = ("pair", "result")  # other transfers are hairlines, left out if there are many
MOST_MINOR_ARROWS: Final = 32


class Look(NamedTuple):
    """How a layer of boxes is painted. `pattern` is one of plotly's shapes."""

    colour: str
    opacity: float = 1.0
    pattern: str = ""


# In the order of painting: work covers the transfers that overlap it, and faults cover both.
LOOKS: Final = {
    "master": Look(COLOURS["reduce"], 0.22),
    **{phase: Look(COLOURS[phase]) for phase in BAR_PHASES if phase not in PHASES},
    **{phase: Look(COLOURS[phase]) for phase in PHASES},
    "lost": Look(COLOURS["fault"], 0.65, "x"),
    "redone": Look(COLOURS["fault"], 0.0, "/"),
    "unnoticed": Look(COLOURS["fault"], 0.3),
    "suspected": Look(COLOURS["suspected"], 0.45),
    "dead": Look(COLOURS["dead"], 0.45),
}


class Box(NamedTuple):
    """A bar or a band. `height` is a share of the row."""

    row: int
    start: float
    end: float
    height: float
    text: str


class Arrow(NamedTuple):
    """A transfer. `width` is in pixels, and grows with the square root of its bytes."""

    source: int
    target: int
    start: float
    end: float
    width: int
    text: str


class Note(NamedTuple):
    """A few words at one place on the chart."""

    row: float
    t: float
    text: str


def _story(outage: Outage) -> str:
    return ", ".join(words for _, words in outage.story.values())


class Chart:
    """The shapes of the given engines, or of the first `MOST_LANES`."""

    def __init__(self, timeline: Timeline, engines: Iterable[int] | None = None) -> None:
        self.timeline = timeline
        lanes = {lane.engine: lane.name for lane in sorted(timeline.lanes, key=lambda lane: lane.engine)}
        shown = list(lanes)[:MOST_LANES] if engines is None else list(dict.fromkeys(engines))
        if unknown := [engine for engine in shown if engine not in lanes]:
            raise UsageError(
                f"This run has no engine {unknown[0]!r}. Give numbers of engines that took part."
            )
        self.rows = {engine: row for row, engine in enumerate(shown)}
        self.names = [lanes[engine] for engine in shown]
        self.title = str(timeline.run["job"])
        self.labels = self._labels(len(lanes))
        self.boxes: defaultdict[str, list[Box]] = defaultdict(list)
        self.notes: list[Note] = []
        for bar in timeline.bars:
            if bar.engine in self.rows:
                self._add_bar(bar)
        for outage in timeline.outages:
            if outage.engine in self.rows:
                self._add_outage(outage)
        self._add_reigns()
        self.notes += [  # above the bars, which go on under a mark
            Note((0 if mark.engine is None else self.rows[mark.engine]) - 0.45, mark.start, mark.label)
            for mark in timeline.marks
            if mark.label and (mark.engine is None or mark.engine in self.rows)
        ]
        self.arrows = self._arrows()
        self.stories = [
            f"{capital(timeline.name(outage.engine))}: {_story(outage)}" for outage in timeline.outages
        ]

    def _labels(self, lanes: int) -> str:
        timeline = self.timeline
        state = "unfinished" if timeline.state == "running" else timeline.state
        paced = any(change.topic == "pace" and change.value for change in timeline.changes)
        labels = [
            f"{counted(timeline.outline.ranks, 'rank')}, {timeline.run['topology']}",
            f"{state} after {seconds(timeline.now)}",
            "simulated" if timeline.run["simulated"] else "",
            "paced: bars include added delay" if paced else "",
            f"{len(self.rows)} of {lanes:,} lanes shown" if len(self.rows) < lanes else "",
        ]
        return " · ".join(filter(None, labels))

    def _add_bar(self, bar: Bar) -> None:
        end = self.timeline.end_of(bar)
        fates = [fate for fate, so in (("lost", bar.lost is not None), ("redone", bar.why == "redo")) if so]
        text = ", ".join([f"{bar.phase} {bar.about}", seconds(end - bar.start), *fates])
        box = Box(self.rows[bar.engine], bar.start, end, 0.62 if bar.phase in PHASES else 0.4, text)
        for layer in bar.phase, *fates:
            self.boxes[layer].append(box)

    def _add_outage(self, outage: Outage) -> None:
        row, end = self.rows[outage.engine], self.timeline.end_of(outage)
        for layer, start in (
            ("dead", outage.dead),
            ("suspected", outage.suspected),
            ("unnoticed", outage.start),
        ):
            if start is not None and start < end:
                self.boxes[layer].append(Box(row, start, end, 0.9, _story(outage)))
                end = start
        roomy = outage.end is None and outage.start < self.timeline.now / 2
        parts = [words for part, (_, words) in outage.story.items() if roomy and part in ("dead", "redone")]
        self.notes.append(Note(row, outage.start, "; ".join([outage.label, *parts])))

    def _add_reigns(self) -> None:
        """Who was master when, if that changed."""
        timeline = self.timeline
        reigns = [change for change in timeline.changes if change.topic == "master"]
        ends = [mark.since for mark in timeline.marks if mark.since is not None]
        for reign, end in zip(reigns, [*ends, timeline.now], strict=False):
            if ends and reign.value in self.rows:
                text = f"{timeline.name(reign.value)} is master"
                self.boxes["master"].append(Box(self.rows[reign.value], reign.start, end, 1.0, text))

    def _arrows(self) -> list[Arrow]:
        timeline, rows = self.timeline, self.rows
        drawn = [
            arrow
            for arrow in timeline.arrows
            if arrow.source in rows and arrow.target in rows and arrow.lost is None
        ]
        major = [arrow for arrow in drawn if arrow.why in MAJOR]
        if len(drawn) - len(major) > MOST_MINOR_ARROWS:
            drawn = major
        largest = max((arrow.bytes for arrow in major), default=0) or 1
        return [
            Arrow(
                rows[arrow.source],
                rows[arrow.target],
                arrow.start,
                timeline.end_of(arrow),
                1 + round(2 * (arrow.bytes / largest) ** 0.5) if arrow.why in MAJOR else 0,
                f"{arrow.about}, {size(arrow.bytes)}, to {timeline.name(arrow.target)}",
            )
            for arrow in drawn
        ]

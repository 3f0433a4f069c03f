"""The closing summary of a run: where the time went, what moved, and what the faults cost."""

from collections import Counter, defaultdict
from dataclasses import dataclass

from treereduce.trace.timeline import BAR_PHASES, Timeline
from treereduce.trace.wording import counted, listed, seconds, size

TRAFFIC = {"chunk": "input", "replica": "input", "copy": "safety copies", "result": "result"}


@dataclass(frozen=True, repr=False)
class Summary:
    """A run in figures. Times are seconds, summed over engines where several work at once."""

    state: str
    seconds: float
    phase_seconds: dict[str, float]
    busy_seconds: float  # real work, without added delay
    idle_share: float  # of the time that engines were up
    bytes_moved: dict[str, int]
    steps_redone: int
    seconds_lost: float
    seconds_to_detect: list[tuple[int, float]]  # (engine, from its fault to its verdict)
    notes: list[str]

    def rows(self) -> list[tuple[str, str]]:
        """The figures as labelled texts."""
        phases = [f"{phase} {seconds(time)}" for phase, time in self.phase_seconds.items() if time]
        moved = [f"{what} {size(nbytes)}" for what, nbytes in self.bytes_moved.items()]
        redone = f"{counted(self.steps_redone, 'step')}; {seconds(self.seconds_lost)} of work was lost"
        detected = [f"{seconds(time)} for engine {engine}" for engine, time in self.seconds_to_detect]
        rows = [
            ("Run", f"{self.state} after {seconds(self.seconds)}"),
            ("Time per phase", ", ".join(phases)),
            ("Real work", seconds(self.busy_seconds)),
            ("Idle share", f"{self.idle_share:.0%}"),
            ("Bytes moved", ", ".join(moved) or "none"),
            ("Work redone", redone if self.steps_redone or self.seconds_lost else "none"),
            ("Time to detect", listed(detected)),
        ]
        return [(label, text) for label, text in rows if text]

    def __repr__(self) -> str:
        return "\n".join([f"{label:<16}{text}" for label, text in self.rows()] + self.notes)


def summarise(timeline: Timeline) -> Summary:
    """The figures of a run, finished or not."""
    phases = dict.fromkeys(BAR_PHASES, 0.0)
    for bar in timeline.bars:
        if bar.engine >= 0:
            phases[bar.phase] += timeline.end_of(bar) - bar.start
    moved: Counter[str] = Counter()
    for transfer in [*timeline.copies, *(arrow for arrow in timeline.arrows if arrow.step is not None)]:
        moved[TRAFFIC.get(transfer.why, "partials")] += transfer.bytes
    return Summary(
        state=timeline.state,
        seconds=timeline.now,
        phase_seconds=phases,
        busy_seconds=sum(bar.busy or 0.0 for bar in timeline.bars),
        idle_share=_idle_share(timeline),
        bytes_moved=dict(moved),
        steps_redone=len({bar.step for bar in timeline.bars if bar.why == "redo"}),
        seconds_lost=sum(timeline.end_of(bar) - bar.start for bar in timeline.bars if bar.lost is not None),
        seconds_to_detect=[
            (outage.engine, outage.dead - outage.start)
            for outage in timeline.outages
            if outage.fault and outage.dead is not None
        ],
        notes=_notes(timeline, moved["partials"]),
    )


def _idle_share(timeline: Timeline) -> float:
    up = sum(timeline.now - lane.start for lane in timeline.lanes if lane.engine >= 0)
    up -= sum(timeline.end_of(outage) - outage.start for outage in timeline.outages if outage.engine >= 0)
    occupied = 0.0
    reached: defaultdict[int, float] = defaultdict(float)  # an engine's bars can overlap
    for bar in sorted(timeline.bars, key=lambda bar: bar.start):
        end = timeline.end_of(bar)
        if bar.engine >= 0 and bar.phase != "wait" and end > reached[bar.engine]:
            occupied += end - max(bar.start, reached[bar.engine])
            reached[bar.engine] = end
    return max(0.0, 1 - occupied / up) if up > 0 else 0.0


def _notes(timeline: Timeline, partial_bytes: int) -> list[str]:
    notes = []
    if timeline.run["simulated"]:
        notes.append("This run was simulated: its times come from a model.")
    if any(change.topic == "pace" and change.value for change in timeline.changes):
        notes.append("This run was paced: all but the real work in its bars is added delay.")
    if not timeline.run["associative"] and timeline.outline.rounds:
        notes.append(
            f"The reducer is not declared associative, so it ran only at the root and the tree carried every "
            f"value ({size(partial_bytes)}). If reducing partial results gives the same answer, mark it "
            "with @tr.associative."
        )
    return notes

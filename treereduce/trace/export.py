"""A timeline for other tools: a pandas DataFrame, and the Trace Event format that Perfetto opens."""

from typing import Any

from treereduce.trace.events import PHASES
from treereduce.trace.timeline import Bar, Timeline

COLUMNS = [
    *("engine", "phase", "start", "end", "seconds", "busy", "step", "rank", "round", "about", "why"),
    *("lost", "abandoned", "critical", "count", "bytes"),
]
WHOLE_NUMBERS = ("step", "rank", "round", "count", "bytes")


def _record(timeline: Timeline, bar: Bar) -> dict[str, Any]:
    step = timeline.outline.steps[bar.step] if bar.phase in PHASES and bar.step is not None else None
    end = timeline.end_of(bar)
    derived = {
        "end": end,
        "seconds": end - bar.start,
        "rank": step.rank if step else None,
        "round": step.round if step else None,
        "lost": bar.lost is not None,
    }
    return {name: derived[name] if name in derived else getattr(bar, name) for name in COLUMNS}


def to_pandas(timeline: Timeline) -> Any:
    """One row for each bar."""
    import pandas

    frame = pandas.DataFrame([_record(timeline, bar) for bar in timeline.bars], columns=COLUMNS)
    return frame.astype(dict.fromkeys(WHOLE_NUMBERS, "Int64") | {"busy": float})


def to_perfetto(timeline: Timeline) -> dict[str, Any]:
    """A process for each engine. Slices of one thread must nest, so each activity gets its own thread."""
    threads: dict[tuple[int, str], int] = {}
    events: list[dict[str, Any]] = []

    def at(engine: int, thread: str, t: float) -> dict[str, Any]:
        pid = timeline.lane(engine, t).id + 1
        if (engine, thread) not in threads:
            tid = threads[engine, thread] = len(threads) + 1
            events.append(
                {"ph": "M", "name": "thread_name", "pid": pid, "tid": tid, "args": {"name": thread}}
            )
        return {"pid": pid, "tid": threads[engine, thread], "ts": t * 1e6}

    for bar in timeline.bars:
        record = _record(timeline, bar)
        where = at(bar.engine, "work" if bar.phase in PHASES else bar.phase, bar.start)
        events.append({"ph": "X", "name": bar.phase, "dur": record["seconds"] * 1e6, "args": record, **where})
    for arrow in timeline.arrows:
        if arrow.end is not None and arrow.lost is None and arrow.why != "copy":
            flow = {"name": arrow.about, "cat": arrow.why, "id": arrow.id}
            events.append({"ph": "s", **flow, **at(arrow.source, "send", arrow.start)})
            middle = (arrow.start + arrow.end) / 2
            events.append({"ph": "f", "bp": "e", **flow, **at(arrow.target, "receive", middle)})
    events += [{"ph": "i", "s": "g", "name": line.text, "ts": line.start * 1e6} for line in timeline.lines]
    events += [
        {"ph": "M", "name": "process_name", "pid": lane.id + 1, "args": {"name": lane.name}}
        for lane in timeline.lanes
    ]
    return {"traceEvents": events, "displayTimeUnit": "ms"}

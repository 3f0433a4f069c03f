"""Measures a job's costs and a network's speed from the trace of a real run."""

import math
from collections import defaultdict
from collections.abc import Sequence
from statistics import fmean, linear_regression, median, pvariance
from typing import NamedTuple

from treereduce.errors import UsageError
from treereduce.sim.networks import Lan, OneMachine
from treereduce.sim.workload import MB, Workload
from treereduce.trace.events import Event
from treereduce.trace.view import Viewable

BULK_BYTES = 256 << 10  # a smaller transfer says nothing about bandwidth
ALIKE = 1.4  # inputs whose sizes differ by less say little about the growth of keys


class Calibration(NamedTuple):
    """What a run showed. Give it, or the run itself, to `tr.simulate(like=...)`."""

    workload: Workload
    network: Lan
    input_bytes: int
    spread: float = 0.0


class Measured(NamedTuple):
    """One finished step."""

    kind: str
    engine: int
    input_bytes: int
    whole: bool  # it covers all keys
    final: bool  # it has been through `reduce` and `finish` for good, which may change its size
    inputs: list[int]
    outputs: list[int]
    keys: int
    nbytes: int
    busy: dict[str, float]
    overhead_s: float


def calibrate(run: Viewable) -> Calibration:
    """The `Workload` and the network that match a finished run or a stored trace.

    Use a run that is not paced, with several chunks and at least two ranks, on engines that each have
    a processor: the growth of keys is read from partials of different sizes.
    """
    if not isinstance(run, Viewable):
        raise UsageError(f"Calibration takes a run or a trace, not {run!r}.")
    events = run.trace.events
    if not events or (events[-1]["kind"], events[-1].get("state")) != ("finish", "done"):
        raise UsageError("Calibration needs a run that has finished with a result. Call run.result() first.")
    if events[0]["options"]["pace"] or any(event["kind"] == "control" for event in events):
        raise UsageError("This run was paced or paused, so its times are not the job's. Run it without.")
    steps = _finished_steps(events)
    if not (maps := [step for step in steps if step.kind == "map" and step.input_bytes]):
        raise UsageError("This run had no input to measure. Calibrate on a run with some.")
    spread, jitter = _variation(maps)
    return Calibration(_workload(steps, spread, jitter), _network(events), sum(events[0]["chunks"]), spread)


def _finished_steps(events: list[Event]) -> list[Measured]:
    run = events[0]
    before = [0]
    for nbytes in run["chunks"]:
        before.append(before[-1] + nbytes)
    bars: dict[str, Event] = {}
    began: dict[tuple[int, int], float] = {}
    busy: defaultdict[tuple[int, int], dict[str, float]] = defaultdict(dict)
    steps = []
    for event in events:
        if event["kind"] == "begin":
            bars[event["id"]] = event
            began.setdefault((event["engine"], event["step"]), event["t"])
        elif event["kind"] == "end" and (bar := bars.get(event["id"])):
            busy[bar["engine"], bar["step"]][bar["phase"]] = event["busy"]
        elif event["kind"] == "done" and (attempt := (event["engine"], event["step"])) in began:
            kind, _, _, inputs, outputs = run["steps"][event["step"]]
            first, stop, part = run["values"][outputs[0]]
            phases, extent = busy.pop(attempt, {}), (part < 0, stop - first == len(run["chunks"]))
            overhead_s = max(0.0, event["t"] - began.pop(attempt) - sum(phases.values()))
            sizes = event["keys"], event["bytes"]
            covered = before[stop] - before[first]
            steps.append(
                Measured(kind, attempt[0], covered, *extent, inputs, outputs, *sizes, phases, overhead_s)
            )
    return steps


def _line(xs: Sequence[float], ys: Sequence[float]) -> tuple[float, float] | None:
    """The slope and intercept of least squares, if the xs differ enough to give one."""
    return linear_regression(xs, ys) if max(xs) - min(xs) > 0.05 * max(map(abs, xs)) else None


def _variation(maps: list[Measured]) -> tuple[float, float]:
    """How much the logarithm of a map's speed varies between engines, and on any one."""
    largest, paces = max(step.input_bytes for step in maps), defaultdict[int, list[float]](list)
    for step in maps:
        if step.input_bytes * ALIKE > largest:  # a scrap's time is all overhead
            paces[step.engine].append(math.log((1e-6 + sum(step.busy.values())) / step.input_bytes))
    count, means = sum(map(len, paces.values())), [fmean(own) for own in paces.values()]
    squares = sum(pvariance(own) * len(own) for own in paces.values())
    within = squares / (count - len(paces)) if count > len(paces) else pvariance(means)
    between = max(0.0, pvariance(means) - within * len(paces) / count)
    return min(2.0, math.sqrt(between)), min(1.0, math.sqrt(within))


def _workload(steps: list[Measured], spread: float, jitter: float) -> Workload:
    filled = [step for step in steps if step.input_bytes]
    sized = [step for step in filled if step.whole and not step.final] or filled
    bytes_per_key, table_bytes = _sizes(sized)

    def rows(nbytes: float) -> float:
        """Keys as the size tells them, since a partial that keeps every value grows while its keys do not."""
        return max(nbytes - table_bytes, 1.0) / bytes_per_key

    points = [(step.input_bytes, rows(step.nbytes)) for step in sized]
    if results := [step for step in filled if step.final]:
        keys, nbytes = sum(step.keys for step in results), sum(step.nbytes for step in results)
        if math.isclose(keys, rows(nbytes), rel_tol=0.05):  # it looks like any other partial
            points.append((results[0].input_bytes, keys))
    keys_per_mb, growth, key_factors = _heaps(points)
    made = {value: rows(step.nbytes / len(step.outputs)) for step in steps for value in step.outputs}
    combines = [step for step in steps if step.kind == "combine"]
    entering = sum(made.get(value, 0.0) for step in combines for value in step.inputs) or math.inf
    sort_s, merge_s, reduce_s = (
        sum(step.busy.get(phase, 0.0) for step in combines) / entering
        for phase in ("sort", "merge", "reduce")
    )
    maps = [step for step in filled if step.kind == "map"]
    mapping_s = sum(
        sum(step.busy.values()) - rows(step.nbytes) * (sort_s + merge_s + reduce_s) for step in maps
    )
    mapping_s /= math.exp((spread**2 + jitter**2) / 2)  # from a log-normal's mean to its median
    return Workload(
        map_s_per_mb=max(0.0, mapping_s) * MB / sum(step.input_bytes for step in maps),
        keys_per_mb=keys_per_mb,
        growth=growth,
        key_factors=key_factors,
        bytes_per_key=bytes_per_key,
        table_bytes=table_bytes,
        sort_s_per_key=sort_s,
        merge_s_per_key=merge_s,
        reduce_s_per_key=reduce_s,
        step_s=median(step.overhead_s for step in steps),
        jitter=jitter,
    )


def _heaps(points: list[tuple[int, float]]) -> tuple[float, float, tuple[tuple[float, float], ...]]:
    """Heaps' law from (input bytes, keys), with its corrections.

    The growth of real keys slows with size, so the law goes through the two largest sizes measured.
    """
    groups: list[list[tuple[float, float]]] = []  # logarithms, of sizes that are alike
    for size, keys in sorted((math.log(nbytes / MB), math.log(keys)) for nbytes, keys in points):
        if not groups or size - groups[-1][0][0] > math.log(ALIKE):
            groups.append([])
        groups[-1].append((size, keys))
    means = [(fmean(size for size, _ in group), fmean(keys for _, keys in group)) for group in groups]
    top_size, top_keys = means[-1]
    slopes = [
        (top_keys - keys) / (top_size - size) for size, keys in means if top_size - size > math.log(ALIKE)
    ]
    growth = min(1.0, max(0.0, slopes[-1])) if slopes else Workload.growth
    level = top_keys - growth * top_size
    factors = ((math.exp(size), math.exp(keys - growth * size - level)) for size, keys in means)
    return math.exp(level), growth, tuple(factors)


def _sizes(steps: list[Measured]) -> tuple[float, float]:
    """Bytes for each key, and bytes of a table with none."""
    keys, sizes = [step.keys for step in steps], [step.nbytes for step in steps]
    line = _line(keys, sizes)
    if line and line[0] > 0 and 0 <= line[1] < min(sizes):
        return line
    return max(1.0, sum(sizes) / max(1, sum(keys))), 0.0


def _network(events: list[Event]) -> Lan:
    hosts = {event["host"] for event in events if event["kind"] == "engine"}
    usual = OneMachine() if len(hosts) == 1 else Lan()
    sends = {event["id"]: event for event in events if event["kind"] == "send"}
    transfers = [
        (send["bytes"], max(1e-6, event["t"] - send["t"]))
        for event in events
        if event["kind"] == "arrive" and (send := sends.get(event["id"]))
    ]
    small = [seconds for nbytes, seconds in transfers if nbytes < BULK_BYTES]
    # The fastest large transfer is the one that came nearest to having its links to itself.
    rates = [nbytes * 8 / 1e6 / seconds for nbytes, seconds in transfers if nbytes >= BULK_BYTES]
    mbps = max(rates, default=usual.mbps)
    return type(usual)(mbps=min(mbps, 1e9), latency=min(0.5, median(small)) if small else usual.latency)

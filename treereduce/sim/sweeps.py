"""Sweeps: the same experiment, real or simulated, over every combination of some parameters."""

import inspect
import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import islice, product
from typing import Any

from treereduce.errors import ClusterError, UsageError, whole_number
from treereduce.protocol.presets import Preset
from treereduce.runtime.run import Run
from treereduce.sim.run import SimulatedRun
from treereduce.trace.events import Event
from treereduce.trace.view import widgets

MOST_RUNS = 100_000
SIZES = ("engines", "ranks")
# Student's t for a two-sided 95% interval, by degrees of freedom from 1.
T_95 = (12.706, 4.303, 3.182, 2.776, 2.571, 2.447, 2.365, 2.306, 2.262, 2.228, 2.201, 2.179, 2.160, 2.145)

METRICS = {
    "seconds": "time to finish (s)",
    "compute_seconds": "time from the first map to the end (s)",
    "speedup": "speed-up over the fewest engines",
    "efficiency": "speed-up for each engine, against the fewest",
    "bytes_moved": "bytes moved",
    "busiest_bytes": "bytes in and out of the busiest engine",
    "busiest_seconds": "work on the busiest engine (s)",
    "faults_struck": "faults",
    "steps_redone": "steps done again",
    "seconds_lost": "work lost (s)",
    "recovery_seconds": "time beyond that without faults (s)",
}


class Sweep:
    """The outcome of `tr.sweep`. `table` is a pandas DataFrame with one row for each run.

    Its columns are the swept parameters, `repeat`, `state`, and those of `METRICS`. A run that failed
    has no `seconds`. `speedup` and `efficiency` need `engines` or `ranks` among the parameters, and
    `recovery_seconds` needs `faults` or `departures`, with a value that strikes nothing.
    """

    def __init__(self, table: Any, axes: list[str], simulated: bool) -> None:
        self.table, self.axes, self.simulated = table, axes, simulated

    def __repr__(self) -> str:
        return repr(self.table)

    def _repr_html_(self) -> Any:
        return self.table._repr_html_()

    def where(self, **labels: Any) -> "Sweep":
        """The runs in which these parameters had these values, as in `where(topology="tree")`."""
        table = self.table
        for name, label in labels.items():
            if name not in self.axes:
                raise UsageError(f"{name} was not swept. The parameters are {', '.join(self.axes)}.")
            if label not in (known := self.table[name].unique().tolist()):
                raise UsageError(f"No run had {name}={label!r}. The values are {known}.")
            table = table[table[name] == label]
        return Sweep(table, [axis for axis in self.axes if axis not in labels] or self.axes, self.simulated)

    def means(self, metric: str = "seconds") -> Any:
        """For each combination: the mean, its 95% confidence interval, and the runs behind it or failed."""
        if metric not in self.table.columns or metric in (*self.axes, "repeat", "state"):
            known = ", ".join(name for name in METRICS if name in self.table.columns)
            raise UsageError(f"This sweep has no metric {metric!r}. It has {known}.")
        groups = self.table.groupby(self.axes, sort=False)[metric]
        means = groups.agg(["mean", "sem", "count", "size"]).reset_index()
        margin = means["sem"] * means["count"].map(_t_95)
        bounds = {"low": means["mean"] - margin, "high": means["mean"] + margin}
        counts = {"runs": means["count"], "failed": means["size"] - means["count"]}
        return means[[*self.axes, "mean"]].assign(**bounds, **counts)

    def plot(self, metric: str = "seconds", x: str | None = None) -> Any:
        """A plotly Figure of the means against `x`, by default the first parameter, with 95% intervals."""
        if x is not None and x not in self.axes:
            raise UsageError(f"x= must be one of the swept parameters ({', '.join(self.axes)}), not {x!r}.")
        x = x or self.axes[0]
        series = [axis for axis in self.axes if axis != x]
        label = METRICS.get(metric, metric)
        return widgets().sweep_figure(self.means(metric), x, series, label, self.simulated)


def sweep(
    start: Callable[..., Run],
    over: Mapping[str, Any],
    /,
    *,
    repeats: int = 3,
    progress: bool = True,
    **fixed: Any,
) -> Sweep:
    """Call `start` for every combination of the values in `over`, and measure each run.

    >>> tr.sweep(tr.simulate, {"engines": [2, 4]}, input_bytes=1e9, progress=False).table.shape[0]
    6

    start: `tr.simulate`, `cluster.submit`, or a function of your own that returns a run. If it takes
        `seed`, each repeat gets another. A real cluster is reset after each run that had a fault.
    over: for each parameter a list of values, or a dict that gives each value a label.
    fixed: passed to every call, such as `job=` and `data=` for `cluster.submit`.
    """
    import pandas
    from tqdm.auto import tqdm

    axes, repeats = _axes(over, fixed), whole_number("repeats", repeats)
    if (runs := repeats * math.prod(map(len, axes.values()))) > MOST_RUNS:
        raise UsageError(f"This sweep has {runs:,} runs, and the limit is {MOST_RUNS:,}. Give fewer values.")
    seeded = _takes_seed(start, [*axes, *fixed]) and "seed" not in axes
    first_seed = whole_number("seed", fixed.get("seed", 0), least=0) if seeded else 0
    rows, simulated = [], True
    # Repeats come outermost, so that a slow spell of a real machine widens every interval a little.
    for repeat, *labels in tqdm(product(range(repeats), *axes.values()), total=runs, disable=not progress):
        chosen = dict(zip(axes, labels, strict=True))
        options = fixed | {name: axes[name][label] for name, label in chosen.items()}
        run = start(**options | ({"seed": first_seed + repeat} if seeded else {}))
        rows.append({**chosen, "repeat": repeat, **_measure(run)})
        simulated = simulated and isinstance(run, SimulatedRun)
    return Sweep(_with_comparisons(pandas.DataFrame(rows), list(axes)), list(axes), simulated)


def _axes(over: Mapping[str, Any], fixed: dict[str, Any]) -> dict[str, dict[Any, Any]]:
    """Each parameter's values, by their labels."""
    if not isinstance(over, Mapping) or not over:
        raise UsageError(f"Give the parameters to sweep as a dict, like {{'engines': [2, 4]}}, not {over!r}.")
    axes = {}
    for name, values in over.items():
        if name in fixed:
            raise UsageError(f"{name} is both swept and fixed. Give it once.")
        if name in (*METRICS, "repeat", "state"):
            raise UsageError(f"{name} is a column that the sweep measures. Give the parameter another name.")
        if isinstance(values, str) or not isinstance(values, Iterable):
            raise UsageError(f"The sweep needs a list of values for {name}, not {values!r}.")
        if not isinstance(values, Mapping):
            listed = list(islice(values, MOST_RUNS + 1))
            values = {_label(value): value for value in listed}
            if len(values) < len(listed):
                raise UsageError(f"Two values of {name} read alike. Give a dict, with a label for each.")
        if not values:
            raise UsageError(f"The sweep has no value for {name}. Give at least one.")
        axes[name] = dict(values)
    for name, value in [*fixed.items(), *((name, v) for name, axis in axes.items() for v in axis.values())]:
        if isinstance(value, Iterator):
            raise UsageError(f"{name} is an iterator, which the first run would use up. Give a list.")
    return axes


def _label(value: Any) -> Any:
    if isinstance(value, str) or hasattr(value, "__float__"):
        return value
    if isinstance(value, Preset) and value.name:
        return value.name
    return getattr(value, "__name__", None) or repr(value)


def _takes_seed(start: Callable[..., Run], names: list[str]) -> bool:
    try:
        signature = inspect.signature(start)
        seeded = "seed" in signature.parameters
        signature.bind(**dict.fromkeys([*names, *["seed"] * seeded]))
    except TypeError as error:
        raise UsageError(f"The sweep cannot call {_label(start)} with these parameters: {error}.") from error
    return seeded


def _measure(run: Run) -> dict[str, Any]:
    if not isinstance(run, Run):
        raise UsageError(f"The swept function must return a run, not {run!r}.")
    try:
        run._await_parts(None)
    except ClusterError:  # too many faults are a finding; a job's own error is not
        pass
    except KeyboardInterrupt:
        run.cancel()
        raise
    events, summary = run.trace.events, run.summary()
    struck = sum(event["kind"] == "fault" for event in events)
    if struck and not isinstance(run, SimulatedRun):
        run.cluster.reset()
    seconds = events[-1]["t"] if run.state == "done" else math.nan
    return {
        "state": run.state,
        "seconds": seconds,
        "compute_seconds": seconds - first_map_s(events),
        **_loads(events),
        "faults_struck": struck,
        "steps_redone": summary.steps_redone,
        "seconds_lost": summary.seconds_lost,
    }


def first_map_s(events: list[Event]) -> float:
    """When a run's work began. Until then it only moved its input."""
    return min((event["t"] for event in events if event["kind"] == "begin"), default=math.nan)


def _loads(events: list[Event]) -> dict[str, float]:
    moved, engine_of = 0, {}
    traffic, work = Counter[int](), dict[int, float]()
    for event in events:
        if event["kind"] == "send":
            moved += event["bytes"]
            for node in (event["source"], event["target"]):
                traffic[node] += event["bytes"] if node >= 0 else 0
        elif event["kind"] == "begin":
            engine_of[event["id"]] = event["engine"]
        elif event["kind"] == "end" and (engine := engine_of.get(event["id"])) is not None:
            work[engine] = work.get(engine, 0.0) + event["busy"]
    return {
        "bytes_moved": moved,
        "busiest_bytes": max(traffic.values(), default=0),
        "busiest_seconds": max(work.values(), default=0.0),
    }


def _with_comparisons(table: Any, axes: list[str]) -> Any:
    def baseline(rows: Any, ignoring: Sequence[str]) -> Any:
        """The mean time of those among `rows` that are like each run, but for the parameters ignored."""
        alike = [table[axis] for axis in axes if axis not in ignoring] or [0 * table["repeat"]]
        return table["seconds"].where(rows).groupby(alike, sort=False).transform("mean")

    if size := next((axis for axis in SIZES if axis in axes and table[axis].dtype.kind in "iu"), None):
        fewest = table[size].min()
        table["speedup"] = baseline(table[size] == fewest, [size]) / table["seconds"]
        table["efficiency"] = table["speedup"] * fewest / table[size]
    if faulty := [axis for axis in ("faults", "departures") if axis in axes]:
        table["recovery_seconds"] = table["seconds"] - baseline(table["faults_struck"] == 0, faulty)
    return table


def _t_95(runs: int) -> float:
    if runs < 2:
        return math.nan
    return T_95[runs - 2] if runs - 1 <= len(T_95) else 1.96 + 2.55 / (runs - 1)

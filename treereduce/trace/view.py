"""How anything that has a trace shows itself. This is the only module that imports the widgets."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from importlib import import_module
from typing import TYPE_CHECKING, Any

from treereduce.errors import UsageError

if TYPE_CHECKING:
    from treereduce.trace.summary import Summary
    from treereduce.trace.trace import StrPath, Trace


def widgets() -> Any:
    """The drawing package, imported on first use: engines and scripts never pay for it."""
    return import_module("treereduce_widgets")


class Viewable:
    """A live, stored or simulated run. As the value of a notebook cell it is a dashboard."""

    trace: Trace

    def _ipython_display_(self) -> None:
        widgets().show(self)

    def gantt(self, engines: Iterable[int] | None = None) -> Any:
        """The Gantt chart as a plotly Figure: of these engines, or else of the first 64."""
        return widgets().gantt(self.trace, engines)

    def summary(self) -> Summary:
        """Time per phase, idle share, bytes moved, work redone and time to detect each death."""
        from treereduce.trace.summary import summarise

        return summarise(self.trace.timeline())

    def save_html(self, path: StrPath) -> None:
        """Write one file that replays the run in any browser, with no network and no Python."""
        widgets().save_html(self.trace, path)


def compare(*runs: Viewable, names: Sequence[str] | None = None) -> Any:
    """The Gantt charts of several runs on one time axis, as a plotly Figure. `names` are their titles."""
    if not runs or not all(isinstance(run, Viewable) for run in runs):
        raise UsageError("compare() takes one or more runs or traces, as in compare(first, second).")
    if names is not None and len(names) != len(runs):
        raise UsageError(f"compare() got {len(runs)} runs and {len(names)} names. Give one name for each.")
    return widgets().compare([run.trace for run in runs], names)

"""How anything that has a trace shows itself. This is the only module that imports the widgets."""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from treereduce.trace.trace import StrPath, Trace


def widgets() -> Any:
    """The drawing package, imported on first use: engines and scripts never pay for it."""
    return import_module("treereduce_widgets")


class Viewable:
    """A live, stored or simulated run. As the value of a notebook cell it is a dashboard."""

    trace: Trace

    def _ipython_display_(self) -> None:
        widgets().show(self)

    def gantt(self) -> Any:
        """The Gantt chart as a plotly Figure."""
        return widgets().gantt(self.trace)

    def save_html(self, path: StrPath) -> None:
        """Write one file that replays the run in any browser, with no network and no Python."""
        widgets().save_html(self.trace, path)


def compare(*runs: Viewable) -> Any:
    """The Gantt charts of several runs on one time axis, as a plotly Figure."""
    return widgets().compare(*(run.trace for run in runs))

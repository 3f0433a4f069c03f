"""A sweep's means as a plotly figure: a curve for each combination of the other parameters."""

from itertools import cycle
from typing import Any

from treereduce_widgets.figures import _plain
from treereduce_widgets.palette import COLOURS

INKS = [COLOURS[name] for name in ("map", "fault", "merge", "send", "suspected", "sort", "dead")]
SYMBOLS = ("circle", "square", "diamond", "triangle-up", "x", "star")  # coprime with the inks
DASHES = ("solid", "dash", "dot", "dashdot")  # curves often coincide
MOST_TICKS = 12


def sweep_figure(means: Any, x: str, series: list[str], label: str, simulated: bool) -> Any:
    """`means` has the columns of `Sweep.means`. A numeric `x` gives lines, and any other bars."""
    from plotly.graph_objects import Figure

    figure, numeric = Figure(), means[x].dtype.kind in "iuf"
    groups = means.groupby(series, sort=False) if series else [((), means)]
    for (labels, rows), ink, symbol, dash in zip(groups, cycle(INKS), cycle(SYMBOLS), cycle(DASHES)):
        rows = rows.sort_values(x) if numeric else rows
        named = (v if isinstance(v, str) else f"{axis} = {v}" for axis, v in zip(series, labels, strict=True))
        counts = zip(rows["runs"], rows["failed"], strict=True)
        curve = {
            "x": list(rows[x]) if numeric else [_plain(value) for value in rows[x]],
            "y": list(rows["mean"]),
            "error_y": {"array": list((rows["high"] - rows["mean"]).fillna(0)), "thickness": 1},
            "name": _plain(", ".join(named)),
            "hovertext": [f"{runs} finished, {failed} failed" for runs, failed in counts],
        }
        if numeric:
            marker = {"color": ink, "symbol": symbol, "size": 8}
            figure.add_scatter(**curve, mode="lines+markers", marker=marker, line_dash=dash)
        else:
            figure.add_bar(**curve, marker_color=ink)
    failed = int(means["failed"].sum())
    notes = [
        "simulated" if simulated else "measured",
        "means with 95% confidence intervals" if means["runs"].max() > 1 else "single runs",
        *([f"{failed} left out, which did not finish"] if failed else []),
    ]
    if numeric and means[x].nunique() <= MOST_TICKS:
        figure.update_xaxes(tickvals=sorted(means[x].unique()))
    if not (means["mean"] < 0).any():  # a wide interval may reach below zero, where no run can be
        figure.update_yaxes(range=[0, None], autorange="max")
    return figure.update_layout(
        template="plotly_white",
        title={"text": " · ".join(notes), "font": {"size": 12}},
        margin={"t": 40},
        xaxis={"title": _plain(x), "type": "linear" if numeric else "category"},
        yaxis={"title": _plain(label), "rangemode": "tozero"},
        showlegend=bool(series),
    )

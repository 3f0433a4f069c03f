"""The chart as plotly figures. Each layer is one filled line, which stays quick with any number of bars."""

from collections.abc import Iterable, Iterator, Sequence
from html import escape
from typing import Any

from treereduce.trace.trace import Trace
from treereduce_widgets.chart import LOOKS, Arrow, Box, Chart
from treereduce_widgets.picture import INK, printable

MARGIN = {"l": 80, "r": 24, "t": 90, "b": 50}
BETWEEN_CHARTS = 70


def gantt(trace: Trace, engines: Iterable[int] | None = None) -> Any:
    """One run."""
    chart = Chart(trace.timeline(), engines)
    return _figure([chart], [chart.title])


def compare(traces: Sequence[Trace], names: Sequence[str] | None = None) -> Any:
    """Several runs, one under another, on one time axis."""
    charts = [Chart(trace.timeline()) for trace in traces]
    return _figure(charts, names or [chart.title for chart in charts])


def _plain(words: str) -> str:
    """Plotly reads tags in any text, and TeX between dollar signs."""
    return escape(printable(str(words)), quote=False).replace("$", "&#36;")


def _figure(charts: Sequence[Chart], titles: Sequence[str]) -> Any:
    from plotly.subplots import make_subplots

    heights = [max(80, len(chart.names) * (34 if len(chart.names) <= 16 else 16)) for chart in charts]
    inner = sum(heights) + BETWEEN_CHARTS * (len(charts) - 1)
    figure = make_subplots(
        rows=len(charts), shared_xaxes=True, row_heights=heights, vertical_spacing=BETWEEN_CHARTS / inner
    )
    in_legend = set()
    for row, (chart, title) in enumerate(zip(charts, titles, strict=True), start=1):
        for layer in _layers(chart):
            named = "name" in layer and layer["name"] not in in_legend
            in_legend.add(layer.get("name"))
            figure.add_scatter(row=row, col=1, showlegend=named, **layer)
        rows = len(chart.names)
        figure.update_yaxes(
            row=row,
            tickvals=list(range(rows)),
            ticktext=chart.names,
            range=[rows - 0.5, -0.5],
            fixedrange=True,
        )
        heading = f"<b>{_plain(title)}</b>  {_plain(chart.labels)}"
        place = {
            "x": 0,
            "y": 1,
            "xref": "x domain",
            "yref": "y domain",
            "xanchor": "left",
            "yanchor": "bottom",
        }
        figure.add_annotation(text=heading, showarrow=False, row=row, col=1, **place)
    figure.update_xaxes(rangemode="nonnegative")
    figure.update_xaxes(title_text="seconds", row=len(charts))
    figure.update_yaxes(showgrid=False, zeroline=False)
    return figure.update_layout(
        template="plotly_white",
        height=inner + MARGIN["t"] + MARGIN["b"],
        margin=MARGIN,
        hovermode="closest",
        legend={"orientation": "h", "yref": "container", "y": 0.99, "yanchor": "top", "traceorder": "normal"},
    )


def _layers(chart: Chart) -> Iterator[dict[str, Any]]:
    for name in LOOKS:
        if boxes := chart.boxes.get(name):
            yield _boxes(name, boxes)
            middles = [((box.start + box.end) / 2, box.row, box.text) for box in boxes]
            yield _hover(name, middles)
    for width in sorted({arrow.width for arrow in chart.arrows}):
        yield _arrows(width, [arrow for arrow in chart.arrows if arrow.width == width])
    if chart.notes:
        yield {
            "x": [note.t for note in chart.notes],
            "y": [note.row for note in chart.notes],
            "text": [f"<b>{_plain(note.text)}</b>" for note in chart.notes],
            "mode": "markers+text",
            "marker": {"symbol": "x", "size": 10, "color": LOOKS["lost"].colour},
            "textposition": "middle right",
            "hoverinfo": "x",
        }


def _boxes(name: str, boxes: list[Box]) -> dict[str, Any]:
    import numpy as np

    look = LOOKS[name]
    row, start, end, height = np.array([box[:4] for box in boxes]).T
    top, bottom, gap = row - height / 2, row + height / 2, np.full(len(boxes), np.nan)
    layer = {
        "name": name,
        "legendgroup": name,
        "x": np.column_stack([start, end, end, start, start, gap]).ravel(),
        "y": np.column_stack([top, top, bottom, bottom, top, gap]).ravel(),
        "mode": "lines",
        "fill": "toself",
        # The outline keeps a bar visible however short it is.
        "line": {"color": look.colour, "width": 1, "simplify": False},
        "hoverinfo": "skip",
    }
    if not look.pattern:
        return layer | {"fillcolor": look.colour, "opacity": look.opacity}
    veil = f"rgba(255,255,255,{look.opacity})"
    return layer | {
        "fillpattern": {"shape": look.pattern, "fgcolor": look.colour, "bgcolor": veil, "size": 9}
    }


def _hover(group: str, points: list[tuple[float, int, str]]) -> dict[str, Any]:
    """A line of no width: it answers the pointer without a marker to draw for each bar."""
    x, y, texts = zip(*points, strict=True)
    look = {"mode": "lines", "line": {"width": 0, "color": INK}, "hoverinfo": "text"}
    return {"legendgroup": group, "x": x, "y": y, "hovertext": [_plain(text) for text in texts], **look}


def _arrows(width: int, arrows: list[Arrow]) -> dict[str, Any]:
    return {
        "name": "transfer",
        "legendgroup": "transfer",
        "x": [t for arrow in arrows for t in (arrow.start, arrow.end, None)],
        "y": [row for arrow in arrows for row in (arrow.source, arrow.target, None)],
        "hovertext": [_plain(arrow.text) for arrow in arrows for _ in range(3)],
        "hoverinfo": "text",
        "mode": "lines+markers" if width else "lines",
        "line": {"color": INK, "width": width or 0.3},
        "marker": {"symbol": "arrow", "angleref": "previous", "size": [0, 7 + 2 * width, 0] * len(arrows)},
    }

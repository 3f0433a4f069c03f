"""The chart as SVG, for where scripts may not run: an untrusted notebook, or a preview of one."""

import math
import re
from html import escape

from treereduce.trace.timeline import Timeline
from treereduce.trace.wording import seconds
from treereduce_widgets.chart import LOOKS, Box, Chart
from treereduce_widgets.palette import COLOURS

WIDTH, LEFT, RIGHT, TOP = 960, 80, 24, 62
MOST_STORIES = 8
INK = "#1c2430"
DEFINITIONS = (
    '<defs><pattern id="lost" width="10" height="10" patternUnits="userSpaceOnUse">'
    f'<path d="M0 0l10 10M10 0L0 10" stroke="{COLOURS["fault"]}" stroke-width="1.5"/></pattern>'
    '<pattern id="redone" width="7" height="7" patternUnits="userSpaceOnUse">'
    f'<path d="M7 0L0 7" stroke="{COLOURS["fault"]}" stroke-width="2"/></pattern>'
    '<marker id="tip" viewBox="0 0 6 6" refX="5" refY="3" markerWidth="4" markerHeight="4" orient="auto">'
    f'<path d="M0 0l6 3L0 6z" fill="{INK}"/></marker></defs>'
)


def printable(words: str) -> str:
    """The text without the characters that XML or UTF-8 cannot hold."""
    return re.sub("[\x00-\x08\x0b-\x1f\ud800-\udfff\ufffe\uffff]", "\ufffd", words)


def _text(x: float, y: float, words: str, style: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" {style}>{escape(printable(words))}</text>'


def _paint(layer: str, path: str) -> str:
    look = LOOKS[layer]
    if not look.pattern:
        return f'<path d="{path}" fill="{look.colour}" opacity="{look.opacity}"/>'
    return (
        f'<path d="{path}" fill="white" opacity="{look.opacity}"/>'
        f'<path d="{path}" fill="url(#{layer})" stroke="{look.colour}"/>'
    )


def svg(timeline: Timeline) -> str:
    """A light picture with its own background, so that it reads on any page."""
    chart = Chart(timeline)
    span = timeline.now or 1.0
    pitch = 30 if len(chart.names) <= 16 else 15
    bottom = TOP + pitch * len(chart.names)

    def x(t: float) -> int:
        return round(LEFT + t / span * (WIDTH - LEFT - RIGHT))

    def y(row: float) -> float:
        return TOP + pitch * (row + 0.5)

    def outline(box: Box) -> str:
        height, width = round(box.height * pitch), max(1, x(box.end) - x(box.start))
        return f"M{x(box.start)} {y(box.row) - height / 2:.0f}h{width}v{height}h-{width}z"

    parts = [_text(8, 20, chart.title, 'font-size="15" font-weight="bold"'), _text(8, 38, chart.labels)]
    power = 10.0 ** math.floor(math.log10(span / 10))
    tick = next(power * factor for factor in (1, 2, 5, 10) if span / (power * factor) <= 10)
    for t in (tick * i for i in range(int(span / tick) + 1)):
        parts.append(f'<path d="M{x(t)} {TOP}V{bottom}" stroke="#e4e7ec"/>')
        parts.append(_text(x(t), TOP - 5, seconds(t) if t else "0", 'text-anchor="middle"'))
    parts += [_text(8, y(row) + 4, name) for row, name in enumerate(chart.names)]
    for place, layer in enumerate(layer for layer in LOOKS if layer in chart.boxes):
        parts.append(_paint(layer, "".join(dict.fromkeys(map(outline, chart.boxes[layer])))))
        parts.append(_paint(layer, f"M{8 + 79 * place} {bottom + 10}h12v12h-12z"))
        parts.append(_text(24 + 79 * place, bottom + 20, layer))
    parts += dict.fromkeys(
        f'<path d="M{x(arrow.start)} {y(arrow.source)}L{x(arrow.end)} {y(arrow.target)}" stroke="{INK}" '
        f'stroke-width="{arrow.width or 0.3}" marker-end="url(#tip)"/>'
        for arrow in chart.arrows
    )
    parts += [_text(x(note.t) + 3, y(note.row) + 4, note.text, 'font-weight="bold"') for note in chart.notes]
    stories = chart.stories[:MOST_STORIES]
    parts += [_text(8, bottom + 44 + 18 * i, story) for i, story in enumerate(stories)]
    height = bottom + 36 + 18 * len(stories)
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}" fill="{INK}" '
        f'viewBox="0 0 {WIDTH} {height}" font-family="sans-serif" font-size="11">{DEFINITIONS}'
        f'<rect width="100%" height="100%" fill="white"/>{"".join(parts)}</svg>'
    )

"""The dashboard as self-contained HTML: a notebook output that needs no kernel, and the handout."""

import base64
import gzip
import json
import re
from functools import cache
from html import escape
from pathlib import Path
from typing import Any

from treereduce.trace.summary import summarise
from treereduce.trace.timeline import Timeline
from treereduce.trace.trace import StrPath, Trace, write_text
from treereduce_widgets.palette import COLOURS
from treereduce_widgets.picture import printable, svg

STATIC = Path(__file__).parent / "static"
IMPORT = re.compile(r'^import \{[^}]*\} from "\./(\w+\.js)";\n', re.MULTILINE)


@cache
def script() -> str:
    """The modules as one script, each after those that it imports, and then `STYLE`.

    A widget or an output has no URL from which to import, so the modules share one scope here.
    """
    parts: dict[str, str] = {}

    def include(name: str) -> None:
        if name not in parts:
            source = (STATIC / name).read_text(encoding="utf-8")
            for needed in IMPORT.findall(source):
                include(needed)
            parts[name] = re.sub(r"^export ", "", IMPORT.sub("", source), flags=re.MULTILINE)

    include("entry.js")
    colours = "".join(f"--{name}:{colour};" for name, colour in COLOURS.items())
    sheets = "".join(path.read_text(encoding="utf-8") for path in sorted(STATIC.glob("*.css")))
    return f"{''.join(parts.values())}\nconst STYLE = {json.dumps(f'.app{{{colours}}}{sheets}')};\n"


def to_json(data: Any) -> bytes:
    """Compact, and ASCII whatever the text in it."""
    return json.dumps(data, separators=(",", ":")).encode()


def frame(timeline: Timeline, *, whole: bool) -> dict[str, Any]:
    """The timeline, or what is new in it, as the dashboard takes it."""
    data = timeline.export(whole=whole)
    if timeline.state != "running":
        data["summary"] = _summary(timeline)
    return data


def _summary(timeline: Timeline) -> dict[str, Any]:
    summary = summarise(timeline)
    return {"rows": summary.rows(), "notes": summary.notes, "phases": summary.phase_seconds}


def embed(kind: str, link: str, data: Any, fallback: str) -> str:
    """HTML that starts a view, or shows `fallback` where scripts may not run.

    The data goes in as base64, so no text of the user's can end the script.
    """
    packed = base64.b64encode(gzip.compress(to_json(data), compresslevel=5, mtime=0)).decode()
    start = f'revive(document.currentScript, STYLE, "{kind}", "{link}", "{packed}");'
    return (
        f'<div><div class="tex2jax_ignore mathjax_ignore">{fallback}</div>'
        f'<script>(() => {{"use strict";\n{script()}{start}\n}})();</script></div>'
    )


def text(words: object) -> str:
    """Anything, as HTML that shows it as it is."""
    return escape(printable(str(words)))


def replay(timeline: Timeline, link: str = "") -> str:
    """The full replay, over a still picture and the summary."""
    data = timeline.export(whole=True) | {"summary": _summary(timeline)}
    picture = base64.b64encode(svg(timeline).encode()).decode()
    lines = [
        *(f"{label}: {words}" for label, words in data["summary"]["rows"]),
        *data["summary"]["notes"],
        *(line.text for line in timeline.prints[:20]),
    ]
    fallback = (
        f'<img alt="Gantt chart of {text(timeline.run["job"])}" src="data:image/svg+xml;base64,{picture}">'
        f"<pre>{'<br>'.join(map(text, lines))}</pre>"
    )
    return embed("run", link, data, fallback)


def handout(trace: Trace) -> str:
    """A whole page. Its policy forbids every request, so it cannot come to depend on one."""
    timeline = trace.timeline()
    policy = "default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'; img-src data:"
    return (
        '<!doctype html>\n<html lang="en"><head><meta charset="utf-8">'
        f'<meta http-equiv="Content-Security-Policy" content="{policy}">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        '<meta name="color-scheme" content="light dark"><link rel="icon" href="data:,">'
        f"<title>{text(timeline.run['job'])} · treereduce</title></head>"
        f'<body data-treereduce-handout style="margin:12px">{replay(timeline)}</body></html>\n'
    )


def save_html(trace: Trace, path: StrPath) -> None:
    """Write the handout."""
    write_text(path, handout(trace))

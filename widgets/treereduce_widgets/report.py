"""The report of `treereduce reproduce`: one page, with plotly inside it, that makes no request."""

from collections.abc import Iterable, Sequence
from typing import Any

from treereduce_widgets.page import text

POLICY = "default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'; img-src data: blob:"
STYLE = """
body { font: 16px/1.5 system-ui, sans-serif; color: #1c2430; background: white; max-width: 62rem;
       margin: 2rem auto; padding: 0 1rem }
h2 { margin: 3rem 0 0 }
th, td { text-align: left; vertical-align: top; padding: .4rem 1rem .4rem 0; border-top: 1px solid #d9dee5 }
table { border-collapse: collapse; width: 100%; margin: 1rem 0 }
ul { margin: 0; padding-left: 1.2rem }
th { white-space: nowrap }
.checks { list-style: none; padding: 0; margin-top: .3rem }
.checks li { padding-left: 5em; text-indent: -5em }
.checks b { display: inline-block; width: 4.7em; text-indent: 0; white-space: nowrap }
.holds b { color: #1a7240 } .mixed b { color: #8a5a00 } .fails b { color: #b3261e }
figure { margin: 1.5rem 0 }
figcaption { font-weight: 600 }
"""
MARKS = {True: '<li class="holds"><b>✓ Holds</b>', False: '<li class="fails"><b>✗ Fails</b>'}
INTRODUCTION = (
    "Every result here is simulated: treereduce's own scheduler, master and tracker ran on a virtual clock. "
    "The Hadoop-style and BitDew-style designs are models, not those systems. What a paper leaves out is "
    "listed as an assumption, and none was fitted to a published figure. "
    "Quotations from Tang and He are translated from the Chinese by a language model."
)


def _list(items: Iterable[str]) -> str:
    return f"<ul>{''.join(f'<li>{text(item)}</li>' for item in items)}</ul>"


def _figure(caption: str, figure: Any) -> str:
    height = f"{figure.layout.height or 420}px"
    drawing = figure.to_html(
        full_html=False, include_plotlyjs=False, default_height=height, config={"displaylogo": False}
    )
    return f"<figure><figcaption>{text(caption)}</figcaption>{drawing}</figure>"


def _verdict(finding: Any) -> str:
    held = sum(finding.checks.values())
    kind = "holds" if held == len(finding.checks) else "mixed" if held else "fails"
    return (
        f'<span class="{kind}"><b>{finding.verdict.capitalize()}</b></span>: '
        f"{held} of {len(finding.checks)} checks hold"
    )


def _section(number: int, finding: Any) -> str:
    checks = "".join(f"{MARKS[held]} {text(check)}</li>" for check, held in finding.checks.items())
    rows = {
        "The claim": text(finding.claim),
        "Ours": _list(finding.ours),
        "Verdict": f'{_verdict(finding)}<ul class="checks">{checks}</ul>',
        "Why": finding.causes and _list(finding.causes),
        "Assumptions": _list(finding.assumptions),
    }
    table = "".join(f"<tr><th>{name}</th><td>{cell}</td></tr>" for name, cell in rows.items() if cell)
    figures = "".join(_figure(*figure) for figure in finding.figures)
    return (
        f'<h2 id="f{number}">{text(finding.title)}</h2>{text(finding.source)}<table>{table}</table>{figures}'
    )


def report_page(findings: Sequence[Any]) -> str:
    """The page for these `Finding`s."""
    from plotly.offline import get_plotlyjs

    contents = "".join(
        f'<tr><td><a href="#f{number}">{text(finding.title)}</a></td><td>{text(finding.source)}</td>'
        f"<td>{_verdict(finding)}</td></tr>"
        for number, finding in enumerate(findings)
    )
    sections = "".join(_section(number, finding) for number, finding in enumerate(findings))
    return (
        '<!doctype html>\n<html lang="en"><head><meta charset="utf-8">'
        f'<meta http-equiv="Content-Security-Policy" content="{POLICY}">'
        '<meta name="viewport" content="width=device-width, initial-scale=1"><link rel="icon" href="data:,">'
        f"<title>The papers, reproduced · treereduce</title><style>{STYLE}</style>"
        f"<script>{get_plotlyjs()}</script></head><body><h1>The papers, reproduced</h1>"
        f"<p>{INTRODUCTION}</p><table>{contents}</table>{sections}</body></html>\n"
    )

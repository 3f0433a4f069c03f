"""`treereduce reproduce`: the papers' experiments, simulated, as one HTML report."""

import os
from pathlib import Path
from typing import Annotated

import typer

from treereduce.errors import UsageError, whole_number


def reproduce(
    report: Annotated[Path, typer.Argument(help="The HTML file to write.")] = Path("reproduction.html"),
    repeats: Annotated[int, typer.Option(help="Runs behind each point.")] = 5,
    only: Annotated[
        list[str] | None,
        typer.Option(help="One of six-ranks, workers, failures, departures, pastry and gossip. Repeatable."),
    ] = None,
) -> None:
    """Simulate the papers' experiments, and report how far each claim holds."""
    from tqdm import tqdm

    from treereduce.sim.papers import EXPERIMENTS, carry_out
    from treereduce.trace.trace import write_text
    from treereduce.trace.view import widgets

    whole_number("--repeats", repeats, most=100)
    if unknown := [name for name in only or () if name not in EXPERIMENTS]:
        raise UsageError(f"There is no experiment {unknown[0]!r}. Choose from {', '.join(EXPERIMENTS)}.")
    if report.is_dir() or not report.parent.is_dir() or not os.access(report.parent, os.W_OK):
        raise UsageError(f"Cannot write {report}. Name a file in a folder that exists and can be written to.")
    names = [name for name in EXPERIMENTS if name in (only or EXPERIMENTS)]
    found = dict(tqdm(carry_out(names, repeats), "experiments", len(names), leave=False, disable=None))
    findings = [finding for name in names for finding in found[name]]
    write_text(report, widgets().report_page(findings))
    for finding in findings:
        print(f"{finding.verdict:<16}{finding.title} ({finding.source})")
    print(f"The report is {report}")

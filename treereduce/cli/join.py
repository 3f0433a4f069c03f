"""`treereduce join`: lend this PC's processors to a cluster."""

import contextlib
import json
import os
import subprocess
import sys
from typing import TYPE_CHECKING, Annotated

import typer

from treereduce.cli.run import printable
from treereduce.errors import ClusterError, UsageError

if TYPE_CHECKING:
    from treereduce.runtime.ticket import Ticket

TICKET_VARIABLE = "TREEREDUCE_TICKET"
TicketText = Annotated[
    str | None, typer.Argument(metavar="[TICKET]", envvar=TICKET_VARIABLE, help="What cluster.ticket shows.")
]
Engines = Annotated[int | None, typer.Option(min=1, max=256, metavar="N", help="One a core by default.")]


def read_ticket(text: str) -> "Ticket":
    """Every user of a PC can read its command lines, so start again with the ticket in the environment."""
    from treereduce.runtime.ticket import Ticket

    ticket = Ticket.parse(text)
    if text in sys.orig_argv[1:] and sys.platform != "win32":
        arguments = [argument for argument in sys.orig_argv[1:] if argument != text]
        os.execve(sys.executable, [sys.executable, *arguments], os.environ | {TICKET_VARIABLE: text})
    os.environ.pop(TICKET_VARIABLE, None)
    return ticket


def join(
    ticket: TicketText = None,
    engines: Engines = None,
    name: Annotated[
        str | None, typer.Option(help="What the cluster calls this PC. Its host name by default.")
    ] = None,
) -> None:
    """Add engines on this PC to a cluster, until it ends or you press Ctrl-C.

    Everyone who has the ticket can then run code here, as you. Without TICKET, it is asked for.
    """
    if ticket is None and not sys.stdin.isatty():
        raise UsageError("Give the ticket that cluster.ticket shows: treereduce join TICKET.")
    entry = read_ticket(typer.prompt("Ticket") if ticket is None else ticket)

    from treereduce.runtime import lab_host
    from treereduce.runtime.checks import faults
    from treereduce.runtime.host import start_apart
    from treereduce.runtime.visit import examine

    report = examine(entry, name, engines, joins=True, peers=True)
    if refusal := faults(report.findings):
        raise ClusterError(refusal)
    for level, text in report.findings:
        if level == "warning":
            print(f"Warning: {printable(text)}")
    print("The cluster's members can run code on this PC, as you. Press Ctrl-C to leave.", flush=True)
    order = {"ticket": entry.text, "name": report.name, "engines": report.engines, "owner": os.getpid()}
    environment = {lab_host.ORDER_VARIABLE: json.dumps(order)}
    host = start_apart(lab_host.__name__, environment, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE)
    with contextlib.suppress(KeyboardInterrupt):  # the host sees its owner end, and takes its leave
        for line in host.stdout:
            print(printable(line.decode(errors="replace").rstrip()), flush=True)
        raise typer.Exit(int(host.wait() != 0))

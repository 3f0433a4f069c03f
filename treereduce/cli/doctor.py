"""`treereduce doctor`: the checks that a PC must pass, with the fix for each that fails."""

import socket
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from treereduce.cli.join import Engines, TicketText, read_ticket
from treereduce.cli.run import printable
from treereduce.errors import TreeReduceError, UsageError

if TYPE_CHECKING:
    from treereduce.runtime.checks import Finding


def doctor(
    ticket: TicketText = None,
    hosts: Annotated[Path | None, typer.Option(metavar="FILE", help="Check these PCs over SSH.")] = None,
    engines: Engines = None,
    ssh: Annotated[str, typer.Option(metavar="COMMAND", help="With --hosts: how to log in.")] = "ssh",
    python: Annotated[
        str | None, typer.Option(metavar="PATH", help="With --hosts: Python on the PCs.")
    ] = None,
    listen: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="With --hosts: this machine's.")
    ] = None,
) -> None:
    """Check this PC alone, this PC against the cluster of a ticket, or every PC of a hosts file.

    The exit status is 1 if a PC would be refused.
    """
    if ticket and hosts:
        raise UsageError("Give either a ticket or --hosts.")
    if hosts:
        reports = _check_hosts(hosts, engines, ssh, python, listen)
    else:
        reports = {socket.gethostname(): _check_with(ticket, engines) if ticket else _check_alone(engines)}
    for name, findings in reports.items():
        print(printable(name))
        for level, text in findings:
            print(f"  {level:<8} {printable(text)}")
    raise typer.Exit(int(any(level == "fault" for findings in reports.values() for level, _ in findings)))


def _check_with(ticket: str, engines: int | None) -> "list[Finding]":
    from treereduce.runtime.checks import Finding
    from treereduce.runtime.visit import examine

    entry = read_ticket(ticket)
    try:
        return examine(entry, None, engines, joins=False, peers=True).findings
    except TreeReduceError as error:
        return [Finding("fault", str(error))]


def _check_alone(engines: int | None) -> "list[Finding]":
    from treereduce.runtime import network
    from treereduce.runtime.checks import Finding, judge, survey, usual_engines

    facts, interfaces = survey(), network.own_interfaces()
    findings = judge(socket.gethostname(), facts, facts)
    needed = network.HEAD_PORTS + network.NODE_PORTS * (engines or usual_engines())
    for interface, card in interfaces.items():
        try:
            network.free_ports(interface, network.PORTS, needed)
            findings.append(
                Finding("ok", f"Ports {network.spell(network.PORTS)} have room at {interface} ({card})")
            )
        except TreeReduceError as error:
            findings.append(Finding("fault", str(error)))
    return findings if interfaces else [*findings, Finding("warning", "This machine is on no network.")]


def _check_hosts(
    file: Path, engines: int | None, ssh: str, python: str | None, listen: str | None
) -> "dict[str, list[Finding]]":
    """The PCs are checked against a cluster with no engines, which exists only for this."""
    from treereduce.runtime.cluster import Cluster
    from treereduce.runtime.sources import lab_of

    lab = lab_of(file, engines, ssh, python)
    with Cluster(0, listen=listen or lab.interface()) as cluster:
        return lab.examine(cluster.ticket)

"""A PC's visit to a cluster's door: it is checked, and learns how to join."""

import json
import socket
import sys
import time
from typing import Any, NamedTuple, Self
from urllib.parse import urlsplit

import zmq

from treereduce.errors import ClusterError, UsageError
from treereduce.runtime.checks import Finding, check_clock, faults, survey, usual_engines
from treereduce.runtime.curve import dial, new_context
from treereduce.runtime.door import FORMAT
from treereduce.runtime.network import (
    NODE_PORTS,
    connect_error,
    interface_towards,
    listening,
    spell,
    unreachable,
)
from treereduce.runtime.ticket import Ticket

ANSWER_S = 30.0
LONGEST_NAME = 64
LONGEST_EXCUSE = 4000


class Gone(ClusterError):
    """The head's machine answers, and the ticket's cluster is not on it."""


class Report(NamedTuple):
    name: str  # the PC's, in this cluster
    engines: int
    findings: list[Finding]
    interface: str
    ports: range | None
    entry: dict[str, Any] | None  # the credentials and the controller's address, unless a check failed


def checked_name(name: str | None) -> str:
    name = socket.gethostname()[:LONGEST_NAME] if name is None else name
    if not name.strip() or len(name) > LONGEST_NAME or not name.isprintable():
        raise UsageError(f"A PC's name has 1 to {LONGEST_NAME} printable characters, unlike {name!r}.")
    return name


class Visit:
    def __init__(self, ticket: Ticket) -> None:
        self._ticket = ticket
        error = connect_error((ticket.interface, ticket.port))
        if isinstance(error, ConnectionRefusedError):
            raise Gone(f"No cluster listens at {ticket.place}. If it has ended, ask for a new ticket.")
        if error:
            raise ClusterError(
                f"{socket.gethostname()} cannot reach the head at {ticket.place} "
                f"({error.strerror or error}). Check that both are on one network, and that the head's "
                "firewall lets the cluster's ports in."
            )
        self._context = new_context()
        self._socket = self._context.socket(zmq.DEALER)
        self._events = self._socket.get_monitor_socket(zmq.EVENT_HANDSHAKE_SUCCEEDED | zmq.EVENT_DISCONNECTED)
        self._socket.handshake_ivl = 0  # so that only the other end hangs up
        dial(self._socket, f"tcp://{ticket.place}", ticket.keys.public, ticket.keys)
        self._admitted = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._context.destroy()

    def ask(self, ask: str, **request: Any) -> dict[str, Any]:
        self._socket.send_json({"format": FORMAT, "ask": ask, **request})
        if not self._admitted and self._events.poll(int(1000 * ANSWER_S)):
            event = self._events.recv_multipart()[0][:2]  # pyzmq's parser would import asyncio
            self._admitted = int.from_bytes(event, sys.byteorder) == zmq.EVENT_HANDSHAKE_SUCCEEDED
            if not self._admitted:
                raise Gone(
                    f"This ticket is not for the cluster now at {self._ticket.place}. Ask for a new one."
                )
        if not self._admitted or not self._socket.poll(int(1000 * ANSWER_S)):
            raise ClusterError(f"The cluster at {self._ticket.place} does not answer. Try again.")
        answer: dict[str, Any] = json.loads(self._socket.recv())
        if "error" in answer:
            raise ClusterError(answer["error"])
        return answer


def examine(ticket: Ticket, name: str | None, engines: int | None, *, joins: bool, peers: bool) -> Report:
    """Run the checks on this PC. If it `joins`, the head notes its name, or why it is refused."""
    name = checked_name(name)
    with Visit(ticket) as visit:
        visit.ask("hello")  # the first answer waits for the handshake, which would skew the clock's
        asked_at, hello = time.time(), visit.ask("hello")
        offset_s = (asked_at + time.time()) / 2 - hello["time"]
        interface, ports = interface_towards(ticket.interface), hello["ports"] and range(*hello["ports"])
        engines = engines or usual_engines()
        with listening(interface, ports, NODE_PORTS * (engines + 1)) as held:
            place = {"interface": interface, "ports": held}
            answer = visit.ask("check", name=name, joins=joins, facts=survey(), **place)
    name, findings = answer["name"], [Finding(*finding) for finding in answer["findings"]]
    findings.append(check_clock(name, offset_s))
    if peers and hello["peers"] and not faults(findings):
        findings.append(_check_peers(name, hello["peers"], ports))
    return Report(name, engines, findings, interface, ports, answer["entry"])


def _check_peers(name: str, peers: list[list[str]], ports: range | None) -> Finding:
    names = {(urlsplit(url).hostname or "", urlsplit(url).port or 0): peer for peer, url in peers}
    if not (blocked := sorted({names[place] for place in unreachable(names)})):
        return Finding("ok", "It reaches every other PC")
    return Finding(
        "warning",
        f"{name} cannot reach {', '.join(blocked)}, so the head will relay between them, which is slower. "
        f"Let TCP pass between the PCs{f' on ports {spell(ports)}' if ports else ''}.",
    )


def excuse(ticket: Ticket, name: str, why: str) -> None:
    """Tell the head why this PC's engines did not start."""
    with Visit(ticket) as visit:
        visit.ask("fail", name=name, why=why[-LONGEST_EXCUSE:])

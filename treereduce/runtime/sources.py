"""Where a new cluster's engines come from, and where it listens, as `Cluster`'s arguments say."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from treereduce.errors import UsageError, whole_number
from treereduce.protocol.gossip import Detector
from treereduce.runtime.checks import usual_engines
from treereduce.runtime.guests import Guests
from treereduce.runtime.host import START_S
from treereduce.runtime.hosts import MAX_ENGINES, Hosts, read_hosts
from treereduce.runtime.links import Site
from treereduce.runtime.network import (
    HEAD_PORTS,
    LOOPBACK,
    NODE_PORTS,
    PORTS,
    checked_ports,
    free_ports,
    interface_for,
    is_loopback,
)

if TYPE_CHECKING:
    from treereduce.runtime.lab import Lab
    from treereduce.runtime.launchers import Launcher

# A ping opens a connection, which takes six round trips, and a second more for each lost SYN.
LAB_DETECTOR = Detector(timeout=3, ping=4.5)
QUEUE_S = 3600.0
MAX_SLOTS = 10_000


class Sources:
    """here: the engines that the head starts itself. awaited: how many must join, apart from the lab's."""

    def __init__(
        self,
        engines: int | None,
        hosts: Hosts | None,
        ssh: str | Sequence[str],
        python: str | None,
        listen: bool | str,
        ports: range | None,
        launcher: Any,
        client: Any,
    ) -> None:
        if sum(source is not None for source in (hosts, launcher, client)) > 1:
            raise UsageError("Engines come from one of hosts=, launcher= and client=. Give only one.")
        if client is not None and listen is not False:
            raise UsageError(
                "With client=, engines join through that ipyparallel cluster: leave out listen=."
            )
        if hosts is None and (python is not None or ssh != "ssh"):
            raise UsageError("ssh= and python= are for the PCs of hosts=.")
        self.door = hosts is not None or launcher is not None or listen is not False
        if ports is not None and not self.door:
            raise UsageError("ports= is for a cluster with hosts=, listen= or launcher=.")
        ports = None if ports is None else checked_ports(ports)
        interface = None if isinstance(listen, bool) else interface_for(listen)
        self.lab: Lab | None = None
        self.launcher: Launcher | None = None
        self.guests: Guests | None = None
        self.here, self.awaited, self.patience_s = 0, 0, START_S
        count = (os.cpu_count() or 1) if engines is None else engines
        if hosts is not None:
            self.lab = lab_of(hosts, engines, ssh, python)
            interface = interface or self.lab.interface()
        elif launcher is not None:
            from treereduce.runtime import launchers

            self.awaited, self.patience_s = whole_number("engines", count, most=MAX_SLOTS), QUEUE_S
            self.launcher = launchers.Launcher(launcher)
            interface = interface or (
                LOOPBACK if self.launcher.is_local and not listen else interface_for(True)
            )
        elif client is not None:
            self.guests = Guests(client)
            self.awaited, interface = len(self.guests.ids), self.guests.interface
        else:
            count = usual_engines() if listen and engines is None else count  # as many as the ports allow
            self.here = self.awaited = whole_number("engines", count, least=int(not listen), most=MAX_ENGINES)
            interface = interface or (interface_for(True) if listen else None)
        far = interface is not None and not is_loopback(interface)
        # Loopback has no firewall. Nor has a batch system's network, whose nodes may have hundreds of slots.
        if ports is None and far and not self.launcher and not self.guests:
            ports = PORTS
        if ports and interface:
            free_ports(interface, ports, HEAD_PORTS + NODE_PORTS * self.here)
        self.site = Site(None, interface, ports)
        self.detector = LAB_DETECTOR if far else Detector()


def lab_of(hosts: Hosts, engines: int | None, ssh: str | Sequence[str], python: str | None) -> Lab:
    each = None if engines is None else whole_number("engines", engines, most=MAX_ENGINES)
    pcs = read_hosts(hosts, each, None if python is None else os.fspath(python))
    from treereduce.runtime.lab import (
        Lab,  # it imports ipyparallel, which a local cluster's user does without
    )

    return Lab(pcs, ssh)

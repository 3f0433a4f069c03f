"""The door of a cluster: where a PC with the ticket is checked, and told how to join.

It speaks JSON over CurveZMQ, so it can refuse any version of Python or of treereduce in words.
"""

import json
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any

import zmq

from treereduce.protocol.members import Member
from treereduce.runtime.checks import Finding, faults, judge, survey
from treereduce.runtime.curve import Gatekeeper, new_context, serve
from treereduce.runtime.folder import REFUSED_FILE, Credentials, write_private
from treereduce.runtime.links import Site
from treereduce.runtime.network import spell, unreachable
from treereduce.runtime.ticket import Ticket, keys_of

FORMAT = 1
LONGEST_REQUEST = 1 << 16
REFUSALS_KEPT = 200


class Door:
    def __init__(self, secret: bytes, site: Site, head: str) -> None:
        assert site.folder and site.interface
        self._site, self._refused_file = site, Path(site.folder) / REFUSED_FILE
        context = new_context()
        self._gatekeeper = Gatekeeper(context, keys_of(secret))
        self._socket = context.socket(zmq.ROUTER)
        self._socket.maxmsgsize = LONGEST_REQUEST
        port = serve(self._socket, keys_of(secret), site.interface, site.ports)
        self.ticket = Ticket(site.interface, port, secret)
        self._interfaces = {head: site.interface}  # of each name that has been given out
        self._refused: dict[str, str] = {}
        self._lock = threading.Lock()

    def open(
        self, credentials: Credentials, controller: dict[str, Any], hosts: Callable[[], list[Member]]
    ) -> None:
        """`controller` is how an engine reaches ipyparallel's controller. A client's way is not given out."""
        self._entry = {"credentials": credentials.dumps(), "controller": controller}
        self._hosts, self._facts = hosts, survey()
        threading.Thread(target=self._serve, name="treereduce door", daemon=True).start()

    def _serve(self) -> None:
        poller, pool = zmq.Poller(), ThreadPoolExecutor(64)  # calling a PC back can take seconds
        poller.register(self._socket, zmq.POLLIN)
        poller.register(self._gatekeeper.socket, zmq.POLLIN)
        pending: dict[Future[dict[str, Any]], bytes] = {}
        while True:
            ready = dict(poller.poll(5 if pending else None))
            if self._gatekeeper.socket in ready:
                self._gatekeeper.answer()
            if self._socket in ready:
                visitor, *_, request = self._socket.recv_multipart(copy=False)
                seen_as = str(request.get("Peer-Address"))
                pending[pool.submit(self._answer, request.bytes, seen_as)] = visitor.bytes
            for answer in [answer for answer in pending if answer.done()]:
                self._socket.send_multipart([pending.pop(answer), json.dumps(answer.result()).encode()])

    def _answer(self, text: bytes, seen_as: str) -> dict[str, Any]:
        try:
            request = json.loads(text)
            if request["format"] == FORMAT:
                return {"hello": self._hello, "check": self._check, "fail": self._fail}[request["ask"]](
                    request | {"seen_as": seen_as}
                )
        except (ValueError, LookupError, TypeError, AttributeError, OSError):
            pass
        version = self._facts["packages"]["treereduce"]
        return {"error": f"The cluster did not understand this PC. Install treereduce {version} here."}

    def _hello(self, _: dict[str, Any]) -> dict[str, Any]:
        ports = self._site.ports
        peers = [[host.host, host.address.tcp[1]] for host in self._hosts()]
        return {"ports": ports and [ports.start, ports.stop], "time": time.time(), "peers": peers}

    def _check(self, request: dict[str, Any]) -> dict[str, Any]:
        name = self._name_for(request["name"], request["interface"], request["joins"])
        findings = [*judge(name, request["facts"], self._facts), self._call_back(name, request)]
        if request["joins"]:
            self._note(name, faults(findings))
        return {"name": name, "findings": findings, "entry": None if faults(findings) else self._entry}

    def _fail(self, request: dict[str, Any]) -> dict[str, Any]:
        self._note(str(request["name"]), str(request["why"]))
        return {}

    def _name_for(self, wanted: str, interface: str, joins: bool) -> str:
        """PCs cloned from one disk may share a name, but a name must mean one disk and one fate."""
        with self._lock:
            name, number = wanted, 1
            while self._interfaces.get(name, interface) != interface:
                number += 1
                name = f"{wanted}-{number}"
            if joins:
                self._interfaces[name] = interface
            return name

    def _call_back(self, name: str, request: dict[str, Any]) -> Finding:
        interface = request["interface"]
        if request["seen_as"] != interface:
            return Finding(
                "fault",
                f"{name} is at {interface}, but the head sees it as {request['seen_as']}: it is behind NAT. "
                "Put it on the lab's own network; in a virtual machine or WSL, use bridged networking.",
            )
        if closed := unreachable((interface, port) for port in request["ports"]):
            return Finding(
                "fault",
                f"The head cannot reach {name} at {interface}:{closed[0][1]}. Let incoming TCP through its "
                + (f"firewall on ports {spell(self._site.ports)}." if self._site.ports else "firewall."),
            )
        return Finding("ok", f"It reaches the head, and the head reaches it at {interface}")

    def _note(self, name: str, refusal: str) -> None:
        with self._lock:
            self._refused.pop(name, None)
            if refusal:
                self._refused[name] = refusal
            self._refused = dict(list(self._refused.items())[-REFUSALS_KEPT:])
            write_private(self._refused_file, json.dumps(self._refused))

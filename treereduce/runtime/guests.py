"""The engines of an ipyparallel cluster that someone else started: `tr.Cluster(client=...)`.

One `apply` starts our service on each as it joins. ipyparallel carries their signals and their deaths.
"""

import contextlib
import os
import signal
import socket
import sys
import threading
from collections.abc import Callable
from typing import Any
from urllib.parse import urlsplit

from treereduce.errors import ClusterError, UsageError
from treereduce.protocol.effects import Serve
from treereduce.protocol.members import TRACKER, Exit
from treereduce.protocol.roster import Exited
from treereduce.runtime.folder import Credentials
from treereduce.runtime.links import Site
from treereduce.runtime.network import LOOPBACK, interface_towards
from treereduce.runtime.session import Session

ANSWER_S = 60
# Sent as text: a function's bytecode would crash an engine on another Python version.
SURVEY = """(
    __import__('socket').gethostname(),
    '%d.%d' % __import__('sys').version_info[:2],
    __import__('importlib.util').util.find_spec('treereduce') is not None,
)"""
HERE = "__import__('importlib').import_module('treereduce.runtime.guests')"

_services: dict[str, Any] = {}  # on an engine, by the cluster's public key


class Guests:
    def __init__(self, client: Any) -> None:
        if not hasattr(client, "direct_view"):
            raise UsageError(f"client= takes an ipyparallel Client, not {client!r}.")
        self.client = client
        self.ids = list(client.ids)
        if not self.ids:
            raise ClusterError(
                "That ipyparallel cluster has no engines. Call client.wait_for_engines(n) first."
            )
        self._stopped = threading.Event()
        self._lock = threading.Lock()  # a Client is for one thread at a time
        far = [
            id
            for id, host in zip(self.ids, self._survey(self.ids), strict=True)
            if host != socket.gethostname()
        ]
        self.interface = (
            interface_towards(self._evaluate(far[:1], f"{HERE}.own_address()")[0]) if far else None
        )

    def start(self, session: Session, folder: str) -> None:
        self._session, self._folder = session, folder
        session.serve = lambda effect: threading.Thread(
            target=self._signal, args=(effect,), daemon=True
        ).start()
        self._serve(self.ids)
        threading.Thread(target=self._watch, name="treereduce guests", daemon=True).start()

    def stop(self) -> None:
        self._stopped.set()
        live = [id for id in self.ids if id in self.client.ids] if hasattr(self, "_session") else []
        for id in live:
            if (member := self._session.members.get(id)) and member.fault == "freeze":
                self._send_signal(id, "continue")
        with contextlib.suppress(ClusterError):
            self._evaluate(
                live, f"{HERE}.stop_service({self._session.credentials.keys.public!r})", 5
            ) if live else None

    def _evaluate(self, ids: list[int], expression: str, seconds: float = ANSWER_S) -> list[Any]:
        try:
            with self._lock:
                pending = self.client.direct_view(ids).apply_async(eval, expression, {})
            return list(pending.get(seconds))
        except Exception as error:
            raise ClusterError(
                f"Engines {ids} of that ipyparallel cluster did not answer ({error!r}). "
                "Check that its controller is running and that they are not busy."
            ) from None

    def _survey(self, ids: list[int]) -> list[str]:
        ours, hosts = "{}.{}".format(*sys.version_info), []
        for id, (host, version, installed) in zip(ids, self._evaluate(ids, SURVEY), strict=True):
            if version != ours:
                raise ClusterError(
                    f"Engine {id} on {host} runs Python {version}. Start it with Python {ours}."
                )
            if not installed:
                raise ClusterError(f"Engine {id} on {host} lacks treereduce. Install it there.")
            hosts.append(host)
        return hosts

    def _serve(self, ids: list[int]) -> None:
        arguments = self._session.credentials.dumps(), self._folder, self.interface, self._session.id
        self._evaluate(ids, f"{HERE}.start_service{arguments!r}")

    def _watch(self) -> None:
        while not self._stopped.wait(0.02):
            known, self.ids = self.ids, list(self.client.ids)
            for id in set(known) - set(self.ids):
                if member := self._session.members.get(id):
                    self._session.reactor.soon(_sender(Exited(id, member.pid, Exit())))
            if new := sorted(set(self.ids) - set(known)):
                try:
                    self._survey(new)
                    self._serve(new)
                except ClusterError as error:
                    print(f"treereduce leaves a new engine out: {error}", file=sys.stderr)

    def _signal(self, effect: Serve) -> None:
        engine, name = effect.request
        error = self._send_signal(engine, name)
        self._session.reactor.soon(lambda _: effect.reply(error))

    def _send_signal(self, engine: int, name: str) -> ClusterError | None:
        number = {"kill": "SIGKILL", "stop": "SIGSTOP", "continue": "SIGCONT"}[name]
        try:
            with self._lock:
                self.client.send_signal(getattr(signal, number), targets=[engine], block=False).get(10)
        except Exception as error:
            if engine in self.client.ids:
                return ClusterError(f"ipyparallel could not send {number} to engine {engine}: {error!r}")
        return None


def _sender(exited: Exited) -> Callable[[Any], None]:
    return lambda node: node.post.send(TRACKER, exited)


# These run on the engines.


def own_address() -> str:
    from ipyparallel.engine.app import IPEngine

    return interface_towards(urlsplit(IPEngine.instance().registration_url).hostname or "")


def start_service(credentials_text: str, folder: str, interface: str | None, warden: int) -> None:
    from ipyparallel.engine.app import IPEngine

    from treereduce.runtime.engine import Service

    credentials = Credentials.loads(credentials_text)
    near = credentials.host == socket.gethostname() and os.access(folder, os.W_OK)
    if not near and not credentials.tracker.tcp:
        raise ClusterError(
            "It runs on another host or as another user than the engines that were there first."
        )
    site = Site(folder, interface) if near else Site(None, interface_towards(interface or LOOPBACK))
    service = Service(IPEngine.instance().id, credentials, site, socket.gethostname(), warden, [0, 0, 0])
    service.stop_when_abandoned()
    _services[credentials.keys.public] = service


def stop_service(key: str) -> None:
    if service := _services.pop(key, None):
        service.stop()

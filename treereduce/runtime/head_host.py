"""The host process at the head of a cluster, which also has the controller, the tracker and the door."""

import json
import os
import pickle
import socket
import sys
import time
from collections.abc import Callable
from multiprocessing.connection import wait
from multiprocessing.process import BaseProcess
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import psutil

from treereduce.errors import ClusterError
from treereduce.protocol.gossip import Detector
from treereduce.protocol.members import HEAD, Member
from treereduce.protocol.pastry import Settings as RingSettings
from treereduce.runtime.folder import (
    CONTROLLER_PID_FILE,
    END_FILE,
    FAILED_FILE,
    TICKET_FILE,
    Credentials,
    connection_info,
    write_private,
)
from treereduce.runtime.host import START_S, Dismiss, Host
from treereduce.runtime.links import Site
from treereduce.runtime.network import CONTROLLER_PORTS, LOOPBACK, free_ports
from treereduce.runtime.processes import end_site, is_running
from treereduce.runtime.registry import Registry
from treereduce.runtime.ticket import keys_of, new_secret

T = TypeVar("T")


class Settings(NamedTuple):
    site: Site
    engines: int
    controller: bool  # False if the engines are those of someone else's ipyparallel cluster
    door: bool  # whether other PCs may join
    detector: Detector
    ring: RingSettings
    owner: int | None  # the pid that the site does not outlive; None if detached
    lease_s: float  # how long a detached cluster lives with no user and no run
    note: Path | None = None  # the file by which a named cluster is found


def main() -> None:
    settings: Settings = pickle.load(sys.stdin.buffer)
    folder = Path(settings.site.folder or "")
    try:
        HeadHost(settings).serve()
    except psutil.NoSuchProcess:  # the owner
        pass
    except Exception as error:
        _fail(folder, error)
        time.sleep(1)  # for the owner to read why
    finally:
        end_site(psutil.Process(), folder)
        if settings.note:
            settings.note.unlink(missing_ok=True)
        os._exit(0)


def _fail(folder: Path, error: Exception) -> None:
    if not isinstance(error, ClusterError):
        sys.excepthook(type(error), error, error.__traceback__)
        sys.stderr.flush()
    write_private(folder / FAILED_FILE, str(error) if isinstance(error, ClusterError) else "")


class HeadHost(Host):
    def __init__(self, settings: Settings) -> None:
        site, secret = settings.site, new_secret()
        super().__init__(HEAD, socket.gethostname(), site, settings.owner)
        self._settings, self._wanted_at = settings, time.monotonic()
        door = None
        if settings.door:
            from treereduce.runtime.door import Door

            door = Door(secret, site, self._name)
        self._controller = self._start_controller() if settings.controller else None
        tracker = self._start("tracker", keys_of(secret), site, self._name, settings.detector, settings.ring)
        self._connect(self._await(lambda: Credentials.read(self._folder), tracker))
        if self._controller:
            (self._folder / CONTROLLER_PID_FILE).write_text(str(self._controller.pid))
            connection = self._await(lambda: connection_info(self._folder, "engine"), self._controller)
            self._registry = Registry(connection)
            if door:
                door.open(self._credentials, connection, self._other_hosts)
                ports = site.ports and [site.ports.start, site.ports.stop]
                write_private(self._folder / TICKET_FILE, json.dumps([door.ticket.text, ports]))
            self._launch([None] * settings.engines, self._started)

    def _start_controller(self) -> BaseProcess:
        """It binds its ports later than it is given them, so it gets those that the nodes take last."""
        interface = self._site.interface or LOOPBACK
        ports = free_ports(interface, self._site.ports[::-1], CONTROLLER_PORTS) if self._site.ports else []
        return self._start("controller", interface, ports)

    def _await(self, read: Callable[[], T | None], writer: BaseProcess) -> T:
        deadline = time.monotonic() + START_S
        while (value := read()) is None:
            if self._owner and not is_running(self._owner):
                raise psutil.NoSuchProcess(self._owner.pid)
            if wait([writer.sentinel], 0.005) or time.monotonic() > deadline:
                raise ChildProcessError("The controller or the tracker did not start.")
        return value

    def _started(self, answer: Any) -> None:
        if isinstance(answer, ClusterError):
            _fail(self._folder, answer)

    def _check_launch(self, count: int) -> None:
        if not self._controller or self._controller.exitcode is not None:
            raise ClusterError(
                "The ipyparallel controller is gone, so no engine can join. Start a new cluster."
            )
        super()._check_launch(count)

    def _other_hosts(self) -> list[Member]:
        members = self._reactor.node.post.members.copy().values()
        return [m for m in members if m.kind == "host" and m.id != HEAD and m.state != "dead"]

    def _is_wanted(self) -> bool:
        if self._settings.door and (self._folder / END_FILE).exists():
            return False
        if self._owner:
            return True
        with self._reactor as node:
            users = any(m.kind == "user" and m.state != "dead" for m in node.post.members.values())
            running = any(d.outcome is None and not d.pacer.controls.paused for d in node.desks.values())
            if (users or running) and not node.post.tracker_silent:
                self._wanted_at = time.monotonic()
        return time.monotonic() < self._wanted_at + self._settings.lease_s

    def _take_leave(self) -> None:
        hosts, answers = self._other_hosts(), list[Any]()
        with self._reactor as node:
            for host in hosts:
                node.post.call(host.id, Dismiss(), answers.append)
        self._linger(lambda: len(answers) == len(hosts))

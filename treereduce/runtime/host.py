"""The host process: it starts one site's engines, signals them, reports their deaths, and outlives none.

The head of a cluster also starts the controller and the tracker. This module imports little, because
the processes that do the work are forked from another that imports everything.
"""

import contextlib
import multiprocessing
import os
import pickle
import queue
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from multiprocessing.connection import wait
from multiprocessing.process import BaseProcess
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import psutil
import zmq

from treereduce.errors import ClusterError
from treereduce.protocol.effects import Effect, Load, Serve
from treereduce.protocol.gossip import Detector
from treereduce.protocol.members import HEAD, TRACKER, Exit, Member
from treereduce.protocol.pastry import Settings as RingSettings
from treereduce.protocol.roster import Exited
from treereduce.protocol.tracker import Signal
from treereduce.runtime.links import Links, Site
from treereduce.runtime.loading import load_in_background
from treereduce.runtime.processes import end_site, is_running
from treereduce.runtime.reactor import Reactor
from treereduce.runtime.ticket import (
    CONTROLLER_PID_FILE,
    FAILED_FILE,
    LOG_FILE,
    Ticket,
    connection_info,
    profile_dir,
)

WATCH_S = 0.05
START_S = 120.0
T = TypeVar("T")


class Settings(NamedTuple):
    folder: Path
    engines: int
    controller: bool  # False if the engines are those of someone else's ipyparallel cluster
    interface: str | None
    detector: Detector
    owner: int | None  # the pid that the site does not outlive; None if detached
    lease_s: float  # how long a detached cluster lives with no user and no run
    note: Path | None = None  # the file by which a named cluster is found
    ring: RingSettings = RingSettings()


class Launch(NamedTuple):
    """A request for engines, with the ids that they should have, if any. The answer is their pids."""

    ids: tuple[int | None, ...]


@dataclass
class Child:
    process: BaseProcess
    shared: Any  # see children.engine
    mourners: list[Callable[[Any], None]] = field(default_factory=list)


def start_host(settings: Settings) -> psutil.Popen:
    """Start a host in a session of its own, so that Ctrl-C and a kernel's interrupt do not reach it."""
    folder = settings.folder
    profile_dir(folder).mkdir(parents=True)
    # Engines are the parallelism: thread pools within each would only fight over the cores.
    environment = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")
    environment |= {name: value for name, value in os.environ.items() if not name.startswith("IPP_")}
    environment |= {
        "IPYTHONDIR": str(folder / "ipython"),
        "PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path)),
    }
    with (folder / LOG_FILE).open("ab") as log:
        process = psutil.Popen(
            [sys.executable, "-P", "-c", "from treereduce.runtime.host import main; main()"],
            stdin=subprocess.PIPE,
            stdout=log,
            stderr=log,
            env=environment,
            start_new_session=True,
            creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
        )
    with process.stdin:
        pickle.dump(settings, process.stdin)
    return process


def main() -> None:
    settings: Settings = pickle.load(sys.stdin.buffer)
    try:
        Host(settings).serve()
    except psutil.NoSuchProcess:  # the owner
        pass
    except Exception:
        sys.excepthook(*sys.exc_info())
        sys.stderr.flush()
        (settings.folder / FAILED_FILE).touch()
        time.sleep(1)  # for the owner to read the log
    finally:
        end_site(psutil.Process(), settings.folder)
        if settings.note:
            settings.note.unlink(missing_ok=True)
        os._exit(0)


def _play(role: str, folder: Path, *arguments: Any) -> None:
    from treereduce.runtime import children

    children.main(folder, getattr(children, role), *arguments)


class Host:
    def __init__(self, settings: Settings) -> None:
        self._settings, self._folder = settings, settings.folder
        self._owner = psutil.Process(settings.owner) if settings.owner else None
        self._name = socket.gethostname()
        self._site = Site(str(self._folder), settings.interface)
        self._engines: list[Child] = []
        self._launches: queue.SimpleQueue[Serve] = queue.SimpleQueue()
        self._wanted_at = time.monotonic()
        tempfile.tempdir = str(self._folder)  # for multiprocessing's own socket
        self._context: Any = multiprocessing.get_context("forkserver" if sys.platform == "linux" else "spawn")
        self._context.set_forkserver_preload(["treereduce.runtime.children", __name__])
        self._controller = self._start("controller", settings.interface) if settings.controller else None
        self._tracker = self._start("tracker", self._site, self._name, settings.detector, settings.ring)
        self._ticket = self._await(lambda: Ticket.read(self._folder), self._tracker)
        links = Links(self._ticket.keys, self._site)
        me = Member(HEAD, "host", self._name, links.address, os.getpid())
        self._reactor = Reactor(links, me, self._ticket.tracker_member, self._handle)
        self._reactor.start()
        if self._controller:
            (self._folder / CONTROLLER_PID_FILE).write_text(str(self._controller.pid))
            self._registry = Registry(
                self._await(lambda: connection_info(self._folder, "engine"), self._controller)
            )
            self._launch([None] * settings.engines)

    def serve(self) -> None:
        while self._is_wanted():
            wait([child.process.sentinel for child in self._engines], WATCH_S)
            for child in [child for child in self._engines if child.process.exitcode is not None]:
                self._report_exit(child)
            while not self._launches.empty():
                request, reply = self._launches.get()
                answer = self._launch(request.ids)
                with self._reactor:
                    reply(answer)

    def _is_wanted(self) -> bool:
        if self._owner:
            return is_running(self._owner)
        with self._reactor as node:
            users = any(m.kind == "user" and m.state != "dead" for m in node.post.members.values())
            running = any(d.outcome is None and not d.pacer.controls.paused for d in node.desks.values())
            if (users or running) and not node.post.tracker_silent:
                self._wanted_at = time.monotonic()
        return time.monotonic() < self._wanted_at + self._settings.lease_s

    def _start(self, role: str, *arguments: Any) -> BaseProcess:
        process: BaseProcess = self._context.Process(target=_play, args=(role, self._folder, *arguments))
        process.start()
        return process

    def _await(self, read: Callable[[], T | None], writer: BaseProcess) -> T:
        deadline = time.monotonic() + START_S
        while (value := read()) is None:
            if self._owner and not is_running(self._owner):
                raise psutil.NoSuchProcess(self._owner.pid)
            if wait([writer.sentinel], 0.005) or time.monotonic() > deadline:
                raise ClusterError("The controller or the tracker did not start.")
        return value

    def _launch(self, ids: Any) -> list[int] | ClusterError:
        if not self._controller or self._controller.exitcode is not None:
            return ClusterError(
                "The ipyparallel controller is gone, so no engine can join. Start a new cluster."
            )
        pids = []
        for wanted_id in ids:
            shared = self._context.RawArray("q", [0, -1, 0])
            place = self._ticket, self._site, self._name, HEAD
            process = self._start("engine", self._registry.connection, wanted_id, *place, shared)
            with self._reactor:
                self._engines.append(Child(process, shared))
            pids.append(process.pid or 0)
        return pids

    def _report_exit(self, child: Child) -> None:
        run, engine, step = child.shared
        if engine < 0:
            (self._folder / FAILED_FILE).touch()
        else:
            self._registry.unregister(engine)
        with self._reactor as node:
            self._engines.remove(child)
            node.post.send(
                TRACKER, Exited(engine, child.process.pid or 0, Exit(child.process.exitcode, run, step))
            )
            for reply in child.mourners:
                reply(None)
        child.process.close()

    def _handle(self, effect: Effect) -> None:
        match effect:
            case Serve(Signal() as signal, reply):
                self._signal(signal, reply)
            case Serve(Launch()):
                self._launches.put(effect)
            case Load():
                load_in_background(self._reactor, effect)

    def _signal(self, signal: Signal, reply: Callable[[Any], None]) -> None:
        child = next((child for child in self._engines if child.shared[1] == signal.engine), None)
        if child is None:
            return reply(None)
        with contextlib.suppress(psutil.NoSuchProcess):
            process = psutil.Process(child.process.pid)
            {"kill": process.kill, "stop": process.suspend, "continue": process.resume}[signal.name]()
        return child.mourners.append(reply) if signal.name == "kill" else reply(None)


class Registry:
    """ipyparallel's list of engines. The host tells it of deaths, in place of a nanny for each engine."""

    def __init__(self, connection: dict[str, Any]) -> None:
        self.connection = connection
        self._socket: Any = zmq.Context.instance().socket(zmq.DEALER)
        self._socket.curve_serverkey = connection["curve_serverkey"].encode()
        self._socket.curve_publickey, self._socket.curve_secretkey = zmq.curve_keypair()
        self._socket.connect(f"{connection['interface']}:{connection['registration']}")
        from jupyter_client.session import Session

        self._session = Session(key=connection["key"].encode())

    def unregister(self, engine: int) -> None:
        self._session.send(self._socket, "unregistration_request", content={"id": engine})

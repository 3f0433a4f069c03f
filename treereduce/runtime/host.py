"""The host process: it starts one site's engines, signals them, reports their deaths, and outlives none.

There is one on each machine: a `HeadHost` beside the user, and a `LabHost` on every other PC. This
module imports little, because the processes that do the work are forked from another that imports
everything.
"""

import contextlib
import multiprocessing
import os
import queue
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from multiprocessing.connection import wait
from multiprocessing.process import BaseProcess
from pathlib import Path
from typing import Any, NamedTuple

import psutil

from treereduce.errors import ClusterError
from treereduce.protocol.effects import Effect, Serve
from treereduce.protocol.members import TRACKER, Exit, Member
from treereduce.protocol.orders import Peer
from treereduce.protocol.roster import Exited
from treereduce.protocol.tracker import Signal
from treereduce.runtime.folder import Credentials, log_tail, profile_dir
from treereduce.runtime.links import Links, Site
from treereduce.runtime.network import LOOPBACK, NODE_PORTS, free_ports
from treereduce.runtime.processes import is_running
from treereduce.runtime.reactor import Reactor
from treereduce.runtime.registry import Registry

WATCH_S = 0.05
START_S = 120.0
FAREWELL_S = 2.0
LONGEST_FORKING_FOLDER = 74  # the fork server's socket is in it, and such a path has at most 107 bytes
THREAD_POOLS = "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"

Reply = Callable[[Any], None]


class Launch(NamedTuple):
    """A request for engines, with the ids that they should have, if any. The answer is their pids."""

    ids: tuple[int | None, ...]


class Dismiss(NamedTuple):
    """From the head to the other hosts: the cluster is ending."""


@dataclass
class Child:
    process: BaseProcess
    shared: Any  # see children.engine
    mourners: list[Reply] = field(default_factory=list)


def start_apart(module: str, environment: dict[str, str], **streams: Any) -> psutil.Popen:
    """Run a module's `main` in a session of its own, which Ctrl-C and a kernel's interrupt do not reach."""
    return psutil.Popen(
        [sys.executable, "-P", "-c", f"from {module} import main; main()"],
        env={**os.environ, "PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path)), **environment},
        start_new_session=True,
        creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
        **streams,
    )


def _play(role: str, folder: Path, *arguments: Any) -> None:
    from treereduce.runtime import children

    children.main(folder, getattr(children, role), *arguments)


class Host:
    def __init__(self, id: Peer, name: str, site: Site, owner: int | None) -> None:
        """`owner` is the pid of a process that this one does not outlive."""
        assert site.folder
        self._id, self._name, self._site, self._folder = id, name, site, Path(site.folder)
        self._owner = psutil.Process(owner) if owner else None
        self._ending = False
        self._engines: list[Child] = []
        self._launches: queue.SimpleQueue[Serve] = queue.SimpleQueue()
        self._starting: list[tuple[list[Child], Reply]] = []
        self._registry: Registry | None = None
        profile_dir(self._folder).mkdir(parents=True)
        for variable in [variable for variable in os.environ if variable.startswith("IPP_")]:
            del os.environ[variable]
        for variable in THREAD_POOLS:  # engines are the parallelism: pools would only fight over the cores
            os.environ.setdefault(variable, "1")
        os.environ.setdefault("MALLOC_ARENA_MAX", "1")  # or glibc keeps each thread's peak for that thread
        os.environ["IPYTHONDIR"] = str(self._folder / "ipython")
        tempfile.tempdir = str(self._folder)  # for multiprocessing's own socket
        forks = sys.platform == "linux" and len(os.fsencode(self._folder)) <= LONGEST_FORKING_FOLDER
        self._context: Any = multiprocessing.get_context("forkserver" if forks else "spawn")
        self._context.set_forkserver_preload(["treereduce.runtime.children", __name__])
        signal.signal(signal.SIGTERM, lambda *_: setattr(self, "_ending", True))

    def _connect(self, credentials: Credentials) -> None:
        self._credentials = credentials
        links = Links(credentials.keys, self._site)
        me = Member(self._id, "host", self._name, links.address, os.getpid())
        self._reactor = Reactor(links, me, credentials.tracker_member, self._handle)
        self._reactor.start()

    def serve(self) -> None:
        while not self._ending and (not self._owner or is_running(self._owner)) and self._is_wanted():
            sentinels = [child.process.sentinel for child in self._engines]
            wait(sentinels, WATCH_S) if sentinels else time.sleep(WATCH_S)  # Windows does not wait for none
            ended = [child for child in self._engines if child.process.exitcode is not None]
            self._answer_launches(ended)
            for child in ended:
                self._report_exit(child)
            while not self._launches.empty():
                request, reply = self._launches.get()
                self._launch(request.ids, reply)
        self._take_leave()

    def _is_wanted(self) -> bool:
        raise NotImplementedError

    def _take_leave(self) -> None:
        raise NotImplementedError

    def _linger(self, until: Callable[[], bool]) -> None:
        with self._reactor.changed:
            self._reactor.changed.wait_for(until, FAREWELL_S)

    # Engines

    def _start(self, role: str, *arguments: Any) -> BaseProcess:
        process: BaseProcess = self._context.Process(target=_play, args=(role, self._folder, *arguments))
        process.start()
        return process

    def _check_launch(self, count: int) -> None:
        if self._site.ports:
            free_ports(self._site.interface or LOOPBACK, self._site.ports, NODE_PORTS * count)

    def _launch(self, ids: Sequence[int | None], reply: Reply) -> None:
        try:
            self._check_launch(len(ids))
        except ClusterError as error:
            with self._reactor:
                return reply(error)
        assert self._registry
        children = []
        for wanted_id in ids:
            shared = self._context.RawArray("q", [0, -1, 0, False])
            place = self._credentials, self._site, self._name, self._id
            process = self._start("engine", self._registry.connection, wanted_id, *place, shared)
            children.append(Child(process, shared))
            with self._reactor:
                self._engines.append(children[-1])
        return self._starting.append((children, reply))

    def _answer_launches(self, ended: list[Child]) -> None:
        for children, reply in list(self._starting):
            answer: list[int] | ClusterError
            if any(child in ended and not child.shared[3] for child in children):
                answer = ClusterError(
                    f"An engine failed to start on {self._name}. Its log ends:\n{log_tail(self._folder)}"
                )
            elif all(child.shared[3] for child in children):
                answer = [child.process.pid or 0 for child in children]
            else:
                continue
            self._starting.remove((children, reply))
            with self._reactor:
                reply(answer)

    def _report_exit(self, child: Child) -> None:
        run, engine, step, _ = child.shared
        if engine >= 0 and self._registry:
            self._registry.unregister(engine)
        exited = Exited(engine, child.process.pid or 0, Exit(child.process.exitcode, run, step))
        with self._reactor as node:
            self._engines.remove(child)
            if engine >= 0:
                node.post.send(TRACKER, exited)
            for reply in child.mourners:
                reply(None)

    def _handle(self, effect: Effect) -> None:
        match effect:
            case Serve(Signal() as order, reply):
                self._signal(order, reply)
            case Serve(Launch()):
                self._launches.put(effect)
            case Serve(Dismiss(), reply):
                self._ending = True
                reply(None)

    def _signal(self, order: Signal, reply: Reply) -> None:
        child = next((child for child in self._engines if child.shared[1] == order.engine), None)
        if child is None:
            return reply(None)
        with contextlib.suppress(psutil.NoSuchProcess):
            process = psutil.Process(child.process.pid)
            {"kill": process.kill, "stop": process.suspend, "continue": process.resume}[order.name]()
        return child.mourners.append(reply) if order.name == "kill" else reply(None)

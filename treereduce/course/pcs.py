"""Pretend PCs: real `treereduce join` processes on this machine, so that a lab needs no network."""

import contextlib
import os
import subprocess
import sys

import psutil

from treereduce.errors import ClusterError
from treereduce.runtime.cluster import Cluster
from treereduce.runtime.processes import is_running

_pcs: dict[str, "PretendPC"] = {}


class PretendPC:
    """It has a folder of its own and talks over TCP, as a PC across the room would."""

    def __init__(self, cluster: Cluster, name: str, engines: int) -> None:
        self.name, self.ticket = name, cluster.ticket.text
        self._process = psutil.Popen(
            [sys.executable, "-m", "treereduce", "join", f"--name={name}", f"--engines={engines}"],
            env=os.environ | {"TREEREDUCE_TICKET": self.ticket},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            start_new_session=True,  # out of reach of the kernel's interrupt
        )
        said = b""
        while b"has joined" not in said:
            if not (line := self._process.stdout.readline()):
                raise ClusterError(said.decode(errors="replace"))
            said += line
        cluster._session.wait_until(lambda: sum(e.host == name for e in cluster.engines.alive) >= engines, 10)

    def __repr__(self) -> str:
        return f"<Pretend PC {self.name}: {'on' if self.is_on else 'off'}>"

    @property
    def is_on(self) -> bool:
        """Whether its `treereduce join` is still running."""
        return is_running(self._process)

    def leave(self) -> None:
        """As if its user had pressed Ctrl-C. It tells the cluster that it is going."""
        self._end([self._process])

    def pull_plug(self) -> None:
        """End its host process and its engines at once. Nobody is told."""
        self._end(self._process.children() if self.is_on else [])

    def _end(self, processes: list[psutil.Process]) -> None:
        for process in processes:
            with contextlib.suppress(psutil.NoSuchProcess):
                process.kill()
        self._process.wait()
        self._process.stdout.close()


def pretend_pc(cluster: Cluster, name: str, engines: int = 1) -> PretendPC:
    """Run `treereduce join` on this machine under `name`, unless that PC is in the cluster already."""
    pc = _pcs.get(name)
    if not (pc and pc.is_on and pc.ticket == cluster.ticket.text):
        if pc:
            pc.leave()
        pc = _pcs[name] = PretendPC(cluster, name, engines)
    return pc

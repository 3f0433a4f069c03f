"""Ending a site: its host process, everything below that, and its folder."""

import contextlib
import os
import shutil
import signal
import sys
from pathlib import Path

import psutil

REAP_S = 2.0


def end_site(host: psutil.Process, folder: Path) -> None:
    """Kill the host's descendants, then the host unless it is this process, and delete the folder."""
    generations = [[host]]
    with contextlib.suppress(psutil.Error):
        descendants = {process: _parent(process) for process in host.children(recursive=True)}
        while generations[-1]:
            parents = {process.pid for process in generations[-1]}
            generations.append([process for process, parent in descendants.items() if parent in parents])
    generations.append(_strays(host, {process.pid for generation in generations for process in generation}))
    if host.pid == os.getpid():
        generations[0] = []
    for generation in reversed(generations):  # the youngest first, so that their parents reap them
        for process in generation:
            with contextlib.suppress(psutil.Error):
                process.kill()
        _await_end(generation)
    shutil.rmtree(folder, ignore_errors=True)


def _strays(host: psutil.Process, known: set[int]) -> list[psutil.Process]:
    """What a dead controller or engine had started. It has lost its parent, but not the host's group."""
    strays: list[psutil.Process] = []
    if sys.platform != "win32" and is_running(host):  # or its pid may be another group's by now
        for pid in set(psutil.pids()) - known:
            with contextlib.suppress(OSError, psutil.Error):
                if os.getpgid(pid) == host.pid:
                    strays.append(psutil.Process(pid))
    return strays


def end_own_site(folder: Path) -> None:
    """For a process whose host has died: take the rest of the site with it, even frozen engines."""
    shutil.rmtree(folder, ignore_errors=True)
    if sys.platform != "win32":
        os.killpg(0, signal.SIGKILL)  # the host made this group for its site alone
    end_site(psutil.Process(), folder)
    os._exit(1)


def is_running(process: psutil.Process) -> bool:
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.Error:
        return False


def _parent(process: psutil.Process) -> int | None:
    try:
        return process.ppid()
    except psutil.Error:
        return None


def _await_end(processes: list[psutil.Process]) -> None:
    for _ in range(int(REAP_S / 0.005)):
        if not any(map(is_running, processes)):
            break
        psutil.wait_procs(processes, timeout=0.005)
    psutil.wait_procs(processes, timeout=0.05)

"""The head of a cluster, from outside: its folder and its host process, started, found again and ended."""

import contextlib
import json
import pickle
import re
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

import platformdirs
import psutil

from treereduce.errors import ClusterError, UsageError
from treereduce.runtime.folder import (
    CONTROLLER_PID_FILE,
    END_FILE,
    FAILED_FILE,
    LOG_FILE,
    REFUSED_FILE,
    TICKET_FILE,
    Credentials,
    log_tail,
    read_json,
    write_private,
)
from treereduce.runtime.head_host import Settings
from treereduce.runtime.host import FAREWELL_S, START_S, start_apart
from treereduce.runtime.links import Site
from treereduce.runtime.processes import end_site, is_running
from treereduce.runtime.ticket import Ticket

T = TypeVar("T")


class Head:
    def __init__(self, folder: Path, process: psutil.Process, name: str | None) -> None:
        self.folder, self.process, self.name = folder, process, name

    @classmethod
    def start(cls, settings: Settings, name: str | None) -> "Head":
        """The folder of `settings.site` is replaced by a new one that only this user can enter."""
        if name is not None and cls.find(name):
            raise UsageError(
                f"A cluster named {name!r} is running. Use tr.attach({name!r}), or end it with "
                f"`treereduce stop {name}`."
            )
        folder = Path(tempfile.mkdtemp(prefix="treereduce-"))
        site, file = settings.site._replace(folder=str(folder)), note_of(name) if name else None
        with (folder / LOG_FILE).open("ab") as log:
            process = start_apart(Settings.__module__, {}, stdin=subprocess.PIPE, stdout=log, stderr=log)
        with process.stdin:
            pickle.dump(settings._replace(site=site, note=file), process.stdin)
        head = cls(folder, process, name)
        if name is not None:
            note = {"folder": str(folder), "pid": head.process.pid, "born": head.process.create_time()}
            note_of(name).parent.mkdir(parents=True, exist_ok=True)
            write_private(note_of(name), json.dumps(note))
        return head

    @classmethod
    def find(cls, name: str) -> "Head | None":
        with contextlib.suppress(FileNotFoundError, psutil.NoSuchProcess):
            note = json.loads(note_of(name).read_text())
            process = psutil.Process(note["pid"])
            if abs(process.create_time() - note["born"]) < 2 and is_running(process):  # pids are reused
                return cls(Path(note["folder"]), process, name)
        return None

    @classmethod
    def named(cls, name: str) -> "Head":
        if (head := cls.find(name)) is None:
            running = ", ".join(map(repr, cls.names())) or "none"
            raise ClusterError(f"No cluster named {name!r} is running. Those that are: {running}.")
        return head

    @staticmethod
    def names() -> list[str]:
        """The named clusters that are running."""
        return sorted(path.stem for path in note_of("any").parent.glob("*.json") if Head.find(path.stem))

    def is_up(self) -> bool:
        return is_running(self.process)

    def controller_is_up(self) -> bool:
        try:
            return is_running(psutil.Process(int((self.folder / CONTROLLER_PID_FILE).read_text())))
        except (OSError, ValueError, psutil.Error):
            return False

    def check_start(self) -> None:
        """Raise if a process has failed to start since the last check."""
        failed = self.folder / FAILED_FILE
        if (why := failed.read_text() if failed.exists() else None) is not None or not self.is_up():
            failed.unlink(missing_ok=True)
            raise ClusterError(
                why or f"A process of the cluster failed to start. Its log ends:\n{log_tail(self.folder)}"
            )

    def await_credentials(self) -> Credentials:
        return self._await(lambda: Credentials.read(self.folder))

    def await_ticket(self) -> Ticket:
        """For a cluster that has a door."""
        return self._await(self.ticket)

    def _await(self, read: Callable[[], T | None]) -> T:
        deadline = time.monotonic() + START_S
        while (value := read()) is None:
            self.check_start()
            if time.monotonic() > deadline:
                raise ClusterError(
                    f"The cluster did not start in {START_S:g} s. Its log:\n{log_tail(self.folder)}"
                )
            time.sleep(0.01)
        return value

    def ticket(self) -> Ticket | None:
        door = read_json(self.folder / TICKET_FILE)
        return Ticket.parse(door[0]) if door else None

    def site(self) -> Site:
        """Where a user who attaches should listen."""
        if not (door := read_json(self.folder / TICKET_FILE)):
            return Site(str(self.folder), None)
        return Site(str(self.folder), Ticket.parse(door[0]).interface, door[1] and range(*door[1]))

    def refused(self) -> dict[str, str]:
        """The PCs that came to the door and were turned away, or failed to start, and why."""
        return read_json(self.folder / REFUSED_FILE) or {}

    def end(self) -> None:
        if self.ticket():  # other PCs are beyond a kill's reach, so the host first dismisses them
            with contextlib.suppress(OSError):
                (self.folder / END_FILE).touch()
            deadline = time.monotonic() + 2 * FAREWELL_S
            while self.is_up() and time.monotonic() < deadline:
                time.sleep(0.01)
        end_site(self.process, self.folder)
        if self.name is not None and not Head.find(self.name):
            note_of(self.name).unlink(missing_ok=True)


def note_of(name: str) -> Path:
    """The file by which a named cluster is found."""
    if not isinstance(name, str) or not re.fullmatch(r"\w[\w. -]{0,63}", name):
        raise UsageError(
            f"A cluster's name has up to 64 letters, digits, spaces, dots and dashes, unlike {name!r}."
        )
    return platformdirs.user_state_path("treereduce") / f"{name}.json"

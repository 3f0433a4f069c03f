"""The head of a cluster, from outside: its folder and its host process, started, found again and ended."""

import contextlib
import json
import re
import tempfile
import time
from pathlib import Path

import platformdirs
import psutil

from treereduce.errors import ClusterError, UsageError
from treereduce.runtime.host import START_S, Settings, start_host
from treereduce.runtime.processes import end_site, is_running
from treereduce.runtime.ticket import CONTROLLER_PID_FILE, FAILED_FILE, Ticket, log_tail, write_private


class Head:
    def __init__(self, folder: Path, process: psutil.Process, name: str | None) -> None:
        self.folder, self.process, self.name = folder, process, name

    @classmethod
    def start(cls, settings: Settings, name: str | None) -> "Head":
        """`settings.folder` is replaced by a new one that only this user can enter."""
        if name is not None and cls.find(name):
            raise UsageError(
                f"A cluster named {name!r} is running. Use tr.attach({name!r}), or end it with "
                f"`treereduce stop {name}`."
            )
        folder = Path(tempfile.mkdtemp(prefix="treereduce-"))
        head = cls(
            folder, start_host(settings._replace(folder=folder, note=note_of(name) if name else None)), name
        )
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
        if (self.folder / FAILED_FILE).exists() or not self.is_up():
            (self.folder / FAILED_FILE).unlink(missing_ok=True)
            raise ClusterError(
                f"A process of the cluster failed to start. Its log ends:\n{log_tail(self.folder)}"
            )

    def await_ticket(self) -> Ticket:
        deadline = time.monotonic() + START_S
        while (ticket := Ticket.read(self.folder)) is None:
            self.check_start()
            if time.monotonic() > deadline:
                raise ClusterError(
                    f"The cluster did not start in {START_S:g} s. Its log:\n{log_tail(self.folder)}"
                )
            time.sleep(0.01)
        return ticket

    def end(self) -> None:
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

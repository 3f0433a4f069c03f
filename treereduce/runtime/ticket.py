"""What a process needs in order to join a cluster, and the files of a site's private folder."""

import json
import os
from pathlib import Path
from typing import Any, NamedTuple

from treereduce.protocol.members import TRACKER, Member
from treereduce.runtime.links import Address, Keys

TICKET_FILE = "ticket.json"
LOG_FILE = "log.txt"
FAILED_FILE = "failed"  # appears when a process has failed to start
CONTROLLER_PID_FILE = "controller.pid"


class Ticket(NamedTuple):
    """A secret: whoever has it can run code on every engine."""

    keys: Keys
    tracker: Address
    host: str  # the tracker's

    @property
    def tracker_member(self) -> Member:
        return Member(TRACKER, "tracker", self.host, self.tracker)

    def dumps(self) -> str:
        return json.dumps(self)

    @classmethod
    def loads(cls, text: str) -> "Ticket":
        keys, (folder, ipc, tcp), host = json.loads(text)
        return cls(Keys(*keys), Address(folder, ipc and tuple(ipc), tcp and tuple(tcp)), host)

    @classmethod
    def read(cls, folder: Path) -> "Ticket | None":
        """The ticket of the cluster whose head is in `folder`, once its tracker is listening."""
        path = folder / TICKET_FILE
        return cls.loads(path.read_text()) if path.exists() else None


def write_private(path: Path, text: str) -> None:
    """Write a file that only its owner can read, and that appears whole."""
    draft = path.with_suffix(".draft")
    with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "w") as file:
        file.write(text)
    draft.replace(path)


def profile_dir(folder: Path) -> Path:
    """The IPython profile that the cluster has to itself."""
    return folder / "ipython" / "profile_default"


def connection_info(folder: Path, side: str) -> dict[str, Any] | None:
    """How a "client" or an "engine" reaches the controller, once that has written it down."""
    try:
        info: dict[str, Any] = json.loads(
            (profile_dir(folder) / "security" / f"ipcontroller-{side}.json").read_text()
        )
    except (FileNotFoundError, json.JSONDecodeError):
        return None
    return info


def log_tail(folder: Path) -> str:
    path = folder / LOG_FILE
    return path.read_text(errors="replace")[-2000:] if path.exists() else ""

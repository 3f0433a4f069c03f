"""A site's private folder, and the files by which its processes find each other."""

import json
import os
from pathlib import Path
from typing import Any, NamedTuple

from treereduce.protocol.members import TRACKER, Member
from treereduce.runtime.curve import Keys
from treereduce.runtime.links import Address

CREDENTIALS_FILE = "credentials.json"
LOG_FILE = "log.txt"
FAILED_FILE = "failed"  # appears when a process has failed to start
CONTROLLER_PID_FILE = "controller.pid"
# The rest exist only at the head of a cluster that other PCs may join.
TICKET_FILE = "ticket.json"
REFUSED_FILE = "refused.json"
END_FILE = "end"  # asks the host to dismiss the other PCs and end


class Credentials(NamedTuple):
    """What a node needs in order to join. A secret: whoever has it can run code on every engine."""

    keys: Keys
    tracker: Address
    host: str  # the tracker's

    @property
    def tracker_member(self) -> Member:
        return Member(TRACKER, "tracker", self.host, self.tracker)

    def dumps(self) -> str:
        return json.dumps(self)

    @classmethod
    def loads(cls, text: str) -> "Credentials":
        keys, (folder, ipc, tcp, key), host = json.loads(text)
        return cls(Keys(*keys), Address(folder, ipc and tuple(ipc), tcp and tuple(tcp), key), host)

    @classmethod
    def read(cls, folder: Path) -> "Credentials | None":
        """Those of the cluster whose head is in `folder`, once its tracker is listening."""
        path = folder / CREDENTIALS_FILE
        return cls.loads(path.read_text()) if path.exists() else None


def write_private(path: Path, text: str) -> None:
    """Write a file that only its owner can read, and that appears whole."""
    draft = path.with_suffix(".draft")
    with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "w") as file:
        file.write(text)
    draft.replace(path)


def read_json(path: Path) -> Any:
    """The file's content, or None until it has been written."""
    try:
        return json.loads(path.read_text())
    except (FileNotFoundError, json.JSONDecodeError):
        return None


def profile_dir(folder: Path) -> Path:
    """The IPython profile that the cluster has to itself."""
    return folder / "ipython" / "profile_default"


def connection_info(folder: Path, side: str) -> dict[str, Any] | None:
    """How a "client" or an "engine" reaches the controller, once that has written it down."""
    info: dict[str, Any] | None = read_json(profile_dir(folder) / "security" / f"ipcontroller-{side}.json")
    return info


def log_tail(folder: Path) -> str:
    path = folder / LOG_FILE
    return path.read_text(errors="replace")[-2000:] if path.exists() else ""

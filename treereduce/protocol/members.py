"""Who is in a cluster. The tracker owns this list; every node has a copy."""

from typing import Any, Literal, NamedTuple

from treereduce.protocol.orders import Peer, RunId

TRACKER: Peer = -1
HEAD: Peer = -2  # the host process beside the tracker


def new_id(noise: bytes) -> Peer:
    """The id of a user or a host, from four random bytes. Engines have theirs from ipyparallel."""
    return -(1 << 20) - (int.from_bytes(noise) >> 2)


class Exit(NamedTuple):
    """How a process ended, as far as anyone saw."""

    code: int | None = None  # negative for a signal
    run: RunId | None = None  # the run whose step it was evaluating: 0 for none, None if unknown
    step: int | None = None  # which step that was


class Member(NamedTuple):
    """A verdict of death is final for a `life`. A node that was only frozen or cut off comes back as
    the next life, with nothing in hand, and whatever its last life still sends is ignored."""

    id: Peer
    kind: Literal["engine", "user", "host", "tracker"]
    host: str
    address: Any
    pid: int = 0
    warden: Peer | None = None  # the node that can signal this one's process
    life: int = 0
    state: Literal["alive", "suspected", "dead"] = "alive"
    accuser: Peer | None = None
    exit: Exit | None = None
    fault: str | None = None  # the injected fault that it is under
    slowdown: float = 1.0

    @property
    def progress(self) -> tuple[int, bool]:
        """Of two reports on one member, the later never has less."""
        return self.life, self.state == "dead"

    @property
    def works(self) -> bool:
        return self.kind == "engine" and self.state != "dead"

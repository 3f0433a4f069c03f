"""A master's share of the trace: the events of one epoch, on their way to the run's desk."""

from typing import Any

from treereduce.protocol.members import Member
from treereduce.protocol.orders import Log, Peer
from treereduce.protocol.post import Post
from treereduce.protocol.spec import RunSpec
from treereduce.trace.events import Event


class Journal:
    def __init__(self, post: Post, spec: RunSpec, epoch: int) -> None:
        self.events: list[Event] = []
        self._post, self._spec, self._epoch = post, spec, epoch
        self._states: dict[Peer, tuple[int, str]] = {}  # as last logged
        self._told = 0, 0  # the desk's life, and how many events it has been sent

    def log(self, kind: str, **fields: Any) -> None:
        self.events.append({"kind": kind, "t": self._post.clock, **fields})

    def log_engine(self, member: Member) -> None:
        """Log an engine's state, if that is news."""
        if self._states.get(member.id) == (member.life, member.state):
            return
        self._states[member.id] = member.life, member.state
        cause = ("exit" if member.exit else "silence") if member.state == "dead" else None
        facts = {"state": member.state, "life": member.life, "host": member.host, "cause": cause}
        self.log("engine", engine=member.id, by=member.accuser, **facts)

    def tell_desk(self, even_nothing: bool = False) -> None:
        desk = self._post.members[self._spec.desk]
        life, told = self._told
        start = told if life == desk.life else 0  # a new life may have missed any of it
        if start < len(self.events) or life != desk.life or even_nothing:
            self._post.send(desk.id, Log(self._spec.id, self._epoch, start, self.events[start:]), desk.life)
            self._told = desk.life, len(self.events)

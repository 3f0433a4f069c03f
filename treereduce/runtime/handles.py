"""`cluster.engines`: the user's handles on the engines, for looking at them and breaking them."""

from collections.abc import Iterator
from typing import overload

from treereduce.errors import UsageError
from treereduce.protocol import faults
from treereduce.protocol.members import TRACKER, Member
from treereduce.runtime.session import Session


class NoSuchEngine(UsageError, IndexError):
    pass


class Engine:
    """One engine. Each fault is real, and has taken effect when its method returns."""

    def __init__(self, session: Session, id: int) -> None:
        self.id = id
        self._session = session

    def __repr__(self) -> str:
        return f"<Engine {self.id} on {self.host}: {self.state}>"

    @property
    def _member(self) -> Member:
        return self._session.node.post.members[self.id]

    @property
    def host(self) -> str:
        """The name of the machine that it runs on."""
        return self._member.host

    @property
    def pid(self) -> int:
        """Its process id there."""
        return self._member.pid

    @property
    def state(self) -> str:
        """The tracker's verdict: "alive", "suspected" or "dead"."""
        return "dead" if self._session.ended else self._member.state

    @property
    def alive(self) -> bool:
        """Whether it has not been found dead."""
        return self.state != "dead"

    @property
    def fault(self) -> str | None:
        """The injected fault that it is under, such as "freeze", or None."""
        return self._member.fault

    @property
    def load(self) -> float:
        """The share of one processor that it used in the last second."""
        return self._session.node.presence.loads.get(self.id, 0.0)

    def kill(self) -> None:
        """SIGKILL. Its host sees the process end, and says so at once."""
        self._session.call(TRACKER, faults.kill(self.id))

    def power_cut(self) -> None:
        """SIGKILL that nobody is told of, so that gossip has to find it."""
        self._session.call(TRACKER, faults.power_cut(self.id))

    def freeze(self) -> None:
        """Stop its process until `thaw`."""
        self._session.call(TRACKER, faults.freeze(self.id))

    def thaw(self) -> None:
        """Let it go on. If it was found dead meanwhile, it joins again."""
        self._session.call(TRACKER, faults.thaw(self.id))

    def slow(self, factor: float = 4) -> None:
        """Make each of its phases take `factor` times as long. `slow(1)` ends it."""
        self._session.call(TRACKER, faults.slow(self.id, factor))

    def isolate(self) -> None:
        """Drop every message to or from it until `heal`."""
        self._session.call(TRACKER, faults.isolate(self.id))

    def heal(self) -> None:
        """Reconnect it. If it was found dead meanwhile, it joins again."""
        self._session.call(TRACKER, faults.heal(self.id))


class Engines:
    """Every engine that has joined, dead ones too, indexed by its id."""

    def __init__(self, session: Session) -> None:
        self._session = session

    def __iter__(self) -> Iterator[Engine]:
        return (Engine(self._session, id) for id in sorted(self._session.members) if id >= 0)

    def __len__(self) -> int:
        return sum(id >= 0 for id in self._session.members)

    @overload
    def __getitem__(self, id: int) -> Engine: ...
    @overload
    def __getitem__(self, id: slice) -> list[Engine]: ...
    def __getitem__(self, id: int | slice) -> Engine | list[Engine]:
        if isinstance(id, slice) or -len(self) <= id < 0:
            return list(self)[id]
        if id < 0 or id not in self._session.members:
            raise NoSuchEngine(f"This cluster has no engine {id}. It has {[engine.id for engine in self]}.")
        return Engine(self._session, int(id))

    def __repr__(self) -> str:
        return repr(list(self))

    @property
    def alive(self) -> list[Engine]:
        """Those that have not been found dead."""
        return [engine for engine in self if engine.alive]

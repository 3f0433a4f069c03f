"""One node of the overlay: its layers joined into a single state machine."""

from collections.abc import Iterable
from typing import Any

from treereduce.errors import UsageError
from treereduce.protocol.pastry.ids import Contact, checked_key, key_of, node_id
from treereduce.protocol.pastry.membership import Membership
from treereduce.protocol.pastry.messages import (
    Arrived,
    Delivered,
    Get,
    Joined,
    LeafSetChanged,
    MembershipMessage,
    Message,
    Offer,
    Outbox,
    Record,
    Route,
    RouterMessage,
    Version,
)
from treereduce.protocol.pastry.router import Answered, Router
from treereduce.protocol.pastry.settings import Settings
from treereduce.protocol.pastry.store import Store
from treereduce.protocol.pastry.tables import Tables


class PastryNode:
    """Pastry and the file-locating layer for one peer. It has no timers, and is silent when idle.

    The caller drains `outbox` after every call, and promises that:

    - messages between live peers arrive once, in order;
    - every death is reported to `peer_died`, even if the peer is back by then, and even if it died
      before this node started but this node writes to it; repeats do no harm;
    - nothing that a peer sent before it died is passed to `receive` after that report;
    - `now` is in seconds and never runs back, not even for a peer that returns as a new `PastryNode`.
    """

    def __init__(self, peer: int, host: str, settings: Settings | None = None) -> None:
        settings = settings or Settings()
        self.id = node_id(peer, settings)
        self.outbox = Outbox()
        self.tables = Tables(Contact(self.id, peer, host), settings)
        self.joined = False
        self._membership = Membership(self.tables, self.outbox)
        self._router = Router(self.tables, self._membership, self.outbox)
        self._store = Store(self.tables, self._router, self.outbox)
        self._router.steer = self._store.steer
        self._leaves: list[Contact] = []  # as last reported

    def join(self, peers: Iterable[int], now: float) -> None:
        """Join the ring that any of `peers` is on, or found one with them. Call it once.

        Nodes that start together can all be given the same list. Lower-numbered peers are tried in the
        order given, so put a nearby one first. `Joined` follows; requests made before then wait for it.
        """
        self._membership.start(peers)
        self._router.join(now)
        self._advance(now)

    def receive(self, peer: int, message: Message, now: float) -> None:
        """Handle a message from the node `peer`."""
        if isinstance(message, MembershipMessage):
            self._membership.receive(peer, message, now)
        elif isinstance(message, RouterMessage):
            self._router.receive(message, now)
        else:
            self._store.receive(peer, message, now)
        self._advance(now)

    def peer_died(self, peer: int, now: float) -> None:
        """Mend the tables, route again what `peer` was handed, and replace the copies that it held."""
        if peer != self.tables.me.peer:
            self._membership.peer_died(peer, now)
            self._store.peer_died(peer)
            self._router.peer_died(peer, now)
            self._advance(now)

    def check(self, now: float) -> None:
        """Ping every known node. Needed only where a death is found by a send that goes unanswered."""
        self._membership.check(now)

    def route(self, key: int, body: Any, now: float) -> int:
        """Have `body` `Delivered` at the live node closest to `key`. Return the ticket of its `Arrived`."""
        ticket = self._router.route(checked_key(key), body, now)
        self._advance(now)
        return ticket

    def put(self, name: str, value: Any, version: int | Version, now: float) -> int:
        """Store a small value, unless a version as new is stored. Return the ticket of its `Stored`."""
        return self._offer(Record(name, _as_version(version), False, value), now)

    def delete(self, name: str, version: int | Version, now: float) -> int:
        """Delete a record, unless its version is newer than this. Return the ticket of its `Stored`."""
        return self._offer(Record(name, _as_version(version), True, None), now)

    def get(self, name: str, now: float) -> int:
        """Read the nearest copy of a record. Return the ticket of its `Found`."""
        return self.route(key_of(name), Get(name), now)

    def copy_of(self, name: str) -> Record | None:
        """This node's own copy of a record, if it has one that is not deleted."""
        return self._store.copy_of(name)

    def record_names(self) -> list[str]:
        """The records that this node has a copy of, the oldest first."""
        return self._store.names()

    def snapshot(self) -> dict[str, Any]:
        """This node's tables and the names of its records, as JSON data."""
        return {**self.tables.snapshot(), "joined": self.joined, "records": self._store.snapshot()}

    def _offer(self, record: Record, now: float) -> int:
        return self.route(key_of(record.name), Offer(record, orphan=False), now)

    def _advance(self, now: float) -> None:
        """Let each layer act on what the one below has done, until none has more to do."""
        router, store = self._router, self._store
        router.resume(now)
        settled = self._membership.settled
        if settled and (self._leaves != self.tables.leaves.members or not self.joined):
            self._report_leaves()
        while router.arrivals or (settled and store.untended):
            if router.arrivals:
                self._arrive(router.arrivals.popleft(), now)
            else:
                store.tend(now)
                store.expire(now)

    def _report_leaves(self) -> None:
        before, self._leaves = self._leaves, self.tables.leaves.members.copy()
        if not self.joined:
            self.joined = True
            self.outbox.upcalls.append(Joined())
        entered = tuple(leaf.peer for leaf in self._leaves if leaf not in before)
        left = tuple(leaf.peer for leaf in before if leaf not in self._leaves)
        if entered or left:
            self.outbox.upcalls.append(LeafSetChanged(entered, left))
            self._store.leaves_changed()

    def _arrive(self, arrival: Route | Answered, now: float) -> None:
        match arrival:
            case Route(body=Offer() | Get()):
                self._store.deliver(arrival, now)
            case Answered(Route(body=Offer() | Get())):
                self._store.answered(arrival)
            case Route(_, key, body, hops):
                self.outbox.upcalls.append(Delivered(key, body, hops))
                self._router.answer(arrival, None)
            case Answered(route, _, hops):
                self.outbox.upcalls.append(Arrived(route.ticket, hops))


def _as_version(version: int | Version) -> Version:
    parts = version if isinstance(version, tuple) else (version,)
    if not all(isinstance(part, int) for part in parts):
        raise UsageError(f"A version must be a whole number or a tuple of them, not {version!r}.")
    return parts

"""The file-locating layer (Ren and Lee, Figure 2): small named records, each held by k nodes.

The node closest to a name's key is the record's *root*. It chooses the holders from its leaf set and
looks after their copies. A copy that no root looks after is an *orphan*: its holder offers it to the
present root, and drops it only on hearing that the chosen holders have it. That one rule restores
the k copies after deaths and after joins.
"""

from collections import deque
from dataclasses import dataclass, field
from typing import Any, Final

from treereduce.protocol.pastry.ids import Contact, by_closeness, key_of
from treereduce.protocol.pastry.messages import (
    Copy,
    Disown,
    Fetch,
    Fetched,
    Found,
    Get,
    Held,
    Offer,
    Outbox,
    Record,
    Release,
    Route,
    Stored,
    StoreMessage,
)
from treereduce.protocol.pastry.router import Answered, Router
from treereduce.protocol.pastry.tables import Tables

# A deletion has only to outlast the orphans of the record that it deletes, which live for seconds.
DELETION_KEPT_S: Final = 600.0


@dataclass
class _Entry:
    record: Record
    key: int
    roots: set[int] = field(default_factory=set)  # who look after this copy: two during a hand-over
    offered: bool = False  # as an orphan, with the answer still to come
    # At the root:
    holders: set[int] = field(default_factory=set)  # who were given any version
    confirmed: dict[int, bool] = field(
        default_factory=dict
    )  # who were sent this one, and whether they have it
    offers: list[Route] = field(default_factory=list)  # to answer once all have it


@dataclass
class _Search:
    awaited: set[int]
    gets: list[Route] = field(default_factory=list)


class Store:
    """One node's copies. Events mark records as untended, and `tend` does what each then needs."""

    def __init__(self, tables: Tables, router: Router, outbox: Outbox) -> None:
        self._tables = tables
        self._router = router
        self._outbox = outbox
        self._entries: dict[str, _Entry] = {}
        self._searches: dict[str, _Search] = {}
        self._deletions: deque[tuple[float, Record]] = deque()
        self.untended: dict[str, None] = {}  # an ordered set of names

    def holders(self, key: int) -> list[Contact]:
        """The k closest to `key` of this node and its leaves, repeating a host only when it must."""
        seen: dict[str, int] = {}

        def turn(contact: Contact) -> int:
            seen[contact.host] = seen.get(contact.host, 0) + 1
            return seen[contact.host]

        closest = by_closeness(key, [self._tables.me, *self._tables.leaves.members])
        return sorted(closest, key=turn)[: self._tables.settings.copies]

    def copy_of(self, name: str) -> Record | None:
        """The copy held here, unless it is a deletion."""
        entry = self._entries.get(name)
        return entry.record if entry and not entry.record.deleted else None

    def names(self) -> list[str]:
        """The names of the copies held here, deletions aside."""
        return [name for name, entry in self._entries.items() if not entry.record.deleted]

    def steer(self, route: Route) -> Contact | None:
        """Turn a get aside to the nearest copy, as soon as this node can tell where the copies are."""
        tables = self._tables
        if not isinstance(route.body, Get) or not tables.leaves.covers(route.key):
            return None
        entry = self._entries.get(route.body.name)
        if self._is_root(route.key) or (entry and entry.roots and not entry.record.deleted):
            return tables.me
        untried = [holder for holder in self.holders(route.key) if holder.peer not in route.hops]
        return min(untried, key=tables.delay_s, default=None)

    def deliver(self, route: Route, now: float) -> None:
        """Serve an `Offer` or a `Get` that has ended here."""
        match route.body:
            case Offer(record):
                self._keep(record, now).offers.append(route)
            case Get(name) if name in self._entries:
                self._router.answer(route, self.copy_of(name))
            case Get(name):
                # A root that has just joined may still be owed the record, so ask before saying no.
                if name not in self._searches:
                    leaves = [leaf.peer for leaf in self._tables.leaves.members]
                    self._searches[name] = _Search(set(leaves))
                    for peer in leaves:
                        self._outbox.send(peer, Fetch(name))
                self._searches[name].gets.append(route)
                self._searched(name, self._tables.me.peer)

    def answered(self, answered: Answered) -> None:
        """Finish an `Offer` or a `Get` that began here."""
        route, result, hops = answered
        match route.body:
            case Get(name):
                self._outbox.upcalls.append(Found(route.ticket, name, result, hops))
            case Offer(record, orphan=False):
                self._outbox.upcalls.append(Stored(route.ticket, record.name, result, hops))
            case Offer(record) if entry := self._entries.get(record.name):
                entry.offered = False
                self.untended[record.name] = None
                needed = entry.roots or entry.holders or entry.offers or self._is_root(entry.key)
                if not needed and entry.record.rank == record.rank and self._tables.me.peer not in result:
                    del self._entries[record.name]

    def receive(self, peer: int, message: StoreMessage, now: float) -> None:
        """Handle one message from `peer`."""
        match message:
            case Copy(record):
                kept = self._keep(record, now)
                kept.roots.add(peer)
                if kept.record.rank == record.rank:
                    kept.record = record  # between two values of one version, the root's stands
                self._outbox.send(peer, Held(kept.record))
            case Held(record):
                entry = self._entries.get(record.name)
                if entry is None or peer not in entry.holders:
                    self._outbox.send(peer, Release(record.name))  # the `Copy` was meant for its former life
                    return
                if peer in entry.confirmed and record.rank == entry.record.rank:
                    entry.confirmed[peer] = True
                self._keep(record, now)
            case Release(name) if entry := self._entries.get(name):
                entry.roots.discard(peer)
                self.untended[name] = None
            case Disown():
                self._doubt(peer)
            case Fetch(name):
                entry = self._entries.get(name)
                self._outbox.send(peer, Fetched(name, entry.record if entry else None))
            case Fetched(name, found) if name in self._searches:
                if found:
                    self._keep(found, now)
                self._searched(name, peer)

    def peer_died(self, peer: int) -> None:
        """Count on `peer` no longer."""
        if self._doubt(peer):
            self._outbox.send(peer, Disown())  # in case the verdict is late and its next life is here
        for name in list(self._searches):
            self._searched(name, peer)

    def leaves_changed(self) -> None:
        """Any record may now belong elsewhere."""
        self.untended = dict.fromkeys(self._entries)

    def tend(self, now: float) -> None:
        """Bring each untended record a step nearer to its k holders. The leaf set must be settled."""
        names, self.untended = self.untended, {}
        for entry in filter(None, map(self._entries.get, names)):
            if self._is_root(entry.key):
                self._replicate(entry)
            else:
                self._resign(entry, now)

    def expire(self, now: float) -> None:
        """Forget old deletions. Each holder does so by itself, so this sends nothing."""
        while self._deletions and self._deletions[0][0] <= now:
            _, record = self._deletions.popleft()
            entry = self._entries.get(record.name)
            if entry and entry.record.rank == record.rank:
                if entry.offers:
                    self._deletions.append((now + DELETION_KEPT_S, record))
                else:
                    del self._entries[record.name]

    def snapshot(self) -> list[dict[str, Any]]:
        """The records held here, without their values, as JSON data."""
        return [
            {
                "name": name,
                "key": f"{entry.key:032x}",
                "version": list(entry.record.version),
                "deleted": entry.record.deleted,
                "root": self._is_root(entry.key),
            }
            for name, entry in sorted(self._entries.items())
        ]

    def _is_root(self, key: int) -> bool:
        return self._tables.closest(key) == self._tables.me

    def _keep(self, record: Record, now: float) -> _Entry:
        """Hold `record`, unless a version as new is here."""
        entry = self._entries.get(record.name)
        if entry is None or record.rank > entry.record.rank:
            entry = self._entries[record.name] = entry or _Entry(record, key_of(record.name))
            entry.record = record
            entry.confirmed.clear()
            if record.deleted:
                self._deletions.append((now + DELETION_KEPT_S, record))
        self.untended[record.name] = None
        return entry

    def _replicate(self, entry: _Entry) -> None:
        chosen = tuple(holder.peer for holder in self.holders(entry.key))
        others = chosen[1:]
        for peer in others:
            if peer not in entry.confirmed:
                entry.holders.add(peer)
                entry.confirmed[peer] = False
                self._outbox.send(peer, Copy(entry.record))
        self._release(entry, entry.holders.difference(others))
        if all(entry.confirmed.values()):
            for route in entry.offers:
                self._router.answer(route, chosen)
            entry.offers.clear()

    def _resign(self, entry: _Entry, now: float) -> None:
        """Leave the root's duties, if any, to the closer node that now has them."""
        self._release(entry, entry.holders)
        offers, entry.offers = entry.offers, []
        for route in offers:
            self._router.forward(route, now)
        if not entry.roots and not entry.offered:
            entry.offered = True
            self._router.route(entry.key, Offer(entry.record, orphan=True), now)

    def _release(self, entry: _Entry, peers: set[int]) -> None:
        for peer in sorted(peers):
            entry.holders.remove(peer)
            entry.confirmed.pop(peer, None)
            self._outbox.send(peer, Release(entry.record.name))

    def _doubt(self, peer: int) -> bool:
        """Assume that `peer` neither holds nor looks after anything. Return whether that is news."""
        shared = [entry for entry in self._entries.values() if peer in entry.roots or peer in entry.confirmed]
        for entry in shared:
            entry.roots.discard(peer)
            entry.confirmed.pop(peer, None)
            self.untended[entry.record.name] = None
        return bool(shared)

    def _searched(self, name: str, peer: int) -> None:
        search = self._searches[name]
        search.awaited.discard(peer)
        if not search.awaited:
            del self._searches[name]
            for route in search.gets:
                self._router.answer(route, self.copy_of(name))

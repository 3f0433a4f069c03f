"""What one Pastry node knows, and where that makes it send a key (Rowstron and Druschel 2001)."""

from bisect import bisect_left, insort
from collections.abc import Iterable
from math import inf
from typing import Any

from treereduce.protocol.pastry.ids import RING, Contact, by_closeness, digit, shared_digits
from treereduce.protocol.pastry.settings import Settings


class LeafSet:
    """The nodes next to `me` on the ring: `size // 2` on each side, or all of a smaller ring."""

    def __init__(self, me: Contact, size: int) -> None:
        self._me = me
        self._half = size // 2
        # Clockwise from me: the next node first and the previous one last, the farthest in the middle.
        self.members: list[Contact] = []
        self._offsets: list[int] = []

    def covers(self, key: int) -> bool:
        """Whether `key` lies between the two farthest leaves, so that its closest node is known."""
        offsets, half = self._offsets, self._half
        return len(offsets) < 2 * half or not offsets[half - 1] < (key - self._me.id) % RING < offsets[half]

    def add(self, contact: Contact) -> Contact | None:
        """Take `contact` in if it is close enough. Return who is left out: it, the farthest leaf or none."""
        if contact in self.members:
            return None
        if not self.covers(contact.id):
            return contact
        offset = (contact.id - self._me.id) % RING
        place = bisect_left(self._offsets, offset)
        self._offsets.insert(place, offset)
        self.members.insert(place, contact)
        if len(self.members) <= 2 * self._half:
            return None
        del self._offsets[self._half]
        return self.members.pop(self._half)

    def remove(self, peer: int) -> bool:
        """Drop `peer`. Return whether it was a leaf."""
        for place, contact in enumerate(self.members):
            if contact.peer == peer:
                del self._offsets[place], self.members[place]
                return True
        return False

    def ends(self, without: int) -> list[Contact]:
        """The farthest leaf on each side, leaving out the peer `without`."""
        sides = self.members[: self._half], self.members[: self._half - 1 : -1]
        return [end for side in sides for end in [leaf for leaf in side if leaf.peer != without][-1:]]

    def would_take(self, candidates: Iterable[Contact]) -> list[Contact]:
        """Which candidates would be new leaves if all of them were added."""
        trial = LeafSet(self._me, 2 * self._half)
        trial.members, trial._offsets = self.members.copy(), self._offsets.copy()
        for contact in candidates:
            trial.add(contact)
        return [contact for contact in trial.members if contact not in self.members]


class Tables:
    """A node's leaf set, routing table and neighbourhood set."""

    def __init__(self, me: Contact, settings: Settings) -> None:
        self.me = me
        self.settings = settings
        self.leaves = LeafSet(me, settings.leaf_set)
        # rows[r][d] shares its first r digits with me, and its next digit is d.
        self.rows: list[dict[int, Contact]] = []
        self.neighbours: list[tuple[float, Contact]] = []  # nearest first
        self.delays_s: dict[int, float] = {me.peer: 0.0}  # measured round trips, by peer

    def next_hop(self, key: int) -> Contact:
        """The paper's routing rule. It gives `me` when no known node is closer to `key`."""
        if self.leaves.covers(key):
            return self.closest(key)
        if entry := self.entry_for(key):
            return entry
        # The rare case: any node that is closer and shares as long a prefix.
        b = self.settings.b
        shared = shared_digits(self.me.id, key, b)
        as_good = [contact for contact in self.known() if shared_digits(contact.id, key, b) >= shared]
        return by_closeness(key, [self.me, *as_good])[0]

    def closest(self, key: int) -> Contact:
        """The numerically closest to `key` of this node and its leaves."""
        return by_closeness(key, [self.me, *self.leaves.members])[0]

    def entry_for(self, key: int) -> Contact | None:
        """The routing table's entry that shares a longer prefix with `key` than this node does."""
        row, column = self._slot(key)
        return self.rows[row].get(column) if row < len(self.rows) else None

    def known(self) -> list[Contact]:
        """Every node in any of the three tables, once."""
        neighbours = [contact for _, contact in self.neighbours]
        return list(dict.fromkeys([*self.leaves.members, *self.entries(0, len(self.rows)), *neighbours]))

    def entries(self, first_row: int, last_row: int) -> list[Contact]:
        """The routing table's entries from `first_row` to `last_row` inclusive."""
        return [contact for row in self.rows[first_row : last_row + 1] for contact in row.values()]

    def delay_s(self, contact: Contact) -> float:
        """The proximity metric: the round trip to `contact`, or infinity until it has been measured."""
        return self.delays_s.get(contact.peer, inf)

    def measure(self, contact: Contact, delay_s: float) -> None:
        """Keep a node wherever it is nearer than what is there. Its first measured delay stands."""
        if contact.peer not in self.delays_s:
            self.delays_s[contact.peer] = delay_s
            insort(self.neighbours, (delay_s, contact))
            del self.neighbours[self.settings.neighbourhood :]
        self._offer_slot(contact)

    def remove(self, peer: int) -> Contact | None:
        """Forget `peer`, and fill its places from the other tables. Return it if it leaves an empty slot."""
        known = self.known()
        gone = next((contact for contact in known if contact.peer == peer), None)
        self.delays_s.pop(peer, None)
        if gone is None:
            return None
        known.remove(gone)
        self.neighbours = [pair for pair in self.neighbours if pair[1] != gone]
        if self.leaves.remove(peer):
            for contact in known:
                self.leaves.add(contact)
        if self.entry_for(gone.id) != gone:
            return None
        row, column = self._slot(gone.id)
        del self.rows[row][column]
        for contact in known:
            self._offer_slot(contact)
        return None if self.entry_for(gone.id) else gone

    def snapshot(self) -> dict[str, Any]:
        """The tables as JSON data. Ids are 32 hexadecimal digits, as JavaScript's numbers are too short."""

        def show(contact: Contact) -> dict[str, Any]:
            delay_s = self.delays_s.get(contact.peer)
            return {
                "id": f"{contact.id:032x}",
                "peer": contact.peer,
                "host": contact.host,
                "delay_s": delay_s,
            }

        columns = range(1 << self.settings.b)
        return {
            **show(self.me),
            "b": self.settings.b,
            "leaf_set": [show(contact) for contact in self.leaves.members],
            "routing_table": [[show(row[d]) if d in row else None for d in columns] for row in self.rows],
            "neighbourhood": [show(contact) for _, contact in self.neighbours],
        }

    def _slot(self, key: int) -> tuple[int, int]:
        row = shared_digits(self.me.id, key, self.settings.b)
        return row, digit(key, row, self.settings.b)

    def _offer_slot(self, contact: Contact) -> None:
        row, column = self._slot(contact.id)
        while len(self.rows) <= row:
            self.rows.append({})
        present = self.rows[row].get(column)
        if present is None or self.delay_s(contact) < self.delay_s(present):
            self.rows[row][column] = contact

"""How a node fills its tables when it joins, and mends them when others leave.

Two rules depart from the paper, which handles concurrent joins with timestamps and expects few of them:

- A node enters a table only by speaking for itself. Hearsay leads to a `Hello` or a `Ping`, so a dead
  node is never passed from table to table.
- Every two leaves exchange leaf sets, and a node that is left out is told who is closer. Of two newcomers
  that greet the same node, the second therefore hears of the first, however many join at once.
"""

from collections.abc import Iterable

from treereduce.protocol.pastry.ids import Contact, shared_digits
from treereduce.protocol.pastry.messages import (
    Announce,
    Displaced,
    Hello,
    MembershipMessage,
    Outbox,
    Ping,
    Pong,
    Seek,
    Suggest,
    Welcome,
)
from treereduce.protocol.pastry.tables import Tables


class Membership:
    """Keeps `tables` true. It speaks only when a node joins or dies."""

    def __init__(self, tables: Tables, outbox: Outbox) -> None:
        self._tables = tables
        self._outbox = outbox
        self.placed = False  # whether this node has learnt where on the ring it belongs
        self._seeds: list[int] = []  # the peers that it was told of at the start
        self._awaited: dict[int, Contact | None] = {}  # greeted, and yet to reply
        self._absent: set[int] = set()  # dead or unplaced when last heard of: never waited for
        self._candidates: list[Contact] = []  # for the routing table, once the leaves are found

    @property
    def settled(self) -> bool:
        """Whether the leaf set can be trusted, as no question about it is open."""
        return self.placed and not self._awaited

    def start(self, seeds: Iterable[int]) -> None:
        """Note the peers through which the ring may be found."""
        self._seeds = [peer for peer in seeds if peer != self._tables.me.peer]

    def find_sponsor(self, now: float) -> int | None:
        """The peer to route this node's `Join` through. With none yet, look for one, or found the ring.

        A sponsor that is itself joining makes this node wait. Such waits point only to lower numbers, so
        they form no cycle, and the lowest founds the ring if none of its seeds is on one.
        """
        present = [peer for peer in self._seeds if peer not in self._absent]
        sponsors = [peer for peer in present if peer < self._tables.me.peer]
        sponsors += [leaf.peer for leaf in self._tables.leaves.members]
        if sponsors:
            return sponsors[0]
        self.placed = not present
        # A founder greets its seeds again, lest one has meanwhile been placed by a founder that died.
        self._greet(present or self._seeds, now)
        return None

    def state_for(self, newcomer: int, hop: int) -> list[Contact]:
        """What the node at `hop` of a join's route, from 0, gives towards the tables of the id `newcomer`."""
        tables = self._tables
        shared = shared_digits(tables.me.id, newcomer, tables.settings.b)
        neighbours = [contact for _, contact in tables.neighbours] if hop == 0 else []
        return [tables.me, *tables.entries(min(hop, shared), shared), *neighbours]

    def place(self, contacts: Iterable[Contact], now: float) -> None:
        """The `Join` has come back with these contacts: greet the leaves among them, then try the rest."""
        self.placed = True
        self._candidates = list(dict.fromkeys(contacts))
        self._awaited.clear()  # those were greeted by a node that they could not take in
        self._greet([leaf.peer for leaf in self._tables.leaves.members], now)
        self._hear_of(self._candidates, now)
        self._try_candidates(now)

    def check(self, now: float) -> None:
        """Ping every known node."""
        for contact in self._tables.known():
            self._outbox.send(contact.peer, Ping(now))

    def receive(self, peer: int, message: MembershipMessage, now: float) -> None:
        """Handle one message from `peer`."""
        tables = self._tables
        match message:
            case Ping():
                if self.placed:
                    self._outbox.send(peer, Pong(tables.me, message.sent_s))
            case Pong():
                self._measured(message.sender, now - message.echo_s)
                self._meet(message.sender, now)
            case Announce():
                tables.measure(message.sender, message.delay_s)
                self._meet(message.sender, now)
            case Hello(sender, leaves, sent_s):
                # Reply first: the leaf that the sender displaces is one that it needs to hear of.
                self._outbox.send(peer, Welcome(*self._introduction(), sent_s))
                if sender:
                    self._admit(sender)
                    self._hear_of(leaves, now)
            case Welcome(None):
                self._give_up_on(peer, now)
            case Welcome(Contact() as sender, leaves, echo_s):
                self._awaited.pop(peer, None)
                self._measured(sender, now - echo_s)
                self._admit(sender)
                self._hear_of(leaves, now)
                self._try_candidates(now)
            case Displaced(leaves):
                self._hear_of(leaves, now)
            case Seek(key, digits):
                b = tables.settings.b
                if found := tuple(c for c in tables.known() if shared_digits(c.id, key, b) >= digits):
                    self._outbox.send(peer, Suggest(found))
            case Suggest(contacts):
                self._ping([contact for contact in contacts if not tables.entry_for(contact.id)], now)

    def peer_died(self, peer: int, now: float) -> None:
        """Drop `peer`, and ask the nodes that may know a replacement."""
        tables = self._tables
        before = [leaf.peer for leaf in tables.leaves.members]
        ends = [leaf.peer for leaf in tables.leaves.ends(without=peer)]
        if peer in before or peer in tables.delays_s or peer in self._awaited:
            # The verdict may be late, and the peer's next life already here. If so, it answers.
            self._outbox.send(peer, Ping(now))
        if lost := tables.remove(peer):
            row = shared_digits(tables.me.id, lost.id, tables.settings.b)
            for entry in tables.entries(row, row + 1):
                self._outbox.send(entry.peer, Seek(lost.id, row + 1))
        if peer in before and self.placed:
            stand_ins = [leaf.peer for leaf in tables.leaves.members if leaf.peer not in before]
            self._absent.add(peer)
            self._greet(ends + stand_ins or self._seeds, now)
        self._give_up_on(peer, now)

    def _give_up_on(self, peer: int, now: float) -> None:
        self._absent.add(peer)
        if peer in self._awaited:
            del self._awaited[peer]
            if self.placed:
                # Nodes that were passed over in its favour may be leaves after all.
                leaves = [leaf.peer for leaf in self._tables.leaves.members]
                self._greet(leaves or [seed for seed in self._seeds if seed not in self._absent], now)
                self._try_candidates(now)

    def _introduction(self) -> tuple[Contact | None, tuple[Contact, ...]]:
        if not self.placed:
            return None, ()
        return self._tables.me, (*self._tables.leaves.members, *filter(None, self._awaited.values()))

    def _greet(self, peers: Iterable[int], now: float) -> None:
        for peer in peers:
            if peer not in self._awaited:
                self._outbox.send(peer, Hello(*self._introduction(), now))
                if peer not in self._absent:
                    self._awaited[peer] = None

    def _admit(self, sender: Contact) -> None:
        self._absent.discard(sender.peer)
        if left_out := self._tables.leaves.add(sender):
            self._outbox.send(left_out.peer, Displaced(tuple(self._tables.leaves.members)))

    def _hear_of(self, contacts: Iterable[Contact], now: float) -> None:
        """Greet those that would be leaves."""
        leaves = self._tables.leaves
        heard = {*leaves.members, *self._awaited.values(), self._tables.me}
        news = [contact for contact in contacts if contact not in heard and leaves.covers(contact.id)]
        if not news or not self.placed:
            return
        # An absent node may be back, but must not keep a present one from being greeted.
        self._greet([contact.peer for contact in news if contact.peer in self._absent], now)
        present = [contact for contact in news if contact.peer not in self._absent]
        for contact in leaves.would_take([*filter(None, self._awaited.values()), *present]):
            self._greet([contact.peer], now)
            self._awaited[contact.peer] = contact

    def _meet(self, sender: Contact, now: float) -> None:
        self._absent.discard(sender.peer)
        leaves = self._tables.leaves
        if leaves.covers(sender.id) and sender not in leaves.members:
            self._greet([sender.peer], now)
            self._admit(sender)

    def _measured(self, sender: Contact, delay_s: float) -> None:
        if self.placed:
            if sender.peer not in self._tables.delays_s:
                self._outbox.send(sender.peer, Announce(self._tables.me, delay_s))
            self._tables.measure(sender, delay_s)

    def _try_candidates(self, now: float) -> None:
        if self.settled:
            self._ping([new for new in self._candidates if new.peer not in self._tables.delays_s], now)
            self._candidates = []

    def _ping(self, contacts: Iterable[Contact], now: float) -> None:
        ping = Ping(now)
        for contact in contacts:
            if contact.peer not in self._absent:
                self._outbox.send(contact.peer, ping)

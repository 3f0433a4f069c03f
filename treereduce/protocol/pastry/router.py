"""Carries a message hop by hop to the node closest to its key, and the answer back the same way.

Each node on the way keeps the message until the answer passes, and routes it again if its next hop
dies. So a message is delivered at least once, whoever dies, as long as its origin lives.
"""

from collections import deque
from collections.abc import Callable
from typing import Any, NamedTuple

from treereduce.protocol.pastry.ids import Contact
from treereduce.protocol.pastry.membership import Membership
from treereduce.protocol.pastry.messages import Answer, Hops, Join, Outbox, Route, RouterMessage
from treereduce.protocol.pastry.tables import Tables


class Answered(NamedTuple):
    """A route that began at this node is over."""

    route: Route
    result: Any
    hops: Hops


class Router:
    """Routes by `tables`. Routes that end here, each owed an `answer`, and answers queue up in `arrivals`.

    `steer` is the paper's `forward` upcall: it may name another next hop, or this node to end the route.
    """

    def __init__(self, tables: Tables, membership: Membership, outbox: Outbox) -> None:
        self._tables = tables
        self._membership = membership
        self._outbox = outbox
        self.steer: Callable[[Route], Contact | None] = lambda route: None
        self.arrivals: deque[Route | Answered] = deque()
        self._forwarded: dict[int, tuple[int, Route]] = {}  # by ticket: the next hop, and what it was given
        self._held: list[Route] = []  # until the leaf set can be trusted
        self._join: Route | None = None  # this node's own, while it lacks a sponsor
        self._last_ticket = 0

    def join(self, now: float) -> None:
        """Route a `Join` to this node's own id, as soon as it has a sponsor."""
        me = self._tables.me
        self._join = Route(self._ticket(now), me.id, Join(()), (me.peer,))

    def route(self, key: int, body: Any, now: float) -> int:
        """Start `body` on its way. Return the ticket that its `Answered` will bear."""
        route = Route(self._ticket(now), key, body, (self._tables.me.peer,))
        self.forward(route, now)
        return route.ticket

    def forward(self, route: Route, now: float) -> None:
        """Take a route that has reached this node one step further."""
        tables = self._tables
        if not self._membership.placed:
            self._held.append(route)
            return
        # Tables that are being mended can send a route in a circle. By leaves alone, it always gets closer.
        circled = len(set(route.hops)) < len(route.hops)
        hop = self.steer(route) or (tables.closest if circled else tables.next_hop)(route.key)
        if hop != tables.me:
            self._send(hop.peer, route, now)
        elif not self._membership.settled:
            self._held.append(route)
        elif isinstance(route.body, Join):
            self.answer(route, (*route.body.contacts, *tables.leaves.members))
        else:
            self.arrivals.append(route)

    def answer(self, route: Route, result: Any, hops: Hops | None = None) -> None:
        """Send `result` back towards the origin of a route that reached this node."""
        hops = hops or route.hops
        if len(route.hops) > 1:
            self._outbox.send(route.hops[-2], Answer(route.ticket, result, hops))
        else:
            self.arrivals.append(Answered(route, result, hops))

    def receive(self, message: RouterMessage, now: float) -> None:
        """Handle one hop of a route, or of its answer."""
        match message:
            case Route(body=Join(contacts)):
                state = self._membership.state_for(message.key, hop=len(message.hops) - 2)
                self.forward(message._replace(body=Join((*contacts, *state))), now)
            case Route():
                self.forward(message, now)
            case Answer(ticket, result, hops) if ticket in self._forwarded:
                _, route = self._forwarded.pop(ticket)
                if _is_own_join(route):
                    self._membership.place(result, now)
                else:
                    self.answer(route, result, hops)

    def peer_died(self, peer: int, now: float) -> None:
        """Route again whatever `peer` was given and has not answered."""
        for ticket, (hop, route) in list(self._forwarded.items()):
            if hop == peer:
                del self._forwarded[ticket]
                if _is_own_join(route):
                    self._join = route
                else:
                    self.forward(route, now)

    def resume(self, now: float) -> None:
        """Move on whatever was waiting for the tables."""
        if self._join:
            sponsor = self._membership.find_sponsor(now)
            if sponsor is not None:
                self._send(sponsor, self._join, now)
            if sponsor is not None or self._membership.placed:
                self._join = None
        if self._held and self._membership.settled:
            held, self._held = self._held, []
            for route in held:
                self.forward(route, now)

    def _send(self, peer: int, route: Route, now: float) -> None:
        ticket = self._ticket(now)
        self._forwarded[ticket] = peer, route
        self._outbox.send(peer, Route(ticket, route.key, route.body, (*route.hops, peer)))

    def _ticket(self, now: float) -> int:
        # Tickets follow the clock, so that an answer meant for this peer's former life matches nothing.
        self._last_ticket = max(self._last_ticket + 1, int(now * 1e9))
        return self._last_ticket


def _is_own_join(route: Route) -> bool:
    return isinstance(route.body, Join) and len(route.hops) == 1

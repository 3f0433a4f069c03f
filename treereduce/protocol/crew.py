"""The engines of one run, as its scheduler sees them."""

from collections import Counter, OrderedDict
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import chain

from treereduce.protocol.orders import Peer

Queue = OrderedDict[int, None]  # an ordered set with quick removal at either end or in the middle


@dataclass(eq=False)
class Seat:
    id: Peer
    host: str
    local: bool  # on the desk's host, so it can read the input's files in place
    suspected: bool = False
    ranks: list[int] = field(default_factory=list)
    maps: Queue = field(default_factory=Queue)
    merges: Queue = field(default_factory=Queue)  # served before maps: they free memory and feed others
    running: int | None = None


class Crew:
    """A ring of seats. Nothing here costs more with more engines, except a departure."""

    def __init__(self) -> None:
        self.seats: dict[Peer, Seat] = {}
        self._ring: list[Seat] = []
        self._place: dict[Peer, int] = {}
        self._hosts: Counter[str] = Counter()
        self._turn = 0

    def __len__(self) -> int:
        return len(self._ring)

    @property
    def hosts(self) -> int:
        return len(self._hosts)

    def add(self, seat: Seat) -> None:
        self.seats[seat.id] = seat
        self._place[seat.id] = len(self._ring)
        self._ring.append(seat)
        self._hosts[seat.host] += 1

    def remove(self, engine: Peer) -> Seat:
        seat, place, last = self.seats.pop(engine), self._place.pop(engine), self._ring.pop()
        if last is not seat:
            self._ring[place], self._place[last.id] = last, place
        self._hosts[seat.host] -= 1
        if not self._hosts[seat.host]:
            del self._hosts[seat.host]
        return seat

    def next(self) -> Seat:
        """Each seat in turn, so that lost work spreads over all survivors."""
        self._turn += 1
        return self._ring[(self._turn - 1) % len(self._ring)]

    def turn_to(self, seat: Seat) -> None:
        self._turn = self._place[seat.id]

    def partners(self, seat: Seat, nearest: int = 1) -> Iterator[Seat]:
        """The other seats in turn, from `nearest` places on, but one of each other host before the rest."""
        hosts, passed = {seat.host}, []
        for distance in chain(range(nearest, len(self._ring)), range(1, nearest)):
            other = self._ring[(self._place[seat.id] + distance) % len(self._ring)]
            if other.host in hosts and len(hosts) < len(self._hosts):
                passed.append(other)
            else:
                hosts.add(other.host)
                yield other
        yield from passed

    def twins(self, seat: Seat, team: int) -> list[Seat]:
        """The rest of a team, evenly spaced round the ring: seats without a rank, if there are enough."""
        team = min(team, len(self._ring))
        places = (self._place[seat.id] + member * len(self._ring) // team for member in range(1, team))
        return [self._ring[place % len(self._ring)] for place in places]

    def apart(self, one: Seat, other: Seat) -> bool:
        """Whether the two are as far from sharing a fate as this crew allows."""
        return one is not other and (one.host != other.host or len(self._hosts) == 1)

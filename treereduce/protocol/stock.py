"""Where each value is, and the transfers that bring it to where it is wished for."""

from collections import Counter, OrderedDict, defaultdict
from collections.abc import Callable

from treereduce.protocol.crew import Queue
from treereduce.protocol.orders import Peer, Why

WINDOW_BYTES = 32 << 20  # a node with this much under way starts no further transfer


class Stock:
    """The one mechanism behind the broadcast, replicas, pairings, copies and the result's delivery.

    The desk has every chunk but is the source of last resort, and a holder sends a value to one target
    at a time. So a chunk leaves the desk once, and the number of its holders doubles with each hop.
    """

    def __init__(self, chunk_sizes: tuple[int, ...], ship: Callable[[int, Peer, Peer, Why], None]) -> None:
        self.chunks = len(chunk_sizes)
        self.size = dict(enumerate(chunk_sizes))
        self.desk: Peer | None = None
        self.holders: defaultdict[int, dict[Peer, None]] = defaultdict(dict)
        self.held: defaultdict[Peer, dict[int, None]] = defaultdict(dict)
        self.wishes: defaultdict[int, OrderedDict[Peer, Why]] = defaultdict(OrderedDict)
        self.moving: defaultdict[int, dict[Peer, tuple[Peer, Why, int]]] = defaultdict(dict)  # by target
        self.shunned: set[Peer] = set()  # suspected, so asked only if nobody else has the value
        self._ship = ship
        self._involved: defaultdict[Peer, dict[int, None]] = defaultdict(dict)
        self._sending: Counter[Peer] = Counter()
        # What an engine waits for goes first, and in turn: a queue-jumper would starve the earlier ones.
        self._backlog: defaultdict[Peer, tuple[Queue, Queue]] = defaultdict(lambda: (Queue(), Queue()))

    def expected(self, value: int, peer: Peer) -> bool:
        return peer in self.holders[value] or peer in self.wishes[value] or peer in self.moving[value]

    def copies(self, value: int) -> int:
        """How many there will be once all transfers have ended."""
        return len(self.holders[value]) + len(self.wishes[value]) + len(self.moving[value])

    def at_rest(self, value: int) -> bool:
        return not (self.wishes[value] or self.moving[value])

    def wish(self, value: int, target: Peer, why: Why, *, urgent: bool = False) -> None:
        if target in self.holders[value] or target in self.moving[value]:
            return
        self.wishes[value][target] = why
        self._involved[target][value] = None
        if urgent:
            self.wishes[value].move_to_end(target, last=False)
        self._supply(value, urgent)

    def unwish(self, value: int, target: Peer) -> None:
        self.wishes[value].pop(target, None)

    def gain(self, value: int, peer: Peer, nbytes: int) -> None:
        self.size[value] = nbytes
        self.holders[value][peer] = self.held[peer][value] = None
        self.unwish(value, peer)
        self._end_transfer(value, peer)
        self._supply(value)

    def lose(self, value: int, peer: Peer) -> None:
        """`peer` no longer has the value. What it was sending has to come from elsewhere."""
        self.holders[value].pop(peer, None)
        self.held[peer].pop(value, None)
        for target, (source, why, _) in list(self.moving[value].items()):
            if source == peer:
                self.wishes[value][target] = why
                self._end_transfer(value, target)
        if value >= self.chunks and not self.holders[value]:
            self.wishes[value].clear()
        self._supply(value)

    def depart(self, peer: Peer) -> list[int]:
        """Forget a node's transfers. Returns the values that it had or awaited; `lose` each of them."""
        if peer == self.desk:
            self.desk = None
        self.shunned.discard(peer)
        values = list(self.held[peer] | self._involved.pop(peer, {}))
        self._backlog.pop(peer, None)
        for value in values:
            self.holders[value].pop(peer, None)
            self.unwish(value, peer)
        for value in values:
            self._end_transfer(value, peer)
        return values

    def seat_desk(self, desk: Peer) -> None:
        self.desk = desk
        for chunk in range(self.chunks):
            self._supply(chunk)

    def _end_transfer(self, value: int, target: Peer) -> None:
        if transfer := self.moving[value].pop(target, None):
            source, _, nbytes = transfer
            self._sending[source] -= nbytes
            for backlog in self._backlog[source]:
                while backlog and self._sending[source] < WINDOW_BYTES:
                    self._supply(backlog.popitem(last=False)[0])

    def _supply(self, value: int, urgent: bool = False) -> None:
        wishes, moving = self.wishes[value], self.moving[value]
        if not wishes:
            return
        busy = {source for source, _, _ in moving.values()}
        for source in self._sources(value):
            if source in busy or not wishes:
                continue
            self._involved[source][value] = None
            if self._sending[source] >= WINDOW_BYTES:
                self._backlog[source][0 if urgent else 1][value] = None
                continue
            target, why = wishes.popitem(last=False)
            moving[target] = source, why, self.size[value]
            self._sending[source] += self.size[value]
            self._ship(value, source, target, why)

    def _sources(self, value: int) -> list[Peer]:
        holders = list(reversed(self.holders[value]))  # the latest to get it was alive most recently
        if holders:
            return [peer for peer in holders if peer not in self.shunned] or holders
        return [self.desk] if value < self.chunks and self.desk is not None else []

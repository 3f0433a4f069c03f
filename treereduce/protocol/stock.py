"""Where each value is, and the transfers that bring it to where it is wished for."""

from collections import Counter, OrderedDict, defaultdict
from collections.abc import Callable, Sequence
from itertools import count
from typing import NamedTuple

from treereduce.protocol.crew import Queue
from treereduce.protocol.orders import Peer, Why
from treereduce.protocol.spec import ChunkSpec

WINDOW_BYTES = 32 << 20  # a node with this much under way starts no further transfer


class Transfer(NamedTuple):
    source: Peer
    why: Why
    nbytes: int  # of the source's window
    serial: int


class Stock:
    """The one mechanism behind the broadcast, replicas, pairings, copies and the result's delivery.

    The desk has every chunk but is the source of last resort, and a holder sends a value to one target
    at a time. So a chunk leaves the desk once, and the number of its holders doubles with each hop. A
    streamed chunk crosses to each host once.
    """

    def __init__(
        self,
        chunks: Sequence[ChunkSpec],
        ship: Callable[[int, Peer, Peer, Why, int], None],
        end_loan: Callable[[int], None],
    ) -> None:
        """`end_loan` is called when the desk need no longer keep a streamed chunk loaded."""
        self.chunks = len(chunks)
        self.size = {number: chunk.nbytes for number, chunk in enumerate(chunks)}
        self.desk: Peer | None = None
        self.hosts: dict[Peer, str | None] = {}  # of each engine; None for the desk's host
        self.holders: defaultdict[int, dict[Peer, None]] = defaultdict(dict)
        self.held: defaultdict[Peer, dict[int, None]] = defaultdict(dict)
        self.wishes: defaultdict[int, OrderedDict[Peer, Why]] = defaultdict(OrderedDict)
        self.moving: defaultdict[int, dict[Peer, Transfer]] = defaultdict(dict)  # by target
        self.shunned: set[Peer] = set()  # suspected, so asked only if nobody else has the value
        self._ship, self._end_loan = ship, end_loan
        self._streamed = {number for number, chunk in enumerate(chunks) if chunk.streamed}
        self._serials = count(1)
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
        for target, (source, why, _, _) in list(self.moving[value].items()):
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
            source = transfer.source
            self._sending[source] -= transfer.nbytes
            if source == self.desk and value in self._streamed:
                self._end_loan(value)
            for backlog in self._backlog[source]:
                while backlog and self._sending[source] < WINDOW_BYTES:
                    self._supply(backlog.popitem(last=False)[0])

    def _supply(self, value: int, urgent: bool = False) -> None:
        wishes, moving = self.wishes[value], self.moving[value]
        if not wishes:
            return
        sources = self._sources(value)
        by_host = value in self._streamed and bool(self.holders[value])
        if by_host:
            self._share(value, sources)
        busy = {transfer.source for transfer in moving.values()}
        served = {self.hosts[peer] for peer in [*sources, *moving]} if by_host else set()
        for source in sources:
            if source in busy or not wishes:
                continue
            target = next((peer for peer in wishes if not by_host or self.hosts[peer] not in served), None)
            if target is None:
                return
            if by_host and self.hosts[source] is None and len(served) > 1:
                continue  # the desk's host has sent its one copy
            self._involved[source][value] = None
            if self._sending[source] >= WINDOW_BYTES:
                self._backlog[source][0 if urgent else 1][value] = None
                continue
            self._start_transfer(value, source, target, self.size[value])
            if by_host:
                served.add(self.hosts[target])

    def _share(self, chunk: int, sources: list[Peer]) -> None:
        """Engines of one host share a disk, so a streamed chunk passes between them at no cost."""
        at_hand = {self.hosts[source]: source for source in sources}
        for target in [peer for peer in self.wishes[chunk] if self.hosts[peer] in at_hand]:
            self._start_transfer(chunk, at_hand[self.hosts[target]], target, 0)

    def _start_transfer(self, value: int, source: Peer, target: Peer, nbytes: int) -> None:
        transfer = Transfer(source, self.wishes[value].pop(target), nbytes, next(self._serials))
        self.moving[value][target] = transfer
        self._sending[source] += nbytes
        self._ship(value, source, target, transfer.why, transfer.serial)

    def _sources(self, value: int) -> list[Peer]:
        holders = list(reversed(self.holders[value]))  # the latest to get it was alive most recently
        if holders:
            return [peer for peer in holders if peer not in self.shunned] or holders
        return [self.desk] if value < self.chunks and self.desk is not None else []

"""Shared bandwidth. Each link divides its rate equally among the transfers that it has yet to carry,
and a transfer is through when the last of its links has carried it.

No link ever exceeds its rate, and a transfer costs O(log n) however many share a link. Unlike TCP, a
transfer that is slow on one link still takes its full share of another, and is the sooner done there.
"""

import heapq
from collections import deque
from collections.abc import Callable
from functools import partial
from itertools import count

from treereduce.protocol.orders import Peer
from treereduce.sim.networks import Lan, Link
from treereduce.sim.world import Process, World

Then = Callable[[], None]


class SharedLink:
    """`_served` is what a transfer would have had by now if it had been on the link from the start."""

    def __init__(self, world: World, bytes_per_s: float) -> None:
        self._world, self._bytes_per_s = world, bytes_per_s
        self._transfers: list[tuple[float, int, Then]] = []  # by the `_served` at which each is through
        self._served = self._served_at = 0.0
        self._serials = count()
        self._awaited = -1

    def carry(self, nbytes: float, then: Then) -> None:
        self._catch_up()
        heapq.heappush(self._transfers, (self._served + nbytes, next(self._serials), then))
        self._await_next()

    def _catch_up(self) -> None:
        if self._transfers:
            self._served += (self._world.now - self._served_at) * self._bytes_per_s / len(self._transfers)
        self._served_at = self._world.now

    def _await_next(self) -> None:
        self._awaited = next(self._serials)
        if self._transfers:
            left_s = (self._transfers[0][0] - self._served) * len(self._transfers) / self._bytes_per_s
            self._world.at(self._world.now + max(0.0, left_s), partial(self._through, self._awaited))

    def _through(self, awaited: int) -> None:
        if awaited == self._awaited:
            self._catch_up()
            _, _, then = heapq.heappop(self._transfers)
            self._await_next()
            then()


class Traffic:
    """Packets from one process to another keep their order, as on a TCP connection."""

    def __init__(self, world: World, network: Lan) -> None:
        self._world, self._network = world, network
        self._links: dict[Link, SharedLink] = {}
        self._queues: dict[tuple[Process, Process], deque[tuple[int, Then]]] = {}

    def send(self, source: Process, target: Process, nbytes: int, deliver: Then) -> None:
        """Only chunks and partials have a size. Other packets just wait behind them."""
        if queue := self._queues.get((source, target)):
            queue.append((nbytes, deliver))
        elif nbytes:
            self._queues[source, target] = deque([(nbytes, deliver)])
            self._begin(source, target, nbytes)
        else:
            self._propagate(source.me.id, target.me.id, deliver)

    def _propagate(self, source: Peer, target: Peer, deliver: Then) -> None:
        self._world.at(self._world.now + self._network.delay_s(source, target), deliver)

    def _begin(self, source: Process, target: Process, nbytes: int) -> None:
        links = self._network.links(source.me.id, target.me.id)
        unfinished = len(links)

        def carried() -> None:
            nonlocal unfinished
            unfinished -= 1
            if not unfinished:
                self._end(source, target)

        for link in links:
            if link not in self._links:
                self._links[link] = SharedLink(self._world, link[2])
            self._links[link].carry(nbytes + self._network.overhead * link[2], carried)

    def _end(self, source: Process, target: Process) -> None:
        queue = self._queues.pop((source, target))
        if source.dead or target.dead:
            return
        self._propagate(source.me.id, target.me.id, queue.popleft()[1])
        while queue and not queue[0][0]:
            self._propagate(source.me.id, target.me.id, queue.popleft()[1])
        if queue:
            self._queues[source, target] = queue
            self._begin(source, target, queue[0][0])

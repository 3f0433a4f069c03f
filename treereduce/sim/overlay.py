"""A Pastry overlay of thousands of nodes in one process, running the code that the engines run."""

import heapq
import itertools
import math
import random
from collections.abc import Iterable
from typing import Any, Final, TypeVar

from treereduce.errors import UsageError, real_number, whole_number
from treereduce.protocol.pastry import Arrived, Found, Message, PastryNode, Settings, Stored, Upcall, key_of
from treereduce.protocol.pastry.ids import RING, by_closeness, checked_key

MAX_NODES: Final = 20_000
_SIDE_S: Final = 0.1  # the delay along one side of the square in which the nodes lie
_TIMEOUT_S: Final = 1.0  # a send that is unanswered for this long shows that its target has failed

_Outcome = TypeVar("_Outcome", Arrived, Found, Stored)


class Overlay:
    """Simulated Pastry: `nodes` nodes at random points of a plane, where delay is distance.

    The nodes join one by one, by the real protocol, each through the node nearest to it. Every method
    runs the network until it is quiet. Nodes are named by their ids, and a key is an id or a name to hash.
    `b`, `leaf_set` and `neighbourhood` are Pastry's parameters; `copies` nodes hold each record.
    """

    def __init__(
        self,
        nodes: int,
        seed: int = 0,
        *,
        b: int = Settings.b,
        leaf_set: int = Settings.leaf_set,
        neighbourhood: int = Settings.neighbourhood,
        copies: int = Settings.copies,
    ) -> None:
        nodes = whole_number("nodes", nodes, most=MAX_NODES)
        self.settings = Settings(b, leaf_set, neighbourhood, copies, seed)
        self.messages = 0  # sent so far
        self._random = random.Random(self.settings.seed)
        self._nodes: list[PastryNode] = []  # by peer number, the failed too
        self._points: list[tuple[float, float]] = []
        self._live: dict[int, int] = {}  # peer numbers by id
        self._failed: set[int] = set()
        self._now = 0.0
        self._versions = itertools.count(1)
        self.add(nodes)

    def __repr__(self) -> str:
        return f"<simulated Pastry overlay: {len(self._live):,} live nodes, {len(self._failed):,} failed>"

    @property
    def node_ids(self) -> list[int]:
        """The ids of the live nodes, in ascending order."""
        return sorted(self._live)

    def closest(self, key: int | str) -> int:
        """The live id numerically closest to `key`, found by looking at all: where a route should end."""
        return by_closeness(_as_key(key), (self._nodes[peer].tables.me for peer in self._live.values()))[0].id

    def route(self, key: int | str, start: int | None = None) -> list[int]:
        """Route a message to `key` from `start` (by default a random node). Return the ids visited."""
        peer = self._origin(start)
        self._nodes[peer].route(_as_key(key), None, self._now)
        return self._ids(self._outcome(peer, Arrived).hops)

    def stretch(self, lookups: int = 1000) -> float:
        """How much longer random routes are than the straight lines between their ends: 1.3 is 30%."""
        lookups = whole_number("lookups", lookups, most=1_000_000)
        ids, travelled, direct = self.node_ids, 0.0, 0.0
        for _ in range(lookups):
            route = self.route(self._random.randrange(RING), self._random.choice(ids))
            travelled += sum(itertools.starmap(self.delay_s, itertools.pairwise(route)))
            direct += self.delay_s(route[0], route[-1])
        return travelled / direct if direct else 1.0

    def delay_s(self, one: int, other: int) -> float:
        """The time that a message takes from one live node straight to another."""
        return math.dist(self._points[self._peer(one)], self._points[self._peer(other)])

    def tables(self, node: int) -> dict[str, Any]:
        """A node's leaf set, routing table, neighbourhood set and records, as JSON data."""
        return self._nodes[self._peer(node)].snapshot()

    def add(self, nodes: int = 1) -> list[int]:
        """Let new nodes join, one after another. Return their ids."""
        import numpy as np

        nodes = whole_number("nodes", nodes, least=0, most=MAX_NODES - len(self._nodes))
        first = len(self._nodes)
        self._points += [
            (self._random.uniform(0, _SIDE_S), self._random.uniform(0, _SIDE_S)) for _ in range(nodes)
        ]
        x, y = np.array(self._points).T.copy()
        x[list(self._failed)] = np.inf
        for peer in range(first, first + nodes):
            node = PastryNode(peer, f"pc{peer}", self.settings)
            self._nodes.append(node)
            self._live[node.id] = peer
            # As in the paper, a newcomer is assumed to know a node near it.
            squares = (x[:peer] - x[peer]) ** 2 + (y[:peer] - y[peer]) ** 2
            node.join([int(squares.argmin())] if peer else [], self._now)
            self._run(peer)
        return self._ids(range(first, first + nodes))

    def fail(self, nodes: Iterable[int] | None = None, *, share: float | None = None) -> list[int]:
        """Silence the given nodes, or a random `share` of all. Return their ids.

        Nobody is told. A node finds out when a send goes unanswered, on a route or during `repair`.
        """
        if share is None and isinstance(nodes, Iterable):
            ids = list(dict.fromkeys(nodes))
        elif nodes is None and share is not None:
            ids = self._random.sample(
                self.node_ids, round(real_number("share", share, most=1) * len(self._live))
            )
        else:
            raise UsageError("Give fail() either a list of node ids, or share= between 0 and 1.")
        peers = [self._peer(node) for node in ids]
        if len(peers) == len(self._live):
            raise UsageError("That would fail every node. Leave at least one.")
        self._failed.update(peers)
        for node in ids:
            del self._live[node]
        return ids

    def repair(self) -> None:
        """Have every node ping all that it knows, and so replace failed entries and lost copies."""
        for peer in self._live.values():
            self._nodes[peer].check(self._now)
            self._run(peer)

    def put(self, name: str, value: Any, start: int | None = None) -> list[int]:
        """Store `value` in place of any earlier one. Return the ids of its holders, the root first."""
        peer = self._origin(start)
        self._nodes[peer].put(name, value, next(self._versions), self._now)
        return self._ids(self._outcome(peer, Stored).holders)

    def get(self, name: str, start: int | None = None, default: Any = None) -> Any:
        """The value of the copy nearest to `start`, or `default` if there is none."""
        record = self._find(name, start).record
        return record.value if record else default

    def locate(self, name: str, start: int | None = None) -> list[int]:
        """The ids that a `get` visits. The last is the node that answers."""
        return self._ids(self._find(name, start).hops)

    def delete(self, name: str, start: int | None = None) -> None:
        """Delete a record, if there is one."""
        peer = self._origin(start)
        self._nodes[peer].delete(name, next(self._versions), self._now)
        self._run(peer)

    def holders(self, name: str) -> list[int]:
        """The ids of the live nodes that hold a record now, found by looking at all."""
        return [node for node, peer in sorted(self._live.items()) if self._nodes[peer].copy_of(name)]

    def _find(self, name: str, start: int | None) -> Found:
        peer = self._origin(start)
        self._nodes[peer].get(name, self._now)
        return self._outcome(peer, Found)

    def _origin(self, start: int | None) -> int:
        return self._random.choice(list(self._live.values())) if start is None else self._peer(start)

    def _peer(self, node: int) -> int:
        if not isinstance(node, int) or node not in self._live:
            raise UsageError(f"{node!r} is not the id of a live node. Choose one from node_ids.")
        return self._live[node]

    def _ids(self, peers: Iterable[int]) -> list[int]:
        return [self._nodes[peer].id for peer in peers]

    def _outcome(self, peer: int, kind: type[_Outcome]) -> _Outcome:
        return next(upcall for upcall in self._run(peer) if isinstance(upcall, kind))

    def _run(self, peer: int) -> list[Upcall]:
        """Carry what `peer` has sent, and all that follows from it. Return the upcalls of all nodes."""
        nodes, points, failed, now = self._nodes, self._points, self._failed, self._now
        flying: list[tuple[float, int, int, int, Message | None]] = []  # None: a time-out
        upcalls: list[Upcall] = []
        while True:
            sends, new_upcalls = nodes[peer].outbox.drain()
            upcalls += new_upcalls
            for target, sent in sends:
                self.messages += 1
                if target in failed:
                    heapq.heappush(flying, (now + _TIMEOUT_S, self.messages, peer, target, None))
                else:
                    arrival = now + math.dist(points[peer], points[target])
                    heapq.heappush(flying, (arrival, self.messages, target, peer, sent))
            if not flying:
                self._now = now
                return upcalls
            now, _, peer, other, message = heapq.heappop(flying)
            if message is None:
                nodes[peer].peer_died(other, now)
            else:
                nodes[peer].receive(other, message, now)


def _as_key(key: int | str) -> int:
    return key_of(key) if isinstance(key, str) else checked_key(key)

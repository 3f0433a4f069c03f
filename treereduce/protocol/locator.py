"""How any role uses the ring: to carry a message, or to record and look up where something is.

Only engines are on the ring, so other nodes hand their errands to one of them. Nothing depends on an
answer: an errand that takes longer than `RING_PATIENCE_S` is given up, and its caller goes the direct way.
"""

from collections.abc import Callable
from random import Random
from typing import Any, Literal, NamedTuple

from treereduce.protocol.channel import Packet
from treereduce.protocol.orders import Aside, Peer
from treereduce.protocol.pastry import Record, Settings, key_of, node_id
from treereduce.protocol.post import Post
from treereduce.protocol.spec import RunSpec

RING_PATIENCE_S = 0.25
LARGEST_CARRIED_JOB = 256 << 10  # bytes; a job with more side data would hold up every node on its way
DELETED = (1 << 62,)  # a version that no put has


class Errand(NamedTuple):
    """A datagram to an engine, which starts it on the ring."""

    serial: int
    action: Literal["carry", "put", "get", "delete"]
    key: int
    name: str
    value: Any = None
    version: tuple[int, ...] = ()


class ErrandDone(NamedTuple):
    serial: int
    hops: tuple[Peer, ...]
    holders: tuple[Peer, ...] = ()  # after a put
    record: Record | None = None  # after a get


class Parcel(NamedTuple):
    """A packet of an ordinary channel, which travels by the ring in place of the direct link."""

    target: Peer
    packet: Packet


class Locator:
    """Each method takes the run, if any, in whose trace the route should appear."""

    def __init__(self, post: Post, random: Random, settings: Settings | None) -> None:
        self.settings = settings  # None if the cluster has no ring, or this node is between lives
        self._post, self._random = post, random
        self._pending: dict[int, Callable[[ErrandDone | None], None]] = {}

    def carry(self, peer: Peer, message: Any, what: str, run: RunSpec) -> None:
        """Like `post.send`, but routed to the peer's id; the closest engine hands it to any other node.

        The message keeps its place in the channel, so it overtakes nothing and arrives once. If the ring
        loses it, the channel finds it missing and sends it again, by the direct link.
        """
        post = self._post
        large = isinstance(run.job, bytes) and len(run.job) > LARGEST_CARRIED_JOB
        if large or not self.settings or (gateway := self._gateway(but=peer)) is None:
            post.send(peer, message)
        elif packet := post.entrust(peer, message, RING_PATIENCE_S):
            key, parcel = node_id(peer, self.settings), Parcel(peer, packet)
            self._start(gateway, Errand(next(post.serials), "carry", key, what, parcel), run)

    def put(self, name: str, value: Any, version: tuple[int, ...], run: RunSpec | None = None) -> None:
        errand = Errand(next(self._post.serials), "put", key_of(name), name, value, version)
        self._start(self._gateway(), errand, run)

    def delete(self, name: str) -> None:
        errand = Errand(next(self._post.serials), "delete", key_of(name), name, None, DELETED)
        self._start(self._gateway(), errand, None)

    def get(self, name: str, then: Callable[[Record | None], None], run: RunSpec | None = None) -> None:
        """`then` gets None if there is no such record, or no answer in time."""
        self._start(self._gateway(), Errand(next(self._post.serials), "get", key_of(name), name), run, then)

    def answered(self, done: ErrandDone) -> None:
        self._end(done.serial, done)

    def _gateway(self, but: Peer | None = None) -> Peer | None:
        if self.settings is None:
            return None
        if self._post.me.kind == "engine":
            return self._post.me.id
        engines = [m.id for m in self._post.members.values() if m.kind == "engine" and m.state == "alive"]
        choices = [engine for engine in engines if engine != but] or engines
        return self._random.choice(choices) if choices else None

    def _start(
        self,
        gateway: Peer | None,
        errand: Errand,
        run: RunSpec | None,
        then: Callable[[Record | None], None] = lambda record: None,
    ) -> None:
        post, began_at = self._post, self._post.now
        if gateway is None:
            return then(None)

        def ended(done: ErrandDone | None) -> None:
            if run and post.me.life:
                event = _route_event(errand, done) | {"engine": post.me.id, "t": post.clock}
                post.send(run.desk, Aside(run.id, event | {"seconds": round(post.now - began_at, 6)}))
            then(done.record if done else None)

        self._pending[errand.serial] = ended
        post.alarms.after(RING_PATIENCE_S, lambda: self._end(errand.serial, None))
        return post.tell(gateway, errand)

    def _end(self, serial: int, done: ErrandDone | None) -> None:
        if ended := self._pending.pop(serial, None):
            ended(done)


def short_id(id: int) -> str:
    """The first 32 bits of an id, which is all that a trace keeps."""
    return f"{id:032x}"[:8]


def _route_event(errand: Errand, done: ErrandDone | None) -> dict[str, Any]:
    answer = errand.value.target if errand.action == "carry" else None
    if done:
        answer = done.record.value if done.record else done.holders or answer
    return {
        "kind": "route",
        "action": errand.action,
        "name": errand.name,
        "key": short_id(errand.key),
        "hops": done and list(done.hops),
        "answer": list(answer) if isinstance(answer, tuple) else [] if answer is None else [answer],
    }

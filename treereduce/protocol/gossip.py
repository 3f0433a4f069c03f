"""P2P-MPI's failure detector (Tang and He, section 2.2).

Each engine keeps a table of heartbeat counters. Every period it raises its own and sends the table to
one peer, who keeps the larger of each pair. An engine whose counter stops rising is suspected.
"""

from collections.abc import Callable
from dataclasses import dataclass
from math import ceil
from random import Random
from typing import Literal, NamedTuple, get_args

from treereduce.errors import UsageError, real_number
from treereduce.protocol.effects import Ping
from treereduce.protocol.orders import Peer
from treereduce.protocol.post import Post

Scheme = Literal["random", "binary", "double", "central"]
PINGS = 15


@dataclass(frozen=True)
class Detector:
    """Settings of the failure detector. The paper's are `Detector("random", period=0.5, timeout=30)`.

    scheme: whom to gossip with. "random" is the paper's. In "binary" round-robin, round r goes to the
        engine 2^r places on; "double" goes on and then back, so that every rumour has two routes.
        With "central" nobody gossips: as in Hadoop, the tracker counts each engine's missed heartbeats.
    period: seconds between two rounds.
    timeout: seconds without a rise before suspicion. By default as many periods as a rumour may need:
        2·log2(n) for binary, 3·log2(n) for double and 4·log2(n) for random; and at least five.
    ping: seconds that a suspect has to answer a direct ping, before the verdict.
    """

    scheme: Scheme = "double"
    period: float = 0.2
    timeout: float | None = None
    ping: float = 1.5

    def __post_init__(self) -> None:
        if self.scheme not in get_args(Scheme):
            raise UsageError(f"scheme must be one of {', '.join(get_args(Scheme))}, not {self.scheme!r}.")
        real_number("period", self.period, least=0.01)
        real_number("ping", self.ping, least=0.01)
        if self.timeout is not None:
            real_number("timeout", self.timeout, least=2 * self.period)

    @property
    def ping_period_s(self) -> float:
        """Seconds between two pings to a suspect."""
        return self.ping / PINGS

    def timeout_rounds(self, engines: int) -> int:
        """Rounds of silence before suspicion, in a cluster of this size."""
        if self.timeout is not None:
            return ceil(self.timeout / self.period)
        laps = {"central": 0, "binary": 2, "double": 3, "random": 4}[self.scheme]
        return max(5, laps * (engines - 1).bit_length())


class Rumour(NamedTuple):
    heartbeats: dict[Peer, tuple[int, int]]  # (life, counter), so that a new life outranks the last


class Gossip:
    """Silence is counted in this engine's own rounds, not in seconds: an engine that was held up itself
    must not wake to suspect everyone else."""

    def __init__(self, me: Peer, detector: Detector, random: Random) -> None:
        self._me, self._detector, self._random = me, detector, random
        self._heartbeats: dict[Peer, tuple[int, int]] = {}
        self._rose_in: dict[Peer, int] = {}
        self._ring: list[Peer] = []
        self._rounds = 0

    def engine_listed(self, engine: Peer, life: int) -> None:
        if self._heartbeats.get(engine, (0, 0))[0] < life:
            self._heartbeats[engine] = life, 0
            self._rose_in[engine] = self._rounds

    def engine_dead(self, engine: Peer) -> None:
        self._heartbeats.pop(engine, None)
        self._rose_in.pop(engine, None)
        self._ring = []

    def heard(self, rumour: Rumour) -> None:
        for engine, heartbeat in rumour.heartbeats.items():
            if heartbeat > self._heartbeats.get(engine, heartbeat):
                self._heartbeats[engine] = heartbeat
                self._rose_in[engine] = self._rounds

    def beat(self, turn: int) -> tuple[Peer, Rumour] | None:
        """One round. Round-robin needs every engine to pass the same `turn` at about the same time."""
        self._rounds += 1
        if self._me not in self._heartbeats or len(self._heartbeats) < 2:
            return None
        life, counter = self._heartbeats[self._me]
        self._heartbeats[self._me] = life, counter + 1
        self._rose_in[self._me] = self._rounds
        if len(self._ring) != len(self._heartbeats):
            self._ring = sorted(self._heartbeats)
        place = self._ring.index(self._me) + self._distance(turn, len(self._ring))
        return self._ring[place % len(self._ring)], Rumour(dict(self._heartbeats))

    def _distance(self, turn: int, engines: int) -> int:
        if self._detector.scheme == "random":
            return self._random.randrange(1, engines)
        lap, power = divmod(turn, (engines - 1).bit_length())
        return -(1 << power) if self._detector.scheme == "double" and lap % 2 else 1 << power

    @property
    def suspects(self) -> list[Peer]:
        oldest = self._rounds - self._detector.timeout_rounds(len(self._heartbeats))
        return [engine for engine, round in self._rose_in.items() if round < oldest and engine != self._me]

    def silence(self, most: int) -> list[tuple[Peer, float]]:
        """The engines longest unheard, with the seconds since their counters rose."""
        longest = sorted(self._rose_in.items(), key=lambda item: item[1])[:most]
        period = self._detector.period
        return [
            (engine, round((self._rounds - at) * period, 2)) for engine, at in longest if engine != self._me
        ]


class Pinger:
    """The direct ping before a verdict. It counts the pings sent, so a pinger that stalls convicts nobody."""

    def __init__(self, post: Post, detector: Detector) -> None:
        self._post, self.period_s = post, detector.ping_period_s
        self._checks: dict[Peer, list[Callable[[bool], None]]] = {}

    def check(self, peer: Peer, then: Callable[[bool], None]) -> None:
        """Call `then` with whether the peer answers."""
        if peer in self._checks:
            self._checks[peer].append(then)
        else:
            self._checks[peer] = [then]
            self._ping(peer, self._checks[peer], PINGS)

    def echoed(self, peer: Peer) -> None:
        for then in self._checks.pop(peer, ()):
            then(True)

    def _ping(self, peer: Peer, check: list[Callable[[bool], None]], left: int) -> None:
        if self._checks.get(peer) is not check:
            return
        if left:
            if member := self._post.members.get(peer):
                self._post.effects.append(Ping(peer, member.address))
            self._post.alarms.after(self.period_s, lambda: self._ping(peer, check, left - 1))
        else:
            for then in self._checks.pop(peer):
                then(False)

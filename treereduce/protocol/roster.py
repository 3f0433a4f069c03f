"""The one authority on who is alive. It runs in the tracker, and turns gossip and notices into verdicts."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from treereduce.protocol.faults import Weather
from treereduce.protocol.gossip import Detector, Pinger
from treereduce.protocol.members import TRACKER, Exit, Member
from treereduce.protocol.orders import Peer, RunId
from treereduce.protocol.pastry import Settings
from treereduce.protocol.post import Post

STATUS_PERIOD_S = 1.0
STATUSES_MISSED = 3  # beyond gossip's time-out, so that gossip comes first wherever there is any


class Join(NamedTuple):
    """A datagram, repeated until a `Welcome` with the same `attempt` comes."""

    member: Member
    attempt: int
    runs: tuple[RunId, ...]  # those whose desk this node has
    sent_at: float


class Welcome(NamedTuple):
    attempt: int
    life: int
    members: list[Member]
    detector: Detector
    ring: Settings | None
    clock: "Clock"  # so that a life's first event is already in the cluster's time


class Dead(NamedTuple):
    """To a node that is heard from after its verdict."""

    life: int


class News(NamedTuple):
    member: Member


class Hearsay(NamedTuple):
    """Between nodes that have lost the tracker, whose last news may have reached only some of them."""

    members: list[Member]


class RollCall(NamedTuple):
    """From a master that has lost the tracker. Only a process that is not living this life answers."""

    member: Member
    answer_to: Any


class Status(NamedTuple):
    sent_at: float
    load: float
    suspects: list[Peer]
    weather: int
    address: Any  # the roster may have another, if a dead process's `Join` came after its successor's


class Clock(NamedTuple):
    """The answer to a `Status`."""

    asked_at: float
    time: float
    loads: dict[Peer, float] | None  # for users


class Exited(NamedTuple):
    """From an engine's host, or from ipyparallel: its process has ended."""

    engine: Peer
    pid: int
    exit: Exit


class Roster:
    def __init__(
        self,
        post: Post,
        pinger: Pinger,
        detector: Detector,
        changed: Callable[[Member], None],
        ring: Settings | None = None,
    ) -> None:
        self.weather = Weather()
        self.loads: dict[Peer, float] = {}
        self._post, self._pinger, self._detector, self.changed = post, pinger, detector, changed
        self._ring = ring
        self._attempts: dict[Peer, int] = {}
        self._missed: dict[Peer, int] = {}
        self._cleared_at: dict[Peer, float] = {}
        post.alarms.every(STATUS_PERIOD_S, self._count_silence)

    def join(self, join: Join) -> bool:
        """Returns whether a new life has begun."""
        member, known = join.member, self._post.members.get(join.member.id)
        same_process = known is not None and known.address == member.address
        fresh = not same_process or join.attempt > self._attempts[member.id]
        if known and same_process and known.exit:
            return False
        if fresh:
            if known and known.state != "dead":
                self.publish(known._replace(state="dead"))
            if known and same_process:
                member = member._replace(
                    slowdown=known.slowdown, fault="slow" if known.slowdown > 1 else None
                )
            self._attempts[member.id], self._missed[member.id] = join.attempt, 0
            self.publish(member._replace(life=known.life + 1 if known else 1))
        life, members = self._post.members[member.id].life, self._members_for(member)
        clock = Clock(join.sent_at, self._post.now, None)
        welcome = Welcome(self._attempts[member.id], life, members, self._detector, self._ring, clock)
        self._post.tell(member.id, welcome, life=0)
        return fresh

    def _members_for(self, newcomer: Member) -> list[Member]:
        return list(self._post.members.values())

    def status(self, source: Peer, status: Status) -> None:
        member = self._post.members[source]
        self._missed[source], self.loads[source] = 0, status.load
        loads = dict(self.loads) if member.kind == "user" else None
        self._post.tell(source, Clock(status.sent_at, self._post.now, loads))
        if status.weather != self.weather.version:
            self._post.tell(source, self.weather)
        for suspect in status.suspects:
            self._accuse(suspect, source)

    def exited(self, exited: Exited) -> None:
        member = self._post.members.get(exited.engine)
        if member and member.pid == exited.pid and member.fault != "power_cut":
            self.publish(member._replace(state="dead", exit=exited.exit))

    def publish(self, member: Member) -> None:
        self._post.learn(member)
        if member.state == "dead":
            self._missed.pop(member.id, None)
            self.loads.pop(member.id, None)
        for peer in self._missed:
            self._post.send(peer, News(member))
        self.changed(member)

    def _count_silence(self) -> None:
        """Gossip cannot report the last engine, nor a node that is no engine."""
        timeout_s = self._detector.timeout_rounds(len(self._missed)) * self._detector.period
        for peer in list(self._missed):
            self._missed[peer] += 1
            if self._missed[peer] > STATUSES_MISSED + timeout_s / STATUS_PERIOD_S:
                self._accuse(peer, TRACKER)

    def _accuse(self, suspect: Peer, accuser: Peer) -> None:
        member = self._post.members.get(suspect)
        # An engine deep in a C call falls silent but answers pings. Do not suspect it anew at every round.
        rested = self._post.now > self._cleared_at.get(suspect, float("-inf")) + self._detector.ping
        if member and member.state == "alive" and rested:
            self.publish(member._replace(state="suspected", accuser=accuser if accuser >= 0 else None))
            self._pinger.check(suspect, partial(self._decide, suspect, member.life))

    def _decide(self, suspect: Peer, life: int, answers: bool) -> None:
        member = self._post.members[suspect]
        if member.life == life and member.state == "suspected":
            if answers:
                self._cleared_at[suspect], self._missed[suspect] = self._post.now, 0
            self.publish(
                member._replace(state="alive", accuser=None) if answers else member._replace(state="dead")
            )

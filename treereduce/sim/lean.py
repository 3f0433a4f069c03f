"""The shortcuts that make long or large simulations quick. None touches the scheduler or the master.

A healthy cluster's chatter (gossip, statuses, acknowledgements) changes nothing and costs the square of
its size, so it is left out. `APPROXIMATIONS` says what stands in for it.
"""

from collections.abc import Callable
from random import Random
from typing import Any

from treereduce.protocol.gossip import Detector, Gossip, Pinger
from treereduce.protocol.members import TRACKER, Member
from treereduce.protocol.node import Node
from treereduce.protocol.orders import Peer
from treereduce.protocol.post import Post
from treereduce.protocol.roster import STATUS_PERIOD_S, STATUSES_MISSED, News, Roster, Status, Welcome
from treereduce.protocol.tracker import Lead
from treereduce.sim.world import World

MOST_GOSSIPS = 64

APPROXIMATIONS = (
    "News of who is alive travels only to masters and the notebook; other engines know it at once.",
    "Nodes send no statuses, and no acknowledgements until the network has been tampered with.",
    "Pastry does not run: checkpoints go straight to the backup masters.",
    "The master looks for stragglers and checkpoints about 500 times a run, not several times a second.",
)
LOCKSTEP = "Gossip runs only while an engine is silent, and its messages take no time."
NO_GOSSIP = "Gossip does not run: a silent engine is suspected when the detector's time-out has passed."


def gossips(detector: Detector, engines: int) -> bool:
    """Whether a lean simulation runs the production `Gossip`."""
    return engines <= MOST_GOSSIPS and detector.scheme != "central"


class LeanRoster(Roster):
    """Tells only those who act on it, and leaves noticing silence to the `Watch`."""

    def __init__(
        self, post: Post, pinger: Pinger, detector: Detector, changed: Callable[[Member], None]
    ) -> None:
        super().__init__(post, pinger, detector, changed)
        self.members = post.members
        self.listeners: dict[Peer, None] = {}
        self.on_news: Callable[[Member], None] = lambda member: None

    def publish(self, member: Member) -> None:
        self._post.learn(member)
        if member.kind != "engine":
            self.listeners[member.id] = None
        for peer in self.listeners | {member.id: None}:
            self._post.send(peer, News(member))
        self.on_news(member)
        self.changed(member)

    def suspect(self, engine: Peer, accuser: Peer) -> None:
        self._accuse(engine, accuser)

    def _count_silence(self) -> None:
        pass

    def _members_for(self, newcomer: Member) -> list[Member]:
        return [] if newcomer.kind == "engine" else super()._members_for(newcomer)


class LeanNode(Node):
    """Silent once it has joined. An engine reads the tracker's own list, unless it becomes a master."""

    roster: LeanRoster

    def _begin_life(self, welcome: Welcome) -> None:
        self.presence.fall_silent()
        if self.post.me.kind == "engine":
            self.roster.listeners.pop(self.post.me.id, None)
            self.post.members = self.roster.members
        super()._begin_life(welcome)

    def _handle(self, source: Peer, life: int, message: Any) -> None:
        if type(message) is Lead and self.post.members is self.roster.members:
            self.post.members = dict(self.roster.members)
            self.roster.listeners[self.post.me.id] = None
        super()._handle(source, life, message)

    def _learn(self, member: Member) -> None:
        if self.post.members is not self.roster.members:
            super()._learn(member)
        elif (member.id, member.life) == (self.post.me.id, self.post.me.life):
            self.post.me = member


class Watch:
    """Finds silent engines, with the production `Gossip` in lockstep if there are few engines.

    Gossip counts silence in rounds, not seconds, so the rounds in which all is well can be skipped.
    The ping and the verdict that follow a suspicion are the tracker's own.
    """

    def __init__(self, world: World, roster: LeanRoster, detector: Detector, engines: int, seed: int) -> None:
        self._world, self._roster, self._detector = world, roster, detector
        self._gossiping, self._random = gossips(detector, engines), Random(seed)
        self._gossips: dict[Peer, Gossip] = {}
        self._working: set[Peer] = set()
        self._amiss: dict[Peer, int] = {}  # the rounds for which each has been silent
        self._turn, self._awake = 0, False
        roster.on_news = self._member_changed

    def look_at(self, *engines: Peer) -> None:
        """Something has happened to these engines, or to the network."""
        for engine in engines:
            self._amiss.setdefault(engine, 0)
        if not self._awake:
            self._awake = True
            self._world.at(self._world.now + self._detector.period, self._round)

    def _member_changed(self, member: Member) -> None:
        if member.kind != "engine" or member.works == (member.id in self._working):
            return
        if member.works:
            self._working.add(member.id)
            self._amiss.pop(member.id, None)
            if self._gossiping:
                own = self._gossips[member.id] = Gossip(member.id, self._detector, self._random)
                for engine, gossip in self._gossips.items():
                    gossip.engine_listed(member.id, member.life)
                    own.engine_listed(engine, self._roster.members[engine].life)
        else:
            self._working.remove(member.id)
            self._gossips.pop(member.id, None)
            for gossip in self._gossips.values():
                gossip.engine_dead(member.id)
        if not member.works or self._world.processes[member.id].dead:
            self.look_at(member.id)

    def _runs(self, engine: Peer) -> bool:
        process = self._world.processes[engine]
        return not process.dead and process.backlog is None

    def _is_heard(self, engine: Peer) -> bool:
        return self._runs(engine) and not self._roster.weather.groups.get(engine)

    def _round(self) -> None:
        weather, patience = self._roster.weather, self._detector.timeout_rounds(len(self._working))
        if self._gossiping or self._detector.scheme == "central":  # the tracker's own count comes later
            patience += round(STATUSES_MISSED * STATUS_PERIOD_S / self._detector.period)
        for engine in list(self._amiss):
            if engine not in self._working and self._is_heard(engine):
                self._world.act(engine, _speak_up)
            elif engine not in self._working or self._is_heard(engine):
                del self._amiss[engine]
            else:
                self._amiss[engine] += 1
                if self._amiss[engine] > patience:
                    self._accuse(engine, TRACKER)
        if weather.loss or any(self._roster.members[engine].state == "alive" for engine in self._amiss):
            self._gossip()
        self._awake = False
        if self._amiss or weather.loss:
            self.look_at()

    def warm_up(self) -> None:
        """Let rumours age as they have in a running cluster, where the oldest is the first to expire."""
        for _ in range(4 * len(self._gossips).bit_length()):
            self._exchange()

    def _exchange(self) -> dict[Peer, Gossip]:
        """One round among the engines that run, which it returns."""
        self._turn += 1
        weather = self._roster.weather
        running = {engine: gossip for engine, gossip in self._gossips.items() if self._runs(engine)}
        rumours = [
            (engine, round) for engine, gossip in running.items() if (round := gossip.beat(self._turn))
        ]
        for source, (target, rumour) in rumours:
            if target in running and weather.passes(source, target, self._random):
                running[target].heard(rumour)
        return running

    def _gossip(self) -> None:
        accusers = {
            suspect: engine
            for engine, gossip in self._exchange().items()
            if not self._roster.weather.groups.get(engine)
            for suspect in gossip.suspects
        }
        for suspect, accuser in accusers.items():
            self._accuse(suspect, accuser)

    def _accuse(self, engine: Peer, accuser: Peer) -> None:
        if self._roster.members[engine].state == "alive":
            self._world.act(TRACKER, lambda node: self._roster.suspect(engine, accuser))


def _speak_up(node: Node) -> None:
    """An engine that was wrongly found dead learns of it from the answer, and joins again."""
    node.post.tell(
        TRACKER, Status(node.post.now, 0.0, [], node.presence.weather.version, node.post.me.address)
    )

"""A node's standing in the cluster: joining, gossiping, and reporting to the tracker."""

from collections.abc import Callable
from math import inf
from random import Random

from treereduce.protocol.faults import Weather
from treereduce.protocol.gossip import Detector, Gossip
from treereduce.protocol.members import TRACKER, Member
from treereduce.protocol.orders import Peer, RunId
from treereduce.protocol.post import Alarms, Post
from treereduce.protocol.roster import STATUS_PERIOD_S, Clock, Hearsay, Join, Status, Welcome

JOIN_PERIOD_S = 0.25
TRACKER_PATIENCE = 6  # statuses or their worth of joins, unanswered
SILENCES_SHOWN = 8
FIRST_CLOCKINGS = 10


class Presence:
    def __init__(self, post: Post, random: Random, believe: Callable[[dict[str, object]], None]) -> None:
        self.load = 0.0  # set by the driver: the share of a processor that this node uses
        self.loads: dict[Peer, float] = {}
        self.weather = Weather()
        self.detector = Detector()
        self.gossip: Gossip | None = None
        self._post, self._random, self._believe = post, random, believe
        self._alarms = Alarms(post)
        self._attempt = 0
        self.unanswered = 0.0  # statuses, or their worth of joins
        self._offset_bounds = -inf, inf
        self._suspects: list[Peer] = []
        self._believed_at = -inf

    def join(self, runs: Callable[[], tuple[RunId, ...]]) -> None:
        def ask() -> None:
            self._count_unanswered(JOIN_PERIOD_S / STATUS_PERIOD_S)
            self._post.tell(TRACKER, Join(blank, self._attempt, runs(), self._post.now))

        blank = self._post.me._replace(state="alive", accuser=None, fault=None)
        self._attempt += 1
        self._alarms.close()
        self._alarms.every(JOIN_PERIOD_S, ask)
        self.gossip, self._suspects = None, []
        ask()

    def welcomed(self, welcome: Welcome) -> bool:
        """Returns whether this begins a life."""
        if self._post.me.life or welcome.attempt != self._attempt:
            return False
        self._post.me = self._post.me._replace(life=welcome.life)
        self.detector = welcome.detector
        self.clocked(welcome.clock)
        self._alarms.close()
        if self._post.offset_s:  # a machine that is starting engines is busy, so its first answer came late
            for extra in range(1, FIRST_CLOCKINGS):
                self._alarms.after(extra * STATUS_PERIOD_S / FIRST_CLOCKINGS, self._tell_status)
        self._alarms.every(STATUS_PERIOD_S, self._report)
        if self._post.me.kind == "engine" and self.detector.scheme != "central":
            self.gossip = Gossip(self._post.me.id, self.detector, self._random)
            self._await_round()
        self._report()
        return True

    def fall_silent(self) -> None:
        """Stop gossiping and reporting, for a simulator that watches over the nodes itself."""
        self._alarms.close()
        self.gossip = None

    def member_changed(self, member: Member) -> None:
        if self.gossip and member.kind == "engine":
            if member.state == "dead":
                self.gossip.engine_dead(member.id)
            else:
                self.gossip.engine_listed(member.id, member.life)

    def clocked(self, clock: Clock) -> None:
        """The tracker read its clock between our question and its answer, which bounds the offset."""
        self._hear_tracker()
        self.loads = clock.loads or {}
        low, high = clock.time - self._post.now, clock.time - clock.asked_at
        least, most = self._offset_bounds
        if low > most:  # the clocks have drifted: follow no further than this answer proves
            least, most = low, low + most - least
        elif high < least:
            least, most = high - (most - least), high
        low, high = self._offset_bounds = max(low, least), min(high, most)
        self._post.offset_s = 0.0 if low <= 0 <= high else (low + high) / 2  # one host has one clock

    def _hear_tracker(self) -> None:
        self.unanswered, self._post.tracker_silent = 0, False

    def _count_unanswered(self, statuses: float) -> None:
        self.unanswered += statuses
        if self.unanswered > TRACKER_PATIENCE:
            if not self._post.tracker_silent and self._post.me.life:
                members = list(self._post.members.values())
                for member in members:
                    if member.id not in (TRACKER, self._post.me.id):
                        self._post.send(member.id, Hearsay(members))
            self._post.tracker_silent = True
            self._post.fail_calls(TRACKER)
            if self.weather.version:  # the tracker may have died before it had told everyone
                self._post.tell(self._random.choice(list(self._post.members)), self.weather)

    def _report(self) -> None:
        self._count_unanswered(1)
        self._tell_status()

    def _tell_status(self) -> None:
        suspects = self.gossip.suspects if self.gossip else []
        post = self._post
        post.tell(TRACKER, Status(post.now, self.load, suspects, self.weather.version, post.me.address))

    def _await_round(self) -> None:
        period = self.detector.period
        turn = round(self._post.clock / period) + 1
        self._alarms.after(turn * period - self._post.clock, lambda: self._gossip(turn))

    def _gossip(self, turn: int) -> None:
        assert self.gossip is not None
        self._await_round()
        if round := self.gossip.beat(turn):
            self._post.tell(*round)
        before, self._suspects = self._suspects, self.gossip.suspects
        if not set(self._suspects) <= set(before):
            self._tell_status()
        # Together the engines put about eight routine beliefs a second into a trace, however many they are.
        routine = self._post.now >= self._believed_at + max(1.0, len(self._post.members) / 8)
        if routine or self._suspects != before:
            self._believed_at = self._post.now
            silence = [list(pair) for pair in self.gossip.silence(SILENCES_SHOWN)]
            self._believe({"engine": self._post.me.id, "suspects": self._suspects, "silence": silence})

"""What the roles of one node share: the time, alarms, the list of members and the mail."""

import heapq
from collections import deque
from collections.abc import Callable
from itertools import count
from typing import Any, NamedTuple

from treereduce.errors import ClusterError
from treereduce.protocol.channel import PROBE_PERIOD_S, SILENT_PROBES, Ack, Channel, Detour, Packet, Probe
from treereduce.protocol.effects import Effect, HangUp, Transmit
from treereduce.protocol.members import HEAD, TRACKER, Member
from treereduce.protocol.orders import Peer

Life = tuple[Peer, int]


class Request(NamedTuple):
    id: int
    body: Any


class Reply(NamedTuple):
    id: int
    body: Any


class Alarms:
    """One role's timers, which are dropped together when the role ends."""

    def __init__(self, post: "Post") -> None:
        self._post = post
        self.pending: dict[int, Callable[[], None]] = {}

    def after(self, seconds: float, then: Callable[[], None]) -> None:
        serial = next(self._post.serials)
        self.pending[serial] = then
        heapq.heappush(self._post.agenda, (self._post.now + seconds, serial, self))

    def every(self, seconds: float, then: Callable[[], None]) -> None:
        def ring() -> None:
            self.after(seconds, ring)
            then()

        self.after(seconds, ring)

    def close(self) -> None:
        self.pending.clear()


class Post:
    def __init__(self, me: Member, now: float) -> None:
        self.me = me
        self.now = now
        self.offset_s = 0.0  # the tracker's clock less ours
        self.tracker_silent = False
        self.probes = True  # a simulated network that loses nothing does without
        self.members: dict[Peer, Member] = {}
        self.detoured: set[Peer] = set()  # reached through the tracker
        self.on_silence: Callable[[Peer], None] = lambda peer: None
        self.effects: list[Effect] = []
        self.agenda: list[tuple[float, int, Alarms]] = []
        self.serials = count(1)
        self.alarms = Alarms(self)
        self.local: deque[Any] = deque()  # messages from this node to itself
        self._channels: dict[Peer, dict[int, Channel]] = {}
        self._outbox: dict[Life, list[Any]] = {}
        self._due: dict[Life, None] = {}
        self._unsettled: dict[Life, Channel] = {}
        self._unprobed_until: dict[Life, float] = {}
        self._probing = False
        self._calls: dict[int, tuple[Peer, Callable[[Any], None]]] = {}

    @property
    def clock(self) -> float:
        """The time that every node agrees on."""
        return self.now + self.offset_s

    def ring_alarms(self) -> None:
        while self.agenda and (self.agenda[0][0] <= self.now or not self.agenda[0][2].pending):
            _, serial, alarms = heapq.heappop(self.agenda)
            if then := alarms.pending.pop(serial, None):
                then()

    # Sending

    def send(self, peer: Peer, message: Any, life: int | None = None, *, hurry: bool = True) -> None:
        """Deliver once and in order, unless that life (by default the latest known) ends first.

        Without `hurry` it waits for company, or for the next probe: a packet costs more than a message.
        """
        if peer == self.me.id:
            self.local.append(message)
            return
        life = self.life_of(peer) if life is None else life
        if not self.is_over(peer, life):
            self._outbox.setdefault((peer, life), []).append(message)
            if hurry or not self.probes:
                self._due[peer, life] = None

    def tell(self, peer: Peer, message: Any, life: int | None = None) -> None:
        """Send a datagram, which may be lost."""
        if peer == self.me.id:
            self.local.append(message)
        else:
            self._transmit((peer, self.life_of(peer) if life is None else life), None, [message])

    def entrust(self, peer: Peer, message: Any, seconds: float) -> Packet | None:
        """Like `send`, but the caller has `seconds` to get the packet there before it counts as lost."""
        to = peer, self.life_of(peer)
        if self.is_over(*to):
            return None
        channel = self._unsettled[to] = self._channel(*to)
        if earlier := self._outbox.pop(to, None):
            self._transmit(to, channel.send(earlier), earlier)
        self._unprobed_until[to] = self.now + seconds
        return Packet(self.me.id, self.me.life, to[1], channel.send([message]), [message])

    def call(self, peer: Peer, body: Any, then: Callable[[Any], None]) -> None:
        """Send a request. `then` gets the answer, or a `ClusterError` if either end dies first."""
        serial = next(self.serials)
        self._calls[serial] = peer, then
        self.send(peer, Request(serial, body))
        if self.is_over(peer, self.life_of(peer)):
            self.fail_calls(peer)

    def answered(self, reply: Reply) -> None:
        if call := self._calls.pop(reply.id, None):
            call[1](reply.body)

    def fail_calls(self, peer: Peer | None = None) -> None:
        for serial, (callee, _) in list(self._calls.items()):
            if peer in (None, callee):
                member = self.members.get(callee)
                who = f"The {member.kind} process on {member.host}" if member else "A node"
                advice = "Try again, or close the cluster and start a new one."
                if member and member.kind == "host" and callee != HEAD:
                    advice = "That PC is switched off, out of reach, or has left the cluster."
                self.answered(Reply(serial, ClusterError(f"{who} stopped answering. {advice}")))

    def flush(self) -> None:
        for to in self._due:
            if messages := self._outbox.pop(to, None):
                channel = self._unsettled[to] = self._channel(*to)
                self._transmit(to, channel.send(messages), messages)
        self._due.clear()
        if (self._unsettled or self._outbox) and self.probes and not self._probing:
            self._probing = True
            self.alarms.after(PROBE_PERIOD_S, self._probe)

    def _probe(self) -> None:
        self._probing = False
        self._due = dict.fromkeys(self._outbox)
        self._unsettled = {to: channel for to, channel in self._unsettled.items() if not channel.settled}
        self._unprobed_until = {to: time for to, time in self._unprobed_until.items() if time > self.now}
        for to, channel in self._unsettled.items():
            if to not in self._unprobed_until:
                self._transmit(to, None, [channel.probe()])
                if channel.unanswered % SILENT_PROBES == 0:
                    self.on_silence(to[0])

    def _transmit(self, to: Life, number: int | None, messages: list[Any]) -> None:
        if member := self.members.get(to[0]):  # if it is too new to be listed, a probe will make up for it
            packet = Packet(self.me.id, self.me.life, to[1], number, messages)
            if member.id in self.detoured and not self.tracker_silent:
                self.tell(TRACKER, Detour(member.id, packet))
            else:
                self.effects.append(Transmit(member.address, packet))

    # Receiving

    def open(self, packet: Packet) -> list[Any]:
        """The messages that a packet from a living peer makes due."""
        sender = packet.source, packet.life
        if packet.number is not None:
            return self._channel(*sender).receive(packet.number, packet.messages)
        match packet.messages[0]:
            case Probe() as probe:
                self._transmit(sender, None, [self._channel(*sender).answer(probe)])
            case Ack() as ack:
                for number, messages in self._channel(*sender).acked(ack):
                    self._transmit(sender, number, messages)
            case _:
                return packet.messages
        return []

    def _channel(self, peer: Peer, life: int) -> Channel:
        lives = self._channels.setdefault(peer, {})
        return lives.get(life) or lives.setdefault(life, Channel())

    # Lives

    def life_of(self, peer: Peer) -> int:
        member = self.members.get(peer)
        return max([member.life if member else 0, *self._channels.get(peer, ())])

    def is_over(self, peer: Peer, life: int) -> bool:
        member = self.members.get(peer)
        return member is not None and (life < member.life or (life == member.life and member.state == "dead"))

    def learn(self, member: Member) -> None:
        known, self.members[member.id] = self.members.get(member.id), member
        if member.id == self.me.id:
            if member.life == self.me.life:
                self.me = member
            return
        lives = self._channels.get(member.id, {})
        for life in [life for life in lives if self.is_over(member.id, life)]:
            del lives[life]
            self._unsettled.pop((member.id, life), None)
        self._outbox = {to: messages for to, messages in self._outbox.items() if not self.is_over(*to)}
        if known and known.state != "dead" and self.is_over(known.id, known.life):
            self.effects.append(HangUp(known.address))
            self.fail_calls(member.id)

    def end_life(self) -> None:
        self.me = self.me._replace(life=0)
        self._channels.clear()
        self._outbox.clear()
        self._unsettled.clear()
        self.fail_calls()

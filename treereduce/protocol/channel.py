"""Delivery once and in order between two lives, over links that can lose, repeat and delay."""

from collections import deque
from typing import Any, NamedTuple

from treereduce.protocol.orders import Peer

PROBE_PERIOD_S = 0.1
SILENT_PROBES = 10  # unanswered in a row; then the link is in doubt


class Packet(NamedTuple):
    source: Peer
    life: int
    target_life: int
    number: int | None  # None for a datagram, which nobody misses if it is lost
    messages: list[Any]


class Detour(NamedTuple):
    """A packet on its way through the tracker, since the direct link is down."""

    target: Peer
    packet: Packet


class Probe(NamedTuple):
    """Asks what has arrived of the first `sent` packets."""

    serial: int
    sent: int


class Ack(NamedTuple):
    serial: int
    delivered: int
    missing: list[int]


class Channel:
    """Nothing is sent again because time has passed, since a large partial on a slow network takes long.
    A probe queues behind the packets before it, so those that its answer lacks were really lost."""

    def __init__(self) -> None:
        self._unacked: deque[list[Any]] = deque()
        self._sent = 0
        self._probes = 0
        self.unanswered = 0
        self._stale_up_to = 0  # probes that left before the last resend say nothing about it
        self._delivered = 0
        self._early: dict[int, list[Any]] = {}

    @property
    def settled(self) -> bool:
        return not self._unacked

    def send(self, messages: list[Any]) -> int:
        """Returns the number to send the messages under."""
        self._unacked.append(messages)
        self._sent += 1
        return self._sent - 1

    def receive(self, number: int, messages: list[Any]) -> list[Any]:
        """Returns the messages that are now due."""
        if number >= self._delivered:
            self._early[number] = messages
        due = []
        while self._delivered in self._early:
            due += self._early.pop(self._delivered)
            self._delivered += 1
        return due

    def probe(self) -> Probe:
        self._probes += 1
        self.unanswered += 1
        return Probe(self._probes, self._sent)

    def answer(self, probe: Probe) -> Ack:
        missing = [number for number in range(self._delivered, probe.sent) if number not in self._early]
        return Ack(probe.serial, self._delivered, missing)

    def acked(self, ack: Ack) -> list[tuple[int, list[Any]]]:
        """Returns the packets to send again."""
        self.unanswered = 0
        while self._sent - len(self._unacked) < ack.delivered:
            self._unacked.popleft()
        if not ack.missing or ack.serial <= self._stale_up_to:
            return []
        self._stale_up_to = self._probes
        first, unacked = self._sent - len(self._unacked), list(self._unacked)
        return [(number, unacked[number - first]) for number in ack.missing if number >= first]

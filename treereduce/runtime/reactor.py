"""Drives one pure `Node` with a real clock and real links."""

import contextlib
import logging
import secrets
import socket
import threading
import time
from collections import deque
from collections.abc import Callable
from typing import Any

import zmq

from treereduce.protocol.effects import Effect, HangUp, Load, Ping, Serve, Transmit
from treereduce.protocol.gossip import Detector
from treereduce.protocol.members import Member
from treereduce.protocol.node import Node
from treereduce.protocol.pastry import Settings as RingSettings
from treereduce.protocol.roster import STATUS_PERIOD_S
from treereduce.runtime.links import Links
from treereduce.runtime.loading import Lender
from treereduce.runtime.slices import Pull

IDLE_LINK_S = 60.0
log = logging.getLogger("treereduce")


class Reactor:
    """A thread that waits for packets and alarms. Other threads reach the node too, one at a time:

    `with reactor as node:` takes a turn at once. `reactor.soon(call)` leaves it to the reactor's thread,
    which suits a thread that Ctrl-C can strike. Either way, the node's effects are then carried out.
    """

    def __init__(
        self,
        links: Links,
        me: Member,
        tracker: Member,
        handle: Callable[[Effect], None],
        detector: Detector | None = None,
        ring: RingSettings | None = None,
    ) -> None:
        self.node = Node(me, tracker, time.monotonic(), secrets.randbits(64), detector, ring)
        self.changed = threading.Condition(threading.Lock())  # notified after the reactor's own turns
        self._links, self._handle = links, handle
        self._lender = Lender(self)
        self._calls: deque[Callable[[Node], Any]] = deque()
        self._bell, self._bell_pull = socket.socketpair()
        self._bell_pull.setblocking(False)
        self._sleeps_until = 0.0
        self._cpu_s = time.process_time()
        self._stopped = False
        self._thread = threading.Thread(target=self._loop, name="treereduce links", daemon=True)
        self.node.post.alarms.every(STATUS_PERIOD_S, self._measure_load)
        self.node.post.alarms.every(IDLE_LINK_S, links.hang_up_unused)

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        self._stopped = True
        self._ring()
        if threading.current_thread() is not self._thread:
            self._thread.join(5)

    def soon(self, call: Callable[[Node], Any]) -> None:
        self._calls.append(call)
        self._ring()

    def __enter__(self) -> Node:
        self.changed.acquire()
        try:
            self.node.wake(time.monotonic())
        except BaseException:
            self.changed.release()
            raise
        return self.node

    def __exit__(self, *_: object) -> None:
        try:
            while not self._stopped and (effects := self.node.flush()):
                for effect in effects:
                    self._carry_out(effect)
            if self.node.deadline < self._sleeps_until:
                self._sleeps_until = 0.0
                self._ring()
        finally:
            self.changed.release()

    def _carry_out(self, effect: Effect) -> None:
        match effect:
            case Transmit(address, packet):
                self._links.send(address, packet)
            case Ping(peer, address):
                if self._links.ping(address):
                    self.node.echoed(peer)
            case HangUp(address):
                self._links.hang_up(address)
            case Load():
                self._lender.load(effect)
            case Serve(Pull() as pull, reply) if self.node.post.me.kind != "engine":
                self._lender.serve(self.node, pull, reply)
            case _:
                self._handle(effect)

    def _ring(self) -> None:
        with contextlib.suppress(OSError):  # already rung many times, or closed
            self._bell_pull.send(b"\0")

    def _loop(self) -> None:
        poller = zmq.Poller()
        poller.register(self._bell.fileno(), zmq.POLLIN)
        self._links.register(poller)
        while not self._stopped:
            ready = dict(poller.poll(int(1000 * max(0.0, self._sleeps_until - time.monotonic()) + 0.999)))
            try:
                self._turn(ready)
            except Exception:
                log.exception("A fault in treereduce itself; please report it.")
            with self.changed:
                self._sleeps_until = self.node.deadline
        with self.changed:
            self._links.close()
            self._lender.close()
            self._bell.close()
            self._bell_pull.close()
            self.changed.notify_all()

    def _turn(self, ready: dict[Any, int]) -> None:
        self._sleeps_until = 0.0
        if self._bell.fileno() in ready:
            self._bell.recv(4096)
        packets = list(self._links.receive(ready))
        with self as node:
            for packet in packets:
                node.receive(packet)
            while self._calls:
                self._calls.popleft()(node)
            self.changed.notify_all()

    def _measure_load(self) -> None:
        before, self._cpu_s = self._cpu_s, time.process_time()
        self.node.presence.load = (self._cpu_s - before) / STATUS_PERIOD_S

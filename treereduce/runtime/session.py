"""The user's node: the process that submits runs, follows them and, by default, is their master."""

import concurrent.futures
import os
import socket
import time
from collections.abc import Callable
from typing import Any, TypeVar

from treereduce.errors import ClusterError, TreeReduceError
from treereduce.protocol.effects import Effect, Serve, Update
from treereduce.protocol.members import Member, new_id
from treereduce.protocol.node import Node
from treereduce.protocol.orders import Peer, RunId
from treereduce.runtime.folder import Credentials
from treereduce.runtime.links import Links, Site
from treereduce.runtime.reactor import Reactor

CLOSED = "The cluster is closed. Start a new one with tr.Cluster(engines=n)."
T = TypeVar("T")


class Session:
    def __init__(self, credentials: Credentials, site: Site, is_up: Callable[[], bool]) -> None:
        self.credentials = credentials
        self.id: Peer = new_id(os.urandom(4))
        self.ended: str | None = None  # why nothing more can be done
        self.followers: dict[RunId, Callable[[Update], None]] = {}
        self.serve: Callable[[Serve], None] = lambda effect: effect.reply(None)
        self._is_up = is_up
        links = Links(credentials.keys, site)
        me = Member(self.id, "user", socket.gethostname(), links.address, os.getpid())
        self.reactor = Reactor(links, me, credentials.tracker_member, self._handle)
        self.reactor.node.post.alarms.every(0.5, self._check_head)
        self.reactor.start()

    @property
    def node(self) -> Node:
        return self.reactor.node

    @property
    def members(self) -> dict[Peer, Member]:
        """A copy, which does not change."""
        return self.node.post.members.copy()

    @property
    def clock(self) -> float:
        return time.monotonic() + self.reactor.node.post.offset_s

    def soon(self, call: Callable[[Node], Any]) -> None:
        if self.ended:
            raise ClusterError(self.ended)
        self.reactor.soon(call)

    def ask(self, start: Callable[[Node, Callable[[Any], None]], None]) -> Any:
        """Call `start(node, answer)` on the node, and wait for the answer. An error is raised."""
        future: concurrent.futures.Future[Any] = concurrent.futures.Future()
        self.soon(lambda node: start(node, future.set_result))
        while not concurrent.futures.wait([future], 0.2).done:
            if self.ended:
                raise ClusterError(self.ended)
        if isinstance(answer := future.result(), TreeReduceError):
            raise answer
        return answer

    def call(self, peer: Peer, request: Any) -> Any:
        return self.ask(lambda node, answer: node.post.call(peer, request, answer))

    def wait_until(self, condition: Callable[[], T], seconds: float) -> T:
        """`condition()`, once it is true or the time is up. It is tried whenever a message has come."""
        deadline = time.monotonic() + seconds
        while not (met := condition()) and time.monotonic() < deadline:
            if self.ended:
                raise ClusterError(self.ended)
            with self.reactor.changed:
                self.reactor.changed.wait(0.02)
        return met

    def end(self, why: str = CLOSED) -> None:
        """Stop the node, and fail the runs that are still going."""
        if not self.ended:
            self.ended = why
            self.reactor.stop()
            while self.followers:
                run, follower = self.followers.popitem()
                follower(Update(run, 0, [], ClusterError(why)))

    def _check_head(self) -> None:
        if not self._is_up():
            self.end("The cluster's processes have ended. Start a new one with tr.Cluster(engines=n).")

    def _handle(self, effect: Effect) -> None:
        match effect:
            case Update(run) if follower := self.followers.get(run):
                if effect.outcome is not None:
                    self.followers.pop(run, None)
                follower(effect)
            case Serve():
                self.serve(effect)

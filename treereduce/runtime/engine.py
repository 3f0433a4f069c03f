"""The service that turns an ipyparallel engine into a member of a treereduce cluster."""

import os
import sys
from collections.abc import MutableSequence

from treereduce.protocol.members import Member
from treereduce.protocol.orders import Peer
from treereduce.runtime.folder import Credentials
from treereduce.runtime.links import Links, Site
from treereduce.runtime.reactor import Reactor
from treereduce.runtime.tasks import Printed, Tasks

SWITCH_INTERVAL_S = 0.001  # how long the links wait for the GIL while a mapper runs; Python's own is 5 ms
ABANDONED_AFTER_S = 60  # with neither a tracker nor a run


class Service:
    def __init__(
        self,
        engine: Peer,
        credentials: Credentials,
        site: Site,
        host: str,
        warden: Peer,
        running: MutableSequence[int],
    ) -> None:
        links = Links(credentials.keys, site)
        me = Member(engine, "engine", host, links.address, os.getpid(), warden)
        self._tasks = Tasks(running, site.folder, near=site.folder == credentials.tracker.folder)
        self._reactor = self._tasks.reactor = Reactor(
            links, me, credentials.tracker_member, self._tasks.handle
        )
        self._abandoned_s = 0
        self._stopped = False
        self._streams = Printed(sys.stdout), Printed(sys.stderr)
        sys.stdout, sys.stderr = self._streams
        sys.setswitchinterval(SWITCH_INTERVAL_S)
        self._reactor.start()

    def stop_when_abandoned(self) -> None:
        """For an engine that will outlive the cluster, whose owner may die without a word."""

        def check() -> None:
            node = self._reactor.node
            self._abandoned_s = self._abandoned_s + 1 if node.post.tracker_silent else 0
            if self._abandoned_s > ABANDONED_AFTER_S * (10 if node.workers else 1):
                self.stop()

        self._reactor.soon(lambda node: node.post.alarms.every(1, check))

    def stop(self) -> None:
        if not self._stopped:
            self._stopped = True
            self._reactor.stop()
            self._tasks.close()
            if (sys.stdout, sys.stderr) == self._streams:
                sys.stdout, sys.stderr = (printed.stream for printed in self._streams)

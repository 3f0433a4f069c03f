"""What a `Cluster` has to release. It is held apart, so that losing the last reference releases it."""

import os
from typing import TYPE_CHECKING, Any

from treereduce.runtime.guests import Guests
from treereduce.runtime.head import Head
from treereduce.runtime.session import Session

if TYPE_CHECKING:
    from treereduce.runtime.launchers import Launcher


class Resources:
    def __init__(self, head: Head, guests: Guests | None) -> None:
        self.session: Session | None = None
        self.client: Any = None
        self.launcher: Launcher | None = None
        self._head, self._guests = head, guests
        self._pid = os.getpid()

    def release(self, end: bool) -> None:
        if os.getpid() != self._pid:  # a forked copy of the owner
            return
        try:
            if self._guests:
                guests, self._guests = self._guests, None
                guests.stop()
            if self.client:
                self.client.close(linger=0)
            if self.session:
                self.session.end()
        finally:
            if end:
                self._head.end()
            if end and self.launcher:
                launcher, self.launcher = self.launcher, None
                launcher.stop()

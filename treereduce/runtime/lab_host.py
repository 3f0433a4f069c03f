"""The host process on a lab PC. `treereduce join`, SSH and ipyparallel's other launchers all start this."""

import contextlib
import json
import os
import sys
import tempfile
import threading
import time
import traceback
from pathlib import Path
from typing import Any, TextIO

import psutil

from treereduce.errors import ClusterError, TreeReduceError
from treereduce.protocol.members import TRACKER, Exit, new_id
from treereduce.protocol.roster import Exited
from treereduce.runtime.checks import faults
from treereduce.runtime.folder import LOG_FILE, Credentials
from treereduce.runtime.host import Host
from treereduce.runtime.links import Site
from treereduce.runtime.processes import end_site
from treereduce.runtime.registry import Registry
from treereduce.runtime.ticket import Ticket
from treereduce.runtime.visit import Gone, Report, Visit, examine, excuse

# JSON with `ticket`, and optionally `name`, `engines`, `id` and `owner`. Not on the command line, where
# every user of the PC could read the ticket.
ORDER_VARIABLE = "TREEREDUCE_ORDER"
ABANDONED_AFTER_S = 600.0
KNOCK_PERIOD_S = 0.5
REFUSALS_BELIEVED = 3


def main() -> None:
    """Carry out the order in the environment, or else in the file named by the last argument."""
    order = json.loads(os.environ.pop(ORDER_VARIABLE, "") or Path(sys.argv[-1]).read_text())
    if sys.platform != "win32" and os.getpgrp() != os.getpid():
        os.setpgid(0, 0)  # a site ends by killing its group, which must not be a launcher's
    folder = Path(tempfile.mkdtemp(prefix="treereduce-"))
    news, status = open(os.dup(1), "w", buffering=1, encoding="utf-8", errors="replace"), 1  # noqa: SIM115
    with (folder / LOG_FILE).open("ab") as log:
        os.dup2(log.fileno(), 1)
        os.dup2(log.fileno(), 2)
    ticket, name = Ticket.parse(order["ticket"]), order.get("name")
    try:
        report = examine(ticket, name, order.get("engines"), joins=True, peers=False)
        name = report.name
        LabHost(ticket, report, order, folder, news).serve()
        status = 0
    except Exception as error:
        why = str(error) if isinstance(error, TreeReduceError) else traceback.format_exc()
        with contextlib.suppress(OSError, TreeReduceError):
            print(why, file=news)
            excuse(ticket, name or "A PC", why)
    finally:
        end_site(psutil.Process(), folder)
        os._exit(status)


class LabHost(Host):
    """`news` gets a line whenever this PC's standing changes."""

    def __init__(
        self, ticket: Ticket, report: Report, order: dict[str, Any], folder: Path, news: TextIO
    ) -> None:
        if report.entry is None:
            raise ClusterError(faults(report.findings))
        site = Site(str(folder), report.interface, report.ports)
        super().__init__(order.get("id") or new_id(os.urandom(4)), report.name, site, order.get("owner"))
        self._ticket, self._news = ticket, news
        self._failure: ClusterError | None = None
        self._connect(Credentials.loads(report.entry["credentials"]))
        self._registry = Registry(report.entry["controller"])
        self._launch([None] * report.engines, self._started)
        threading.Thread(target=self._watch_head, name="treereduce watch", daemon=True).start()

    def _tell(self, line: str) -> None:
        with contextlib.suppress(OSError):  # nobody is listening
            print(line, file=self._news)

    def _started(self, answer: Any) -> None:
        if isinstance(answer, ClusterError):
            self._failure = answer
        else:
            ids = ", ".join(str(id) for id in sorted(child.shared[1] for child in self._engines))
            self._tell(f"{self._name} has joined, with engine{'s' * (len(answer) > 1)} {ids}.")

    def _watch_head(self) -> None:
        """Silence may be a cut cable or the end of the cluster. The door tells which."""
        heard_at, was_silent = time.monotonic(), False
        while time.monotonic() < heard_at + ABANDONED_AFTER_S:
            time.sleep(KNOCK_PERIOD_S)
            silent = self._reactor.node.post.tracker_silent
            try:
                if self._reactor.node.presence.unanswered > 1:
                    self._knock()
                heard_at = time.monotonic()
            except Gone:
                self._ending = True
                return
            except ClusterError:
                pass
            if silent != was_silent:
                self._tell("The cluster does not answer. Trying again." if silent else "Reconnected.")
            was_silent = silent
        self._failure = ClusterError(f"The cluster has been out of reach for {ABANDONED_AFTER_S:g} s.")

    def _knock(self) -> None:
        """A handshake that a failing network breaks off looks like a refusal, so one is not believed."""
        for tries_left in reversed(range(REFUSALS_BELIEVED)):
            try:
                with Visit(self._ticket) as visit:
                    visit.ask("hello")
                return
            except Gone:
                if not tries_left:
                    raise

    def _is_wanted(self) -> bool:
        return self._failure is None

    def _take_leave(self) -> None:
        """Report every process here as ended, so that nobody waits for a verdict or blames a chunk."""
        pids = {child.shared[1]: child.process.pid or 0 for child in self._engines if child.shared[1] >= 0}
        with self._reactor as node:
            for peer, pid in [*pids.items(), (self._id, os.getpid())]:
                node.post.send(TRACKER, Exited(peer, pid, Exit(0, 0)))
        assert self._registry
        for engine in pids:
            self._registry.unregister(engine)
        self._linger(lambda: not node.post.me.life or node.post.tracker_silent)
        if self._failure:
            raise self._failure
        self._tell(f"{self._name} has left the cluster.")

"""Bringing a list of PCs into a cluster over SSH: all at once, and without those that fail."""

import contextlib
import os
import shlex
import sys
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, as_completed
from typing import Any

from tqdm import tqdm

from treereduce.errors import ClusterError, UsageError
from treereduce.protocol.members import new_id
from treereduce.runtime.checks import Finding, faults
from treereduce.runtime.head import Head
from treereduce.runtime.host import START_S
from treereduce.runtime.hosts import PC
from treereduce.runtime.network import interface_for, interface_towards, is_loopback
from treereduce.runtime.session import Session
from treereduce.runtime.ssh import Login
from treereduce.runtime.ticket import Ticket

LOGINS_AT_ONCE = 64


class Lab:
    """PCs being logged in to. The logins begin at once, while the head is still starting."""

    def __init__(self, pcs: list[PC], ssh: str | Sequence[str]) -> None:
        command = shlex.split(ssh, posix=os.name == "posix") if isinstance(ssh, str) else ssh
        if not isinstance(command, Sequence) or not command:
            raise UsageError(f"ssh= takes a command, such as 'ssh -i lab_key', not {ssh!r}.")
        self._logins = [Login(pc, [str(word) for word in command]) for pc in pcs]
        self._pool = ThreadPoolExecutor(LOGINS_AT_ONCE, "treereduce ssh")
        self._connected = {login: self._pool.submit(login.connect) for login in self._logins}

    def interface(self) -> str:
        """This machine's address on the PCs' network. Loopback only if they are all this machine."""
        interfaces = []
        for login in self._logins:
            with contextlib.suppress(OSError, UnicodeError):
                interfaces.append(interface_towards(login.address()))
                if not is_loopback(interfaces[-1]):
                    break
        return interfaces[-1] if interfaces else interface_for(True)

    def examine(self, ticket: Ticket) -> dict[str, list[Finding]]:
        """Run the checks on every PC, and start nothing."""
        return dict(self._each(lambda login: login.examine(ticket, joins=False), "Checking"))

    def start(self, head: Head, session: Session, stacklevel: int) -> dict[str, str]:
        """Start every PC's engines and wait for them. Returns the reason for each PC that is left out."""
        ticket = head.await_ticket()

        def start(login: Login) -> list[Finding]:
            if faults(findings := login.examine(ticket, joins=True)):
                return findings
            login.start(ticket, host := new_id(os.urandom(4)))
            deadline = time.monotonic() + START_S
            while sum(member.warden == host for member in session.members.values()) < (login.pc.engines or 1):
                if why := head.refused().get(login.pc.name) or session.ended:
                    raise ClusterError(why)
                if time.monotonic() > deadline:
                    raise ClusterError(f"The engines of {login.pc.name} did not join in {START_S:g} s.")
                time.sleep(0.05)
            return findings

        reports = dict(self._each(start, "Starting"))
        skipped = {name: why for name, findings in reports.items() if (why := faults(findings))}
        if len(skipped) == len(reports):
            raise ClusterError("\n".join(["None of the hosts could be used.", *skipped.values()]))
        notes = [
            text
            for name in reports
            for level, text in reports[name]
            if level == "warning" and name not in skipped
        ]
        for text in [*notes, *(f"{name} is left out. {why}" for name, why in skipped.items())]:
            warnings.warn(text, stacklevel=stacklevel + 1)
        return skipped

    def _each(
        self, work: Callable[[Login], list[Finding]], doing: str
    ) -> Iterator[tuple[str, list[Finding]]]:
        def attempt(login: Login) -> list[Finding]:
            try:
                self._connected[login].result()
                return work(login)
            except ClusterError as error:
                return [Finding("fault", str(error))]

        attempts: dict[Future[Any], Login] = {
            self._pool.submit(attempt, login): login for login in self._logins
        }
        try:
            with _progress(doing, len(attempts)) as bar:
                for _ in as_completed(attempts):
                    waiting = [login.pc.name for future, login in attempts.items() if not future.done()]
                    bar.set_postfix_str(
                        f"waiting for {', '.join(waiting[:3])}" * bool(waiting), refresh=False
                    )
                    bar.update()
        finally:
            self._pool.shutdown(wait=False, cancel_futures=True)
        return ((login.pc.name, future.result()) for future, login in attempts.items())


def _progress(doing: str, total: int) -> "tqdm[Any]":
    """Text in a notebook too, where a widget would leave an error in the saved output. A pipe gets none."""
    in_notebook = type(sys.stdout).__module__.startswith("ipykernel")
    stream, hidden = (sys.stdout, False) if in_notebook else (sys.stderr, None)
    layout = "{desc} {n} of {total} PCs |{bar:20}| {elapsed}{postfix}"
    return tqdm(
        total=total, desc=doing, bar_format=layout, file=stream, disable=hidden, leave=False, mininterval=0
    )

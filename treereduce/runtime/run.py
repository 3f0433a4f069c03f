"""A run, as its user holds it."""

from __future__ import annotations

import asyncio
import concurrent.futures
import contextlib
import sys
import time
from collections.abc import Callable, Generator
from typing import TYPE_CHECKING, Any

from treereduce.errors import ClusterError, RunTimeout, TreeReduceError, real_number
from treereduce.plan import Plan
from treereduce.protocol.desk import Drive, state_of
from treereduce.protocol.effects import Update
from treereduce.protocol.faults import check_moment, kill
from treereduce.protocol.orders import Blob, Peer, RunId
from treereduce.runtime.session import Session
from treereduce.tables import Result, unpack
from treereduce.trace.trace import Trace
from treereduce.trace.view import Viewable

if TYPE_CHECKING:
    from treereduce.inputs import Input
    from treereduce.jobs import Job
    from treereduce.runtime.cluster import Cluster

LONGEST_PACE_S = 600


class Run(Viewable):
    """A job under way or finished. As the value of a notebook cell it is the live dashboard.

    `run.result()` or `await run` gives the answer. `job`, `input` and `plan` are what was submitted,
    or None for a run that was found through `tr.attach`.
    """

    job: Job | None = None
    input: Input | None = None
    plan: Plan | None = None

    def __init__(self, cluster: Cluster, session: Session, number: RunId, desk: Peer) -> None:
        self.cluster = cluster
        self.id = name_of(number)
        self.trace = Trace()
        self.on_end: Callable[[], None] = lambda: None
        self._session, self._number, self._desk = session, number, desk
        self._outcome: concurrent.futures.Future[list[Blob] | TreeReduceError] = concurrent.futures.Future()
        self._outcome.set_running_or_notify_cancel()  # so that cancelling an `await` does not cancel it
        self._result: Result | None = None
        self._prints_shown = False
        session.followers[number] = self._update

    def __repr__(self) -> str:
        return f"<Run {self.id}: {self.state}>"

    @property
    def state(self) -> str:
        """One of "running", "done", "failed" and "cancelled"."""
        return state_of(self._outcome.result()) if self.done() else "running"

    def done(self) -> bool:
        """Whether the run has ended, in whatever way."""
        return self._outcome.done()

    def result(self, timeout: float | None = None) -> Result:
        """Wait for the answer, or raise the run's error. After `timeout` seconds raise `RunTimeout`."""
        parts = self._await_parts(timeout)
        if self._result is None:
            self._result = Result([unpack(blob.content) for blob in parts])
        return self._result

    def _await_parts(self, timeout: float | None) -> list[Blob]:
        deadline = time.monotonic() + (float("inf") if timeout is None else real_number("timeout", timeout))
        while not self.done():  # in short waits, which Ctrl-C can break on every system
            left_s = deadline - time.monotonic()
            if left_s <= 0:
                raise RunTimeout(
                    f"The run has not finished within {timeout:g} s, and goes on. {self._status()}"
                )
            with contextlib.suppress(TimeoutError):
                self._outcome.result(min(left_s, 0.5))
        self._show_prints()
        outcome = self._outcome.result()
        if isinstance(outcome, TreeReduceError):
            raise type(outcome)(str(outcome))
        return outcome

    def _ipython_display_(self) -> None:
        self._prints_shown = True
        super()._ipython_display_()

    def _show_prints(self) -> None:
        """What the job printed, once, unless a dashboard shows it."""
        if not self._prints_shown and any(event["kind"] == "output" for event in self.trace.events):
            print(*(line.text for line in self.trace.timeline().prints), sep="\n", file=sys.stderr)
        self._prints_shown = True

    def __await__(self) -> Generator[Any, None, Result]:
        yield from asyncio.wrap_future(self._outcome).__await__()
        return self.result()

    def pause(self) -> None:
        """Hold every engine at the start of its next phase."""
        self._drive("pause")

    def step(self) -> None:
        """Let every engine that is held do one more phase. A run that is not paused is paused."""
        self._drive("step")

    def resume(self) -> None:
        """Go on after a pause or a breakpoint."""
        self._drive("resume")

    def set_pace(self, seconds: float) -> None:
        """Make each phase last at least this long from now on."""
        self._drive("pace", real_number("pace", seconds, most=LONGEST_PACE_S))

    def break_at(self, phase: str | None = None, round: int | None = None, fault: bool = False) -> None:
        """Pause when an engine next starts this phase or round, or at every fault. No argument clears it."""
        check_moment(phase, round)
        self._drive("break", (phase, round, fault))

    def cancel(self) -> None:
        """End the run and free what it holds. `result()` then raises `RunCancelled`."""
        self._drive("cancel")
        concurrent.futures.wait([self._outcome], 10)

    def kill_master(self) -> None:
        """Kill the run's master: an engine's process, or the role in this kernel. A backup takes over."""
        if not self.done():
            self._session.call(self._desk, kill("master")._replace(run=self._number))

    def _drive(self, action: Any, value: Any = None) -> None:
        if not self.done():
            self._session.soon(lambda node: node.post.send(self._desk, Drive(self._number, action, value)))

    def _status(self) -> str:
        last = {
            event["kind"]: event for event in self.trace.events if event["kind"] in ("control", "waiting")
        }
        if last.get("control", {}).get("paused"):
            return "It is paused: call run.resume()."
        return last.get("waiting", {}).get("reason") or "Wait longer, or call run.cancel()."

    def _update(self, update: Update) -> None:
        events = update.events[max(0, len(self.trace.events) - update.start) :]
        if isinstance(update.outcome, ClusterError) and not update.events and self.trace.events:
            last = self.trace.events[-1]  # the desk is gone, and cannot close the trace itself
            place = {"epoch": last["epoch"], "seq": last["seq"] + 1, "t": last["t"]}
            events = [{"kind": "finish", "state": "failed", "error": str(update.outcome), **place}]
        self.trace.extend(events)
        if update.outcome is not None:
            self._outcome.set_result(update.outcome)
            self.trace.extend(())  # subscribers look again, now that the result can be had
            self.on_end()


def name_of(number: RunId) -> str:
    return f"{number:012x}"

"""A simulated run, behind the same `Run` and engine handles as a real one."""

import threading
import time
from collections.abc import Callable, Iterable
from typing import Any, cast

from treereduce.errors import ClusterError, TreeReduceError, UsageError, whole_number
from treereduce.protocol import faults
from treereduce.protocol.desk import Submission
from treereduce.protocol.effects import Update
from treereduce.protocol.members import TRACKER
from treereduce.protocol.node import Node
from treereduce.protocol.orders import Outcome, RunId
from treereduce.runtime.cluster import Cluster
from treereduce.runtime.handles import Engines
from treereduce.runtime.hosts import MAX_ENGINES
from treereduce.runtime.run import Run
from treereduce.runtime.session import Session
from treereduce.sim.testbed import Testbed
from treereduce.sim.world import USER
from treereduce.trace.summary import Summary

FRAME_S = 0.02
ANSWER_S = 600  # virtual


class SimulatedSession(Session):
    """The notebook's node in a testbed. Whoever holds `lock` may let time pass."""

    def __init__(self, testbed: Testbed) -> None:
        self.id, self.ended = USER, None
        self.followers: dict[RunId, Callable[[Update], None]] = {}
        self.testbed, self.lock = testbed, threading.RLock()
        testbed.on_update = self._handle

    @property
    def node(self) -> Node:
        return self.testbed.processes[USER].node

    def soon(self, call: Callable[[Node], Any]) -> None:
        if not self.followers:
            raise UsageError(
                "This simulation is over. Script faults with faults=[...], or give playback= to act by hand."
            )
        with self.lock:
            self.testbed.act(USER, call)

    def ask(self, start: Callable[[Node, Callable[[Any], None]], None]) -> Any:
        answers: list[Any] = []
        with self.lock:
            self.soon(lambda node: start(node, answers.append))
            self.testbed.run(self.testbed.now + ANSWER_S, lambda: bool(answers) or not self.followers)
        if answers and isinstance(answers[0], TreeReduceError):
            raise answers[0]
        return answers[0] if answers else None


class SimulatedCluster:
    """The engines and the network of one simulated run, with the controls of a `Cluster`."""

    def __init__(self, session: SimulatedSession) -> None:
        self._session = session
        self.engines = Engines(session)

    def __repr__(self) -> str:
        return f"<Simulated cluster of {len(self.engines.alive):,} live engines>"

    def add_engines(self, count: int = 1) -> None:
        """Start more engines. They take work from the run."""
        for _ in range(whole_number("count", count, most=MAX_ENGINES)):
            self._session.soon(lambda node: self._session.testbed.add_engine())

    def reset(self) -> None:
        """End every injected fault, and restart dead engines under their ids."""
        self.heal()
        testbed = self._session.testbed
        with self._session.lock:
            for engine in self.engines:
                if testbed.processes[engine.id].dead:
                    testbed.restart(engine.id)
                elif engine.fault:
                    engine.thaw()
                    engine.slow(1)

    def partition(self, *groups: Iterable[int]) -> None:
        """Let engines talk only within their group, until `heal`."""
        self._session.call(TRACKER, faults.partition(*groups))

    def lose_messages(self, share: float) -> None:
        """Drop this share of all messages at random, until `heal`."""
        self._session.call(TRACKER, faults.lose_messages(share))

    def heal(self) -> None:
        """End every partition, isolation and loss of messages."""
        self._session.call(TRACKER, faults.heal())


class SimulatedRun(Run):
    """What `tr.simulate` returns. It is shown, driven and broken like any `Run`, but has no data.

    approximations: what stood in for the production protocols, as sentences; none if it was exact.
    playback: the virtual seconds that pass in a real one, or 0 if it ran as fast as it could.
    """

    def __init__(self, testbed: Testbed, submission: Submission, approximations: tuple[str, ...]) -> None:
        session = self._simulated = SimulatedSession(testbed)
        super().__init__(cast(Cluster, SimulatedCluster(session)), session, submission.spec.id, USER)
        self.plan, self.approximations, self.playback = submission.spec.plan, approximations, 0.0
        self._testbed, self._zero = testbed, submission.submitted_at
        self.trace.extend([submission.header])
        session.soon(lambda node: node.submit(submission, lambda _: None))

    def __repr__(self) -> str:
        return f"<Simulated run: {self.state} after {self.seconds:,.6g} s>"

    @property
    def seconds(self) -> float:
        """The virtual time that the run took, or has taken so far."""
        return float(self.trace.events[-1]["t"]) if self.done() else self.now()

    def now(self) -> float:
        """The present, on the trace's clock."""
        return self._testbed.now - self._zero

    def result(self, timeout: float | None = None) -> Summary:  # type: ignore[override]
        """Wait for the end and give the run's summary, there being no answer; or raise the run's error."""
        self._await_parts(timeout)
        return self.summary()

    def _complete(self, limit_s: float) -> None:
        followers = self._simulated.followers
        if not self._testbed.run(self._zero + limit_s, lambda: not followers):
            self._fail(
                f"The run had not finished after {limit_s:,.0f} simulated seconds, so it was given up. "
                "Faults may undo its work as fast as it is done. To go on longer, raise time_limit=."
            )

    def _fail(self, why: str) -> None:
        def give_up(node: Node) -> None:
            desk = node.desks[self._number]
            desk.conclude(Outcome(self._number, desk.term, ClusterError(why)))

        self._simulated.soon(give_up)
        self._testbed.run(self._testbed.now, self.done)

    def _play(self, playback: float) -> None:
        self.playback = playback
        threading.Thread(target=self._keep_time, name="simulation", daemon=True).start()

    def _keep_time(self) -> None:
        """A simulation that cannot keep up falls behind the wall clock, and does not hurry afterwards."""
        last = time.monotonic()
        try:
            while not self.done():
                time.sleep(FRAME_S)
                passed_s, last = min(time.monotonic() - last, 10 * FRAME_S), time.monotonic()
                with self._simulated.lock:
                    self._testbed.run(self._testbed.now + passed_s * self.playback, self.done)
        finally:
            if not self.done():
                self._update(Update(self._number, 0, [], ClusterError("The simulator stopped on an error.")))

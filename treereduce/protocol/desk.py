"""The user's side of one run (U in Ren and Lee): it has the input, keeps the trace and gets the result.

The desk outlasts masters. It lives in the user's process or, on a detached cluster, beside the tracker.
"""

from collections import Counter, defaultdict
from collections.abc import Callable
from functools import partial
from random import Random
from typing import Any, Literal, NamedTuple

from treereduce.errors import ClusterError, RunCancelled, TreeReduceError
from treereduce.protocol.catalogue import checkpoint_name, listing_delay_s, result_name
from treereduce.protocol.effects import Load, Update
from treereduce.protocol.faults import Fault
from treereduce.protocol.holder import Holder
from treereduce.protocol.locator import Locator
from treereduce.protocol.members import TRACKER, Member
from treereduce.protocol.orders import (
    Aside,
    Blob,
    Close,
    Controls,
    Drop,
    Failed,
    Log,
    Open,
    Order,
    Outcome,
    Peer,
    RunId,
    Ship,
    Steer,
    Trap,
    Trapping,
)
from treereduce.protocol.post import Post
from treereduce.protocol.ring import Watch
from treereduce.protocol.spec import RunSpec
from treereduce.protocol.tracker import Injected
from treereduce.trace.events import Event

MASTER_PATIENCE_S = 10
BREAKPOINT = 0  # the id of its trap; scripted faults have the others


class Submission(NamedTuple):
    spec: RunSpec
    chunks: dict[int, Blob]  # those that are not in files
    faults: tuple[Fault, ...]
    header: Event  # the `run` event
    submitted_at: float  # on the tracker's clock


class Follow(NamedTuple):
    """Asks for `Update`s, from the event numbered `start`."""

    run: RunId
    start: int


class Drive(NamedTuple):
    run: RunId
    action: Literal["pause", "resume", "step", "pace", "break", "cancel"]
    value: Any = None


def state_of(outcome: list[Blob] | TreeReduceError) -> str:
    if isinstance(outcome, list):
        return "done"
    return "cancelled" if isinstance(outcome, RunCancelled) else "failed"


class Desk(Holder):
    def __init__(self, post: Post, locator: Locator, submission: Submission) -> None:
        super().__init__(post, submission.spec.id)
        self.spec = submission.spec
        self.held = dict(submission.chunks)
        self.lent: dict[int, Blob] = {}  # the streamed chunks that engines are fetching from here
        self.events: list[Event] = []
        self.outcome: list[Blob] | TreeReduceError | None = None
        self._locator = locator
        self._listed = False
        self._leader: Peer | None = None  # the newest master, which may not have opened its term yet
        self._unheard_s = 0
        self._zero = submission.submitted_at
        self._followers: dict[Peer, int] = {}  # how many events each has been sent
        self._epoch = 0
        self._logged: Counter[int] = Counter()
        self._seen: set[tuple[str, str]] = set()
        self._loading: defaultdict[int, list[Ship]] = defaultdict(list)
        self._break_on_fault = False
        self._scripted: dict[int, Fault] = {}
        self._random = Random(0)  # so that a script picks the same victims each time
        self._struck: set[Peer] = set()
        self.pacer.set(self.spec.controls)
        self._record({**submission.header, "t": self._zero})
        if self.spec.controls.paused:
            self._record({"kind": "control", "paused": True, "pace": self.spec.controls.pace, "why": None})
        self._arm(submission.faults)
        self.alarms.every(1.0, self._watch_master)

    def submit(self) -> None:
        """Step 1 of Ren and Lee. The tracker ignores a run that it knows."""
        spec = self.spec._replace(controls=self.pacer.controls)
        if spec.controls.pace:
            self._locator.carry(TRACKER, spec, "request for a master", spec)
        else:
            self.post.send(TRACKER, spec)
        self.alarms.after(listing_delay_s(spec), self._list)

    def handle(self, source: Peer, message: Any) -> None:
        match message:
            case Log():
                self.log(source, message)
            case Aside(_, event) if self.outcome is None:
                self._record(event)
            case Outcome() if self.outcome is None:
                self.conclude(message)
            case Trapping(_, trap, engine):
                self.trapped(trap, engine)
            case Injected(_, event):
                self.fault_injected(event)
            case Drive():
                self.drive(message)
            case Follow(_, start):
                self._followers[source] = start

    # The ring

    def _list(self) -> None:
        """Record where the result is to be had, and have the engines show their tables."""
        if not self._listed:
            self._listed = True
            self._locator.put(result_name(self.run), (self.post.me.id,), (1,), self.spec)
            for member in self.post.members.values():
                self.member_changed(member)

    def member_changed(self, member: Member) -> None:
        if self._listed and self._locator.settings and member.works and self.outcome is None:
            self.post.send(member.id, Watch(self.run))

    def discard(self) -> None:
        """The run is over, and nobody will ask for it here again."""
        if isinstance(self.outcome, list):
            self.outcome = []  # a desk is in cycles, so the result would wait for a full collection
        if self._listed:
            self._locator.delete(result_name(self.run))

    # As a holder

    def opened(self, opening: Open) -> None:
        self.lent.clear()
        self._loading.clear()
        self._steer(unless=opening.controls)

    def carry_out(self, order: Order) -> None:
        if isinstance(order, Drop) and order.value < len(self.spec.chunks):  # its transfer has ended
            self.lent.pop(order.value, None)
            self._loading.pop(order.value, None)
        else:
            super().carry_out(order)

    def close(self) -> None:
        super().close()
        self.lent.clear()
        self._loading.clear()

    def set_controls(self, controls: Controls) -> None:
        """The controls are set here, so the master's copy of them is no news."""

    def kept(self) -> dict[int, Blob]:
        return {root: self.held[root] for root in self.spec.plan.roots if root in self.held}

    def ship(self, order: Ship) -> None:
        chunks, payload = self.spec.chunks, self.held.get(order.value)
        if payload and not (order.value < len(chunks) and chunks[order.value].streamed):
            super().ship(order)
            return
        if not self._loading[order.value]:
            chunk = chunks[order.value]
            self.post.effects.append(Load(self.run, order.value, chunk.descriptor, payload, chunk.streamed))
        self._loading[order.value].append(order)

    def chunk_loaded(self, chunk: int, loaded: Blob | TreeReduceError) -> None:
        for order in self._loading.pop(chunk, ()):
            if isinstance(loaded, Blob):
                if loaded.streamed:
                    self.lent[chunk] = loaded
                self.dispatch(order, loaded)
            else:
                self.report(Failed(loaded))

    # The trace

    def log(self, master: Peer, log: Log) -> None:
        if log.epoch >= self._epoch and self.outcome is None:
            self._epoch, self._leader, self._unheard_s = log.epoch, master, 0
            if log.epoch > 1 and not log.start:
                self._steer()
                self._list()
            for event in log.events[self._logged[log.epoch] - log.start :]:
                self._record(event)
            self._logged[log.epoch] = max(self._logged[log.epoch], log.start + len(log.events))

    def _record(self, event: Event) -> None:
        if "id" in event:  # both ends tell of a transfer, and a new master hears some things again
            if (event["kind"], event["id"]) in self._seen:
                return
            self._seen.add((event["kind"], event["id"]))
        t = round(max(0.0, event.get("t", self.post.clock) - self._zero), 6)
        self.events.append({**event, "epoch": self._epoch, "seq": len(self.events), "t": t})

    def flush(self) -> None:
        super().flush()
        for user, sent in list(self._followers.items()):
            if sent < len(self.events):
                self.post.send(user, Update(self.run, sent, self.events[sent:], self.outcome))
                self._followers[user] = len(self.events)

    # The end

    def conclude(self, outcome: Outcome) -> None:
        if outcome.term >= self.term:
            self._end(outcome.error or [self.held[root] for root in self.spec.plan.roots])

    def _end(self, outcome: list[Blob] | TreeReduceError) -> None:
        if self.outcome is not None:
            return
        state = state_of(outcome)
        self._record({"kind": "finish", "state": state, "error": None if state == "done" else str(outcome)})
        self.outcome, self.master = outcome, None
        self.flush()
        self.close()
        if self._listed:
            self._locator.delete(checkpoint_name(self.run))
        elif self.post.me.kind == "host":
            self._list()
        for member in self.post.members.values():
            if member.works or member.id in (TRACKER, self.spec.user, self.post.me.id):
                self.post.send(member.id, Close(self.run), hurry=state != "done")

    def _watch_master(self) -> None:
        """With no tracker to elect another, the master's death is the end."""
        self._unheard_s += 1
        if self.post.tracker_silent and self._unheard_s > MASTER_PATIENCE_S:
            self._end(
                ClusterError(
                    "The tracker and this run's master are both gone, so nobody can elect a new master. "
                    "Close the cluster, start a new one and submit the job again."
                )
            )

    # Controls

    def drive(self, drive: Drive) -> None:
        controls = self.pacer.controls
        match drive.action:
            case _ if self.outcome is not None:
                pass
            case "cancel":
                self._end(RunCancelled("The run was cancelled."))
            case "pause" | "resume":
                self._change(paused=drive.action == "pause")
            case "step":
                self._change(paused=True, steps=controls.steps + controls.paused)
            case "pace":
                self._change(pace=drive.value)
            case "break":
                phase, round, self._break_on_fault = drive.value
                trap = () if phase is None and round is None else (Trap(BREAKPOINT, None, phase, round),)
                self._change(traps=self._traps_but(BREAKPOINT) + trap)

    def _traps_but(self, removed: int) -> tuple[Trap, ...]:
        return tuple(trap for trap in self.pacer.controls.traps if trap.id != removed)

    def _change(self, why: str | None = None, **changes: Any) -> None:
        old, new = self.pacer.controls, self.pacer.controls._replace(**changes)
        if (old.paused, old.pace) != (new.paused, new.pace) and self.outcome is None:
            self._record({"kind": "control", "paused": new.paused, "pace": new.pace, "why": why})
        self.pacer.set(new)
        self._steer()

    def _steer(self, unless: Controls | None = None) -> None:
        if self._leader is not None and self.pacer.controls != unless:
            self.post.send(self._leader, Steer(self.run, self.pacer.controls))

    # Faults

    def fault_injected(self, event: Event) -> None:
        if self.outcome is None:
            self._record(event)
            if self._break_on_fault and event["fault"] not in ("thaw", "heal"):
                self._change("a breakpoint at a fault", paused=True)

    def _arm(self, faults: tuple[Fault, ...]) -> None:
        traps = []
        for number, fault in enumerate(faults, start=BREAKPOINT + 1):
            if fault.at is None:
                self._scripted[number] = fault
                engine = fault.victim if isinstance(fault.victim, int) else None
                traps.append(Trap(number, engine, fault.phase, fault.round))
            else:
                strike = partial(self._strike, fault, None, lambda: None)
                self.alarms.after(self._zero + fault.at - self.post.clock, partial(self.pacer.gate, strike))
        self.pacer.set(self.pacer.controls._replace(traps=tuple(traps)))

    def trapped(self, trap: int, engine: Peer) -> None:
        if trap == BREAKPOINT and self._traps_but(trap) != self.pacer.controls.traps:
            self._change(f"a breakpoint on engine {engine}", paused=True, traps=self._traps_but(trap))
        elif fault := self._scripted.pop(trap, None):
            self._strike(fault, engine, lambda: self._change(traps=self._traps_but(trap)))

    def _strike(self, fault: Fault, caught: Peer | None, then: Callable[[], None]) -> None:
        if fault.needs_victim:
            members = self.post.members.values()
            healthy = sorted(m.id for m in members if m.works and not m.fault and m.id not in self._struck)
            if caught is None and len(healthy) < 2:
                return
            victim = self._random.choice(healthy) if caught is None else caught
            self._struck.add(victim)
            fault = fault._replace(victim=victim)

        def struck(_: object) -> None:
            self._struck.discard(fault.victim)
            then()

        self.post.call(TRACKER, fault._replace(run=self.run), struck)

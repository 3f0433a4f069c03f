"""The master role for one run. It is the same on an engine and in the notebook's kernel.

It puts the scheduler to work among real members: it opens a term on each, tells the scheduler who comes
and goes, passes the trace to the desk, and checkpoints on its backups (Ren and Lee, steps 2, 3, 5 and 6).
"""

from collections import Counter, defaultdict
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from treereduce.errors import ClusterError, TreeReduceError
from treereduce.protocol.gossip import Pinger
from treereduce.protocol.members import TRACKER, Member
from treereduce.protocol.orders import (
    Arrived,
    Close,
    Controls,
    Done,
    Dropped,
    Failed,
    Holding,
    Log,
    Open,
    Order,
    Orders,
    Outcome,
    Peer,
    Report,
    Reports,
    RunId,
    Ship,
    Term,
    Trapped,
    Trapping,
    Unseen,
)
from treereduce.protocol.pacer import Pacer
from treereduce.protocol.post import Alarms, Life, Post
from treereduce.protocol.scheduler import Blame, Scheduler, Snapshot
from treereduce.protocol.spec import RunSpec
from treereduce.trace.events import Event

CHECKPOINT_S = 0.25  # or longer, in a paced run or a large plan
QUIET_S = 10.0  # after this long with no report, the run says what it waits for
OUTSIDE_SIGNALS = (None, -1, -2, -9, -15)  # unknown, SIGHUP, SIGINT, SIGKILL, SIGTERM


class Lead(NamedTuple):
    """From the tracker: be this run's master."""

    spec: RunSpec
    epoch: int
    backups: tuple[Peer, ...]
    slaves: tuple[Peer, ...]  # every live engine, the least loaded first
    was: Member | None


class Backups(NamedTuple):
    run: RunId
    backups: tuple[Peer, ...]


class Checkpoint(NamedTuple):
    run: RunId
    epoch: int
    snapshot: Snapshot
    crew: tuple[Peer, ...]
    heard: dict[Life, int]
    controls: Controls


class Master:
    def __init__(self, post: Post, pinger: Pinger, lead: Lead, checkpoint: Checkpoint | None) -> None:
        self.post, self.spec, self.run = post, lead.spec, lead.spec.id
        self.term = Term(lead.epoch)
        self.scheduler = Scheduler(self.spec, checkpoint and checkpoint.snapshot)
        self._pinger = pinger
        self._alarms = Alarms(post)
        self._pacer = Pacer(post, self._alarms, checkpoint.controls if checkpoint else self.spec.controls)
        self._seated: dict[Peer, Member] = {}  # the crew and the desk
        self._spares: dict[Peer, Member] = {}
        self._leaving: dict[Peer, Callable[[], None]] = {}  # dead, but the class has yet to see it
        self._unreachable: dict[Peer, Member] = {}  # given up on without the tracker's verdict
        self._latecomers: list[Peer] = []
        self._awaited: set[Peer] = set()
        self._cached: dict[int, bytes] = {}
        self._states: dict[Peer, tuple[int, str]] = {}  # as last logged
        self._heard = Counter(checkpoint.heard if checkpoint else {})
        self._orders: defaultdict[Peer, list[Order]] = defaultdict(list)
        self._events: list[Event] = []
        self._told = 0, 0  # the desk's life, and how many events it has been sent
        self._concluded_to = 0
        self._full_crew = self.spec.plan.ranks * self.spec.policy.redundancy
        self._backups: tuple[Peer, ...] = ()
        self._checkpointed = 0
        self._waiting: str | None = None
        self._quiet_s, self._tick_s = 0.0, self.spec.policy.tick_s
        self._leading = self._over = False
        self._alarms.every(max(1.0, self._tick_s), partial(self._tell_desk, even_nothing=True))
        if lead.was is None:
            self._lead(lead, checkpoint)
        else:
            self._succeed(lead.was, partial(self._lead, lead, checkpoint))

    def close(self) -> None:
        self._alarms.close()
        self._over = True

    def run_closed(self) -> None:
        for engine in self._latecomers:  # the desk may not have heard of them
            self.post.send(engine, Close(self.run))

    # Taking office

    def _succeed(self, was: Member, then: Callable[[], None]) -> None:
        def elect() -> None:
            self._linger("election", self.post.me.id, then)

        if was.kind == "engine":
            self._mourn(was, elect)
        else:
            elect()

    def _lead(self, lead: Lead, checkpoint: Checkpoint | None) -> None:
        self._leading = True
        members = self.post.members
        self._log("role", engine=self.spec.user, role="user")
        self._log("role", engine=TRACKER, role="tracker")
        self._log("role", engine=self.post.me.id, role="master", was=lead.was and lead.was.id)
        live = [peer for peer in dict.fromkeys([*lead.slaves, *members]) if members[peer].works]
        crew = set(checkpoint.crew if checkpoint else live[: self._full_crew])
        for engine in sorted(crew):
            if not members[engine].works and not (lead.was and engine == lead.was.id):
                self._log_engine(members[engine])
        for engine in sorted(live):
            self._log_engine(members[engine])
            # With no checkpoint to say who was at work, any engine may hold something.
            slave = engine in crew or (lead.was is not None and checkpoint is None)
            (self._seated if slave else self._spares)[engine] = members[engine]
            self._log("role", engine=engine, role="slave" if slave else "idle")
        if members[self.spec.desk].state != "dead":
            self._seated[self.spec.desk] = members[self.spec.desk]
        in_place = self.spec.policy.in_place and all(map(self._is_local, self._seated.values()))
        for number, chunk in enumerate(self.spec.chunks):
            if chunk.key and not (in_place and chunk.in_place):
                self._cached[number] = chunk.key
        self._open_term(ask=lead.was is not None or bool(self._cached))
        self.set_backups(self._backups or lead.backups)
        self._alarms.every(self._tick_s, self._tick)
        self._checkpoint_later(
            0.0 if self.post.me.kind == "engine" or self._pacer.controls.pace else self._tick_s
        )

    def _open_term(self, ask: bool) -> None:
        """A checkpoint is always a little old, so a new master asks the engines what they hold."""
        self._awaited = set(self._seated) if ask else set()
        for member in self._seated.values():
            self._seat(member, ask)

    def _seat(self, member: Member, ask: bool) -> None:
        self._seated[member.id] = member
        job, keys = (self.spec.job, self._cached) if member.kind == "engine" else (None, {})
        heard = self._heard[member.id, member.life]
        self._orders[member.id] = [
            Open(job, self._pacer.controls, self.scheduler.plan.first_part, ask, heard, keys)
        ]
        if member.kind == "engine":
            self.scheduler.engine_joined(member.id, member.host, self._is_local(member))
        else:
            self.scheduler.desk_joined()

    def _is_local(self, member: Member) -> bool:
        return member.host == self.post.members[self.spec.desk].host

    def set_backups(self, backups: tuple[Peer, ...]) -> None:
        for backup in backups:
            self._log("role", engine=backup, role="backup")
        self._backups = backups

    def _checkpoint_later(self, seconds: float) -> None:
        def checkpoint() -> None:
            if self._backups and self._checkpointed < len(self._events):
                state = self.scheduler.snapshot(), tuple(self.scheduler.crew.seats), dict(self._heard)
                for backup in self._backups:
                    self.post.send(
                        backup, Checkpoint(self.run, self.term.epoch, *state, self._pacer.controls)
                    )
                self._log("checkpoint", engine=self.post.me.id, backups=list(self._backups))
                self._checkpointed = len(self._events)
            self._checkpoint_later(
                max(
                    CHECKPOINT_S,
                    self._tick_s,
                    self._pacer.controls.pace,
                    len(self.scheduler.plan.steps) / 2000,
                )
            )

        self._alarms.after(seconds, checkpoint)

    # Members

    def member_changed(self, member: Member) -> None:
        if not self._leading or self._over or (member.kind != "engine" and member.id != self.spec.desk):
            return
        self._unreachable.pop(member.id, None)
        if member.state != "dead" and member.id in self._leaving:
            self._leaving[member.id]()
        known = self._seated.get(member.id) or self._spares.get(member.id)
        if known is None:
            if member.state != "dead":
                self._welcome(member)
        elif member.state == "dead":
            self._bury(member)
        elif member.state != known.state and member.kind == "engine":
            self._log_engine(member)
            (self._seated if member.id in self._seated else self._spares)[member.id] = member
            if member.id in self._seated:
                self.scheduler.engine_suspected(member.id, member.state == "suspected")

    def _welcome(self, member: Member) -> None:
        if member.kind == "engine":
            self._log_engine(member)
            self._log("role", engine=member.id, role="slave")
            self._latecomers.append(member.id)
        self._drain()
        self._seat(member, ask=member.kind != "engine")

    def _bury(self, member: Member) -> None:
        def lose() -> None:
            if self._leaving.get(member.id) is lose:
                del self._leaving[member.id]
                self._lose(member)

        if member.kind != "engine":
            self._unseat(member.id)
            self.scheduler.desk_lost()
        elif member.id in self._spares:
            del self._spares[member.id]
            self._log_engine(member)
        elif member.id not in self._leaving:
            self._leaving[member.id] = lose
            self._mourn(member, lose)

    def _mourn(self, dead: Member, then: Callable[[], None]) -> None:
        """Log a death. A paced run dwells on the suspicion and on the verdict."""

        def verdict() -> None:
            if self.post.members[dead.id].life == dead.life:
                self._log_engine(dead)
                self._linger("verdict", dead.id, then)
            else:
                then()

        if self._pacer.controls.pace:
            self._log_engine(dead._replace(state="suspected"))
        self._linger("suspicion", dead.id, verdict)

    def _linger(self, what: str, engine: Peer, then: Callable[[], None]) -> None:
        def begin() -> None:
            if pace := self._pacer.controls.pace:
                self._log("delay", what=what, engine=engine, seconds=pace)
            self._pacer.pad(self.post.now, then)

        self._pacer.gate(begin)

    def _lose(self, dead: Member) -> None:
        self._log_engine(dead)
        self._unseat(dead.id)
        self._quiet_s = 0.0
        scheduler = self.scheduler
        scheduler.engine_lost(dead.id, self._blame(dead), len(scheduler.crew) - 1 + len(self._spares))
        scheduler.holds += 1
        self._drain()
        self._linger("adoption", dead.id, lambda: setattr(scheduler, "holds", scheduler.holds - 1))

    def _unseat(self, peer: Peer) -> None:
        self._drain()
        del self._seated[peer]
        self._orders.pop(peer, None)
        self._answered(peer)

    def _blame(self, dead: Member) -> Blame:
        if dead.fault in ("kill", "power_cut") or dead.exit is None or dead.exit.run not in (None, self.run):
            return "none"
        return "perhaps" if dead.exit.code in OUTSIDE_SIGNALS else "surely"

    def _judge_alone(self) -> None:
        """With no tracker to give verdicts, the master pings its engines itself."""

        def checked(member: Member, answers: bool) -> None:
            if self._over:
                return
            if answers and member.id in self._unreachable:
                self.member_changed(self.post.members[member.id])
            elif not answers and self.post.tracker_silent and self._seated.get(member.id) == member:
                self._bury(member._replace(state="dead"))
                self._unreachable[member.id] = member

        crew = list(self._seated.values()) if self.post.tracker_silent else []
        for member in [*crew, *self._unreachable.values()]:
            if member.kind == "engine" and member.id != self.post.me.id:
                self._pinger.check(member.id, partial(checked, member))

    # Reports

    def hear(self, source: Peer, life: int, reports: Reports) -> None:
        member = self._seated.get(source)
        if self._over or member is None or member.life != life or reports.term.epoch != self.term.epoch:
            return
        self._heard[source, life] += len(reports.notes)
        self._events += reports.notes
        for report in reports.reports:
            if reports.term == self.term and not self.scheduler.mixed:
                self._quiet_s = 0.0
                self._hear(source, report)
        self._drain()

    def _hear(self, source: Peer, report: Report) -> None:
        scheduler = self.scheduler
        match report:
            case Done():
                scheduler.step_done(source, report)
            case Arrived(value, nbytes):
                scheduler.value_arrived(source, value, nbytes)
            case Dropped(value):
                scheduler.value_dropped(source, value)
            case Unseen(step):
                scheduler.file_unseen(source, step)
            case Failed(error):
                scheduler.error = scheduler.error or error
            case Trapped(trap):
                self.post.send(self.spec.desk, Trapping(self.run, trap, source))
            case Holding():
                scheduler.node_answered(source, report, self.post.now)
                self._answered(source)

    def steer(self, controls: Controls) -> None:
        for engine in self.scheduler.crew.seats:
            self._orders[engine].append(controls)
        self._pacer.set(controls)

    def _answered(self, peer: Peer) -> None:
        if peer in self._awaited:
            self._awaited.remove(peer)
            if not self._awaited:
                self.scheduler.take_stock()

    # Time

    def _tick(self) -> None:
        self._judge_alone()
        if self._pacer.controls.paused:
            return
        self._quiet_s += self._tick_s
        if not self._awaited:
            self.scheduler.time_passed(self.post.now)
        if not self.scheduler.crew and self._quiet_s > self.spec.policy.patience_s:
            self.scheduler.error = ClusterError(
                f"Every engine is gone, and none came within {self.spec.policy.patience_s:g} s. "
                "Call cluster.reset() or cluster.add_engines(n), and submit the job again."
            )

    def _reason_to_wait(self) -> str | None:
        crew = self.scheduler.crew
        if not crew:
            patience = f"The run waits {self.spec.policy.patience_s:g} s for one"
            return f"No engine is left. {patience}: add one, or reset the cluster."
        if self._quiet_s < QUIET_S + 5 * self._pacer.controls.pace:
            return None
        busy = sorted(self._awaited) or [seat.id for seat in crew.seats.values() if seat.running is not None]
        who = (
            f"engine{'s' * (len(busy) > 1)} {', '.join(map(str, busy[:8]))}"
            if busy
            else "the result's transfer"
        )
        return f"Nothing has finished for {QUIET_S:g} s. The run waits for {who}."

    # Output

    def flush(self) -> None:
        if self._over:
            return
        if self._leading:
            self._advance()
        self._tell_desk()
        for peer, orders in self._orders.items():
            self.post.send(peer, Orders(self.run, self.term, orders), self._seated[peer].life)
        self._orders.clear()
        if self.scheduler.error or self.scheduler.finished:
            self._conclude(self.scheduler.error)

    def _tell_desk(self, even_nothing: bool = False) -> None:
        desk = self.post.members[self.spec.desk]
        life, told = self._told
        start = told if life == desk.life else 0  # a new life may have missed any of it
        if start < len(self._events) or life != desk.life or even_nothing:
            self.post.send(desk.id, Log(self.run, self.term.epoch, start, self._events[start:]), desk.life)
            self._told = desk.life, len(self._events)

    def _advance(self) -> None:
        if self.scheduler.mixed:
            self._drain()
            self.term = Term(self.term.epoch, self.term.take + 1)
            self.scheduler = Scheduler(self.spec, self.scheduler.snapshot())
            self._open_term(ask=True)
        while self._spares and len(self.scheduler.crew) < self._full_crew:
            self._welcome(self._spares.pop(next(iter(self._spares))))
        if not self._awaited:
            self.scheduler.settle(self.post.now)
        self._drain()
        if (self._waiting or self._quiet_s or not self.scheduler.crew) and (
            reason := self._reason_to_wait()
        ) != self._waiting:
            self._waiting = reason
            self._log("waiting", reason=reason)

    def _conclude(self, error: TreeReduceError | None) -> None:
        """Say so again to each new life of the desk, until it closes the run."""
        desk = self._seated.get(self.spec.desk)
        if desk and self._concluded_to != desk.life:
            self._concluded_to = desk.life
            self.post.send(desk.id, Outcome(self.run, self.term, error), desk.life)

    def _drain(self) -> None:
        """Take what the scheduler has to say, while those whom it names are still seated."""
        scheduler = self.scheduler
        for event in scheduler.events:
            event["t"] = self.post.clock
        self._events += scheduler.events
        for peer, order in scheduler.orders:
            if isinstance(order, Ship):
                order = order._replace(life=self._seated[order.target].life)
            self._orders[peer].append(order)
        scheduler.events, scheduler.orders = [], []

    def _log(self, kind: str, **fields: Any) -> None:
        self._events.append({"kind": kind, "t": self.post.clock, **fields})

    def _log_engine(self, member: Member) -> None:
        if self._states.get(member.id) == (member.life, member.state):
            return
        self._states[member.id] = member.life, member.state
        cause = ("exit" if member.exit else "silence") if member.state == "dead" else None
        facts = {"state": member.state, "life": member.life, "host": member.host, "cause": cause}
        self._log("engine", engine=member.id, by=member.accuser, **facts)

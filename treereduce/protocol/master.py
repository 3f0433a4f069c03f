"""The master role for one run. It is the same on an engine and in the notebook's kernel.

It takes office, opens a term on each of its `Staff`, and stands between them and the scheduler
(Ren and Lee, steps 2, 3, 5 and 6).
"""

from collections import Counter, defaultdict
from functools import partial

from treereduce.errors import ClusterError, TreeReduceError
from treereduce.protocol.backups import Checkpoint, Checkpointer, recover
from treereduce.protocol.catalogue import Catalogue
from treereduce.protocol.gossip import Pinger
from treereduce.protocol.journal import Journal
from treereduce.protocol.locator import Locator
from treereduce.protocol.members import TRACKER, Member
from treereduce.protocol.orders import (
    Arrived,
    Close,
    Done,
    Dropped,
    Failed,
    Holding,
    Open,
    Order,
    Orders,
    Outcome,
    Peer,
    Report,
    Reports,
    Ship,
    Spoilt,
    Steer,
    Term,
    Trapped,
    Trapping,
    Unseen,
)
from treereduce.protocol.pacer import Pacer
from treereduce.protocol.post import Alarms, Life, Post
from treereduce.protocol.scheduler import Blame, Scheduler
from treereduce.protocol.staff import Staff
from treereduce.protocol.tracker import Backups, Lead

QUIET_S = 10.0  # after this long with no report, the run says what it waits for
OUTSIDE_SIGNALS = (None, -1, -2, -9, -15)  # unknown, SIGHUP, SIGINT, SIGKILL, SIGTERM


class Master:
    def __init__(
        self,
        post: Post,
        pinger: Pinger,
        locator: Locator,
        catalogue: Catalogue,
        lead: Lead,
        checkpoint: Checkpoint | None,
    ) -> None:
        self.post, self.spec, self.run = post, lead.spec, lead.spec.id
        self.term = Term(lead.epoch)
        self.scheduler = Scheduler(self.spec, master=post.me.id)
        self.journal = Journal(post, self.spec, lead.epoch)
        self._lead, self._locator, self._catalogue = lead, locator, catalogue
        self._alarms = Alarms(post)
        self._pacer = Pacer(post, self._alarms, checkpoint.controls if checkpoint else self.spec.controls)
        self._staff = Staff(post, pinger, self._pacer, self.journal, self.spec.desk, self)
        self._checkpointer = Checkpointer(post, self._alarms, locator, self.journal, self.spec, self._state)
        self._lives: dict[Peer, int] = {}  # of those on whom the term has been opened
        self._awaited: set[Peer] = set()  # yet to say what they hold
        self._cached: dict[int, bytes] = {}
        self._cached_anew = False
        self._heard: Counter[Life] = Counter()
        self._orders: defaultdict[Peer, list[Order]] = defaultdict(list)
        self._trapping: list[Trapping] = []  # told again to each new life of the desk, until it disarms them
        self._concluded_to = 0
        self._waiting: str | None = None
        self._quiet_s = 0.0
        self._leading = self._over = False
        self._alarms.every(
            max(1.0, self.spec.policy.tick_s), partial(self.journal.tell_desk, even_nothing=True)
        )
        if lead.was is None:
            self._choose_slaves(None)
        elif lead.was.kind == "engine":
            self._staff.mourn(lead.was, partial(self._stand, checkpoint))
        else:
            self._stand(checkpoint)

    def close(self) -> None:
        self._alarms.close()
        self._over = True

    def run_closed(self) -> None:
        for engine in self._staff.latecomers:  # the desk may not have heard of them
            self.post.send(engine, Close(self.run))
        if self._cached_anew:
            holders = self.scheduler.stock.holders
            kept = Counter(engine for chunk in self._cached for engine in holders[chunk])
            self._catalogue.list_keepers(self.spec, tuple(engine for engine, _ in kept.most_common()))

    def handle(self, source: Life, message: Reports | Steer | Backups) -> None:
        match message:
            case Reports():
                self._hear_all(source, message)
            case Steer(_, controls):
                for engine in self.scheduler.crew.seats:
                    self._orders[engine].append(controls)
                self._pacer.set(controls)
                armed = {trap.id for trap in controls.traps}
                self._trapping = [trapping for trapping in self._trapping if trapping.trap in armed]
            case Backups(_, backups):
                self._checkpointer.set_backups(backups)

    # Taking office

    def _stand(self, own: Checkpoint | None) -> None:
        find = partial(recover, self.post, self._alarms, self._locator, self.spec, own, self._choose_slaves)
        self._staff.linger("election", self.post.me.id, find)

    def _choose_slaves(self, checkpoint: Checkpoint | None) -> None:
        """Engines that keep the chunks go before the less loaded. Only a paced run has time to find them."""
        if checkpoint:
            self._take_office(checkpoint, checkpoint.engines)
        elif self.spec.controls.pace and any(chunk.key for chunk in self.spec.chunks):
            self._catalogue.find_keepers(self.spec, partial(self._take_office, None))
        else:
            self._take_office(None, ())

    def _take_office(self, checkpoint: Checkpoint | None, preferred: tuple[Peer, ...]) -> None:
        if self._over:
            return
        lead, members, log = self._lead, self.post.members, self.journal.log
        self._leading = True
        log("role", engine=self.spec.user, role="user")
        log("role", engine=TRACKER, role="tracker")
        log("role", engine=self.post.me.id, role="master", was=lead.was and lead.was.id)
        if checkpoint:
            self.scheduler = Scheduler(self.spec, checkpoint.snapshot, self.post.me.id)
            self._heard.update(checkpoint.heard)
        for dead in lead.dead:
            if members[dead.id].life == dead.life:
                self.journal.log_engine(dead)
        self._staff.hire([*preferred, *lead.slaves], lead.places)
        blamed = [(dead.exit.step, self._blame(dead)) for dead in lead.dead if dead.exit]
        self.scheduler.inherit_deaths(blamed, self._staff.engines)
        in_place = self.spec.policy.in_place and all(map(self._is_local, self._staff.seated.values()))
        for number, chunk in enumerate(self.spec.chunks):
            if chunk.key and not (in_place and chunk.in_place):
                self._cached[number] = chunk.key
        self._open_term(ask=lead.was is not None or bool(self._cached))
        self._checkpointer.start(lead.backups, succeeding=lead.was is not None)
        self._alarms.every(self.spec.policy.tick_s, self._tick)

    def _open_term(self, ask: bool) -> None:
        """A checkpoint is always a little old, so a new master asks the engines what they hold."""
        self._awaited = set(self._staff.seated) if ask else set()
        for member in self._staff.seated.values():
            self._seat(member, ask)

    def _seat(self, member: Member, ask: bool) -> None:
        self._lives[member.id] = member.life
        job, keys = (self.spec.job, self._cached) if member.kind == "engine" else (None, {})
        heard = self._heard[member.id, member.life]
        self._orders[member.id] = [
            Open(job, self._pacer.controls, self.scheduler.plan.first_part, ask, heard, keys)
        ]
        if member.kind == "engine":
            self.scheduler.engine_joined(member.id, member.host, self._is_local(member))
        else:
            self.scheduler.desk_joined()
            for trapping in self._trapping:
                if trapping.engine in self._lives:
                    self.post.send(member.id, trapping, member.life)

    def _is_local(self, member: Member) -> bool:
        return member.host == self.post.members[self.spec.desk].host

    def _state(self) -> Checkpoint:
        snapshot, controls = self.scheduler.snapshot(), self._pacer.controls
        return Checkpoint(self.run, self.term.epoch, snapshot, self._staff.order, dict(self._heard), controls)

    # Members

    def member_changed(self, member: Member) -> None:
        if self._leading and not self._over:
            self._staff.member_changed(member)

    def member_arrived(self, member: Member) -> None:
        self._drain()
        self._seat(member, ask=member.kind != "engine")

    def slave_doubted(self, member: Member) -> None:
        self.scheduler.engine_suspected(member.id, member.state == "suspected")

    def member_departed(self, member: Member) -> None:
        self._drain()
        del self._lives[member.id]
        self._orders.pop(member.id, None)
        scheduler = self.scheduler
        if member.kind == "engine":
            self._quiet_s = 0.0
            scheduler.engine_lost(member.id, self._blame(member), self._staff.engines)
            scheduler.holds += 1
            self._drain()
            self._staff.linger(
                "adoption", member.id, lambda: setattr(scheduler, "holds", scheduler.holds - 1)
            )
        else:
            scheduler.desk_lost()
        self._answered(member.id)

    def _blame(self, dead: Member) -> Blame:
        if dead.fault in ("kill", "power_cut") or dead.exit is None or dead.exit.run not in (None, self.run):
            return "none"
        return "perhaps" if dead.exit.code in OUTSIDE_SIGNALS else "surely"

    # Reports

    def _hear_all(self, source: Life, reports: Reports) -> None:
        peer, life = source
        if self._over or self._lives.get(peer) != life or reports.term.epoch != self.term.epoch:
            return
        self._heard[source] += len(reports.notes)
        self.journal.events += reports.notes
        for report in reports.reports:
            if reports.term == self.term and not self.scheduler.mixed:
                self._quiet_s = 0.0
                self._hear(peer, report)
        self._drain()

    def _hear(self, source: Peer, report: Report) -> None:
        scheduler = self.scheduler
        match report:
            case Done():
                scheduler.step_done(source, report)
            case Arrived(value, nbytes):
                self._cached_anew |= value in self._cached
                scheduler.value_arrived(source, value, nbytes)
            case Dropped(value):
                scheduler.value_dropped(source, value)
            case Spoilt(chunk, serial):
                scheduler.chunk_spoilt(source, chunk, serial)
            case Unseen(step):
                scheduler.file_unseen(source, step)
            case Failed(error):
                scheduler.error = scheduler.error or error
            case Trapped(trap):
                self._trapping.append(Trapping(self.run, trap, source))
                self.post.send(self.spec.desk, self._trapping[-1])
            case Holding():
                scheduler.node_answered(source, report, self.post.now)
                self._answered(source)

    def _answered(self, peer: Peer) -> None:
        if peer in self._awaited:
            self._awaited.remove(peer)
            if not self._awaited:
                self.scheduler.take_stock()

    # Time

    def _tick(self) -> None:
        self._staff.judge_alone()
        if self._pacer.controls.paused:
            return
        self._quiet_s += self.spec.policy.tick_s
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
        self.journal.tell_desk()
        for peer, orders in self._orders.items():
            self.post.send(peer, Orders(self.run, self.term, orders), self._lives[peer])
        self._orders.clear()
        if self.scheduler.error or self.scheduler.finished:
            self._conclude(self.scheduler.error)

    def _advance(self) -> None:
        if self.scheduler.mixed:
            self._drain()
            self.term = Term(self.term.epoch, self.term.take + 1)
            self.scheduler = Scheduler(self.spec, self.scheduler.snapshot(), self.post.me.id)
            self._open_term(ask=True)
        if not self._awaited:
            self.scheduler.settle(self.post.now)
        self._drain()
        if (self._waiting or self._quiet_s or not self.scheduler.crew) and (
            reason := self._reason_to_wait()
        ) != self._waiting:
            self._waiting = reason
            self.journal.log("waiting", reason=reason)

    def _conclude(self, error: TreeReduceError | None) -> None:
        """Say so again to each new life of the desk, until it closes the run."""
        life = self._lives.get(self.spec.desk)
        if life and self._concluded_to != life:
            self._concluded_to = life
            self.post.send(self.spec.desk, Outcome(self.run, self.term, error), life)

    def _drain(self) -> None:
        """Take what the scheduler has to say, while those whom it names are still seated."""
        scheduler = self.scheduler
        for event in scheduler.events:
            event["t"] = self.post.clock
        self.journal.events += scheduler.events
        for peer, order in scheduler.orders:
            if isinstance(order, Ship):
                order = order._replace(life=self._lives[order.target])
            self._orders[peer].append(order)
        scheduler.events, scheduler.orders = [], []

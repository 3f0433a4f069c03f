"""One process of a cluster, with whatever roles it has just now. Pure: its driver does all that is real.

The driver sets the time with `wake(now)`, calls event methods, and then carries out what `flush()`
returns. It calls `wake` again by `deadline` at the latest.
"""

from collections import OrderedDict
from collections.abc import Callable
from math import inf
from random import Random
from typing import Any

from treereduce.errors import ClusterError, TreeReduceError
from treereduce.protocol.backups import Checkpoint, FetchCheckpoint
from treereduce.protocol.cache import ChunkCache
from treereduce.protocol.catalogue import Catalogue, ListRuns
from treereduce.protocol.channel import Detour, Packet
from treereduce.protocol.desk import Desk, Drive, Follow, Submission
from treereduce.protocol.detours import Detours
from treereduce.protocol.effects import Effect, Release, Serve, Transmit, Update
from treereduce.protocol.faults import Fault, Weather
from treereduce.protocol.gossip import Detector, Pinger, Rumour
from treereduce.protocol.holder import Holder
from treereduce.protocol.locator import Errand, ErrandDone, Locator, Parcel
from treereduce.protocol.master import Master
from treereduce.protocol.members import TRACKER, Member
from treereduce.protocol.orders import (
    Aside,
    Blob,
    Close,
    Data,
    Log,
    Orders,
    Outcome,
    Peer,
    Reports,
    RunId,
    Steer,
    Trapping,
)
from treereduce.protocol.pastry import Settings
from treereduce.protocol.post import Post, Reply, Request
from treereduce.protocol.presence import Presence
from treereduce.protocol.ring import Ring, RingMail, Watch
from treereduce.protocol.roster import Clock, Dead, Hearsay, Join, News, RollCall, Status, Welcome
from treereduce.protocol.spec import RunSpec
from treereduce.protocol.tracker import Backups, Depose, Injected, Lead, Tracker
from treereduce.protocol.worker import Task, Worker

CLOSED_RUNS_REMEMBERED = 256  # so that a straggling message does not bring one back
FINISHED_RUNS_KEPT = 20  # by a detached cluster, for users who attach later
FORGOTTEN = "That run is over, and its result is no longer kept. Submit the job again."


class Node:
    def __init__(
        self,
        me: Member,
        tracker: Member,
        now: float,
        seed: int,
        detector: Detector | None = None,
        ring: Settings | None = None,
    ) -> None:
        """Only the tracker needs `detector` and `ring`: it tells the others. With no `ring` there is none."""
        self.post = Post(me, now)
        self._random = Random(seed)
        self.presence = Presence(self.post, self._random, self._believe)
        self.pinger = Pinger(self.post, detector or Detector())
        self.detours = Detours(self.post, self.pinger)
        self.locator = Locator(self.post, self._random, ring)
        self.catalogue = Catalogue(self.post, self.locator)
        self.ring: Ring | None = None
        self.cache = ChunkCache()
        self.workers: dict[RunId, Worker] = {}
        self.desks: dict[RunId, Desk] = {}
        self.masters: dict[RunId, Master] = {}
        self.checkpoints: dict[RunId, Checkpoint] = {}
        self.tracker: Tracker | None = None
        self._following: dict[RunId, tuple[Peer, int]] = {}  # each run's desk, and the events had from it
        self._closed: OrderedDict[RunId, None] = OrderedDict()
        self.post.members[TRACKER] = tracker._replace(life=1)
        if me.id == TRACKER:
            self.post.me = self.post.members[TRACKER]
            self.tracker = Tracker(self.post, self.pinger, detector or Detector(), self.locator)
        else:
            self.presence.join(self._open_desks)

    # What the driver calls

    @property
    def deadline(self) -> float:
        return self.post.agenda[0][0] if self.post.agenda else inf

    def wake(self, now: float) -> None:
        self.post.now = now
        self.post.ring_alarms()

    def receive(self, packet: Packet) -> None:
        post, first = self.post, packet.messages[0]
        if isinstance(first, Weather):  # exempt from itself, or nothing could heal
            self.presence.weather = max(self.presence.weather, first, key=lambda weather: weather.version)
        elif not self._hears(packet.source):
            pass
        elif isinstance(first, Join | Welcome):
            self._handle(packet.source, packet.life, first)
        elif isinstance(first, RollCall):
            if packet.target_life != post.me.life:
                self._disown(first, packet.life)
        elif post.is_over(packet.source, packet.life):
            if self.tracker or post.tracker_silent:  # or it might never learn of its verdict
                address = first.address if isinstance(first, Status) else post.members[packet.source].address
                verdict = Packet(TRACKER, post.me.life, packet.life, None, [Dead(packet.life)])
                post.effects.append(Transmit(address, verdict))
        elif packet.target_life == post.me.life:
            for message in post.open(packet):
                if packet.target_life == post.me.life:
                    self._handle(packet.source, packet.life, message)

    def echoed(self, peer: Peer) -> None:
        if self._hears(peer):
            self.pinger.echoed(peer)

    def working_on(self, run: RunId, task: int) -> tuple[Worker, Task] | None:
        """Whom to tell about a task, unless it has been withdrawn."""
        worker = self.workers.get(run)
        return (worker, worker.task) if worker and worker.task and worker.task.id == task else None

    def fetching(self, data: Data) -> Worker | None:
        """Whom to tell about a `Fetch`, unless it is no longer wanted."""
        worker = self.workers.get(data.run)
        return worker if worker and worker.fetches(data) else None

    def chunk_loaded(self, run: RunId, chunk: int, loaded: Blob | TreeReduceError) -> None:
        if desk := self.desks.get(run):
            desk.chunk_loaded(chunk, loaded)

    def submit(self, submission: Submission, then: Callable[[Any], None]) -> None:
        """Hand a run to its desk, which may be on this node. `then` is called once it is there."""
        self.post.call(submission.spec.desk, submission, then)
        self.follow(submission.spec.id, submission.spec.desk)

    def follow(self, run: RunId, desk: Peer, start: int = 0) -> None:
        """Have the run's `Update`s come out of `flush`."""
        self._following[run] = desk, start
        self.post.send(desk, Follow(run, start))

    def flush(self) -> list[Effect]:
        post = self.post
        while True:
            while post.local:
                self._handle(post.me.id, post.me.life, post.local.popleft())
            if post.me.life:
                for roles in (self.workers.values(), self.masters.values(), self.desks.values()):
                    for role in roles:
                        role.flush()
            if not post.local:
                break
        if post.me.life:
            post.flush()
        effects, post.effects = post.effects, []
        return effects

    # Messages

    def _hears(self, source: Peer) -> bool:
        weather = self.tracker.roster.weather if self.tracker else self.presence.weather
        return not weather.version or weather.passes(source, self.post.me.id, self._random)

    def _handle(self, source: Peer, life: int, message: Any) -> None:
        match message:
            case Orders(run) | Data(run):
                if holder := self._holder(run):
                    holder.obey(source, message) if isinstance(message, Orders) else holder.receive(message)
            case Reports(run) | Steer(run) | Backups(run):
                if master := self.masters.get(run):
                    master.handle((source, life), message)
            case Follow(run, start) if run not in self.desks:
                self.post.send(source, Update(run, start, [], ClusterError(FORGOTTEN)), life)
            case Log() | Aside() | Outcome() | Trapping() | Injected() | Drive() | Follow():
                if desk := self.desks.get(message.run):
                    desk.handle(source, message)
            case RunSpec(run) | Watch(run) | Checkpoint(run) | Lead(RunSpec(run)) if run in self._closed:
                pass
            case RingMail() | Errand() | Watch():
                if self.ring:
                    self.ring.handle((source, life), message)
            case ErrandDone():
                self.locator.answered(message)
            case Parcel(_, packet):
                self.receive(packet)
            case Detour(_, packet):
                if not self.detours.pass_on(message):
                    self.receive(packet)
            case Update():
                self._updated(message)
            case Close(run):
                self._close(run)
            case Lead(spec):
                tools = self.post, self.pinger, self.locator, self.catalogue
                self.masters[spec.id] = Master(*tools, message, self.checkpoints.get(spec.id))
            case Depose(run):
                if master := self.masters.pop(run, None):
                    master.close()
            case Checkpoint(run, epoch):
                if epoch >= self.checkpoints.get(run, message).epoch:
                    self.checkpoints[run] = message
            case Request(serial, body):
                self._serve(body, lambda answer: self.post.send(source, Reply(serial, answer), life))
            case Reply():
                self.post.answered(message)
            case _ if self.tracker:
                self.tracker.handle(source, message)
            case _:
                self._to_presence(message)

    def _holder(self, run: RunId) -> Holder | None:
        if run in self._closed:
            return None
        if self.post.me.kind != "engine":
            desk = self.desks.get(run)
            return desk if desk and desk.outcome is None else None
        return self.workers.get(run) or self.workers.setdefault(run, Worker(self.post, run, self.cache))

    def _to_presence(self, message: Any) -> None:
        match message:
            case Rumour() if self.presence.gossip:
                self.presence.gossip.heard(message)
            case Clock():
                self.presence.clocked(message)
            case News(member):
                self._learn(member)
            case Hearsay(members):
                for member in members:
                    known = self.post.members.get(member.id)
                    if known is None or known.progress < member.progress:
                        self._learn(member)
            case Welcome() if self.presence.welcomed(message):
                self._begin_life(message)
            case Dead(life) if life == self.post.me.life:
                self._end_life()

    def _serve(self, request: Any, reply: Callable[[Any], None]) -> None:
        match request:
            case Submission(spec):
                self.desks[spec.id] = Desk(self.post, self.locator, request)
                if self.post.me.life:
                    self.desks[spec.id].submit()
                reply(None)
            case ListRuns():
                reply(tuple(self.tracker.offices if self.tracker else self.desks))
            case FetchCheckpoint(run):
                reply(self.checkpoints.get(run))
            case Fault() if self.tracker:
                self.tracker.inject(request, reply)
            case Fault():  # by way of a desk, so that it cannot overtake that desk's request for a master
                self.post.call(TRACKER, request, reply)
            case _:
                self.post.effects.append(Serve(request, reply))

    # Runs

    def _open_desks(self) -> tuple[RunId, ...]:
        return tuple(run for run, desk in self.desks.items() if desk.outcome is None)

    def _updated(self, update: Update) -> None:
        desk, had = self._following.get(update.run, (None, 0))
        if desk is not None and update.start <= had:
            self.post.effects.append(update._replace(start=had, events=update.events[had - update.start :]))
            self._following[update.run] = desk, max(had, update.start + len(update.events))
            if update.outcome is not None:
                del self._following[update.run]

    def _close(self, run: RunId) -> None:
        self._closed[run] = None
        if len(self._closed) > CLOSED_RUNS_REMEMBERED:
            self._closed.popitem(last=False)
        if master := self.masters.get(run):
            master.run_closed()
        self._resign(run)
        if self.tracker:
            self.tracker.offices.pop(run, None)
        if self.ring:
            self.ring.run_closed(run)
        finished = [run for run, desk in self.desks.items() if desk.outcome is not None]
        for run in finished[:-FINISHED_RUNS_KEPT] if self.post.me.kind == "host" else finished:
            self.desks.pop(run).discard()

    def _resign(self, run: RunId) -> None:
        self.checkpoints.pop(run, None)
        for role in (self.workers.pop(run, None), self.masters.pop(run, None)):
            if role:
                role.close()
        self.post.effects.append(Release(run))

    def _believe(self, belief: dict[str, Any]) -> None:
        for worker in self.workers.values():
            if not worker.pacer.controls.paused or belief["suspects"]:
                worker.note("belief", id=worker.new_id(), **belief)

    # Lives

    def _learn(self, member: Member) -> None:
        known = self.post.members.get(member.id)
        if known and member.progress < known.progress:
            return
        if known and known.life < member.life and known.state != "dead":
            self._learn(known._replace(state="dead"))
        self.post.learn(member)
        self.presence.member_changed(member)
        for role in filter(None, [self.ring, *self.masters.values(), *self.desks.values()]):
            role.member_changed(member)
        if known and known.life < member.life:
            self._follow_again(member.id)

    def _begin_life(self, welcome: Welcome) -> None:
        self.pinger.period_s = welcome.detector.ping_period_s
        for member in welcome.members:
            self._learn(member)
        self.locator.settings = welcome.ring
        if welcome.ring and self.post.me.kind == "engine":
            self.ring = Ring(self.post, welcome.ring)
        for run in self._open_desks():
            self.desks[run].submit()
        self._follow_again(None)

    def _end_life(self) -> None:
        """The cluster has gone on without this node. Only a desk has anything that is still of use."""
        for run in dict.fromkeys([*self.workers, *self.masters, *self.checkpoints]):
            self._resign(run)
        for desk in self.desks.values():
            desk.master = None
        if self.ring:
            self.ring.close()
        self.ring = self.locator.settings = None
        self.post.end_life()
        self.presence.join(self._open_desks)

    def _disown(self, call: RollCall, asker_life: int) -> None:
        if not self.post.me.life:  # a new attempt, so that no late welcome can give it that life after all
            self.presence.join(self._open_desks)
        answer = Hearsay([call.member._replace(state="dead")])
        packet = Packet(call.member.id, call.member.life, asker_life, None, [answer])
        self.post.effects.append(Transmit(call.answer_to, packet))

    def _follow_again(self, only: Peer | None) -> None:
        for run, (desk, had) in list(self._following.items()):
            if only in (None, desk):
                self.follow(run, desk, had)

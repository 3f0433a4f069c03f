"""The scheduler: who evaluates which step of the plan. Pure: events in, orders and trace events out.

Call the event methods in the order in which things were heard, then `settle(now)`, then take `orders`
and `events`. An engine has one step of a run at a time, so a death costs one step and names its suspect.
"""

from collections import Counter, OrderedDict, defaultdict
from itertools import islice
from math import inf
from typing import Any, Literal, NamedTuple

from treereduce.errors import ClusterError, JobError, TreeReduceError
from treereduce.protocol.crew import Crew, Queue, Seat
from treereduce.protocol.demand import Demand
from treereduce.protocol.orders import Done, Drop, Evaluate, Holding, Order, Peer, Ship, Why, Withdraw
from treereduce.protocol.safety import Safety
from treereduce.protocol.spec import RunSpec
from treereduce.protocol.stock import Stock
from treereduce.trace.events import Event

UNKNOWN_STEP = -1
STRAGGLER_FACTOR = 2.0  # a step is backed up once it has taken this many times the usual, plus the slack
STRAGGLER_SLACK_S = 0.5
SPOILT_TRIES = 5  # to get one chunk to one engine, besides a try for each engine that may have a bad copy

# How a death reflects on the step that was running: not at all (a fault was injected, or the engine fell
# silent); perhaps (a signal from outside, as when memory runs out); or surely (the process ended itself).
Blame = Literal["none", "perhaps", "surely"]


class Attempt(NamedTuple):
    why: str
    cause: Peer | None = None


class Snapshot(NamedTuple):
    """What a backup master needs beyond what the engines can tell it (Ren and Lee, step 2)."""

    ranks: tuple[Peer | None, ...]
    started: dict[int, Peer]  # the engine that each step was last given to
    deaths: dict[int, int]


class Scheduler:
    def __init__(self, spec: RunSpec, snapshot: Snapshot | None = None, master: Peer | None = None) -> None:
        self.spec, self.plan, self.policy, self._master = spec, spec.plan, spec.policy, master
        self.orders: list[tuple[Peer, Order]] = []
        self.events: list[Event] = []
        self.error: TreeReduceError | None = None
        self.mixed = False  # two attempts at a split differ: start a new take
        self.holds = 0  # while above 0, no step is given out

        self.crew = Crew()
        self.stock = Stock(spec.chunks, self._ship, self._end_loan)
        self.demand = Demand(self.plan)
        self.safety = Safety(self.plan, self.policy, self.crew, self.stock, self._drop)
        self.attempts: defaultdict[int, dict[Peer, Attempt]] = defaultdict(dict)  # queued or running

        snapshot = snapshot or Snapshot((None,) * self.plan.ranks, {}, {})
        self.rank_engine = list(snapshot.ranks)
        self._started = dict(snapshot.started)
        self._deaths = Counter(snapshot.deaths)
        self._orphans = Queue.fromkeys(range(self.plan.ranks))  # ranks that no seat holds
        self._unplaced = Queue.fromkeys(range(self.plan.chunks))
        self._displaced: dict[int, Peer] = {}  # steps, and the death that left them without an engine
        self._free: OrderedDict[Peer, Seat] = OrderedDict()  # just became free, or just got work
        self._idle: OrderedDict[Peer, Seat] = OrderedDict()
        self._rankless: OrderedDict[Peer, Seat] = OrderedDict()
        self._loaded: OrderedDict[Peer, Seat] = OrderedDict()  # may have maps to steal
        self._running_since: OrderedDict[Peer, float] = OrderedDict()
        self._usual_s: dict[tuple[str, int], float] = {}
        self._spoilt: Counter[tuple[int, Peer]] = Counter()
        self._digests: dict[int, int] = {}
        preloads = self.policy.delivery == "preload" and not self._started
        self._preloaded = 0 if preloads else self.plan.chunks  # the first chunk that may still be travelling

    @property
    def finished(self) -> bool:
        return len(self.stock.held[self.spec.desk]) == len(self.plan.roots)

    @property
    def preloading(self) -> bool:
        return self._preloaded < self.plan.chunks

    def snapshot(self) -> Snapshot:
        return Snapshot(tuple(self.rank_engine), dict(self._started), dict(self._deaths))

    # Events

    def engine_joined(self, engine: Peer, host: str, local: bool) -> None:
        seat = self._free[engine] = self._rankless[engine] = Seat(engine, host, local)
        self.crew.add(seat)
        self.stock.hosts[engine] = None if local else host

    def desk_joined(self) -> None:
        self.stock.seat_desk(self.spec.desk)
        for root in self.plan.roots:
            self._forward(root)

    def desk_lost(self) -> None:
        for value in self.stock.depart(self.spec.desk):
            self.value_dropped(self.spec.desk, value)

    def engine_suspected(self, engine: Peer, suspected: bool) -> None:
        self.crew.seats[engine].suspected = suspected
        (self.stock.shunned.add if suspected else self.stock.shunned.discard)(engine)

    def engine_lost(self, engine: Peer, blame: Blame, engines_left: int) -> None:
        seat = self.crew.remove(engine)
        for seats in (self._free, self._idle, self._rankless, self._loaded, self._running_since):
            seats.pop(engine, None)
        if seat.running is not None and blame != "none":
            self._count_death(seat.running, last_chance=blame == "surely" and engines_left <= 1)
        touched = [*([] if seat.running is None else [seat.running]), *seat.merges, *seat.maps]
        for step in touched:
            del self.attempts[step][engine]
        values = self.stock.depart(engine)
        for value in values:
            touched += self._forget(engine, value)
        if self.policy.redo_finished:
            touched += self._discard_copies(engine, values)
        touched = list(dict.fromkeys(touched))
        self._review(touched)
        displaced = sorted(step for step in touched if self.demand.wanted[step] and not self.attempts[step])
        self._displaced.update(dict.fromkeys(displaced, engine))
        self._log("lost", engine=engine, steps=[step for step in displaced if step in self._started])
        self._orphans.update(dict.fromkeys(seat.ranks))
        for value in values:
            self._forward(value)

    def inherit_deaths(self, deaths: list[tuple[int | None, Blame]], engines_left: int) -> None:
        """The step and blame of each death under earlier masters. No checkpoint has a master's own."""
        counted: Counter[int] = Counter()
        for step, blame in deaths:
            if blame != "none" and step is None:
                self._deaths[UNKNOWN_STEP] = 1
            elif blame != "none" and step is not None:
                counted[step] += 1
                if counted[step] > self._deaths[step]:
                    self._count_death(step, last_chance=blame == "surely" and engines_left <= 1)

    def node_answered(self, peer: Peer, holding: Holding, now: float) -> None:
        """What a node has from an earlier master or run. Without failover, only the input is of use."""
        for value, nbytes in holding.sizes.items():
            if value < self.plan.chunks:
                self._record(peer, value, nbytes)  # its replicas are counted once all have answered
            elif self.policy.failover:
                self.value_arrived(peer, value, nbytes)
        if holding.running is not None and self.policy.failover:
            self.attempts[holding.running][peer] = Attempt("plan")
            self.crew.seats[peer].running = holding.running
            self._running_since[peer] = now

    def take_stock(self) -> None:
        """Every engine has said what it holds. What is still missing went with those that are gone."""
        lost: defaultdict[Peer, list[int]] = defaultdict(list)
        for step, engine in sorted(self._started.items()):
            if engine not in self.crew.seats and self.demand.wanted[step] and not self.attempts[step]:
                lost[engine].append(step)
                self._displaced[step] = engine
        for engine, steps in lost.items():
            self._log("lost", engine=engine, steps=steps)
        for chunk in range(self.plan.chunks):
            self._forward(chunk)

    def step_done(self, engine: Peer, done: Done) -> None:
        step, seat = self.plan.steps[done.number], self.crew.seats[engine]
        if step.kind == "split" and self._digests.setdefault(done.number, done.digest) != done.digest:
            self.mixed = True
            return
        if engine in self.attempts[done.number]:
            self._unassign(done.number, seat)
        usual_s = self._usual_s.get((step.kind, step.round), done.seconds)
        self._usual_s[step.kind, step.round] = 0.75 * usual_s + 0.25 * done.seconds
        for value, nbytes in zip(step.outputs, done.sizes, strict=True):
            self._record(engine, value, nbytes)
        self.safety.made(done.number, engine, done.seconds)
        for value in step.outputs:
            self._forward(value)

    def value_arrived(self, peer: Peer, value: int, nbytes: int) -> None:
        self._record(peer, value, nbytes)
        self._forward(value)

    def value_dropped(self, peer: Peer, value: int) -> None:
        self._review(self._forget(peer, value))
        consumer = self.plan.consumer.get(value)
        if consumer is None:  # a desk that rejoins drops the parts of the result that overtook its `Open`
            self._forward(value)
        elif peer in self.attempts[consumer]:
            self._fetch_inputs(consumer, self.crew.seats[peer])

    def chunk_spoilt(self, engine: Peer, chunk: int, serial: int | None) -> None:
        """Give up the copy that failed, which is the engine's own or the source's of that transfer."""
        holder = engine
        if serial is not None:
            transfer = self.stock.moving[chunk].get(engine)
            if transfer is None or transfer.serial != serial:
                return
            holder = transfer.source
            if holder != self.stock.desk:
                self.orders.append((holder, Drop(chunk)))
        self.value_dropped(holder, chunk)
        self._spoilt[chunk, engine] += 1
        if (tries := self._spoilt[chunk, engine]) >= SPOILT_TRIES + len(self.crew):
            self.error = ClusterError(
                f"Chunk {chunk} ({self.spec.chunks[chunk].name}) was lost or damaged {tries} times on its "
                f"way to engine {engine} on {self.crew.seats[engine].host}. Check that PC's disk, memory "
                "and network, or kill its engines and submit the job again."
            )

    def file_unseen(self, engine: Peer, step: int) -> None:
        seat = self.crew.seats[engine]
        seat.local = False
        if seat.running == step:
            attempt = self.attempts[step][engine]
            self._unassign(step, seat)
            self._assign(step, seat, attempt)
            seat.maps.move_to_end(step, last=False)

    def time_passed(self, now: float) -> None:
        """Give idle engines a second attempt at the steps that have taken longest."""
        if not self.policy.backup_tasks or self.holds or not self._usual_s:
            return
        longest_s = max(self._usual_s.values())
        for engine, since in list(islice(self._running_since.items(), 64)):
            seat = self.crew.seats[engine]
            assert seat.running is not None
            step = self.plan.steps[seat.running]
            # A new master may have timed nothing but merges, which say little about a map.
            guess_s = inf if step.kind == "map" else STRAGGLER_FACTOR * longest_s
            usual_s = self._usual_s.get((step.kind, step.round), guess_s)
            late = seat.suspected or now - since > STRAGGLER_FACTOR * usual_s + STRAGGLER_SLACK_S
            lone = len(self.attempts[seat.running]) == 1 and self.demand.ready(seat.running)
            if late and lone and self._may_double(seat.running) and (helper := self._idle_seat()):
                self._assign(seat.running, helper, Attempt("backup", engine))

    def settle(self, now: float) -> None:
        """Find engines for the ranks and steps that have none, and work for the engines that have none."""
        if not self.crew or self.error or self.mixed:
            return
        self._adopt_orphans()
        if self.holds:
            return
        for step in sorted(self._unplaced, key=self._urgency):
            if self.demand.ready(step) and not self.attempts[step]:
                self._place(step)
        self._unplaced.clear()
        while self.preloading and self.stock.at_rest(self._preloaded):
            self._preloaded += 1
        if self.preloading:
            return
        self._dispatch(now)
        while self.policy.steal and self._loaded and (thief := self._idle_seat()):
            self._steal(thief)
            self._dispatch(now)

    # Values

    def _record(self, peer: Peer, value: int, nbytes: int) -> None:
        self.stock.gain(value, peer, nbytes)
        if value >= self.plan.chunks:
            self._review(self.demand.set(value, True))
            if len(self.stock.holders[value]) > 1:
                self.safety.secured(value)

    def _forget(self, peer: Peer, value: int) -> list[int]:
        self.stock.lose(value, peer)
        return self.demand.set(value, bool(self.stock.holders[value])) if value >= self.plan.chunks else []

    def _discard_copies(self, dead: Peer, values: list[int]) -> list[int]:
        """Hadoop's rule: a worker's finished maps die with it, fetched or not, until their reducer starts."""
        touched = []
        for value in values:
            step, consumer = self.plan.producer.get(value), self.plan.consumer.get(value)
            if step is None or consumer is None or self._started.get(step) != dead:
                continue
            if self.demand.wanted[consumer] and not self.attempts[consumer]:
                for holder in list(self.stock.holders[value]):
                    self.orders.append((holder, Drop(value)))
                    touched += self._forget(holder, value)
        return touched

    def _forward(self, value: int) -> None:
        """Send a value on if it should not just wait where it is."""
        consumer = self.plan.consumer.get(value)
        if not self.stock.holders[value]:
            return
        if value < self.plan.chunks:
            self.safety.replicate(value)
        elif consumer is None:
            if self.stock.desk is not None:
                self.stock.wish(value, self.stock.desk, "result")
        elif self.demand.wanted[consumer] and not self.demand.supplied(consumer):
            step = self.plan.steps[consumer]
            home = self._home(step.rank) or self.crew.seats[next(iter(self.stock.holders[value]))]
            if step.round and len(step.inputs) > 2:  # as in Hadoop, a reducer fetches while others still map
                self.stock.wish(value, home.id, "pair")
            self.safety.protect(value, home)

    def _ship(self, value: int, source: Peer, target: Peer, why: Why, serial: int) -> None:
        consumer = self.plan.consumer.get(value)
        round = -1 if consumer is None else self.plan.steps[consumer].round
        self.orders.append((source, Ship(value, target, 0, why, round, serial)))

    def _end_loan(self, chunk: int) -> None:
        self.orders.append((self.spec.desk, Drop(chunk)))

    def _drop(self, value: int, holder: Peer) -> None:
        if not self.attempts[self.plan.consumer[value]]:
            self.orders.append((holder, Drop(value)))
            self.value_dropped(holder, value)

    # Steps

    def _review(self, steps: list[int]) -> None:
        """Queue the steps that have become ready, and withdraw attempts that have lost their point."""
        for step in steps:
            if self.demand.ready(step):
                self._unplaced[step] = None
            elif self.policy.redundancy == 1 or not self.demand.supplied(step):
                for engine in list(self.attempts[step]):
                    seat = self.crew.seats[engine]
                    if seat.running == step:
                        self.orders.append((engine, Withdraw(step)))
                    self._unassign(step, seat)

    def _urgency(self, step: int) -> tuple[int, int]:
        """Every rank's first chunk comes before any rank's second."""
        place = step - self.plan.shares[self.plan.steps[step].rank].start if step < self.plan.chunks else -1
        return place, step

    def _place(self, number: int) -> None:
        step = self.plan.steps[number]
        cause = self._displaced.pop(number, None)
        why = "redo" if number in self._started else "plan" if cause is None else "adopt"
        seat = self._home(step.rank)
        assert seat is not None
        if step.kind == "map" and why != "plan":
            seat = self.crew.next()
        elif step.kind != "map" and not step.round:
            seat = self._nearest(step.inputs, seat)
        if self._endangers_master(number, seat):
            seat = next(self.crew.partners(seat), seat)
        self._assign(number, seat, Attempt(why, cause))
        if self.policy.redundancy > 1 and self._may_double(number):
            for twin in self.crew.twins(seat, self.policy.redundancy):
                self._assign(number, twin, Attempt("redundant"))

    def _nearest(self, inputs: tuple[int, ...], home: Seat) -> Seat:
        """The seat that has most of the inputs; `home` if no other has more."""
        held = Counter({home.id: 0})
        held.update(peer for value in inputs for peer in self.stock.holders[value])
        return self.crew.seats[max(held, key=lambda peer: (peer not in self.stock.shunned, held[peer]))]

    def _under_suspicion(self, step: int) -> bool:
        return bool(self._deaths[step] or self._deaths[UNKNOWN_STEP])

    def _endangers_master(self, step: int, seat: Seat) -> bool:
        return seat.id == self._master and self._under_suspicion(step)

    def _may_double(self, step: int) -> bool:
        # A step that may have killed an engine gets one engine at a time. Two splits might differ.
        return not self._under_suspicion(step) and self.plan.steps[step].kind != "split"

    def _assign(self, step: int, seat: Seat, attempt: Attempt) -> None:
        self.attempts[step][seat.id] = attempt
        (seat.maps if step < self.plan.chunks else seat.merges)[step] = None
        if step < self.plan.chunks:
            self._loaded[seat.id] = seat
        self._idle.pop(seat.id, None)
        self._free[seat.id] = seat
        if step >= self.plan.chunks or self.policy.delivery != "pull":
            self._fetch_inputs(step, seat)

    def _unassign(self, step: int, seat: Seat) -> None:
        del self.attempts[step][seat.id]
        seat.maps.pop(step, None)
        seat.merges.pop(step, None)
        if step < self.plan.chunks and self.policy.in_place:
            self.stock.unwish(step, seat.id)
        if seat.running == step:
            seat.running = None
            del self._running_since[seat.id]
            self._free[seat.id] = seat

    def _reads_in_place(self, step: int, seat: Seat) -> bool:
        return (
            step < self.plan.chunks
            and self.policy.in_place
            and seat.local
            and self.spec.chunks[step].in_place
        )

    def _fetch_inputs(self, number: int, seat: Seat) -> None:
        step = self.plan.steps[number]
        why: Why = "chunk" if step.kind == "map" else "pair" if step.round else "gather"
        if not self._reads_in_place(number, seat):
            for value in step.inputs:
                self.stock.wish(value, seat.id, why, urgent=seat.running == number)

    def _dispatch(self, now: float) -> None:
        while self._free:
            _, seat = self._free.popitem(last=False)
            if seat.running is not None:
                continue
            if queue := seat.merges or seat.maps:
                self._start(queue.popitem(last=False)[0], seat, now)
            else:
                self._idle[seat.id] = seat

    def _start(self, number: int, seat: Seat, now: float) -> None:
        step, attempt = self.plan.steps[number], self.attempts[number][seat.id]
        seat.running = number
        self._running_since[seat.id] = now
        self._started[number] = seat.id
        self._log("assign", step=number, engine=seat.id, why=attempt.why, cause=attempt.cause)
        chunk = self.spec.chunks[number].descriptor if step.kind == "map" else None
        final = step.outputs[0] not in self.plan.consumer
        self.orders.append(
            (seat.id, Evaluate(number, step, final, chunk, self._reads_in_place(number, seat)))
        )
        self._fetch_inputs(number, seat)

    def _idle_seat(self) -> Seat | None:
        return next((seat for seat in self._idle.values() if not seat.suspected), None)

    def _steal(self, thief: Seat) -> None:
        """Take the last map of each loaded engine in turn."""
        _, victim = self._loaded.popitem(last=False)
        step = next(reversed(victim.maps), None)
        if (
            step is not None
            and thief.id not in self.attempts[step]
            and not self._endangers_master(step, thief)
        ):
            attempt = self.attempts[step][victim.id]
            self._unassign(step, victim)
            self._assign(step, thief, Attempt("steal", victim.id) if attempt.why == "plan" else attempt)
            self._loaded[victim.id] = victim

    # Ranks

    def _home(self, rank: int) -> Seat | None:
        engine = self.rank_engine[rank]
        return None if engine is None or rank in self._orphans else self.crew.seats[engine]

    def _adopt_orphans(self) -> None:
        """A rank stays with the engine that a snapshot names. Else it goes to one with little to do."""
        if not self._orphans:
            return
        homeless = []
        for rank in self._orphans:
            engine = self.rank_engine[rank]
            if engine is not None and engine in self.crew.seats:
                self.crew.seats[engine].ranks.append(rank)
                self._rankless.pop(engine, None)
            else:
                homeless.append(rank)
        self._orphans.clear()
        for rank in homeless:
            rankless = self._rankless.popitem(last=False)[1] if self._rankless else None
            seat = rankless or self._idle_seat() or self._receiver(rank) or self.crew.next()
            was, self.rank_engine[rank] = self.rank_engine[rank], seat.id
            seat.ranks.append(rank)
            self._log("rank", rank=rank, engine=seat.id, was=was)
            if was is not None and rank == homeless[-1]:
                self.crew.turn_to(seat)  # the adopter redoes the first of the lost chunks

    def _receiver(self, rank: int) -> Seat | None:
        """The seat that would otherwise wait for this rank, unless it has adopted one already.

        Only for a rank of one chunk: more spread most evenly if the seats keep taking turns.
        """
        parent = self.plan.parents[rank] if len(self.plan.shares[rank]) == 1 else None
        engine = None if parent is None else self.rank_engine[parent]
        seat = None if engine is None else self.crew.seats.get(engine)
        return seat if seat and len(seat.ranks) == 1 else None

    def _count_death(self, number: int, last_chance: bool) -> None:
        self._deaths[number] += 1
        deaths = self._deaths[number]
        if deaths < self.policy.max_deaths and not last_chance:
            return
        step = self.plan.steps[number]
        span = self.plan.values[step.outputs[0]]
        what = (
            f"mapping chunk {number} ({self.spec.chunks[number].name})"
            if step.kind == "map"
            else f"reducing chunks {span.start} to {span.stop - 1}"
        )
        self.error = JobError(
            f"{deaths} engine{'s' * (deaths > 1)} died while {what}, so the run stopped before it lost more. "
            "The job probably crashes or runs out of memory there: try tr.run_inline on that part of the "
            "input. cluster.reset() brings the engines back."
        )

    def _log(self, kind: str, **fields: Any) -> None:
        self.events.append({"kind": kind, **fields})

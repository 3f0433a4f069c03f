"""The part of the fold that follows work and data: bars, arrows, waits and the critical path."""

from collections import Counter, OrderedDict, defaultdict
from dataclasses import dataclass, field

from treereduce.trace.events import PHASES, Event
from treereduce.trace.timeline import Bar, Sheet, Timeline, Transfer

# These transfers hold nobody up, so they get no send or receive bar.
BACKGROUND = ("replica", "copy")


@dataclass(eq=False)
class Attempt:
    """One engine's evaluation of one step."""

    step: int
    engine: int
    why: str
    cause: int | None
    held_up_by: "Attempt | None"
    end: float
    bars: list[Bar] = field(default_factory=list)


@dataclass
class Desk:
    """What one engine has in hand."""

    ranks: OrderedDict[int, None] = field(default_factory=OrderedDict)  # those it holds that still owe
    running: Attempt | None = None  # an engine evaluates one step of a run at a time
    last: Attempt | None = None
    in_flight: dict[str, None] = field(default_factory=dict)  # every transfer to or from it, by name
    moving: defaultdict[str, OrderedDict[str, Transfer]] = field(  # those that give a send or receive bar
        default_factory=lambda: defaultdict(OrderedDict)
    )
    derived: dict[str, Bar] = field(default_factory=dict)  # its open send, receive and wait bars
    chunks: list[Transfer] = field(default_factory=list)
    gone_since: float | None = None


class Work:
    """Folds the events about steps and transfers. Each `on_*` method takes the event of that kind."""

    def __init__(self, timeline: Timeline) -> None:
        self.timeline = timeline
        self.outline = outline = timeline.outline
        self.desks: defaultdict[int, Desk] = defaultdict(Desk)
        self.bars: dict[str, Bar] = {}
        self.transfers: dict[str, list[tuple[Sheet[Transfer], Transfer]]] = {}
        self.latest_sends: dict[tuple[int, int, int], str] = {}  # by value, source and target
        self.reasons: dict[tuple[int, int], tuple[str, int | None]] = {}
        self.attempts: defaultdict[int, list[Attempt]] = defaultdict(list)
        self.results: dict[int, Attempt] = {}
        self.last_result: Attempt | None = None
        self.unchecked: dict[int, list[int]] = {}  # by step: other ranks' steps that it may await, last first
        self.undone = Counter(outline.node_of)
        # A rank owes its steps, and then each value that another rank needs. While it owes anything,
        # its engine's idleness is a wait.
        self.owed: defaultdict[int, OrderedDict[tuple[str, int], None]] = defaultdict(OrderedDict)
        for number, step in enumerate(outline.steps):
            self.owed[step.rank]["step", number] = None
        for value, source in outline.producer.items():
            rank = outline.steps[source].rank
            if value in outline.consumer and outline.steps[outline.consumer[value]].rank != rank:
                self.owed[rank]["value", value] = None

    def on_rank(self, event: Event) -> None:
        rank, engine, was, t = event["rank"], event["engine"], event["was"], event["t"]
        if holder := self.timeline.get("holder", rank):
            self.desks[holder[0]].ranks.pop(rank, None)
            self._derive(holder[0], t)
        self.timeline.set(t, "holder", rank, [engine, was])
        self._review(rank, t)

    def on_assign(self, event: Event) -> None:
        step, why, cause = event["step"], event["why"], event["cause"]
        # A new master orders again what its predecessor had given out, even if it was never begun.
        afresh = why == "redo" and cause is None and not self.attempts[step]
        self.reasons[step, event["engine"]] = "plan" if afresh else why, cause

    def on_begin(self, event: Event) -> None:
        if event["id"] in self.bars:
            return
        step, engine, phase, t = event["step"], event["engine"], event["phase"], event["t"]
        if phase not in PHASES:
            raise ValueError(f"{phase!r} is no phase")
        self.timeline.lane(engine, t)
        attempt = self._attempt(step, engine, t)
        about = self.outline.name_step(step)
        bar = Bar(engine, phase, t, None, step, about, attempt.why, attempt.cause)
        self._end_last_bar(attempt, t)
        attempt.bars.append(bar)
        self.bars[event["id"]] = self.timeline.bars.add(bar)
        if step not in self.results:
            self.timeline.set(t, "node", self.outline.node_of[step], phase)
        self._reach_round(step, t)
        if (since := self.desks[engine].gone_since) is not None:  # its last words came after the news
            self.stop(engine, since, max(since, t))

    def on_end(self, event: Event) -> None:
        bar = self.bars.get(event["id"])
        if bar is None or bar.busy is not None:
            return
        reported = {name: event[name] for name in ("count", "bytes", "before", "after") if name in event}
        # A bar that was cut off by a fault keeps that end: what the engine did later was of no use.
        end = event["t"] if bar.end is None else min(bar.end, event["t"])
        self.timeline.bars.amend(bar, end=max(bar.start, end), busy=float(event["busy"]), **reported)
        running = self.desks[bar.engine].running
        if event.get("abandoned") and running and running.bars[-1] is bar:
            self._abandon(running, event["t"])
            self._derive(bar.engine, event["t"])

    def on_done(self, event: Event) -> None:
        number, engine, t = event["step"], event["engine"], event["t"]
        step, node = self.outline.steps[number], self.outline.node_of[number]
        attempt = self._attempt(number, engine, t)
        self._close(attempt, t)
        for bar in attempt.bars:
            if bar.lost is not None:
                self.timeline.bars.amend(bar, lost=None)
        if number not in self.results:
            self.undone[node] -= 1
            self.results[number] = self.last_result = attempt
        self.timeline.set(t, "node", node, "waiting" if self.undone[node] else "done")
        self.timeline.set(t, "result", number, [engine, event["keys"], event["bytes"]])
        self._settle(step.rank, ("step", number), t)
        for value in step.inputs:
            self._delivered(value, t)
        self._derive(engine, t)

    def on_send(self, event: Event) -> None:
        if event["id"] in self.transfers:
            return
        timeline, value, why, t = self.timeline, event["value"], event["why"], event["t"]
        source, target = event["source"], event["target"]
        if (earlier := self.latest_sends.get((value, source, target), "")) in self.desks[source].in_flight:
            self._land(earlier, t, lost=t)  # on the order of a master that has since fallen
        self.latest_sends[value, source, target] = event["id"]
        sheets = [timeline.copies] if value < self.outline.chunks else []
        if why != "replica":
            sheets.append(timeline.arrows)
            timeline.lane(source, t)
            timeline.lane(target, t)
        facts = value, source, target, why, int(event["bytes"]), self.outline.name_value(value), t
        step = self.outline.producer.get(value)
        self.transfers[event["id"]] = [(sheet, sheet.add(Transfer(*facts, step=step))) for sheet in sheets]
        for engine, phase in (source, "send"), (target, "receive"):
            self.desks[engine].in_flight[event["id"]] = None
            if why not in BACKGROUND:
                self.desks[engine].moving[phase][event["id"]] = self.transfers[event["id"]][0][1]
                self._derive(engine, t)
        if why == "pair" and value in self.outline.consumer:
            self._reach_round(self.outline.consumer[value], t)
        if self.desks[source].gone_since is not None or timeline.get("verdict", target) == "dead":
            self._land(event["id"], t, lost=t)

    def on_arrive(self, event: Event) -> None:
        rows = self.transfers.get(event["id"])
        if not rows or (rows[0][1].end is not None and rows[0][1].lost is None):
            return
        transfer = rows[0][1]
        if transfer.value < self.outline.chunks:
            self.desks[transfer.target].chunks.append(transfer)
        if transfer.why == "pair":
            self._delivered(transfer.value, event["t"])
        self._land(event["id"], event["t"], lost=None)

    def on_lost(self, event: Event) -> None:
        t = event["t"]
        for number in event["steps"]:
            node = self.outline.node_of[number]
            result = self.results.pop(number, None)
            for value in self.outline.steps[number].outputs if result else ():
                self.unchecked.pop(self.outline.consumer.get(value, -1), None)
            self.undone[node] += result is not None
            for attempt in self.attempts[number]:
                if attempt is result or attempt.engine == event["engine"]:
                    self._lose(attempt, t)
            rank = self.outline.steps[number].rank
            self.owed[rank]["step", number] = None
            self._review(rank, t)
            self.timeline.set(t, "node", node, "lost")
            self.timeline.set(t, "result", number, None)

    def on_finish(self, event: Event) -> None:
        t = event["t"]
        for desk in self.desks.values():
            desk.ranks.clear()
        self.drop_transfers(t)
        for engine, desk in list(self.desks.items()):
            if desk.running:
                self._abandon(desk.running, t)
            self._derive(engine, t)
        if event["state"] == "done":
            self._mark_critical_path()

    def drop_transfers(self, t: float) -> None:
        """A run or an epoch has ended, and nobody accepts what is still on its way."""
        for desk in list(self.desks.values()):
            for name in list(desk.in_flight):
                self._land(name, t, lost=t)

    def stop(self, engine: int, since: float, t: float) -> None:
        """At `t` it is clear that the engine has been gone `since`: what it had in hand ended then."""
        desk = self.desks[engine]
        desk.gone_since = since
        self._derive(engine, since)
        if attempt := desk.running:
            self._close(attempt, since)
            self._lose(attempt, t)
            if attempt.step not in self.results:
                self.timeline.set(t, "node", self.outline.node_of[attempt.step], "lost")
        for name in list(desk.in_flight):
            self._land(name, t, lost=t)
        while desk.chunks:
            self.timeline.copies.amend(desk.chunks.pop(), lost=t)

    def revive(self, engine: int) -> None:
        """The engine is back, with nothing in hand."""
        self.desks[engine].gone_since = None

    def _attempt(self, step: int, engine: int, t: float) -> Attempt:
        """The engine's attempt at this step. Another that is still open was withdrawn unannounced."""
        desk = self.desks[engine]
        if desk.running:
            if desk.running.step == step:
                return desk.running
            self._abandon(desk.running, t)
        sources = (self.outline.producer.get(value, -1) for value in self.outline.steps[step].inputs)
        earlier = [*map(self.results.get, sources), desk.last, *self.attempts[step][-1:]]
        held_up_by = max(filter(None, earlier), key=lambda attempt: attempt.end, default=None)
        why, cause = self.reasons.get((step, engine), ("plan", None))
        attempt = desk.running = Attempt(step, engine, why, cause, held_up_by, t)
        self.attempts[step].append(attempt)
        self._derive(engine, t)
        return attempt

    def _close(self, attempt: Attempt, t: float) -> None:
        desk = self.desks[attempt.engine]
        desk.running, desk.last, attempt.end = None, attempt, t
        self._end_last_bar(attempt, t)

    def _end_last_bar(self, attempt: Attempt, t: float) -> None:
        """Its `end` can be lost with a master."""
        if attempt.bars and (bar := attempt.bars[-1]).end is None:
            self.timeline.bars.amend(bar, end=max(bar.start, t))

    def _lose(self, attempt: Attempt, t: float) -> None:
        for bar in attempt.bars:
            if bar.lost is None:
                self.timeline.bars.amend(bar, lost=t)

    def _abandon(self, attempt: Attempt, t: float) -> None:
        self._close(attempt, t)
        for bar in attempt.bars:
            self.timeline.bars.amend(bar, abandoned=True)

    def _land(self, name: str, t: float, lost: float | None) -> None:
        for sheet, transfer in self.transfers[name]:
            sheet.amend(transfer, end=max(transfer.start, t), lost=lost)
        for engine, phase in (transfer.source, "send"), (transfer.target, "receive"):
            self.desks[engine].in_flight.pop(name, None)
            if self.desks[engine].moving[phase].pop(name, None):
                self._derive(engine, t)

    def _reach_round(self, step: int, t: float) -> None:
        reached = max(self.outline.steps[step].round, self.timeline.get("round") or 0)
        self.timeline.set(t, "round", 0, reached)

    def _delivered(self, value: int, t: float) -> None:
        if value in self.outline.producer:
            self._settle(self.outline.steps[self.outline.producer[value]].rank, ("value", value), t)

    def _settle(self, rank: int, debt: tuple[str, int], t: float) -> None:
        owed = self.owed[rank]
        if debt in owed:
            del owed[debt]
            if not owed:
                self._review(rank, t)

    def _review(self, rank: int, t: float) -> None:
        """The rank has a new holder, or has begun or ceased to owe."""
        if holder := self.timeline.get("holder", rank):
            ranks = self.desks[holder[0]].ranks
            if self.owed[rank]:
                ranks[rank] = None
            else:
                ranks.pop(rank, None)
            self._derive(holder[0], t)

    def _derive(self, engine: int, t: float) -> None:
        """Open and close the engine's send, receive and wait bars to match what it has in hand."""
        desk = self.desks[engine]
        wanted: dict[str, Transfer | None] = {
            phase: next(iter(transfers.values())) for phase, transfers in desk.moving.items() if transfers
        }
        if not wanted and not desk.running and desk.ranks:
            wanted["wait"] = None
        if desk.gone_since is not None:
            wanted = {}
        for phase in [phase for phase in desk.derived if phase not in wanted]:
            bar = desk.derived.pop(phase)
            self.timeline.bars.amend(bar, end=max(bar.start, t))
        for phase, transfer in wanted.items():
            if phase not in desk.derived:
                desk.derived[phase] = self.timeline.bars.add(self._derived_bar(engine, phase, transfer, t))

    def _derived_bar(self, engine: int, phase: str, transfer: Transfer | None, t: float) -> Bar:
        self.timeline.lane(engine, t)
        if transfer is None:
            return Bar(engine, phase, t, about=self._awaited(self.desks[engine]))
        if phase == "send" and transfer.why == "chunk":
            return Bar(engine, phase, t, about="input")
        return Bar(engine, phase, t, step=transfer.step, about=transfer.about, bytes=transfer.bytes)

    def _awaited(self, desk: Desk) -> str:
        """Whom an idle engine waits for, going by the first thing that it owes."""
        rank = next(iter(desk.ranks))
        kind, number = next(iter(self.owed[rank]))
        steps = self.outline.steps
        if kind == "value":
            return f"for rank {steps[self.outline.consumer[number]].rank}"
        sources = (self.outline.producer[v] for v in steps[number].inputs if v in self.outline.producer)
        others = (source for source in sources if steps[source].rank != rank)
        if (first := next(others, None)) is None:
            return "for input"
        if number not in self.unchecked:  # the root of a wide star asks after every arrival
            self.unchecked[number] = [first, *others][::-1]
        late = self.unchecked[number]
        while late and late[-1] in self.results:
            late.pop()
        return f"for rank {steps[late[-1] if late else first].rank}"

    def _mark_critical_path(self) -> None:
        """Walk back from the last step, each time to whatever ended last before it could begin."""
        hops = set()
        attempt = self.last_result
        while attempt:
            for bar in attempt.bars:
                self.timeline.bars.amend(bar, critical=True)
            if attempt.held_up_by:
                hops.add((attempt.held_up_by.step, attempt.engine))
            attempt = attempt.held_up_by
        for arrow in self.timeline.arrows:
            if (arrow.step, arrow.target) in hops or arrow.why == "result":
                self.timeline.arrows.amend(arrow, critical=True)

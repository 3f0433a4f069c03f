"""A node's part in one run as a keeper of values: it obeys the newest master, ships and receives."""

from collections.abc import Callable
from typing import Any

from treereduce.protocol.orders import (
    Arrived,
    Blob,
    Controls,
    Data,
    Drop,
    Dropped,
    Holding,
    Open,
    Order,
    Orders,
    Peer,
    Report,
    Reports,
    RunId,
    Ship,
    Term,
    Trap,
    Trapped,
)
from treereduce.protocol.pacer import Pacer
from treereduce.protocol.post import Alarms, Post
from treereduce.trace.events import Event

NOTE_DELAY_S = 0.02  # how long trace events, and reports in no hurry, wait for one that is


class Holder:
    """The base of `Worker`, on an engine, and of `Desk`, on the user's side."""

    def __init__(self, post: Post, run: RunId) -> None:
        self.post, self.run = post, run
        self.alarms = Alarms(post)
        self.pacer = Pacer(post, self.alarms, Controls())
        self.term = Term(0)
        self.master: Peer | None = None
        self.held: dict[int, Blob] = {}
        self._early: list[Data] = []  # sent in a term that has not been opened here yet
        self._reports: list[Report] = []
        self._reports_due = False
        self._notes: list[Event] = []  # all are kept, for a new master
        self._notes_sent = 0
        self._notes_due: bool | None = None  # None while no alarm is set
        self._trapped: list[tuple[int, Callable[[], None]]] = []

    def obey(self, master: Peer, orders: Orders) -> None:
        if orders.term < self.term:
            return
        for order in orders.orders:
            if isinstance(order, Open):
                self._open(master, orders.term, order)
            elif orders.term == self.term:
                self.carry_out(order)

    def carry_out(self, order: Order) -> None:
        match order:
            case Ship():
                self.ship(order)
            case Drop(value):
                self.held.pop(value, None)
                self.report(Dropped(value))
            case Controls():
                self.set_controls(order)

    def receive(self, data: Data) -> None:
        if data.term > self.term:
            self._early.append(data)
        elif data.term == self.term:
            self.accept(data)

    def accept(self, data: Data) -> None:
        self.arrived(data)

    def arrived(self, data: Data, **facts: Any) -> None:
        self.held[data.value] = data.blob
        self._notes.append(data.note)
        self.note("arrive", id=data.note["id"], value=data.value, engine=self.post.me.id, **facts)
        # The master has long since ordered the step that awaits this, and will soon hear of its end.
        hurry = data.blob.streamed or not self.awaits(data.value)
        self.report(Arrived(data.value, data.blob.nbytes), hurry=hurry)

    def awaits(self, value: int) -> bool:
        return False

    def report(self, report: Report, *, hurry: bool = True) -> None:
        self._reports.append(report)
        self._reports_due |= hurry

    def note(self, kind: str, at: float | None = None, **fields: Any) -> Event:
        """Record a trace event, which happened now or at `at` on this node's clock."""
        t = self.post.clock if at is None else at + self.post.offset_s
        self._notes.append({"kind": kind, "t": t, **fields})
        if self._notes_due is None:
            self._notes_due = False
            self.alarms.after(NOTE_DELAY_S, lambda: setattr(self, "_notes_due", True))
        return self._notes[-1]

    def flush(self) -> None:
        if self.master is not None and (self._reports_due or self._notes_due):
            notes, self._notes_sent = self._notes[self._notes_sent :], len(self._notes)
            if self._reports or notes:
                self.post.send(self.master, Reports(self.run, self.term, self._reports, notes))
            self._reports, self._reports_due = [], False
            if self._notes_due:
                self._notes_due = None

    def close(self) -> None:
        self.alarms.close()
        self.held.clear()

    def new_id(self) -> str:
        return f"{self.post.me.id}.{self.post.me.life}.{next(self.post.serials)}"

    # Terms

    def _open(self, master: Peer, term: Term, opening: Open) -> None:
        if term.epoch != self.term.epoch:
            self._notes_sent = opening.notes_heard
        if term != self.term:
            self._reports = []
        self.master, self.term = master, term
        # The master cannot know which attempt a key partition from before came from.
        for value in [value for value in self.held if value >= opening.first_part]:
            self.carry_out(Drop(value))
        running = self.opened(opening)
        if opening.ask:
            self.report(Holding({value: blob.nbytes for value, blob in self.kept().items()}, running))
        for trap, _ in self._trapped:
            self.report(Trapped(trap))
        early, self._early = self._early, []
        for data in early:
            self.receive(data)

    def opened(self, opening: Open) -> int | None:
        """A term begins. Returns the step that is being evaluated and goes on, if there is one."""
        raise NotImplementedError

    def kept(self) -> dict[int, Blob]:
        return self.held

    # Shipping

    def ship(self, order: Ship) -> None:
        if blob := self.held.get(order.value):  # if not, a `Dropped` is on its way to the master
            self.dispatch(order, blob)

    def dispatch(self, order: Ship, blob: Blob) -> None:
        term = self.term

        def begin() -> None:
            route: dict[str, Any] = {"source": self.post.me.id, "target": order.target, "why": order.why}
            note = self.note("send", id=self.new_id(), value=order.value, bytes=blob.nbytes, **route)
            data = Data(self.run, term, order.value, blob, note, order.serial)

            def leave() -> None:
                self.post.send(order.target, data, order.life)

            if order.why in ("replica", "copy"):  # in the background: no phase of the paper's
                leave()
            else:
                self.spring("send", order.round, lambda: self.pacer.pad(self.post.now, leave))

        self.pacer.gate(begin)

    # Traps

    def spring(self, phase: str, round: int, then: Callable[[], None]) -> None:
        """Call `then` once no trap holds this engine at the start of this phase."""
        trap = next((trap for trap in self.pacer.controls.traps if self._catches(trap, phase, round)), None)
        if trap is None:
            then()
        else:
            self._trapped.append((trap.id, lambda: self.spring(phase, round, then)))
            self.report(Trapped(trap.id))

    def _catches(self, trap: Trap, phase: str, round: int) -> bool:
        me = self.post.me
        here = trap.engine == me.id or (trap.engine is None and me.kind == "engine")
        return here and trap.phase in (None, phase) and trap.round in (None, round)

    def set_controls(self, controls: Controls) -> None:
        self.pacer.set(controls)
        armed = {trap.id for trap in controls.traps}
        released = [then for trap, then in self._trapped if trap not in armed]
        self._trapped = [(trap, then) for trap, then in self._trapped if trap in armed]
        for then in released:
            then()

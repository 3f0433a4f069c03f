"""Drives the production `Node`s on a virtual clock, as `runtime.reactor` does on the real one."""

import heapq
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from itertools import count
from math import inf
from typing import Any, NamedTuple, Protocol

from treereduce.protocol.channel import Packet
from treereduce.protocol.effects import Abort, Compute, Effect, Load, Ping, Proceed, Serve, Transmit, Update
from treereduce.protocol.gossip import Detector
from treereduce.protocol.members import HEAD, TRACKER, Exit, Member
from treereduce.protocol.node import Node
from treereduce.protocol.orders import Blob, Peer
from treereduce.protocol.pastry import Settings
from treereduce.protocol.roster import Exited
from treereduce.protocol.tracker import Signal

USER: Peer = -3
HEAD_HOST = "head"
Action = Callable[[Node], Any]
PASSIVE = frozenset({Transmit, Ping})  # carrying these out gives their node nothing new to flush


class Evaluated(NamedTuple):
    """What a step takes and gives."""

    phases: list[tuple[str, float]]  # each with its seconds
    outputs: list[Blob]
    keys: int
    digest: int = 0


class Model(Protocol):
    """Stands in for the network, the job and the files."""

    def arrivals(self, source: Member, target: Member, packet: Packet | None, now: float) -> list[float]:
        """When a packet, or a ping if None, arrives: never, once or more than once."""

    def evaluate(self, engine: Member, compute: Compute) -> Evaluated: ...

    def load(self, load: Load) -> Blob: ...


@dataclass(eq=False)
class Process:
    node: Node
    dead: bool = False
    backlog: list[Action] | None = None  # a list while it is frozen
    wakes_at: float = inf
    tasks: dict[int, Iterator[float | None]] = field(default_factory=dict)

    @property
    def me(self) -> Member:
        return self.node.post.me


class World:
    """A tracker, a host, a user and any number of engines. The same seed and calls give the same history."""

    def __init__(self, model: Model, detector: Detector, seed: int, ring: Settings | None = None) -> None:
        """The engines form a Pastry ring only if given its settings."""
        self.now = 0.0
        self.processes: dict[Peer, Process] = {}
        self.on_update: Callable[[Update], None] = lambda update: None
        self.after_turn: Callable[[Process], None] = lambda process: None
        self._model, self._detector, self._seed, self._ring = model, detector, seed, ring
        self._by_address: list[Process] = []
        self._agenda: list[tuple[float, int, Callable[[], Any]]] = []
        self._serials = count()
        self._tracker = Member(TRACKER, "tracker", HEAD_HOST, 0)
        self._start(self._tracker)
        self._start(Member(HEAD, "host", HEAD_HOST, None))
        self.start_user(USER)

    # Time

    def at(self, time: float, then: Callable[[], Any]) -> None:
        heapq.heappush(self._agenda, (time, next(self._serials), then))

    def run(self, until: float, stop: Callable[[], bool] = lambda: False) -> bool:
        """Let time pass. Returns whether `stop` ended it."""
        while not stop():
            if not self._agenda or self._agenda[0][0] > until:
                self.now = max(self.now, until)
                return False
            time, _, then = heapq.heappop(self._agenda)
            self.now = max(self.now, time)
            then()
        return True

    # Processes

    def start_engine(self, engine: Peer, host: str) -> None:
        self._start(Member(engine, "engine", host, None, warden=HEAD))

    def start_user(self, user: Peer) -> None:
        self._start(Member(user, "user", HEAD_HOST, None))

    def _start(self, me: Member) -> None:
        address = len(self._by_address)
        me = me._replace(address=address, pid=address)
        process = self.processes[me.id] = Process(self._make_node(me, self._seed * 1_000_003 + address))
        self._by_address.append(process)
        self._turn(process, lambda node: None)

    def _make_node(self, me: Member, seed: int) -> Node:
        return Node(me, self._tracker, self.now, seed, self._detector, self._ring)

    def kill(self, peer: Peer, exit: Exit | None) -> None:
        """End a process. Its host reports `exit`, unless that is None."""
        process = self.processes[peer]
        if not process.dead:
            process.dead = True
            if exit is not None:
                self.act(HEAD, lambda node: node.post.send(TRACKER, Exited(peer, process.me.pid, exit)))

    def freeze(self, peer: Peer) -> None:
        process = self.processes[peer]
        process.backlog = process.backlog or []

    def thaw(self, peer: Peer) -> None:
        process = self.processes[peer]
        backlog, process.backlog = process.backlog or [], None
        for action in backlog:
            self._turn(process, action)

    def act(self, peer: Peer, action: Action) -> None:
        """Have a node do something, as soon as the present turn is over."""
        self.at(self.now, partial(self._turn, self.processes[peer], action))

    def _turn(self, process: Process, action: Action) -> None:
        if process.dead:
            return
        if process.backlog is not None:
            process.backlog.append(action)
            return
        node = process.node
        node.wake(self.now)
        action(node)
        while effects := node.flush():
            for effect in effects:
                self._carry_out(process, effect)
            if PASSIVE.issuperset(map(type, effects)):
                break
        self.after_turn(process)
        if (deadline := node.deadline) < process.wakes_at or process.wakes_at <= self.now:
            process.wakes_at = deadline
            if deadline < inf:
                self.at(deadline, partial(self._wake, process, deadline))

    def _wake(self, process: Process, due: float) -> None:
        if process.wakes_at == due:
            self._turn(process, lambda node: None)

    # Effects

    def _carry_out(self, process: Process, effect: Effect) -> None:
        match effect:
            case Transmit(address, packet):
                self._transmit(process, self._by_address[address], packet)
            case Ping(peer, address):
                target = self._by_address[address]
                for time in self._model.arrivals(process.me, target.me, None, self.now):
                    self.at(time, partial(self._echo, target, process, peer))
            case Compute():
                process.tasks[effect.task] = self._evaluation(process, effect)
                self._advance(process, effect.task)
            case Proceed(task):
                self._advance(process, task)
            case Abort(task):
                process.tasks.pop(task, None)
            case Load(run, chunk):
                process.node.chunk_loaded(run, chunk, self._model.load(effect))
            case Serve(Signal(engine, name), reply):
                self._signal(engine, name)
                self.act(HEAD, lambda node: reply(None))
            case Update():
                self.on_update(effect)

    def _transmit(self, source: Process, target: Process, packet: Packet) -> None:
        for time in self._model.arrivals(source.me, target.me, packet, self.now):
            self.at(time, partial(self._deliver, target, packet))

    def _deliver(self, target: Process, packet: Packet) -> None:
        self._turn(target, lambda node: node.receive(packet))

    def _signal(self, engine: Peer, name: str) -> None:
        if name == "kill":
            self.kill(engine, Exit(-9))
        elif name == "stop":
            self.freeze(engine)
        else:
            self.at(self.now, partial(self.thaw, engine))

    def _echo(self, target: Process, pinger: Process, peer: Peer) -> None:
        if not target.dead and target.backlog is None:
            for time in self._model.arrivals(target.me, pinger.me, None, self.now):
                self.at(time, partial(self._turn, pinger, lambda node: node.echoed(peer)))

    def _advance(self, process: Process, task: int) -> None:
        if task in process.tasks and (seconds := next(process.tasks[task], None)) is not None:
            self.at(
                self.now + seconds, partial(self._turn, process, lambda node: self._advance(process, task))
            )

    def _evaluation(self, process: Process, compute: Compute) -> Iterator[float | None]:
        """Yields the seconds that it works for, or None while it waits for `Proceed`."""
        if not (working := process.node.working_on(compute.run, compute.task)):
            return
        worker, task = working
        evaluated = self._model.evaluate(process.me, compute)
        for phase, seconds in evaluated.phases:
            worker.phase_began(task, phase, self.now, waits := compute.gated())
            yield from [None, seconds] if waits else [seconds]
            worker.phase_ended(task, {"count": evaluated.keys}, self.now, waits := compute.gated())
            yield from [None] if waits else []
        del process.tasks[compute.task]
        if worker.task is task:
            worker.computed(task, evaluated.outputs, evaluated.keys, evaluated.digest)

"""What a run's master and its engines say to each other.

Orders are imperatives and reports are in the past tense. Both travel in batches that carry the
master's term, and both arrive once and in order for as long as the two ends live.
"""

from typing import Any, Literal, NamedTuple

from treereduce.errors import TreeReduceError
from treereduce.plan import Step
from treereduce.trace.events import Event

Peer = int  # engines count from 0; the tracker, hosts and users are negative
RunId = int
Why = Literal["chunk", "replica", "pair", "gather", "copy", "result"]


class Term(NamedTuple):
    """Engines obey only the newest. The tracker raises `epoch` at each election; a master raises
    `take` when it has to discard the key partitions made so far."""

    epoch: int
    take: int = 0


class Blob(NamedTuple):
    """A chunk or a partial. The protocols never look inside `content`."""

    nbytes: int
    content: Any
    streamed: bool = False  # `content` only describes the bytes, which a receiver has to `Fetch` to its disk


class Trap(NamedTuple):
    """Holds an engine at the start of a phase, for a breakpoint or a scripted fault. None matches all."""

    id: int
    engine: Peer | None
    phase: str | None
    round: int | None


class Controls(NamedTuple):
    """How the user is driving a run."""

    pace: float = 0.0
    paused: bool = False
    steps: int = 0  # rises by one with each press of Step
    traps: tuple[Trap, ...] = ()


# Orders


class Open(NamedTuple):
    """The first order of a term. With `ask`, the engine answers with `Holding`."""

    job: Any
    controls: Controls
    first_part: int
    ask: bool
    notes_heard: int
    keys: dict[int, bytes]  # the chunks that are worth keeping between runs


class Evaluate(NamedTuple):
    """Evaluate a step once its inputs are here. It replaces any earlier step of the run."""

    number: int
    step: Step
    final: bool
    chunk: Any  # for a map, the chunk's descriptor
    in_place: bool


class Withdraw(NamedTuple):
    number: int


class Ship(NamedTuple):
    value: int
    target: Peer
    life: int
    why: Why
    round: int
    serial: int = 0  # tells this transfer from earlier ones of the same value


class Drop(NamedTuple):
    value: int


Order = Open | Evaluate | Withdraw | Ship | Drop | Controls


# Reports


class Holding(NamedTuple):
    sizes: dict[int, int]
    running: int | None


class Done(NamedTuple):
    number: int
    sizes: tuple[int, ...]
    seconds: float
    digest: int  # of a split's outputs, to tell two attempts apart


class Arrived(NamedTuple):
    value: int
    nbytes: int


class Dropped(NamedTuple):
    value: int


class Spoilt(NamedTuple):
    """A streamed chunk was missing or failed its checksum: in that transfer or, if None, on this disk."""

    value: int
    serial: int | None


class Unseen(NamedTuple):
    """The engine was told to read a chunk in place, and does not see the file."""

    number: int


class Failed(NamedTuple):
    error: TreeReduceError


class Trapped(NamedTuple):
    trap: int


Report = Holding | Done | Arrived | Dropped | Spoilt | Unseen | Failed | Trapped


# Envelopes


class Orders(NamedTuple):
    run: RunId
    term: Term
    orders: list[Order]


class Reports(NamedTuple):
    run: RunId
    term: Term
    reports: list[Report]
    notes: list[Event]


class Data(NamedTuple):
    """A value on its way from one node straight to another."""

    run: RunId
    term: Term
    value: int
    blob: Blob
    note: Event  # the sender's `send` event, so that the trace never has an arrival without it
    serial: int = 0  # the `Ship` order's


class Log(NamedTuple):
    """From the master to the desk: this epoch's trace events, from the one numbered `start`.

    It also says who the master is and, even when empty, that it is alive.
    """

    run: RunId
    epoch: int
    start: int
    events: list[Event]


class Aside(NamedTuple):
    """To the desk: an event for the trace that concerns no master."""

    run: RunId
    event: Event


class Steer(NamedTuple):
    """From the desk to the master."""

    run: RunId
    controls: Controls


class Trapping(NamedTuple):
    """From the master to the desk: an engine is held by a trap."""

    run: RunId
    trap: int
    engine: Peer


class Outcome(NamedTuple):
    """From the master to the desk: the desk has the whole result, or the run has failed."""

    run: RunId
    term: Term
    error: TreeReduceError | None


class Close(NamedTuple):
    """From the desk to everyone: forget the run."""

    run: RunId

"""Faults to script into a run: `cluster.submit(job, data, faults=[tr.faults.kill(3, phase="sort")])`.

Each takes the engine's number, "master", or None. None is the engine that first reaches the phase or
round, or, for a time, any healthy engine but the last. Each also takes when it strikes:

    at=      seconds after submission
    phase=   as the engine starts "map", "sort", "merge", "reduce" or "send"
    round=   in that round: 0 is a rank's own work, and the pairings count from 1
"""

from collections.abc import Iterable
from itertools import accumulate
from random import Random
from typing import Literal, NamedTuple, TypedDict, Unpack

from treereduce.errors import UsageError, real_number, whole_number
from treereduce.protocol.orders import Peer, RunId
from treereduce.trace.events import PHASES

Kind = Literal["kill", "power_cut", "freeze", "thaw", "slow", "isolate", "heal", "partition", "lose_messages"]
Victim = Peer | Literal["master"] | None


class When(TypedDict, total=False):
    at: float
    phase: str
    round: int


class Fault(NamedTuple):
    kind: Kind
    victim: Victim = None
    amount: float | None = None
    groups: tuple[tuple[Peer, ...], ...] = ()
    at: float | None = None
    phase: str | None = None
    round: int | None = None
    run: RunId = 0  # whose master "master" means

    @property
    def needs_victim(self) -> bool:
        return self.victim is None and self.kind not in ("heal", "partition", "lose_messages")


class Weather(NamedTuple):
    """The injected state of the network. Each node applies it to the packets that reach it."""

    version: int = 0
    groups: dict[Peer, int] = {}  # noqa: RUF012 (never changed in place); the rest are in group 0
    loss: float = 0.0

    def passes(self, source: Peer, target: Peer, random: Random) -> bool:
        together = self.groups.get(source, 0) == self.groups.get(target, 0)
        return together and not (self.loss and random.random() < self.loss)


def check_moment(phase: str | None, round: int | None) -> None:
    """Raise unless a fault or a breakpoint can be set at this phase and round."""
    if phase not in (*PHASES, "send", None):
        raise UsageError(f"phase must be one of {', '.join(PHASES)} or send, not {phase!r}.")
    if round is not None:
        whole_number("round", round, least=0)


def _fault(kind: Kind, victim: Victim, when: When, amount: float | None = None) -> Fault:
    if unknown := when.keys() - {"at", "phase", "round"}:
        raise UsageError(f"A fault takes at=, phase= or round=, not {unknown.pop()}=.")
    if "at" in when and len(when) > 1:
        raise UsageError("Give a fault either a time (at=) or a place (phase=, round=), not both.")
    if victim not in ("master", None):
        victim = whole_number("A fault's engine", victim, least=0)
    check_moment(when.get("phase"), when.get("round"))
    at = real_number("at", when.get("at", 0.0)) if "at" in when or not when else None
    return Fault(kind, victim, amount, at=at, phase=when.get("phase"), round=when.get("round"))


def kill(engine: Victim = None, **when: Unpack[When]) -> Fault:
    """SIGKILL. The engine's host sees the process end, and says so at once."""
    return _fault("kill", engine, when)


def power_cut(engine: Victim = None, **when: Unpack[When]) -> Fault:
    """SIGKILL that nobody is told of, so that gossip has to find it."""
    return _fault("power_cut", engine, when)


def freeze(engine: Victim = None, **when: Unpack[When]) -> Fault:
    """Stop the engine's process until a `thaw`."""
    return _fault("freeze", engine, when)


def thaw(engine: Peer, **when: Unpack[When]) -> Fault:
    """Let a frozen engine go on. If it was found dead meanwhile, it joins again."""
    return _fault("thaw", engine, when)


def slow(engine: Victim = None, factor: float = 4, **when: Unpack[When]) -> Fault:
    """Make each phase take `factor` times as long. A factor of 1 ends it."""
    return _fault("slow", engine, when, real_number("factor", factor, least=1, most=1000))


def isolate(engine: Victim = None, **when: Unpack[When]) -> Fault:
    """Drop every message to or from the engine until a `heal`."""
    return _fault("isolate", engine, when)


def heal(engine: Victim = None, **when: Unpack[When]) -> Fault:
    """Reconnect an engine. With no engine, end every partition and all message loss."""
    return _fault("heal", engine, when)


def partition(*groups: Iterable[Peer], **when: Unpack[When]) -> Fault:
    """Let engines talk only within their group. The notebook and the tracker are with the engines that
    no group names, or, if all are named, with the first group."""
    named = tuple(tuple(whole_number("An engine", engine, least=0) for engine in group) for group in groups)
    return _fault("partition", None, when)._replace(groups=named)


def lose_messages(share: float, **when: Unpack[When]) -> Fault:
    """Drop that share of all messages, at random."""
    return _fault("lose_messages", None, when, real_number("share", share, most=0.9))


def every(seconds: float, count: int, fault: Fault | None = None) -> list[Fault]:
    """The first paper's test is `every(10, count=20)`: one kill every 10 seconds."""
    gaps = [real_number("seconds", seconds)] * whole_number("count", count, least=0, most=100_000)
    return [(fault or kill())._replace(at=at) for at in accumulate(gaps)]


def poisson(rate: float, count: int = 1000, seed: int = 0, fault: Fault | None = None) -> list[Fault]:
    """The second paper's departures: at random times, `rate` a second on average, `count` at most."""
    rate, random = real_number("rate", rate, least=1e-9), Random(seed)
    gaps = [random.expovariate(rate) for _ in range(whole_number("count", count, least=0, most=100_000))]
    return [(fault or kill())._replace(at=at) for at in accumulate(gaps)]

"""Topologies: who sends to whom. Each becomes a `Shape`, which is plain data for the one scheduler."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from treereduce.errors import UsageError, whole_number
from treereduce.plan.parity import rounds

Parent = Callable[[int, int], int | None]


class Meeting(NamedTuple):
    """Ranks that combine what they hold. The first stands for them all in later rounds."""

    round: int
    ranks: tuple[int, ...]


class Shape(NamedTuple):
    """A topology worked out for a number of ranks."""

    name: str
    order: tuple[int, ...]  # the ranks in input order: every subtree is a stretch of it
    meetings: tuple[Meeting, ...]
    fan_in: int = 2
    partitions: int = 1
    per_chunk: bool = False


@dataclass(frozen=True)
class Topology:
    """A tree of some fan-in, for all keys together or once for each key partition.

    `Topology(fan_in=4)` is a wider tree. `Topology(fan_in=None, partitions=3)` is Hadoop's shuffle
    to three reducers. None stands for the number of ranks. With `per_chunk`, a rank does not first
    combine the partials of its own chunks: as in Hadoop, each is sent by itself.
    """

    fan_in: int | None = 2
    partitions: int | None = 1
    per_chunk: bool = False

    def __post_init__(self) -> None:
        if self.fan_in is not None:
            whole_number("fan_in", self.fan_in, least=2)
        if self.partitions is not None:
            whole_number("partitions", self.partitions)

    def shape(self, ranks: int) -> Shape:
        """Who sends to whom among this many ranks."""
        fan_in = max(ranks, 2) if self.fan_in is None else int(self.fan_in)
        partitions = ranks if self.partitions is None else int(self.partitions)
        meetings = tuple(
            Meeting(number, tuple(group))
            for number, groups in enumerate(rounds(ranks, fan_in), start=1)
            for group in groups
        )
        if not meetings:  # a lone rank has nobody to share keys with, or to send to
            return Shape(self.name, (0,), ())
        return Shape(self.name, tuple(range(ranks)), meetings, fan_in, partitions, bool(self.per_chunk))

    @property
    def name(self) -> str:
        """What traces and charts call it."""
        if self.fan_in is None:
            return "star" if self.partitions == 1 else "shuffle"
        tree = "tree" if self.partitions == 1 else "forest"
        return tree if self.fan_in == 2 else f"{tree} of fan-in {self.fan_in}"


NAMED = {
    "tree": Topology(),
    "star": Topology(fan_in=None),
    "shuffle": Topology(fan_in=None, partitions=None),
    "forest": Topology(partitions=None),
}

TopologyLike = str | Topology | Parent


def shape_of(topology: TopologyLike, ranks: int) -> Shape:
    """The shape of a name, a `Topology` or a function `parent(rank, ranks)`."""
    if isinstance(topology, str) and topology in NAMED:
        return NAMED[topology].shape(ranks)
    if isinstance(topology, Topology):
        return topology.shape(ranks)
    if callable(topology):
        return _shape_of_parents(topology, ranks)
    raise UsageError(
        f"topology={topology!r} is unknown. Give one of {', '.join(map(repr, NAMED))}, "
        "a tr.Topology, or a function parent(rank, ranks)."
    )


def _shape_of_parents(parent: Parent, ranks: int) -> Shape:
    children = _children(parent, ranks)
    order, stack = [], [0]
    while stack:
        order.append(stack.pop())
        stack += reversed(children[order[-1]])
    if len(order) < ranks:
        stray = min(set(range(ranks)) - set(order))
        raise UsageError(
            f"The parents of rank {stray} go round in a circle. "
            "Every chain of parent(rank, ranks) must end at rank 0."
        )
    meetings = []
    last_round = [0] * ranks
    for rank in reversed(order):  # children before their parents
        for child in children[rank]:
            last_round[rank] = 1 + max(last_round[rank], last_round[child])
            meetings.append(Meeting(last_round[rank], (rank, child)))
    return Shape(getattr(parent, "__name__", "custom"), tuple(order), tuple(sorted(meetings)))


def _children(parent: Parent, ranks: int) -> list[list[int]]:
    children: list[list[int]] = [[] for _ in range(ranks)]
    for rank in range(1, ranks):
        call = f"parent({rank}, {ranks})"
        try:
            target = parent(rank, ranks)
        except Exception as error:
            raise UsageError(f"The topology's {call} raised {error!r}. It must return a rank.") from error
        children[whole_number(f"The topology's {call}", target, least=0, most=ranks - 1)].append(rank)
    return children

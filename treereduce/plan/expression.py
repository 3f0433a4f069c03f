"""The plan: every step of a run, and the values that flow between the steps.

A value is a chunk or a partial. Each covers an interval of chunks, and a step only ever joins
neighbouring intervals, left to right. So no record counts twice, values reach `reduce` in input order,
and the result does not depend on who evaluates which step.
"""

from functools import cached_property, lru_cache
from typing import Literal, NamedTuple

from treereduce.errors import UsageError
from treereduce.plan.parity import rounds
from treereduce.plan.topology import Shape

ALL_KEYS = -1
MAX_STEPS = 1_000_000
FAN_IN_WITHIN_RANK = 4  # any constant keeps a rank's merging at n log n

Kind = Literal["map", "combine", "split"]


class Span(NamedTuple):
    """What a value covers: the chunks from `start` up to `stop`, and one key partition or all keys."""

    start: int
    stop: int
    partition: int = ALL_KEYS


class Step(NamedTuple):
    """One evaluation. `round` is 0 inside a rank, and counts from 1 between ranks."""

    kind: Kind
    rank: int
    round: int
    inputs: tuple[int, ...]
    outputs: tuple[int, ...]


class Plan:
    """Steps and values, both named by their index. Chunk i is value i, and step i maps it."""

    def __init__(self, shape: Shape, chunks: int) -> None:
        self.shape = shape
        self.ranks = len(shape.order)
        self.chunks = chunks
        senders = chunks if shape.per_chunk else self.ranks
        if 2 * chunks + (len(shape.meetings) + senders) * shape.partitions > MAX_STEPS:
            raise UsageError(
                f"{chunks:,} chunks on {self.ranks:,} ranks with {shape.partitions:,} key partitions pass "
                f"the limit of {MAX_STEPS:,} steps. Use larger chunks or fewer partitions."
            )
        self.steps: list[Step] = []
        self.values = [Span(chunk, chunk + 1) for chunk in range(chunks)]
        self.producer: dict[int, int] = {}
        self.consumer: dict[int, int] = {}  # every value has one, except the roots

        cuts = [-(-place * chunks // self.ranks) for place in range(self.ranks + 1)]
        self.shares = {rank: range(cuts[place], cuts[place + 1]) for place, rank in enumerate(shape.order)}
        held = {rank: [self._map(rank, chunk) for chunk in share] for rank, share in self.shares.items()}
        if not shape.per_chunk:
            held = {rank: [self._bracket(rank, partials)] for rank, partials in held.items()}

        self.first_part = len(self.values)  # from here on, if there are partitions, values cover one each
        if shape.partitions == 1:
            self.roots: tuple[int, ...] = (self._climb(held, 0),)
            self.first_part = len(self.values)
        else:
            cut = {rank: [self._split(rank, partial) for partial in own] for rank, own in held.items()}
            self.roots = tuple(
                self._climb(
                    {rank: [parts[partition] for parts in own] for rank, own in cut.items()}, partition
                )
                for partition in range(shape.partitions)
            )

    @cached_property
    def parents(self) -> list[int | None]:
        """The rank that each rank sends to, in the tree of key partition 0."""
        parents: list[int | None] = [None] * self.ranks
        for meeting in self.shape.meetings:
            for rank in meeting.ranks[1:]:
                parents[rank] = meeting.ranks[0]
        return parents

    def _map(self, rank: int, chunk: int) -> int:
        return self._add("map", rank, 0, [chunk], [self.values[chunk]])[0]

    def _bracket(self, rank: int, partials: list[int]) -> int:
        for groups in rounds(len(partials), FAN_IN_WITHIN_RANK):
            for group in groups:
                partials[group[0]] = self._combine(rank, 0, [partials[place] for place in group])
        return partials[0]

    def _split(self, rank: int, partial: int) -> tuple[int, ...]:
        spans = [self.values[partial]._replace(partition=part) for part in range(self.shape.partitions)]
        return self._add("split", rank, 0, [partial], spans)

    def _climb(self, held: dict[int, list[int]], partition: int) -> int:
        """Add one tree. The digits of `partition` say who receives, so that tree p ends at rank p."""
        fan_in = self.shape.fan_in
        place = {rank: rank for rank in held}
        for meeting in self.shape.meetings:
            digit = partition // fan_in ** (meeting.round - 1) % fan_in if partition else 0
            first, receiver = meeting.ranks[0], place[meeting.ranks[digit % len(meeting.ranks)]]
            inputs = [partial for rank in meeting.ranks for partial in held[rank]]
            held[first] = [self._combine(receiver, meeting.round, inputs)]
            place[first] = receiver
        return held[0][0]

    def _combine(self, rank: int, round: int, inputs: list[int]) -> int:
        span = self.values[inputs[0]]._replace(stop=self.values[inputs[-1]].stop)
        return self._add("combine", rank, round, inputs, [span])[0]

    def _add(
        self, kind: Kind, rank: int, round: int, inputs: list[int], spans: list[Span]
    ) -> tuple[int, ...]:
        outputs = tuple(range(len(self.values), len(self.values) + len(spans)))
        self.consumer.update(dict.fromkeys(inputs, len(self.steps)))
        self.producer.update(dict.fromkeys(outputs, len(self.steps)))
        self.values += spans
        self.steps.append(Step(kind, rank, round, tuple(inputs), outputs))
        return outputs


@lru_cache(maxsize=4)
def make_plan(shape: Shape, chunks: int) -> Plan:
    """The plan for `chunks` chunks, of which there must be at least one a rank. Never change a plan."""
    return Plan(shape, chunks)

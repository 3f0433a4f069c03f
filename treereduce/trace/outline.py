"""The plan of a run as its `run` event records it, with the look-ups that the fold needs."""

from bisect import bisect_left
from collections.abc import Sequence
from typing import Any, NamedTuple

from treereduce.trace.events import Event
from treereduce.trace.wording import counted, numbered


class Step(NamedTuple):
    """One node of the merge expression."""

    kind: str
    rank: int
    round: int
    inputs: list[int]
    outputs: list[int]


class Outline:
    """Steps and values by number. A *node* is what the tree shows: all steps of one rank in one round."""

    def __init__(self, run: Event) -> None:
        self.steps = [Step(*step) for step in run["steps"]]
        self.values: list[list[int]] = run["values"]
        self.chunks = len(run["chunks"])
        self.ranks: int = run["ranks"]
        self.rounds = max((step.round for step in self.steps), default=0)
        self.producer = {value: i for i, step in enumerate(self.steps) for value in step.outputs}
        self.consumer = {value: i for i, step in enumerate(self.steps) for value in step.inputs}
        places = sorted({(step.rank, step.round) for step in self.steps})
        self.nodes = {place: number for number, place in enumerate(places)}
        self.node_of = [self.nodes[step.rank, step.round] for step in self.steps]

    def name_value(self, value: int) -> str:
        """chunk 3; chunks 0–3; chunks 0–3, key part 2."""
        first, stop, part = self.values[value]
        span = f"chunk {first}" if stop - first == 1 else f"chunks {first}–{stop - 1}"
        return span if part < 0 else f"{span}, key part {part}"

    def name_step(self, number: int) -> str:
        """What the step's result covers."""
        step = self.steps[number]
        return self.name_value(step.outputs[0] if step.kind == "combine" else step.inputs[0])

    def name_work(self, numbers: Sequence[int]) -> str:
        """chunks 3 and 7; chunk 2 and the merge of chunks 2–3; 4 merges. The steps must be in order."""
        maps = bisect_left(numbers, self.chunks)  # step i maps chunk i
        chunks, others = numbers[:maps], numbers[maps:]
        parts = [numbered("chunk", chunks)] if chunks else []
        if len(others) == 1:
            verb = "merge" if self.steps[others[0]].kind == "combine" else "split"
            parts.append(f"the {verb} of {self.name_step(others[0])}")
        elif others:
            parts.append(counted(len(others), "merge"))
        return (", and " if len(chunks) > 1 else " and ").join(parts)

    def drawing(self) -> dict[str, Any]:
        """What the dashboard needs to draw the tree and to name any step."""
        edges = [
            [self.node_of[source], self.node_of[target], value, source]
            for value, source in self.producer.items()
            if (target := self.consumer.get(value)) is not None
            and self.node_of[source] != self.node_of[target]
        ]
        steps = [
            [step.kind, self.node_of[i], self.name_step(i), [self.producer.get(v, -1) for v in step.inputs]]
            for i, step in enumerate(self.steps)
        ]
        return {
            "rounds": self.rounds,
            "nodes": list(self.nodes),
            "edges": edges,
            "steps": steps,
        }

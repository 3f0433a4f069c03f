"""What makes the answer independent of failures: the invariants of every plan."""

import math
from collections import Counter

from hypothesis import given, settings
from hypothesis import strategies as st

from treereduce.plan import ALL_KEYS, Plan, Topology, shape_of


@st.composite
def plans(draw):
    ranks = draw(st.integers(1, 14))
    if draw(st.booleans()):
        joining = [0, *draw(st.permutations(range(1, ranks)))]
        parents = {rank: draw(st.sampled_from(joining[:n])) for n, rank in enumerate(joining) if n}
        shape = shape_of(lambda rank, ranks: parents[rank], ranks)
    else:
        fan_in, partitions = draw(st.none() | st.integers(2, 5)), draw(st.none() | st.integers(1, 17))
        shape = shape_of(Topology(fan_in, partitions, draw(st.booleans())), ranks)
    return Plan(shape, draw(st.integers(ranks, 6 * ranks)))


@settings(max_examples=300, derandomize=True, deadline=None, database=None)
@given(plans())
def test_every_chunk_counts_once_and_in_order_in_each_partition(plan):
    content = {chunk: ([chunk], ALL_KEYS) for chunk in range(plan.chunks)}
    for number, step in enumerate(plan.steps):
        inputs = [content.pop(value) for value in step.inputs]  # made earlier, and used only here
        chunks = [chunk for chunks, _ in inputs for chunk in chunks]
        (partition,) = {partition for _, partition in inputs}
        partitions = range(plan.shape.partitions) if step.kind == "split" else [partition]
        for value, partition in zip(step.outputs, partitions, strict=True):
            content[value] = chunks, partition
            start, stop, named = plan.values[value]
            assert (list(range(start, stop)), named) == content[value]
            assert (plan.producer[value], value >= plan.first_part) == (number, partition != ALL_KEYS)
        assert {plan.consumer[value] for value in step.inputs} == {number}
    partitions = range(plan.shape.partitions) if plan.shape.partitions > 1 else [ALL_KEYS]
    everything = list(range(plan.chunks))
    assert content == {root: (everything, part) for root, part in zip(plan.roots, partitions, strict=True)}

    shares = Counter(step.rank for step in plan.steps if step.kind == "map")
    assert sorted(shares) == list(range(plan.ranks))
    assert max(shares.values()) - min(shares.values()) <= 1


def test_a_rank_merges_its_chunks_in_n_log_n():
    plan = Plan(shape_of("tree", 1), 5000)
    spans = [plan.values[step.outputs[0]] for step in plan.steps if step.kind == "combine"]
    assert sum(span.stop - span.start for span in spans) <= 5000 * math.log2(5000)

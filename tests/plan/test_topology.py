"""Who sends to whom, as the plan has it."""

from collections import Counter

import numpy as np
import pytest

import treereduce as tr
from treereduce.plan import Plan, parent, shape_of
from treereduce.protocol.presets import preset_of


def plan_of(topology, ranks, chunks=None):
    return Plan(shape_of(topology, ranks), chunks or ranks)


def rank_of(plan, value):
    return plan.steps[plan.producer[value]].rank


def transfers(plan):
    """(round, sender, receiver) of every partial that changes ranks."""
    return [
        (step.round, rank_of(plan, value), step.rank)
        for step in plan.steps
        if step.kind != "map"
        for value in step.inputs
        if rank_of(plan, value) != step.rank
    ]


@pytest.mark.parametrize("ranks", [2, 6, 12, 40])
def test_the_tree_is_the_papers_and_so_is_a_parent_function_that_says_so(ranks):
    pairs = [(number, *pair) for number, pairs in enumerate(tr.schedule(ranks), start=1) for pair in pairs]
    assert transfers(plan_of("tree", ranks)) == pairs
    by_function = plan_of(lambda rank, ranks: parent(rank), ranks)
    assert by_function.parents == plan_of("tree", ranks).parents == [None, *map(parent, range(1, ranks))]


def test_a_wider_tree():
    plan = plan_of(tr.Topology(fan_in=3), 10)
    assert plan.parents == [None, 0, 0, 0, 3, 3, 0, 6, 6, 0]
    assert [number for number, _, _ in transfers(plan)] == [1] * 6 + [2, 2, 3]


def test_a_star_sends_everything_to_rank_0_at_once():
    assert transfers(plan_of("star", 5)) == [(1, sender, 0) for sender in range(1, 5)]


def test_a_shuffle_goes_from_every_rank_to_fixed_reducers():
    plan = plan_of(tr.Topology(fan_in=None, partitions=3), 5)
    assert transfers(plan) == [(1, s, reducer) for reducer in range(3) for s in range(5) if s != reducer]


def test_a_per_chunk_shuffle_sends_each_maps_output():
    plan = plan_of(tr.presets.hadoop(reducers=2).topology, 4, chunks=12)
    assert Counter(receiver for _, _, receiver in transfers(plan)) == {0: 9, 1: 9}


@pytest.mark.parametrize(("fan_in", "ranks"), [(2, 6), (2, 8), (2, 13), (3, 9), (3, 11), (None, 7)])
def test_partition_p_ends_at_rank_p(fan_in, ranks):
    plan = plan_of(tr.Topology(fan_in, partitions=None), ranks)
    assert [rank_of(plan, root) for root in plan.roots] == list(range(ranks))


def test_a_forest_spreads_the_roots_load_evenly():
    assert Counter(receiver for _, _, receiver in transfers(plan_of("forest", 8))) == dict.fromkeys(
        range(8), 7
    )


def test_a_users_tree_keeps_its_edges_although_its_ranks_are_not_in_input_order():
    plan = plan_of(lambda rank, ranks: np.int64((rank - 1) // 2), 7)
    assert sorted(pair[1:] for pair in transfers(plan)) == [(rank, (rank - 1) // 2) for rank in range(1, 7)]
    assert plan.shape.order == (0, 1, 3, 4, 2, 5, 6)


def test_a_long_chain_needs_no_deep_recursion():
    assert plan_of(lambda rank, ranks: rank - 1, 10_000).steps[-1].round == 9_999


@pytest.mark.parametrize(
    ("topology", "message"),
    [
        (lambda rank, ranks: rank, "parents of rank 1 go round in a circle"),
        (lambda rank, ranks: {2: 3, 3: 2}.get(rank, 0), "parents of rank 2 go round in a circle"),
        (lambda rank, ranks: rank + 1, r"parent\(3, 4\) must be a whole number from 0 to 3, not 4"),
        (lambda rank, ranks: -1, r"parent\(1, 4\) must be .*not -1"),
        (lambda rank, ranks: rank / 2, "not 0.5"),
        (lambda rank, ranks: None, "not None"),
        (lambda rank, ranks: 0 // (rank - 2), r"parent\(2, 4\) raised ZeroDivisionError"),
        (lambda rank: 0, r"parent\(1, 4\) raised TypeError"),
        ("ring", "'ring' is unknown. Give one of 'tree', 'star', 'shuffle', 'forest'"),
        ([None, 0, 0, 0], "is unknown"),
    ],
)
def test_a_bad_topology_is_named(topology, message):
    with pytest.raises(tr.UsageError, match=message):
        shape_of(topology, 4)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: tr.Topology(fan_in=1), "fan_in must be a whole number of at least 2"),
        (lambda: tr.Topology(partitions=0), "partitions must be"),
        (lambda: tr.presets.hadoop(reducers=0), "reducers must be"),
        (lambda: tr.presets.paper(timeout=-1), "timeout must be"),
        (lambda: tr.presets.Preset(delivery="post"), "delivery must be"),
        (lambda: preset_of("spark"), "'spark' is unknown. Give one of 'paper', 'hadoop', 'bitdew'"),
        (lambda: plan_of("shuffle", 10_000), "limit of 1,000,000 steps"),
        (lambda: plan_of(tr.Topology(partitions=10**12), 2), "limit of 1,000,000 steps"),
    ],
)
def test_impossible_settings_are_refused(make, message):
    with pytest.raises(tr.UsageError, match=message):
        make()


def test_the_rivals_are_labelled_as_models():
    assert preset_of("hadoop").shape(None, 4).name == "Hadoop-style model"
    assert preset_of("bitdew").shape("tree", 4).name == "BitDew-style model on a tree"

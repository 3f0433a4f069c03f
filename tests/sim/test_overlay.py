import itertools
import random
from statistics import mean

import pytest

from treereduce.errors import UsageError
from treereduce.sim import Overlay


def mean_hops(overlay, lookups=300):
    """Route random keys from random nodes, checking where each ends."""
    chance, ids, hops = random.Random(1), overlay.node_ids, []
    for _ in range(lookups):
        key, start = chance.getrandbits(128), chance.choice(ids)
        route = overlay.route(key, start)
        assert route[0] == start
        assert route[-1] == min(ids, key=lambda node: min((node - key) % 2**128, (key - node) % 2**128))
        assert set(route) <= set(ids)
        hops.append(len(route) - 1)
    return mean(hops)


def test_a_thousand_nodes_route_as_published():
    overlay = Overlay(nodes=1000, seed=1)
    assert len(overlay.node_ids) == 1000
    assert mean_hops(overlay) == pytest.approx(2.48, rel=0.1)
    assert 1.2 < overlay.stretch(500) < 1.6


def test_lookups_survive_failures_and_repair_clears_the_tables():
    overlay = Overlay(nodes=300, seed=2)
    healthy = mean_hops(overlay)
    assert len(overlay.fail(share=0.1)) == 30
    mean_hops(overlay)
    overlay.repair()
    assert mean_hops(overlay) < healthy * 1.05
    live = {f"{node:032x}" for node in overlay.node_ids}
    for tables in map(overlay.tables, overlay.node_ids):
        entries = itertools.chain(tables["leaf_set"], tables["neighbourhood"], *tables["routing_table"])
        assert {entry["id"] for entry in entries if entry} <= live
        assert len(tables["leaf_set"]) == 16


def test_seven_adjacent_nodes_may_fail_and_newcomers_join_before_any_repair():
    overlay = Overlay(nodes=100, seed=3)
    gap = overlay.fail(overlay.node_ids[40:47])
    assert all(overlay.route(key)[-1] == overlay.closest(key) for key in gap)
    overlay.fail(share=0.1)
    assert set(overlay.add(30)) < set(overlay.node_ids)
    mean_hops(overlay)


@pytest.mark.parametrize("nodes", [1, 2, 16, 17, 18])
def test_rings_about_the_size_of_a_leaf_set(nodes):
    assert mean_hops(Overlay(nodes), lookups=100) < 1.1


def test_small_parameters_give_a_dozen_nodes_several_hops():
    overlay = Overlay(nodes=12, b=1, leaf_set=2)
    assert mean_hops(overlay) > 1.5


def test_a_seed_fixes_everything():
    def story(seed):
        overlay = Overlay(nodes=40, seed=seed)
        return overlay.node_ids, overlay.fail(share=0.2), overlay.route("key"), overlay.messages

    assert story(1) == story(1) != story(2)


def test_records_are_stored_found_restored_and_deleted():
    overlay = Overlay(nodes=100, seed=4)
    overlay.put("chunk", "old")
    holders = overlay.put("chunk", "new")
    assert holders[0] == overlay.closest("chunk")
    assert sorted(holders) == overlay.holders("chunk")
    assert {overlay.locate("chunk", start)[-1] for start in overlay.node_ids} == set(holders)

    overlay.fail(holders[:2])
    assert {overlay.get("chunk", start) for start in overlay.node_ids} == {"new"}
    overlay.repair()
    assert len(overlay.holders("chunk")) == 3

    overlay.delete("chunk")
    assert (overlay.get("chunk", default="gone"), overlay.holders("chunk")) == ("gone", [])


@pytest.mark.parametrize(
    ("mistake", "words"),
    [
        (lambda overlay: Overlay(nodes=0), "nodes must be"),
        (lambda overlay: Overlay(nodes=10**9), "nodes must be"),
        (lambda overlay: Overlay(nodes=5, leaf_set=3), "leaf_set must be even"),
        (lambda overlay: overlay.add(10**9), "nodes must be"),
        (lambda overlay: overlay.route(-1), "key must be"),
        (lambda overlay: overlay.closest(1.5), "key must be"),
        (lambda overlay: overlay.route(1, start=3), "not the id of a live node"),
        (lambda overlay: overlay.route(1, start=overlay.fail(share=0.2)[0]), "not the id of a live node"),
        (lambda overlay: overlay.fail([None]), "not the id of a live node"),
        (lambda overlay: overlay.fail(2), "list of node ids"),
        (lambda overlay: overlay.fail(share=10), "share must be"),
        (lambda overlay: overlay.fail(share=1), "every node"),
        (lambda overlay: overlay.put(1, "value"), "name must be"),
    ],
)
def test_mistakes_get_clear_errors(mistake, words):
    with pytest.raises(UsageError, match=words):
        mistake(Overlay(nodes=5))

import json
import pickle

import pytest

from tests.protocol.pastry.network import Network
from treereduce.errors import UsageError
from treereduce.protocol.pastry import Delivered, Joined, LeafSetChanged, PastryNode, key_of


def small_ring(nodes=12):
    return Network(b=1, leaf_set=2, neighbourhood=0).start(range(nodes)).settle()


def longest_route(network):
    routes = [network.ask(0, "route", node.id, "probe").hops for node in network.nodes.values()]
    return max(routes, key=len)


def test_a_lone_node_delivers_to_itself():
    network = Network().start([7])
    assert network.ask(7, "route", 123, "hello").hops == (7,)
    assert network.upcalls[7][:2] == [Joined(), Delivered(123, "hello", (7,))]
    assert not network.log


def test_a_route_in_a_healthy_overlay_costs_its_hops_and_their_answers():
    network = small_ring()
    hops = longest_route(network)
    assert len(hops) > 3
    network.log.clear()
    network.ask(0, "route", network.nodes[hops[-1]].id, "again")
    assert [source for source, _, _ in network.log] == [*hops[:-1], *hops[:0:-1]]


@pytest.mark.parametrize("dying", [(1,), (-1,), (1, 2)])
@pytest.mark.parametrize("steps", range(6))
def test_a_message_is_routed_again_when_nodes_on_its_way_die(dying, steps):
    network = Network(b=1, leaf_set=6, neighbourhood=0).start(range(60)).settle()
    hops = longest_route(network)
    key = network.nodes[hops[-1]].id
    ticket = network.call(0, "route", key, "letter")
    network.step(steps)
    for place in dying:
        network.kill(hops[place])
    end = network.settle().outcome(0, ticket).hops[-1]
    assert end == network.by_closeness(key)[0]
    assert any(isinstance(upcall, Delivered) and upcall.body == "letter" for upcall in network.upcalls[end])


def test_a_request_made_before_the_join_ends_waits_for_it():
    network = small_ring().start([12])
    key = network.nodes[3].id
    assert network.ask(12, "route", key, "early").hops[-1] == 3


def test_notices_tell_of_each_change_of_leaves():
    network = small_ring()
    left, middle, right = network.ring()[:3]
    network.upcalls.clear()
    network.kill(middle)
    network.settle()
    assert network.upcalls[left] == [LeafSetChanged(entered=(right,), left=(middle,))]
    network.start([middle]).settle()
    assert network.upcalls[left][1:] == [LeafSetChanged(entered=(middle,), left=(right,))]
    assert network.upcalls[middle] == [Joined(), LeafSetChanged(entered=(right, left), left=())]


@pytest.mark.parametrize("peer", [0, 5])
def test_a_peer_may_be_back_before_anyone_hears_of_its_death(peer):
    network = small_ring()
    network.kill(peer)
    network.start([peer]).settle().assert_converged()


def test_a_verdict_on_a_live_peer_is_undone():
    network = small_ring()
    for peer in range(1, 12):
        network.call(peer, "peer_died", 0)
    network.settle().assert_converged()


def test_a_lost_table_entry_is_replaced_through_others_in_its_row():
    network = Network(b=2, leaf_set=4, neighbourhood=0).start(range(60)).settle()
    tables = network.nodes[0].tables
    lost = tables.entry_for(tables.me.id ^ 1 << 127)
    network.kill(lost.peer)
    network.settle()
    assert tables.entry_for(lost.id).peer in network.nodes


def test_one_seed_gives_one_history_and_it_can_be_pickled():
    log = small_ring().log
    assert log == small_ring().log == pickle.loads(pickle.dumps(log))


def test_the_snapshot_shows_tables_and_records():
    network = small_ring()
    root = network.ask(0, "put", "chunk 1", object(), (2, 5)).holders[0]
    snapshot = json.loads(json.dumps(network.nodes[root].snapshot(), allow_nan=False))
    assert (snapshot["peer"], snapshot["joined"], len(snapshot["leaf_set"])) == (root, True, 2)
    key = f"{key_of('chunk 1'):032x}"
    assert snapshot["records"] == [
        {"name": "chunk 1", "key": key, "version": [2, 5], "deleted": False, "root": True}
    ]


@pytest.mark.parametrize(
    ("method", "arguments", "words"),
    [("route", (2**128, None), "key"), ("get", (7,), "name"), ("put", ("a", 1, "new"), "version")],
)
def test_bad_requests_are_refused(method, arguments, words):
    with pytest.raises(UsageError, match=words):
        getattr(PastryNode(0, "pc"), method)(*arguments, 0.0)

import pytest

from tests.protocol.pastry.network import Network
from treereduce.protocol.pastry import key_of
from treereduce.protocol.pastry.store import DELETION_KEPT_S


def ring(nodes=12, **options):
    return Network(**options).start(range(nodes)).settle()


def values(network, name):
    """What the nodes, between them, read under `name`."""
    records = [network.ask(peer, "get", name).record for peer in network.nodes]
    return {record and record.value for record in records}


@pytest.mark.parametrize("nodes", [1, 2, 3, 12, 40])
def test_a_record_goes_on_the_three_closest_nodes(nodes):
    network = ring(nodes)
    stored = network.ask(0, "put", "a", "here", 1)
    assert list(stored.holders) == network.holders("a") == network.by_closeness(key_of("a"))[:3]
    assert values(network, "a") == {"here"}
    assert values(network, "b") == {None}


def test_a_put_ends_only_when_every_holder_has_it():
    network = ring()
    ticket = network.call(0, "put", "a", "here", 1)
    while not any(getattr(upcall, "ticket", None) == ticket for upcall in network.upcalls[0]):
        network.step(1)
    assert len(network.holders("a")) == 3


@pytest.mark.parametrize("hosts", [1, 2, 3, 6])
def test_copies_spread_over_hosts(hosts):
    network = ring(hosts=hosts)
    for name in "abcdefgh":
        holders = network.ask(0, "put", name, "here", 1).holders
        assert holders[0] == network.by_closeness(key_of(name))[0]
        assert (len(set(holders)), len({peer % hosts for peer in holders})) == (3, min(hosts, 3))


def test_records_outlive_a_whole_host():
    network = ring(hosts=2)
    for name in "abcdefgh":
        network.ask(0, "put", name, name, 1)
    for peer in range(0, 12, 2):
        network.kill(peer)
    for name in "abcdefgh":
        assert values(network, name) == {name}
        assert len(network.holders(name)) == 3


def test_the_nearest_copy_answers():
    network = ring()
    holders = network.ask(0, "put", "a", "here", 1).holders
    answerers = {peer: network.ask(peer, "get", "a").hops[-1] for peer in network.nodes}
    for peer, node in network.nodes.items():
        assert answerers[peer] == min(holders, key=node.tables.delays_s.get)


def test_the_newer_version_wins_and_the_first_of_equals():
    network = ring()
    for peer, (value, version) in enumerate(
        [("old", (1, 9)), ("new", (2, 0)), ("late", (1, 10)), ("twin", (2, 0))]
    ):
        network.ask(peer, "put", "a", value, version)
    assert values(network, "a") == {"new"}


def test_only_a_newer_put_undoes_a_deletion():
    network = ring()
    network.ask(0, "put", "a", "first", 2)
    network.ask(1, "delete", "a", 1)
    assert values(network, "a") == {"first"}
    network.ask(1, "delete", "a", 2)
    network.kill(network.by_closeness(key_of("a"))[0])
    network.ask(min(network.nodes), "put", "a", "late", 2)
    assert values(network, "a") == {None}
    network.ask(min(network.nodes), "put", "a", "again", 3)
    assert values(network, "a") == {"again"}


def test_old_deletions_are_forgotten():
    network = ring(3)
    network.ask(0, "delete", "a", 1)
    network.now += DELETION_KEPT_S
    network.ask(0, "put", "b", "here", 1)
    for node in network.nodes.values():
        assert [record["name"] for record in node.snapshot()["records"]] == ["b"]


@pytest.mark.parametrize("leaf_set", [2, 16])
def test_a_record_outlives_all_its_holders_if_they_die_one_by_one(leaf_set):
    network = ring(leaf_set=leaf_set)
    network.ask(0, "put", "a", "here", 1)
    for _ in range(9):
        network.kill(network.random.choice(network.holders("a")))
        assert len(network.settle().holders("a")) == 3
    assert values(network, "a") == {"here"}


def test_a_get_that_was_handed_to_a_dead_holder_goes_to_another():
    network = ring()
    holders = network.ask(0, "put", "a", "here", 1).holders
    reader = min(set(network.nodes).difference(holders))
    ticket = network.call(reader, "get", "a")
    network.kill(network.log[-1][1])
    assert network.settle().outcome(reader, ticket).record.value == "here"


@pytest.mark.parametrize("seed", range(10))
def test_copies_move_to_newcomers_and_can_be_read_meanwhile(seed):
    network = ring(2, seed=seed)
    network.ask(0, "put", "a", "here", 1)
    network.start(range(2, 40))
    tickets = {peer: network.call(peer, "get", "a") for peer in network.nodes}
    assert network.settle().holders("a") == network.by_closeness(key_of("a"))[:3]
    assert {network.outcome(peer, ticket).record.value for peer, ticket in tickets.items()} == {"here"}


def test_a_holder_that_comes_back_blank_is_given_its_copy_again():
    network = ring()
    holders = network.ask(0, "put", "a", "here", 1).holders
    for peer in holders:
        network.kill(peer)
        assert network.start([peer]).settle().holders("a") == list(holders)

"""Random joins, deaths, returns, requests and orders of arrival. A seed reproduces a failure."""

import pytest

from tests.protocol.pastry.network import Network
from treereduce.protocol.pastry import Delivered, key_of

SHAPES = [
    {"b": 4, "leaf_set": 16},
    {"b": 2, "leaf_set": 8, "neighbourhood": 4},
    {"b": 3, "leaf_set": 6, "neighbourhood": 0},
    {"b": 1, "leaf_set": 4, "neighbourhood": 8},
]


def churn(network, deaths):
    """Kill nodes and start others, some under the numbers of the dead. Yield between the blows."""
    random = network.random
    for _ in range(deaths):
        yield
        network.step(random.choice([0, 3, 30, 300]))
        if len(network.nodes) > 1:
            network.kill(random.choice(sorted(network.nodes)))
        yield
        network.step(random.choice([0, 3, 30, 300]))
        free = [peer for peer in range(max(network.nodes) + 4) if peer not in network.nodes]
        network.start(free[: random.randint(0, 3)])


@pytest.mark.parametrize("seed", range(40))
def test_nodes_that_start_together_form_one_ring(seed):
    network = Network(seed, **[*SHAPES, {"b": 1, "leaf_set": 2, "neighbourhood": 0}][seed % 5])
    network.start(range(40)).settle().assert_converged()


@pytest.mark.parametrize("seed", range(120))
def test_one_ring_forms_though_nodes_die_while_it_does(seed):
    network = Network(seed, **SHAPES[seed % 4])
    network.start(range(network.random.randint(2, 20)))
    if seed % 3 == 0:
        network.step(network.random.randrange(150))
        network.kill(0)
    list(churn(network, deaths=network.settings.leaf_set // 2 - 1))
    network.settle().assert_converged()


@pytest.mark.parametrize("seed", range(60))
def test_every_message_from_a_survivor_is_delivered(seed):
    network = Network(seed, **SHAPES[seed % 4]).start(range(24)).settle()
    random, sent = network.random, []
    for _ in churn(network, deaths=network.settings.leaf_set // 2 - 1):
        for origin in random.choices(sorted(network.nodes), k=8):
            ticket = network.call(origin, "route", random.getrandbits(128), len(sent))
            sent.append((origin, network.nodes[origin], ticket))
    network.settle().assert_converged()
    for origin, node, ticket in sent:
        if network.nodes.get(origin) is node:
            assert network.outcome(origin, ticket).hops[0] == origin
    for origin in network.nodes:
        key = random.getrandbits(128)
        hops = network.ask(origin, "route", key, "last").hops
        assert network.upcalls[network.by_closeness(key)[0]].count(Delivered(key, "last", hops)) == 1


@pytest.mark.parametrize("seed", range(80))
def test_the_newest_version_ends_on_the_three_closest_nodes(seed):
    network = Network(seed, **SHAPES[seed % 3])
    random, names = network.random, [f"record {number}" for number in range(8)]
    network.start(range(random.randint(9, 20))).settle()
    for name in names:
        network.ask(0, "put", name, (name, 0), 0)
    requests, versions = [], iter(random.sample(range(1, 1000), 999))
    for _ in range(3):
        for _ in churn(network, deaths=2):  # fewer than there are copies
            for name in random.sample(names, 3):
                origin, version = random.choice(sorted(network.nodes)), next(versions)
                put = network.call(origin, "put", name, (name, version), version)
                get = network.call(origin, "get", random.choice(names))
                requests.append((origin, network.nodes[origin], name, version, put, get))
        network.settle()

    newest = dict.fromkeys(names, 0)
    for origin, node, name, version, put, get in requests:
        if network.nodes.get(origin) is node:
            assert network.outcome(origin, put).name == name
            assert network.outcome(origin, get).record is not None
            newest[name] = max(newest[name], version)
    for name in names:
        assert network.holders(name) == network.by_closeness(key_of(name))[:3]
        (record,) = {network.ask(peer, "get", name).record for peer in network.nodes}
        assert record.value == (name, *record.version)
        assert record.version >= (newest[name],)

import json
import random

import pytest

from treereduce.errors import UsageError
from treereduce.protocol.pastry import Settings, key_of
from treereduce.protocol.pastry.ids import RING, Contact, by_closeness, digit, distance, shared_digits
from treereduce.protocol.pastry.tables import LeafSet, Tables


def at(digits):
    """The node whose id starts with these digits in base 4, as in the Pastry paper's figure."""
    number = int(digits.ljust(8, "0"), 4)
    return Contact(number << 112, number, "pc")


def tables_of(me, leaves, others):
    tables = Tables(at(me), Settings(b=2, leaf_set=2, neighbourhood=2))
    for digits in leaves:
        tables.leaves.add(at(digits))
    for delay_s, digits in enumerate(others):
        tables.measure(at(digits), delay_s)
    return tables


def test_the_ring_wraps_and_the_lower_id_wins_a_tie():
    assert distance(1, RING - 2) == distance(RING - 2, 1) == 3
    low, high = Contact(4, 9, "pc"), Contact(8, 0, "pc")
    assert by_closeness(6, [high, low]) == [low, high]


@pytest.mark.parametrize("b", range(1, 9))
def test_digits_agree_with_the_bits_written_out(b):
    one, other = key_of("one"), key_of("one") ^ 1 << 77
    bits = f"{one:0128b}" + "0" * b
    assert [digit(one, place, b) for place in range(128 // b + 1)] == [
        int(bits[start : start + b], 2) for start in range(0, 129, b)
    ]
    assert shared_digits(one, other, b) == 50 // b


def test_a_leaf_set_keeps_the_closest_on_each_side_in_any_order():
    for seed in range(20):
        leaves = LeafSet(at("01"), 4)
        for digits in random.Random(seed).sample(["00", "02", "03", "10", "20", "32", "33"], 7):
            leaves.add(at(digits))
        assert leaves.members == [at("02"), at("03"), at("33"), at("00")]
        assert [leaves.covers(at(key).id) for key in ("03", "031", "323", "33")] == [True, False, False, True]


def test_the_three_cases_of_the_routing_rule():
    tables = tables_of("1023", leaves=["1022", "1030"], others=["2", "13", "11"])
    assert tables.next_hop(at("10221").id) == at("1022")  # within the leaf set
    assert tables.next_hop(at("10231").id) == at("1023")
    assert tables.next_hop(at("2333").id) == at("2")  # a longer prefix
    assert tables.next_hop(at("1233").id) == at("13")  # nobody starts with 12


def test_a_slot_and_the_neighbourhood_prefer_the_nearest_and_refill_on_a_loss():
    tables = tables_of("1023", leaves=["1022", "1030"], others=["21", "22", "23"])
    assert tables.entry_for(at("2").id) == at("21")
    assert [contact for _, contact in tables.neighbours] == [at("21"), at("22")]
    assert tables.remove(at("21").peer) is None
    assert tables.entry_for(at("2").id) == at("22")
    assert tables.remove(at("22").peer) == at("22")


def test_a_snapshot_is_strict_json():
    snapshot = json.loads(json.dumps(tables_of("1", ["11"], ["2"]).snapshot(), allow_nan=False))
    assert snapshot["id"] == "4" + "0" * 31
    assert [entry and entry["id"][0] for entry in snapshot["routing_table"][0]] == [None, None, "8", None]
    assert snapshot["leaf_set"][0]["delay_s"] is None


@pytest.mark.parametrize(
    "wrong",
    [
        {"b": 0},
        {"b": 4.0},
        {"leaf_set": 5},
        {"leaf_set": 0},
        {"neighbourhood": -1},
        {"copies": 18},
        {"seed": "x"},
    ],
)
def test_impossible_settings_are_named(wrong):
    with pytest.raises(UsageError, match=f"^{next(iter(wrong))}"):
        Settings(**wrong)

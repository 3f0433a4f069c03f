"""The rank-parity rule, against the paper's own example and its definition."""

import pytest

import treereduce as tr
from treereduce.plan import parent


def test_six_ranks_pair_up_as_in_figure_3():
    assert tr.schedule(6) == [[(1, 0), (3, 2), (5, 4)], [(2, 0)], [(4, 0)]]


def test_a_lone_rank_sends_nothing():
    assert tr.schedule(1) == []


def test_rank_8_of_12_waits_for_no_absent_child():
    """The paper's pseudocode hangs here."""
    with_8 = [[pair for pair in pairs if 8 in pair] for pairs in tr.schedule(12)]
    assert with_8 == [[(9, 8)], [(10, 8)], [], [(8, 0)]]


def test_every_size_follows_the_rule():
    for ranks in range(1, 260):
        rounds, holding = tr.schedule(ranks), set(range(ranks))
        assert len(rounds) == (ranks - 1).bit_length()
        for number, pairs in enumerate(rounds):
            receivers = [r for r in range(ranks) if r % 2 ** (number + 1) == 0 and r + 2**number < ranks]
            assert pairs == [(receiver + 2**number, receiver) for receiver in receivers]
            for sender, receiver in pairs:
                assert parent(sender) == receiver and receiver in holding
                holding.remove(sender)
        assert holding == {0}


@pytest.mark.parametrize("ranks", [0, -1, 2.5, "6", True, None, 10**9])
def test_an_impossible_number_of_ranks_is_refused(ranks):
    with pytest.raises(tr.UsageError, match="ranks must be a whole number from 1"):
        tr.schedule(ranks)

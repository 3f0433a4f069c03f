import pytest

from tests.trace.scripts import Script, recovery
from treereduce.trace.narrator import FAULTS, MOST_PRINTS


def said(script):
    return [line.text for line in script.trace.timeline().lines]


def test_a_recovery_is_told_with_its_causes():
    assert said(recovery())[-7:] == [
        "Engine 1 was killed, and all that it held is gone.",
        "Engine 1 is suspected. Nothing is repaired before the verdict.",
        "Engine 1 is declared dead: its process has ended.",
        "Lost with engine 1: the work on chunk 1.",
        "Engine 0 adopts rank 1 from engine 1.",
        "Engine 0 redoes chunk 1, lost with engine 1.",
        "Done after 16.0 s, in spite of 1 death.",
    ]


def test_rounds_and_the_wait_are_told():
    lines = said(Script(6).play())
    assert "Round 1: partials go from rank to rank, 1→0, 3→2 and 5→4." in lines
    assert "Rank 4 has no partner in round 2, so it waits for rank 0." in lines


def test_a_large_run_says_little():
    assert len(said(Script(200, 600).play())) < 25


@pytest.mark.parametrize("fault", FAULTS)
def test_every_fault_has_a_sentence(fault):
    assert len(said(Script().fault(1, fault, 1, amount=0.5))) == 2


def test_prints_are_labelled_and_bounded():
    script = Script()
    for _ in range(2 * MOST_PRINTS):
        script.add(1, "output", engine=1, step=1, text="a\n" + "b" * 10_000)
    prints = script.trace.timeline().prints
    assert prints[0].text.startswith("[engine 1, chunk 1] a\n[engine 1, chunk 1] bbb")
    assert len(prints[0].text) < 3000
    assert [line.text for line in prints[MOST_PRINTS:]] == ["Later output is left out."]

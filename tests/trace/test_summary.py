import pytest

from tests.trace.scripts import Script, recovery


def test_the_figures_of_a_recovery():
    summary = recovery().trace.summary()
    assert (summary.state, summary.seconds, summary.steps_redone, summary.seconds_lost) == ("done", 16, 1, 4)
    assert summary.seconds_to_detect == [(1, 2)]
    assert summary.phase_seconds["map"] == 3
    assert summary.bytes_moved == {"input": 60}
    # Engine 0 is up for 16 s and works for 11; engine 1 is up for 6, and receives or works for 5.
    assert summary.idle_share == pytest.approx(6 / 22)
    assert "Time to detect  2.0 s for engine 1" in repr(summary)


@pytest.mark.parametrize(
    ("facts", "words"),
    [
        ({"associative": False}, "the tree carried every value (30 B)"),
        ({"simulated": True}, "simulated"),
        ({"options": {"pace": 2}}, "added delay"),
    ],
)
def test_a_note_appears_only_when_it_applies(facts, words):
    unpaced = {"options": {"pace": 0}}
    assert Script(**unpaced).play().trace.summary().notes == []
    (note,) = Script(**unpaced | facts).play().trace.summary().notes
    assert words in note

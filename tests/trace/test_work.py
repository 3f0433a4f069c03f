import pytest

from tests.trace.scripts import Script, recovery


def bars(timeline, engine, *phases):
    chosen = [bar for bar in timeline.bars if bar.engine == engine and bar.phase in phases]
    return [(bar.start, bar.end) for bar in chosen if bar.start != bar.end]


def test_six_ranks_pair_up_as_in_the_paper_and_rank_4_waits():
    timeline = Script(6).play().trace.timeline()
    assert [(a.source, a.target) for a in timeline.arrows] == [(1, 0), (3, 2), (5, 4), (2, 0), (4, 0)]
    waits = [bar for bar in timeline.bars if bar.phase == "wait" and bar.end > bar.start]
    assert [(bar.engine, bar.start, bar.end, bar.about) for bar in waits] == [(4, 8, 12, "for rank 0")]
    assert bars(timeline, 4, "send") == [(12, 13)]
    assert bars(timeline, 0, "receive") == [(4, 5), (8, 9), (12, 13)]


@pytest.mark.parametrize(("ranks", "chunks", "engines"), [(1, 1, 1), (7, 30, 7), (12, 12, 3)])
def test_a_finished_run_leaves_nothing_open(ranks, chunks, engines):
    timeline = Script(ranks, chunks, engines).play().trace.timeline()
    assert all(bar.end is not None and bar.end >= bar.start for bar in timeline.bars)
    assert {timeline.get("node", node) for node in timeline.outline.nodes.values()} == {"done"}


def test_a_replica_is_in_the_chunk_map_and_is_no_arrow():
    timeline = recovery().trace.timeline()
    assert [(copy.target, copy.why, copy.lost) for copy in timeline.copies] == [
        (1, "chunk", 6),
        (0, "replica", None),
    ]
    assert [arrow.why for arrow in timeline.arrows] == ["chunk"]
    assert bars(timeline, 0, "receive") == []


def test_finished_work_is_lost_at_the_verdict_and_then_redone():
    timeline = recovery().trace.timeline()
    work = [(bar.engine, bar.lost, bar.why, bar.cause) for bar in timeline.bars if bar.step == 1]
    assert work == [(1, 8, "plan", None)] * 4 + [(0, None, "redo", 1)] * 4


@pytest.mark.parametrize("heard_late", [False, True])
def test_a_kill_cuts_the_running_bar_off(heard_late):
    script = Script()
    if heard_late:
        script.fault(1.5, "kill", 1).begin(1, 1, 1, "map")
    else:
        script.begin(1, 1, 1, "map")
        script.fault(1.5, "kill", 1)
    (bar,) = (bar for bar in script.trace.timeline().bars if bar.phase == "map")
    assert (bar.end, bar.lost) == (1.5, 1.5)


def test_a_frozen_engines_bar_ends_at_the_freeze_but_is_lost_only_at_the_verdict():
    script = Script()
    script.begin(1, 1, 1, "map")
    script.fault(2, "freeze", 1)
    assert bars(script.trace.timeline(), 1, "map") == [(1, None)]
    (bar,) = (bar for bar in script.state(5, 1, "dead").trace.timeline().bars if bar.phase == "map")
    assert (bar.end, bar.lost) == (2, 5)


def test_a_transfer_to_a_dead_engine_is_cut_off():
    script = Script()
    script.send(script.evaluate(0, 1, 1), 3, 1, 0, arrives=False)
    timeline = script.fault(4.5, "kill", 0).trace.timeline()
    assert [(arrow.end, arrow.lost) for arrow in timeline.arrows] == [(4.5, 4.5)]
    assert bars(timeline, 1, "send") == [(4, 4.5)]


def test_events_that_a_new_master_hears_again_count_once():
    script = Script(4).play()
    once = script.trace.timeline()
    *events, finish = script.trace.events
    script.trace.events[:] = [*events, *(event for event in events[1:] if "id" in event), finish]
    twice = script.trace.timeline()
    assert (twice.bars, twice.arrows) == (once.bars, once.arrows)


def test_a_withdrawn_step_is_abandoned_and_not_lost():
    script = Script()
    script.add(1, "end", id=script.begin(0, 0, 0, "map"), busy=1, abandoned=True)
    (bar,) = (bar for bar in script.trace.timeline().bars if bar.phase == "map")
    assert (bar.abandoned, bar.lost, bar.end) == (True, None, 1)


def test_the_critical_path_follows_the_slow_branch():
    script = Script()
    script.evaluate(0, 0, 0)
    arrived = script.send(script.evaluate(5, 1, 1), 3, 1, 0)
    timeline = script.finish(script.evaluate(arrived, 2, 0)).trace.timeline()
    assert {bar.step for bar in timeline.bars if bar.critical} == {1, 2}
    assert timeline.arrows[0].critical

from tests.trace.scripts import Script, election, recovery


def test_an_outage_tells_the_whole_recovery():
    (outage,) = recovery().trace.timeline().outages
    assert (outage.engine, outage.start, outage.suspected, outage.dead, outage.end) == (1, 6, 7, 8, None)
    assert [words for _, words in outage.story.values()] == [
        "killed at 6.0 s",
        "suspected at 7.0 s",
        "declared dead at 8.0 s",
        "rank 1 adopted by engine 0",
        "chunk 1 redone by engine 0",
        "1.0 s of added delay",
    ]


def test_an_engine_that_comes_back_keeps_its_lane_and_can_die_again():
    script = Script().fault(1, "kill", 1).state(2, 1, "dead").state(3, 1, "alive", life=1)
    script.evaluate(3, 1, 1)
    assert script.trace.timeline().get("alive") == 2
    timeline = script.fault(8, "power_cut", 1).state(9, 1, "dead", life=1).trace.timeline()
    assert [(o.fault, o.start, o.end) for o in timeline.outages] == [("kill", 1, 3), ("power_cut", 8, None)]
    assert [lane.engine for lane in timeline.lanes] == [-1, 0, 1]
    assert timeline.get("alive") == 1
    assert sum(bar.end - bar.start for bar in timeline.bars if bar.step == 1) == 4


def test_a_thaw_before_the_verdict_loses_nothing():
    script = Script()
    script.begin(0, 1, 1, "map")
    script.fault(1, "freeze", 1).state(2, 1, "suspected").fault(3, "thaw", 1).state(4, 1, "alive")
    timeline = script.trace.timeline()
    assert [(outage.dead, outage.end) for outage in timeline.outages] == [(None, 4)]
    assert all(bar.lost is None for bar in timeline.bars)


def test_silence_is_put_down_to_a_partition_only_while_there_is_one():
    script = Script(3).fault(1, "partition", 0, 1, 2).state(3, 2, "suspected")
    script.fault(4, "heal").state(6, 1, "suspected")
    outages = script.trace.timeline().outages
    assert [(o.engine, o.fault, o.start) for o in outages] == [(2, "partition", 1), (1, None, 6)]


def test_an_engine_that_died_before_the_run_has_no_lane():
    assert 7 not in [lane.engine for lane in Script().state(0, 7, "dead").trace.timeline().lanes]


def test_an_election_moves_the_master_and_ends_the_story_of_the_old_one():
    timeline = election().trace.timeline()
    assert (timeline.get("master"), timeline.get("backups")) == (1, [2])
    checkpoint, mark = timeline.marks
    assert (checkpoint.kind, checkpoint.engine, checkpoint.others) == ("checkpoint", -1, [1, 2])
    assert (timeline.name(mark.engine), mark.label, mark.since, mark.start) == (
        "the tracker",
        "elects engine 1",
        2,
        3,
    )
    assert timeline.outages[0].story["elected"] == (3, "engine 1 elected master at 3.0 s")


def test_what_a_fallen_master_had_sent_for_does_not_stay_on_its_way():
    script = Script(3)
    script.send(1, 4, 1, 0, arrives=False)
    election(script).send(4, 5, 2, 0, arrives=False)  # it was held by a pause
    script.send(5, 5, 2, 0)
    arrows = script.finish(20).trace.timeline().arrows
    assert [(arrow.start, arrow.end, arrow.lost) for arrow in arrows] == [(1, 3, 3), (4, 5, 5), (5, 6, None)]


def test_a_step_that_a_new_master_orders_again_is_redone_only_if_it_had_begun():
    script = Script(3)
    script.begin(1, 1, 1, "map")
    election(script)
    for step in 1, 2:
        script.add(4, "assign", step=step, engine=0, why="redo", cause=None).evaluate(4 * step, step, 0)
    assert {bar.step for bar in script.trace.timeline().bars if bar.why == "redo"} == {1}


def test_a_master_that_went_with_its_kernel_reigns_until_its_last_checkpoint():
    script = Script(3).add(1, "checkpoint", engine=-1, backups=[1, 2])
    (outage,) = script.add(9, "role", engine=1, role="master", was=-1).trace.timeline().outages
    assert (outage.engine, outage.start, outage.end, list(outage.story)) == (-1, 1, 9, ["silent", "elected"])

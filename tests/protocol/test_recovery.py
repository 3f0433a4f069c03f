"""What each failure costs, on the production state machines and a virtual clock."""

import pytest

from tests.protocol.scenario import PLAIN, Scenario
from treereduce.errors import ClusterError, JobError
from treereduce.protocol import faults
from treereduce.protocol.channel import Packet
from treereduce.protocol.gossip import Detector
from treereduce.protocol.members import TRACKER
from treereduce.protocol.orders import Controls
from treereduce.protocol.roster import Join
from treereduce.protocol.spec import EVERY_ENGINE, Policy
from treereduce.sim.world import HEAD_HOST, USER


def test_losing_an_inner_rank_keeps_its_childs_work():
    run = Scenario(4).submit(4, 8, PLAIN, faults=[faults.kill(2, phase="merge", round=1)]).finish()
    assert run.chunks_redone == list(run.spec.plan.shares[2])


def test_losing_the_root_keeps_what_was_sent_to_it():
    run = Scenario(6).submit(6, 6, PLAIN, faults=[faults.kill(0, phase="reduce", round=3)]).finish()
    assert run.chunks_redone == [0]


def test_losing_a_rank_that_has_sent_costs_nothing():
    run = Scenario(4).submit(4, 4, PLAIN, controls=Controls(pace=0.1)).until("begin", step=6)
    run.kill(3)
    assert run.finish().chunks_redone == []


def test_with_nobody_idle_a_rank_goes_to_the_engine_that_would_wait_for_it():
    run = Scenario(6).submit(6, 6, PLAIN, faults=[faults.kill(3, phase="map")]).finish()
    assert [event["engine"] for event in run.find("rank", was=3)] == [2]
    assert [event["engine"] for event in run.find("assign", why="redo")] == [2]


def test_a_dead_process_whose_join_comes_late_does_not_displace_its_successor():
    run = Scenario(1)
    old = run.world.processes[0].node.post.me._replace(life=0)
    run.kill(0)
    run.start_engine(0)
    run.wait(1)
    late = Packet(0, 0, 1, None, [Join(old, attempt=1, runs=(), sent_at=0.0)])
    run.world.act(TRACKER, lambda node: node.receive(late))
    run.submit(1).finish()


def test_a_new_pace_reaches_the_phase_that_a_slowed_engine_is_in():
    run = Scenario(2)
    run.inject(faults.slow(1, 4))
    run.submit(2, 2, PLAIN, controls=Controls(pace=100)).until("begin", engine=1).wait(1)
    run.drive("pace", 0)
    run.finish(within_s=20)


def test_lost_chunks_spread_over_all_survivors():
    run = Scenario(4).submit(4, 32, PLAIN)
    run.wait(2.4)
    run.kill(1)
    run.finish()
    assert {event["engine"] for event in run.find("assign", cause=1) if event["step"] < 32} == {0, 2, 3}


@pytest.mark.parametrize("victim", range(4))
def test_with_copies_a_kill_costs_only_the_running_map(victim):
    run = Scenario(4).submit(4, 32)
    run.wait(2.4)
    run.kill(victim)
    assert len(run.finish().chunks_redone) == 1
    assert run.seconds < 1.1 * 5.0  # virtual seconds; the floor is 5


def test_a_partial_that_is_cheaper_to_redo_is_not_copied():
    assert Scenario(4, map_s=0.01, nbytes=10**8).submit(4, 32).finish().find("send", why="copy") == []


def test_copies_and_replicas_go_to_other_hosts():
    run = Scenario(6, hosts=3, nbytes=1000).submit(6, 24).finish()
    copies = run.find("send", why="copy")
    assert copies
    assert all(event["source"] % 3 != event["target"] % 3 for event in copies)
    for chunk in range(24):
        assert {event["engine"] % 3 for event in run.find("arrive", value=chunk)} == {0, 1, 2}


def test_a_broadcast_leaves_the_desk_once():
    run = Scenario(8, hosts=8).submit(8, 8, PLAIN._replace(replicas=EVERY_ENGINE)).finish()
    assert sorted(event["value"] for event in run.find("send", source=USER)) == list(range(8))
    assert sum(event["value"] < 8 for event in run.find("arrive")) == 64


def test_lost_replicas_are_replenished():
    run = Scenario(6, hosts=6, map_s=2).submit(6, 6, PLAIN)
    run.wait(0.5)
    run.kill(2)
    run.finish()
    for chunk in range(6):
        assert len({event["engine"] for event in run.find("arrive", value=chunk)} - {2}) >= 3


def test_senders_let_go_once_the_parent_is_safe():
    run = Scenario(8).submit(8, 8, PLAIN, controls=Controls(pace=0.1)).until("begin", step=14)
    run.wait(0.05)
    held = {engine: list(run.world.processes[engine].node.workers[1].held) for engine in range(8)}
    assert [held[engine] for engine in (5, 6, 7)] == [[], [], []]  # rank 4's partial is on ranks 4 and 0
    assert all(held[engine] for engine in (1, 2, 4))


@pytest.mark.parametrize(("switch", "chunks", "why"), [("steal", 16, "steal"), ("backup_tasks", 4, "backup")])
def test_each_switch_rescues_a_run_from_a_slow_engine(switch, chunks, why):
    def run(policy):
        scenario = Scenario(4)
        scenario.inject(faults.slow(3, 20))
        scenario.wait(0.1)
        return scenario.submit(4, chunks, policy).finish()

    plain, helped = run(PLAIN), run(PLAIN._replace(**{switch: True}))
    assert (plain.find("assign", why=why), bool(helped.find("assign", why=why))) == ([], True)
    assert helped.seconds < plain.seconds / 2


def test_redundancy_has_each_step_evaluated_on_two_engines():
    run = Scenario(8).submit(4, 4, PLAIN._replace(redundancy=2)).finish()
    assert len(set(run.model.maps)) == 8
    assert run.seconds < 1  # virtual seconds: side by side, as there are engines enough


def test_a_spare_takes_a_dead_engines_rank():
    run = Scenario(5).submit(4, 4, faults=[faults.kill(2, phase="map")]).finish()
    assert [event["engine"] for event in run.find("rank", rank=2)] == [2, 4]


@pytest.mark.parametrize("scheme", ["random", "binary", "double"])
@pytest.mark.parametrize("engines", [2, 7, 16])
def test_gossip_finds_a_power_cut_and_convicts_nobody_else(scheme, engines):
    run = Scenario(engines, map_s=20, detector=Detector(scheme))
    run.submit(engines, engines, PLAIN, faults=[faults.power_cut(1, at=10)]).finish()
    assert [event["engine"] for event in run.find("engine", state="dead")] == [1]
    assert run.find("engine", engine=1, state="suspected")[0]["by"] is not None


def test_the_papers_time_out_is_a_setting():
    run = Scenario(4, detector=Detector("random", period=0.5, timeout=30))
    run.submit(4, 4, PLAIN, faults=[faults.power_cut(1, at=0.2)]).finish()
    assert 29 < run.find("engine", state="suspected")[0]["t"] < 33


def test_beliefs_enter_the_trace_at_a_bounded_rate():
    run = Scenario(32, map_s=30).submit(32, 32).finish()
    assert {event["engine"] for event in run.find("belief")} == set(range(32))
    assert len(run.find("belief")) < 10 * run.seconds


def test_scripted_departures_are_seeded_and_spare_the_last_engine():
    def victims():
        run = Scenario(6, map_s=5).submit(6, 12, faults=faults.poisson(2, seed=7)).finish()
        return [(event["t"], *event["engines"]) for event in run.find("fault")]

    assert len(victims()) == 5
    assert victims() == victims()


def test_injected_deaths_and_queued_chunks_are_never_blamed():
    run = Scenario(6, map_s=5).submit(1, 4, faults=[faults.kill(phase="map")] * 5).finish()
    assert len(run.find("engine", state="dead")) == 5


def test_a_chunk_is_blamed_for_three_deaths():
    run = Scenario(6, map_s=5).submit(1, 4)
    for death in range(3):
        run.wait(1)
        run.kill(run.find("assign", step=0)[death]["engine"], code=1)
    assert isinstance(run.end(), JobError)
    assert "mapping chunk 0" in str(run.outcome)


def test_a_pause_trips_no_time_out():
    run = Scenario(2).submit(2, 2, Policy(patience_s=1), controls=Controls(paused=True))
    run.wait(1)
    for engine in (0, 1):
        run.kill(engine)
    run.wait(100)
    assert run.outcome is None
    run.drive("resume")
    assert isinstance(run.end(within_s=5), ClusterError)


def test_a_step_lets_each_engine_do_one_phase():
    run = Scenario(2).submit(2, 2, PLAIN, controls=Controls(paused=True))
    for phase in ("map", "sort", "merge"):
        run.wait(5)
        assert not run.find("begin", phase=phase)
        run.drive("step")
        run.wait(5)
        assert len(run.find("begin", phase=phase)) == 2


def crossings(run, chunk, hosts):
    """The (source's host, target's host) of each transfer of a chunk between hosts; None is the desk's."""
    ends = [(event["source"], event["target"]) for event in run.find("send", value=chunk)]
    return [(None if a < 0 else a % hosts, b % hosts) for a, b in ends if a < 0 or a % hosts != b % hosts]


def test_a_streamed_chunk_crosses_to_each_host_once():
    run = Scenario(12, hosts=4, nbytes=10**8).submit(12, 24, Policy(EVERY_ENGINE), streamed=True).finish()
    for chunk in range(24):
        assert len(run.find("arrive", value=chunk)) == 12
        assert sorted(target for _, target in crossings(run, chunk, 4)) == [0, 1, 2, 3]


def test_a_second_run_finds_its_replicas_and_makes_no_more():
    run = Scenario(8, hosts=8)
    for number, sends in (1, 3 * 16), (2, 0):
        run.submit(8, 16, PLAIN, stored=True, streamed=True, run=number).finish()
        assert sum(event["value"] < 16 for event in run.find("send")) == sends


def test_engines_beside_the_desk_send_no_second_copy_from_its_host():
    run = Scenario(6, hosts=8)
    run.world.start_engine(6, HEAD_HOST)
    run.wait(0.1)
    run.submit(7, 7, PLAIN._replace(replicas=EVERY_ENGINE, in_place=False), streamed=True).finish()
    leaving = [e["value"] for e in run.find("send") if e["source"] in (USER, 6) and e["target"] != 6]
    assert sorted(value for value in leaving if value < 7) == list(range(7))


def test_replenished_replicas_go_to_a_host_that_has_none():
    run = Scenario(12, hosts=4, map_s=2).submit(12, 12, PLAIN)
    run.wait(0.5)
    run.kill(2)
    run.finish()
    for chunk in range(12):
        assert len({e["engine"] % 4 for e in run.find("arrive", value=chunk) if e["engine"] != 2}) == 3


def test_engines_that_lose_each_other_talk_through_the_tracker_until_the_link_returns():
    run = Scenario(2)
    run.model.cuts.add(frozenset((0, 1)))
    assert not run.submit(2, 2, PLAIN).finish(within_s=10).find("engine", state="dead")
    assert run.world.processes[1].node.post.detoured == {0}
    run.model.cuts.clear()
    run.wait(5)
    assert [run.world.processes[engine].node.post.detoured for engine in (0, 1)] == [set(), set()]


def test_a_scripted_fault_strikes_though_the_desk_was_away_when_its_moment_came():
    run = Scenario(3, map_s=2)
    run.submit(3, 3, PLAIN._replace(master="engine"), faults=[faults.slow(2, 2, phase="sort", round=0)])
    run.wait(0.5)
    run.model.groups[USER] = 1
    run.wait(8)
    run.model.groups.clear()
    assert run.finish(within_s=60).find("fault", fault="slow")

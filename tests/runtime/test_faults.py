"""Real faults on real engines."""

import os
import sys
import time

import psutil
import pytest

import treereduce as tr
from tests.runtime.support import LETTERS, concatenation, events, wait_for
from treereduce import faults

TEXT = "".join(LETTERS)
PLAIN = {"steal": False, "backup_tasks": False, "copy_partials": False}


@pytest.mark.parametrize(
    ("engine", "phase", "round"),
    [
        (3, "map", 0),
        (0, "sort", 0),
        (5, "merge", 0),
        (1, "reduce", 0),
        (4, "send", 3),
        (2, "sort", 1),
        (0, "merge", 2),
        (0, "reduce", 3),
        (0, "send", None),
    ],
)
def test_a_kill_in_any_phase_leaves_the_answer(cluster, engine, phase, round):
    pid = cluster.engines[engine].pid
    run = cluster.submit(
        concatenation(), LETTERS, faults=[faults.kill(engine, phase=phase, round=round)], **PLAIN
    )
    assert run.result(60)["text"] == TEXT
    assert events(run, "rank", rank=engine, was=engine)
    assert not psutil.pid_exists(pid)


def test_partials_are_combined_in_input_order_whoever_is_slow_or_dead(cluster):
    def first_is_slow(letter):
        time.sleep(0.3 * (letter == "a"))
        yield "text", letter

    job = tr.Job(first_is_slow, concatenation().reduce)
    run = cluster.submit(job, list("abcde"), chunks=5, ranks=5, faults=[faults.kill(phase="reduce", round=1)])
    assert run.result(60)["text"] == "abcde"


def test_a_float_sum_keeps_its_last_bit(cluster):
    job, numbers = tr.Job(lambda x: [("sum", x)], sum), [(-1.7) ** (n % 70) / 3 for n in range(3000)]
    calm = cluster.submit(job, numbers, chunks=30, ranks=6).result(60)["sum"]
    script = [faults.kill(2, phase="sort"), faults.kill(0, round=1), faults.slow(5, 20)]
    assert (
        cluster.submit(job, numbers, chunks=30, ranks=6, faults=script).result(60)["sum"].hex() == calm.hex()
    )


@pytest.mark.parametrize(("fault", "cure"), [("power_cut", None), ("freeze", "thaw"), ("isolate", "heal")])
def test_gossip_finds_a_silent_engine_which_can_rejoin(cluster, fault, cure):
    run = cluster.submit(concatenation(), LETTERS, faults=[getattr(faults, fault)(3, phase="merge")], **PLAIN)
    assert run.result(60)["text"] == TEXT
    states = events(run, "engine", engine=3)
    assert [event["state"] for event in states[-2:]] == ["suspected", "dead"]
    assert (states[-2]["by"] in range(6), states[-1]["cause"]) == (True, "silence")
    assert any(3 in event["suspects"] for event in events(run, "belief"))
    if cure:
        pid = cluster.engines[3].pid
        getattr(cluster.engines[3], cure)()
        wait_for(lambda: cluster.engines[3].state == "alive")
        again = cluster.submit(concatenation(), LETTERS)
        assert (again.result(60)["text"], cluster.engines[3].pid) == (TEXT, pid)
        assert events(again, "done", engine=3)


def test_a_partition_and_lost_messages(cluster):
    script = [faults.lose_messages(0.2), faults.partition([0, 1], phase="sort")]
    run = cluster.submit(concatenation(0.01), LETTERS, chunks=12, faults=script, **PLAIN)
    assert run.result(120)["text"] == TEXT
    assert {0, 1} <= {event["engine"] for event in events(run, "engine", state="dead")}


def test_an_engine_that_holds_the_gil_is_suspected_but_not_dead(cluster):
    def hold_the_gil(seconds):
        import ctypes

        ctypes.PyDLL(None).sleep(seconds)
        yield "slept", seconds

    run = cluster.submit(tr.Job(hold_the_gil, sum), [5], ranks=1, backup_tasks=False)
    assert run.result(60) == {"slept": 5}
    assert events(run, "engine", state="suspected")
    assert not events(run, "engine", state="dead")


def test_an_engine_that_joins_mid_run_takes_work():
    with tr.Cluster(engines=1) as cluster:
        run = cluster.submit(concatenation(), LETTERS, chunks=12, paused=True)
        cluster.add_engines(1)
        wait_for(lambda: events(run, "assign", engine=1, why="steal"))
        run.resume()
        assert run.result(60)["text"] == TEXT


def test_with_no_engine_left_a_run_says_so_and_gives_up_in_time(cluster):
    run = cluster.submit(concatenation(), LETTERS, paused=True, patience=0.3)
    for engine in cluster.engines:
        engine.kill()
    run.resume()
    with pytest.raises(tr.ClusterError, match="Every engine is gone"):
        run.result(60)
    assert "No engine is left" in events(run, "waiting")[0]["reason"]
    with pytest.raises(tr.ClusterError, match="reset"):
        cluster.submit(concatenation(), LETTERS)


def poison(leave):
    def mapper(record):
        if record == 2:
            leave(1)
        yield "n", 1

    return tr.Job(mapper, sum)


def test_a_record_that_kills_its_engine_is_named_after_three_deaths(cluster):
    with pytest.raises(tr.JobError, match="3 engines died while mapping chunk 2"):
        cluster.submit(poison(os._exit), range(4), chunks=4).result(60)
    assert len(cluster.engines.alive) == 3
    with pytest.raises(tr.JobError, match="2 engines died while mapping chunk 2"):
        cluster.submit(poison(os._exit), range(4), chunks=4).result(60)
    assert len(cluster.engines.alive) == 1


def test_sys_exit_in_a_mapper_kills_no_engine(cluster):
    with pytest.raises(tr.JobError, match="chunk 2"):
        cluster.submit(poison(sys.exit), range(4), chunks=4).result(60)
    assert len(cluster.engines.alive) == 6


def test_redundant_ranks_need_no_redo(cluster):
    script = [faults.kill(1, phase="map")]
    run = cluster.submit(concatenation(), LETTERS, ranks=3, redundancy=2, faults=script, **PLAIN)
    assert run.result(60)["text"] == TEXT
    assert events(run, "assign", why="redundant")
    assert not [event for event in events(run, "assign", why="redo") if event["step"] < 3]


def test_a_paced_recovery_dwells_on_each_stage(cluster):
    run = cluster.submit(concatenation(), LETTERS, pace=0.02, faults=[faults.kill(3, phase="merge")])
    assert run.result(60)["text"] == TEXT
    assert [event["what"] for event in events(run, "delay")] == ["suspicion", "verdict", "adoption"]
    assert [event["step"] for event in events(run, "assign", why="redo", cause=3)] == [3]

"""`tr.simulate`: its models against arithmetic, its two modes against each other, and its controls."""

import math
import os
from dataclasses import replace

import pytest

import treereduce as tr
from tests.jobs.driving import python
from tests.runtime.support import events, wait_for
from treereduce import faults
from treereduce.sim import Lan, OneMachine, TransitStub, Workload

MAPS_ONLY = Workload(map_s_per_mb=1, keys_per_mb=0, step_s=0, jitter=0)
PLAIN = {"steal": False, "backup_tasks": False, "copy_partials": False}
BOTH_MODES = pytest.mark.parametrize("exact", [True, False], ids=["exact", "lean"])


def test_a_seed_repeats_a_run_in_any_process_and_another_seed_does_not():
    program = """
        import hashlib, treereduce as tr
        for exact in True, False:
            for seed in 1, 2:
                run = tr.simulate(
                    6, input_bytes=2e7, workload=tr.sim.Workload(map_s_per_mb=1), spread=0.3, departures=0.05,
                    arrivals=0.05, faults=[tr.faults.kill(at=1)], master="engine", exact=exact, seed=seed,
                )
                print(hashlib.sha256(repr(run.trace.events[1:]).encode()).hexdigest())
    """
    one, other = (python(program, env=os.environ | {"PYTHONHASHSEED": seed}) for seed in "12")
    assert one == other
    assert len(set(one.split())) == 4


def test_equal_engines_share_the_work_and_the_slowest_of_unequal_ones_sets_the_time():
    options = {"input_bytes": 64e6, "chunks": 64, "workload": MAPS_ONLY, "network": OneMachine()}
    assert tr.simulate(8, **options).seconds == pytest.approx(8, rel=0.02)
    plain, stealing = (tr.simulate(8, spread=0.7, **options, **switches) for switches in (PLAIN, {}))
    assert plain.seconds > 1.3 * stealing.seconds


def test_the_input_leaves_the_notebook_at_its_links_rate():
    run = tr.simulate(4, input_bytes=1e9, workload=replace(MAPS_ONLY, map_s_per_mb=0), replicas=1, **PLAIN)
    assert run.seconds == pytest.approx(1e9 * 8 / 100e6, rel=0.01)


def test_senders_share_the_receivers_link():
    """Each partial takes a second alone. The result takes one more to reach the notebook."""
    workload = Workload(0, 1, 0, 12.5e6, 0, 0, 0, 0, step_s=0, jitter=0)
    options = {"input_bytes": 1e3, "workload": workload, "network": OneMachine(mbps=100), **PLAIN}
    assert tr.simulate(16, topology="star", **options).seconds == pytest.approx(15 + 1, rel=0.01)
    assert tr.simulate(16, topology="tree", **options).seconds == pytest.approx(4 + 1, rel=0.01)


def test_distinct_keys_follow_heaps_law():
    run = tr.simulate(4, input_bytes=100e6, workload=Workload(keys_per_mb=1000, growth=0.5))
    assert sorted(event["keys"] for event in events(run, "done")) == [5000] * 4 + [7071] * 2 + [10_000]
    bent = Workload(keys_per_mb=10, growth=0, key_factors=[(100, 1), (1, 3)])
    assert [bent.keys(nbytes) for nbytes in (0, 1e3, 1e7, 1e9)] == pytest.approx([0, 30, 20, 10])


def test_the_transit_stub_network_has_the_second_papers_delays():
    delay_s = TransitStub().delay_s
    assert delay_s(0, 20) == 0.02  # one stub domain
    assert delay_s(0, 8) == pytest.approx(2 * (0.02 + 0.05))  # one router
    assert delay_s(0, 2) == pytest.approx(2 * (0.02 + 0.05) + 0.1)  # one transit domain
    assert delay_s(0, 1) == pytest.approx(2 * (0.02 + 0.05) + 0.15)
    assert all(delay_s(a, b) == delay_s(b, a) for a in range(20) for b in range(20))


def test_engines_come_and_go_at_the_rates_asked_for():
    options = {"input_bytes": 1e9, "workload": replace(MAPS_ONLY, map_s_per_mb=5), "network": OneMachine()}
    run = tr.simulate(200, departures=1 / 400, arrivals=1 / 400, **options)
    expected = 200 * run.seconds / 400
    for count in len(events(run, "fault")), len(run.cluster.engines) - 200:
        assert abs(count - expected) < 3 * math.sqrt(expected) < expected
    assert run.result().steps_redone


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"topology": "forest", "network": TransitStub()},
        {"preset": tr.presets.hadoop(reducers=2, timeout=9), "faults": [faults.power_cut(3, phase="map")]},
        {"preset": "bitdew", "faults": [faults.kill(3, at=5)]},
        {"faults": [faults.freeze(2, at=3), faults.thaw(2, at=9)], **PLAIN},
        {"faults": [faults.isolate(2, at=3)], **PLAIN},
        {"faults": [faults.power_cut("master", at=5)], "master": "engine", **PLAIN},
    ],
    ids=["calm", "forest", "hadoop", "bitdew", "freeze", "isolate", "master"],
)
def test_the_shortcuts_change_little(options):
    options = {"input_bytes": 48e6, "chunks": 12, "workload": Workload(map_s_per_mb=1, jitter=0), **options}
    exact, lean = (tr.simulate(6, exact=exact, **options) for exact in (True, False))
    assert lean.result().seconds == pytest.approx(exact.result().seconds, rel=0.1)
    assert len(events(lean, "engine", state="dead")) == len(events(exact, "engine", state="dead"))
    assert lean.approximations and not exact.approximations


def test_an_exact_run_has_the_trace_of_a_real_one(cluster, tmp_path):
    options = {"chunks": 6, "pace": 0.01, "faults": [faults.kill(3, phase="merge")]}
    real = cluster.submit(tr.jobs.word_count(), ["a b"] * 6, **options)
    simulated = tr.simulate(6, input_bytes=24, network=OneMachine(), playback=0, **options)
    real.result(60)

    def kinds(run):
        return {event["kind"] for event in run.trace.events} - {"belief"}  # those come by the clock

    assert kinds(simulated) == kinds(real) >= {"ring", "checkpoint", "fault", "lost"}
    assert simulated.trace.events[0].keys() == real.trace.events[0].keys()
    simulated.trace.save(tmp_path / "run.trace")
    assert "simulated" in repr(tr.load_trace(tmp_path / "run.trace").summary())


@pytest.mark.parametrize(("preset", "redone"), [("hadoop", True), ("bitdew", False)])
def test_only_hadoop_style_redoes_a_map_that_its_reducer_has_fetched(preset, redone):
    options = {"input_bytes": 12e6, "chunks": 12, "workload": Workload(map_s_per_mb=10), "preset": preset}
    run = tr.simulate(4, faults=[faults.kill(2, at=18)], **options)
    (finished,) = events(run, "done", engine=2)
    assert bool(events(run, "assign", why="redo", step=finished["step"])) == redone


def test_hadoop_style_loads_every_replica_first_and_bitdew_style_pulls():
    def arrivals_after_first_map(preset):
        run = tr.simulate(4, input_bytes=12e6, chunks=12, workload=Workload(map_s_per_mb=10), preset=preset)
        sends = events(run, "send", why="chunk") + events(run, "send", why="replica")
        return sum(send["t"] > events(run, "begin")[0]["t"] + 5 for send in sends), len(sends)

    assert arrivals_after_first_map("hadoop") == (0, 36)
    assert arrivals_after_first_map("bitdew") == (24, 36)


def test_without_failover_a_new_master_starts_again():
    options = {"input_bytes": 40e6, "chunks": 40, "workload": MAPS_ONLY, "network": OneMachine()}
    options["faults"] = [faults.kill("master", at=8.5)]
    saved, lost = (tr.simulate(4, preset=tr.presets.Preset(failover=on), **options) for on in (True, False))
    assert (saved.seconds, lost.seconds) == pytest.approx((10, 18.5), rel=0.03)


@BOTH_MODES
def test_a_live_run_can_be_broken_by_hand(exact):
    run = tr.simulate(6, input_bytes=6e6, paused=True, playback=10, exact=exact)
    wait_for(lambda: events(run, "assign"))
    run.cluster.engines[3].kill()
    run.cluster.engines[4].power_cut()
    wait_for(lambda: len(run.cluster.engines.alive) == 4)
    run.cluster.add_engines(1)
    wait_for(lambda: len(run.cluster.engines.alive) == 5)
    run.resume()
    assert run.result(60).state == "done"
    assert {event["engine"] for event in events(run, "engine", state="dead")} == {3, 4}
    with pytest.raises(tr.UsageError, match="simulation is over"):
        run.cluster.engines[0].kill()


@BOTH_MODES
def test_a_live_run_survives_its_master_and_a_reset(exact):
    run = tr.simulate(4, input_bytes=4e6, paused=True, playback=10, master="engine", exact=exact)
    wait_for(lambda: events(run, "assign"))
    run.kill_master()
    wait_for(lambda: len(run.cluster.engines.alive) == 3)
    run.cluster.reset()
    wait_for(lambda: len(run.cluster.engines.alive) == 4)
    run.resume()
    assert run.result(60).state == "done"
    assert events(run, "role", role="master", epoch=2)


def test_a_live_run_can_be_cancelled():
    run = tr.simulate(4, paused=True)
    run.cancel()
    with pytest.raises(tr.RunCancelled):
        run.result(60)


@BOTH_MODES
def test_a_run_that_cannot_finish_says_why(exact):
    with pytest.raises(tr.ClusterError, match="Every engine is gone"):
        tr.simulate(3, departures=1, patience=2, exact=exact).result()
    with pytest.raises(tr.ClusterError, match="not finished after 5 simulated seconds"):
        tr.simulate(3, time_limit=5, exact=exact).result()


def test_hundreds_of_engines_with_churn():
    run = tr.simulate(
        400,
        input_bytes=4e8,
        network=Lan(mbps=1e4),
        departures=0.003,
        arrivals=0.003,
        faults=[faults.power_cut(7, phase="map")],
        spread=0.3,
    )
    assert run.state == "done" and events(run, "assign", why="redo")
    assert any("Gossip does not run" in sentence for sentence in run.approximations)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"engines": 0}, "engines must be a whole number from 1 to 10,000"),
        ({"engines": 10_001}, "engines must be a whole number from 1 to 10,000"),
        ({"input_bytes": -1}, "input_bytes must be"),
        ({"input_bytes": "5 GB"}, "input_bytes must be"),
        ({"spread": math.nan}, "spread must be"),
        ({"departures": -1}, "departures must be"),
        ({"seed": 0.5}, "seed must be"),
        ({"network": "lan"}, "network= takes"),
        ({"workload": Workload}, "workload= takes"),
        ({"like": "run.trace"}, "takes a run or a trace"),
        ({"exact": "no"}, "exact must be"),
        ({"chunks": 4, "chunk_bytes": 1e6}, "either chunks= or chunk_bytes="),
        ({"faults": [faults.kill(6)]}, "names engine 6"),
        ({"paused": True, "playback": 0}, "could never be resumed"),
        ({"input_bytes": 1e15}, "chunks pass the simulator's limit"),
        ({"engines": 10_000, "topology": "shuffle"}, "steps and transfers"),
        ({"engines": 10_000, "replicas": "all"}, "steps and transfers"),
        ({"workload": Workload(map_s_per_mb=1e9)}, "simulated seconds"),
        ({"engines": 10_000, "arrivals": 1}, "would come or go"),
        ({"engines": 1000, "exact": True}, "exact=True takes"),
    ],
)
def test_impossible_or_oversize_runs_are_refused_before_they_start(options, message, monkeypatch):
    monkeypatch.delattr("treereduce.sim.testbed.Testbed.populate")
    with pytest.raises(tr.UsageError, match=message):
        tr.simulate(**options)


@pytest.mark.parametrize(
    ("model", "field", "value"),
    [
        (Workload, "growth", 1.5),
        (Workload, "map_s_per_mb", -1),
        (Workload, "key_factors", [1, 2]),
        (Workload, "key_factors", [(0, 1)]),
        (Lan, "mbps", 0),
        (Lan, "latency", math.inf),
        (TransitStub, "stub_domains", 0),
    ],
)
def test_impossible_models_are_refused(model, field, value):
    with pytest.raises(tr.UsageError, match=field):
        model(**{field: value})

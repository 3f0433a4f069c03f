"""Calibration. How well it predicts real times is measured by tests/benchmarks/simulator.py."""

import itertools
import random
from dataclasses import replace

import pytest

import treereduce as tr
from treereduce.sim import Lan, OneMachine, Workload, calibrate

PLAIN = {"steal": False, "backup_tasks": False, "copy_partials": False}
TRUE = Workload(map_s_per_mb=0.7, keys_per_mb=40_000, growth=0.8, bytes_per_key=31, sort_s_per_key=3e-6)


def test_a_known_model_is_recovered():
    run = tr.simulate(4, input_bytes=64e6, chunks=16, workload=TRUE, network=Lan(mbps=250), exact=False)
    workload, network, input_bytes, spread = calibrate(run)
    for name in "map_s_per_mb", "keys_per_mb", "growth", "bytes_per_key", "sort_s_per_key", "merge_s_per_key":
        assert getattr(workload, name) == pytest.approx(getattr(TRUE, name), rel=0.05), name
    assert (type(network), network.mbps, input_bytes) == (Lan, pytest.approx(250, rel=0.05), 64e6)
    assert spread < 0.02


def test_unequal_engines_are_told_from_unlucky_steps():
    options = {"input_bytes": 240e6, "chunks": 240, "network": OneMachine(), **PLAIN}
    found = calibrate(tr.simulate(60, workload=replace(TRUE, jitter=0.1), spread=0.5, **options))
    assert (found.spread, found.workload.jitter) == pytest.approx((0.5, 0.1), rel=0.25)
    assert found.workload.map_s_per_mb == pytest.approx(TRUE.map_s_per_mb, rel=0.15)


@pytest.mark.parametrize(
    "options",
    [
        {"engines": 1, "chunks": 1},
        {"engines": 4, "topology": "shuffle"},
        {"engines": 4, "preset": tr.presets.hadoop(reducers=2)},
        {"engines": 4, "chunks": 8, "faults": [tr.faults.kill(1, phase="merge")]},
        {"engines": 4, "chunks": 8, "redundancy": 2},
    ],
    ids=["one chunk", "shuffle", "hadoop", "kill", "redundant"],
)
def test_any_kind_of_run_predicts_itself(options):
    options = {"input_bytes": 32e6, "exact": False, **options}
    run = tr.simulate(workload=TRUE, network=OneMachine(), **options)
    assert tr.simulate(like=run, **options).seconds == pytest.approx(run.seconds, rel=0.15)


def test_a_real_run_predicts_the_bytes_of_others(cluster, tmp_path):
    chance, weights = random.Random(0), list(itertools.accumulate(1 / n for n in range(1, 100_001)))

    def real(lines, **options):
        words = chance.choices(range(len(weights)), cum_weights=weights, k=100 * lines)
        path = tmp_path / f"{lines}.txt"
        path.write_text("".join(f"w{word:06}" + " \n"[n % 100 == 99] for n, word in enumerate(words)))
        run = cluster.submit(tr.jobs.word_count(), tr.read_text(path), **options, **PLAIN)
        run.result(60)
        return run

    real(800, ranks=4, chunks=8).trace.save(tmp_path / "run.trace")
    stored = tr.load_trace(tmp_path / "run.trace")
    for lines, options in [(1200, {"topology": "star"}), (1500, {"topology": "shuffle"})]:
        measured = real(lines, chunks=12, **options).summary().bytes_moved
        model = tr.simulate(6, like=stored, input_bytes=800 * lines, chunks=12, **options, **PLAIN)
        assert model.summary().bytes_moved == pytest.approx(measured, rel=0.05)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"pace": 1, "playback": 0}, "was paced"),
        ({"time_limit": 1}, "finished with a result"),
        ({"input_bytes": 0}, "no input"),
    ],
)
def test_a_run_that_shows_no_costs_is_refused(options, message):
    with pytest.raises(tr.UsageError, match=message):
        calibrate(tr.simulate(2, exact=False, **options))

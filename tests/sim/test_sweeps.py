"""Sweeps, simulated and real."""

import math

import pytest
from scipy import stats

import treereduce as tr
from treereduce import faults
from treereduce.sim import OneMachine, Workload

QUICK = {"network": OneMachine(), "exact": False, "progress": False, "input_bytes": 8e6}
MAPS_ONLY = Workload(map_s_per_mb=10, keys_per_mb=0, jitter=0)


def test_speed_up_and_efficiency_are_against_the_fewest_engines():
    over = {"engines": [2, 4, 8], "chunks": [4, 8]}
    table = tr.sweep(tr.simulate, over, repeats=1, workload=MAPS_ONLY, **QUICK).table
    assert list(table.speedup) == pytest.approx([1, 1, 2, 2, 2, 4], rel=0.01)
    assert list(table.efficiency) == pytest.approx([1, 1, 1, 1, 0.5, 1], rel=0.01)


def test_loads_and_the_cost_of_recovery():
    workload = Workload(map_s_per_mb=10, keys_per_mb=50, growth=0, bytes_per_key=20, jitter=0)
    over = {"faults": {"none": [], "one": [faults.kill(3, at=5)]}, "topology": ["tree", "star"]}
    runs = tr.sweep(tr.simulate, over, repeats=1, engines=8, workload=workload, copy_partials=False, **QUICK)
    calm, struck = runs.where(faults="none").table, runs.where(faults="one").table
    assert (list(calm.bytes_moved), list(calm.busiest_bytes)) == ([8000, 8000], [4000, 8000])
    assert list(calm.recovery_seconds) == [0, 0]
    assert list(struck.recovery_seconds) == pytest.approx([10, 10], rel=0.01)
    assert list(struck.seconds_lost) == pytest.approx([5, 5], rel=0.01)
    assert list(struck.busiest_seconds) == pytest.approx([20, 20], rel=0.01)


@pytest.mark.parametrize("repeats", [2, 5, 20])
def test_intervals_are_students(repeats):
    runs = tr.sweep(tr.simulate, {"engines": [2]}, repeats=repeats, spread=0.3, **QUICK)
    seconds, (mean,) = runs.table.seconds, runs.means().itertuples()
    assert seconds.nunique() == repeats
    low, high = stats.t.interval(0.95, repeats - 1, seconds.mean(), seconds.sem())
    assert (mean.mean - mean.low, mean.high - mean.mean) == pytest.approx([(high - low) / 2] * 2, rel=0.005)
    assert runs.plot().data[0].error_y.array == pytest.approx([mean.high - mean.mean])


def test_a_failed_run_is_counted_and_said_to_be_left_out():
    runs = tr.sweep(tr.simulate, {"departures": [0, 50]}, repeats=2, engines=2, patience=1, **QUICK)
    assert list(runs.means()["failed"]) == [0, 2] and math.isnan(runs.means()["mean"][1])
    assert "2 left out" in runs.plot().layout.title.text


def test_labels_stay_text_in_a_figure():
    over = {"topology": {"<b>tree</b>": "tree"}, "preset": {"<a href=x>": None}}
    (bars,) = tr.sweep(tr.simulate, over, repeats=1, **QUICK).plot().data
    assert "<" not in bars.name + bars.x[0]


def test_a_real_cluster_is_at_full_strength_for_each_run(cluster):
    over = {"faults": {"kill": [faults.kill(1, phase="map")], "none": []}}
    runs = tr.sweep(cluster.submit, over, repeats=1, progress=False, job=tr.jobs.word_count(), data=["a"] * 6)
    assert (list(runs.table.state), list(runs.table.faults_struck)) == (["done", "done"], [1, 0])
    assert len(cluster.engines.alive) == 6
    assert runs.plot("bytes_moved").layout.title.text.startswith("measured")


@pytest.mark.parametrize(
    ("over", "fixed", "message"),
    [
        ([2, 4], {}, "as a dict"),
        ({"engines": 4}, {}, "a list of values for engines"),
        ({"engines": []}, {}, "no value for engines"),
        ({"engines": [2, 2]}, {}, "read alike"),
        ({"engines": [2]}, {"engines": 2}, "both swept and fixed"),
        ({"engine": [2]}, {}, "cannot call simulate"),
        ({"engines": [2]}, {"faults": iter([])}, "iterator"),
        ({"engines": [2]}, {"repeats": 0}, "repeats must be"),
        ({"seed": range(10**12)}, {}, "the limit is 100,000"),
    ],
)
def test_a_bad_sweep_is_refused(over, fixed, message):
    with pytest.raises(tr.UsageError, match=message):
        tr.sweep(tr.simulate, over, **fixed)


def test_a_bad_question_names_the_good_ones():
    runs = tr.sweep(tr.simulate, {"topology": ["tree"]}, repeats=1, **QUICK)
    for ask, message in [
        (lambda: runs.plot("speedup"), "It has seconds"),
        (lambda: runs.plot(x="engines"), "one of the swept parameters"),
        (lambda: runs.where(engines=2), "The parameters are topology"),
        (lambda: runs.where(topology="star"), r"The values are \['tree'\]"),
    ]:
        with pytest.raises(tr.UsageError, match=message):
            ask()

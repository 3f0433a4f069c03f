"""The fold on what the real protocols report: on engines, and in a simulated world full of faults."""

import itertools
import json

import pytest

import treereduce as tr
from tests.protocol.chaos import Chaos
from tests.trace.scripts import trace_of
from treereduce.trace.events import PHASES

LINES = [f"a b {number}" for number in range(6)]


def timeline_of(cluster, **options):
    run = cluster.submit(tr.jobs.word_count(), LINES, chunks=6, pace=0.02, **options)
    assert run.result(60)["a"] == 6
    return run.trace.timeline()


def test_six_engines_show_the_papers_example(cluster):
    timeline = timeline_of(cluster)
    rank_of = {timeline.get("holder", rank)[0]: rank for rank in range(6)}
    pairs = {
        (rank_of[arrow.source], rank_of[arrow.target]) for arrow in timeline.arrows if arrow.why == "pair"
    }
    assert pairs == {(1, 0), (3, 2), (5, 4), (2, 0), (4, 0)}
    assert (4, "wait", "for rank 0") in {
        (rank_of.get(bar.engine), bar.phase, bar.about) for bar in timeline.bars
    }


def test_a_kill_shows_what_was_lost_and_who_redid_it(cluster):
    timeline = timeline_of(cluster, faults=[tr.faults.kill(3, phase="sort", round=0)])
    (outage,) = timeline.outages
    assert list(outage.story) == ["kill", "suspected", "dead", "adopted", "redone", "added"]
    lost = {(bar.engine, bar.step) for bar in timeline.bars if bar.lost is not None}
    assert lost == {(3, bar.step) for bar in timeline.bars if bar.why == "redo"} != set()
    assert all(bar.end is not None for bar in timeline.bars)


@pytest.mark.parametrize("seed", range(60))
def test_any_schedule_of_faults_folds_into_a_sound_picture(seed):
    chaos = Chaos(seed)
    chaos.play()
    trace = trace_of(chaos.run)
    timeline = trace.timeline()
    json.dumps(timeline.export(whole=True), allow_nan=False)
    assert all(row.start <= row.end <= timeline.now for row in [*timeline.bars, *timeline.arrows])
    assert 0 <= trace.summary().idle_share <= 1
    # An engine does one step of a run at a time.
    work = sorted((bar.engine, bar.start, bar.end) for bar in timeline.bars if bar.phase in PHASES)
    assert all(a[0] != b[0] or a[2] <= b[1] + 1e-5 for a, b in itertools.pairwise(work))

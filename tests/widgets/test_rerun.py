import os

import pytest
from treereduce_widgets import rerun

import treereduce as tr

LINES = ["a b a", "b", "a", "c a"]


def finished(cluster, job, data=LINES, **options):
    run = cluster.submit(job, data, chunks=4, ranks=4, **options)
    run.result(60)
    return run


def test_a_key_grows_up_the_tree(cluster):
    run = finished(cluster, tr.jobs.word_count())
    assert rerun.follow(run, "a") == ["2", None, "1", "1", "2", "2", "4"]
    assert rerun.follow(run, "z") == [None] * 7


def test_an_undeclared_reducer_carries_lists_until_the_root(cluster):
    job = tr.Job(map=lambda line: [(len(line), line)], reduce=lambda key, values: len(values))
    assert rerun.follow(finished(cluster, job), "1")[-3:] == ["['b']", "['a']", "2"]


def test_a_key_takes_one_of_several_partitions(cluster):
    run = finished(cluster, tr.jobs.word_count(), topology="shuffle")
    assert [value for value in rerun.follow(run, "a")[-4:] if value] == ["4"]


def test_the_check_allows_rounding_and_names_a_real_difference(cluster):
    floats = tr.Job(map=lambda number: [("sum", 1 / number)], reduce=sum)
    assert rerun.check(finished(cluster, floats, range(1, 1000))).startswith("✓")
    unsteady = tr.Job(map=lambda line: [("pid", os.getpid())], reduce=max)
    assert rerun.check(finished(cluster, unsteady)).startswith("✗ For the key 'pid'")


def test_a_large_run_is_not_run_again(cluster, monkeypatch):
    monkeypatch.setattr(rerun, "SMALL_BYTES", 3)
    run = finished(cluster, tr.jobs.word_count())
    assert not rerun.possible(run) and not rerun.possible(run.trace)
    with pytest.raises(tr.UsageError, match="Only a run"):
        rerun.follow(run, "a")

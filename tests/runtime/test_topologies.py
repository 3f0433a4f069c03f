"""Every topology and preset on real engines, under real kills."""

import os
from fractions import Fraction

import numpy as np
import pytest

import treereduce as tr
from tests.jobs.driving import python
from tests.runtime.support import events
from treereduce import faults

LINES = [f"w{n % 7} w{n % 31} ü{n}" for n in range(120)]
PLAIN = {"steal": False, "backup_tasks": False, "copy_partials": False}


def heap(rank, ranks):
    return (rank - 1) // 2


DESIGNS = {
    "tree": {"topology": "tree"},
    "fan-in 3": {"topology": tr.Topology(fan_in=3)},
    "star": {"topology": "star"},
    "shuffle": {"topology": "shuffle"},
    "two reducers": {"topology": tr.Topology(fan_in=None, partitions=2)},
    "forest": {"topology": "forest"},
    "heap": {"topology": heap},
    "paper": {"preset": "paper"},
    "hadoop, 3 reducers": {"preset": tr.presets.hadoop(reducers=3)},
    "bitdew, 2 reducers": {"preset": tr.presets.bitdew(reducers=2)},
}


def lines_by_word(line):
    return [(word, line) for word in line.split()]


@pytest.mark.parametrize("design", DESIGNS.values(), ids=DESIGNS)
def test_kills_leave_run_inlines_answer(cluster, design):
    """Both reducers depend on the order of their values, and the first runs only once for each key."""
    for reduce, kill in [
        (lambda word, lines: (len(lines), "|".join(lines)), faults.kill(phase="map")),
        (tr.associative(lambda word, lines: "|".join(lines)), faults.kill(phase="merge", round=1)),
    ]:
        job = tr.Job(lines_by_word, reduce)
        run = cluster.submit(job, LINES, chunks=15, ranks=6, faults=[kill], **design)
        assert list(run.result(60).items()) == list(tr.run_inline(job, LINES).items())
    assert len(cluster.engines.alive) == 4


@pytest.mark.parametrize("design", ["forest", "hadoop, 3 reducers", "bitdew, 2 reducers"])
def test_the_masters_death_leaves_run_inlines_answer(cluster, design):
    job, script = tr.jobs.word_count(), [faults.kill("master", round=1)]
    run = cluster.submit(job, LINES, chunks=12, master="engine", faults=script, **DESIGNS[design])
    assert run.result(60) == tr.run_inline(job, LINES)
    assert run.trace.events[-1]["epoch"] == 2


@pytest.mark.parametrize("design", ["shuffle", "forest", "bitdew, 2 reducers"])
def test_two_attempts_of_a_random_mapper_never_mix(cluster, design):
    """A record goes to a new key at each attempt, so partitions of two attempts would lose or repeat some."""
    job = tr.Job(lambda record: [(os.urandom(4).hex(), record)], lambda key, records: list(records))
    script = [faults.kill(1, phase="reduce", round=1)]
    run = cluster.submit(job, range(600), chunks=6, faults=script, **DESIGNS[design], **PLAIN)
    assert sorted(record for records in run.result(60).values() for record in records) == list(range(600))
    assert [event for event in events(run, "assign", why="redo") if event["step"] < 6]


def spellings(kind):
    """The same 40 numbers, alone and inside other keys. Each chunk spells them in one way."""
    for number in map(kind, range(40)):
        yield from [(number, 1), ((number, "x"), 1), (frozenset({number, "a", "b"}), 1)]


@pytest.mark.parametrize("topology", ["shuffle", "forest"])
def test_equal_keys_meet_in_one_partition(cluster, topology):
    kinds = [int, float, Fraction, np.int64, np.float32, complex]
    job = tr.Job(spellings, lambda key, ones: len(ones))
    result = cluster.submit(job, kinds, chunks=len(kinds), topology=topology).result(60)
    assert list(result.items()) == list(tr.run_inline(job, kinds).items())
    assert list(result.values()) == [len(kinds)] * 120


def test_a_keys_partition_does_not_depend_on_the_hash_seed():
    """Engines on one machine may be forks that share a seed. Those on several machines do not."""
    program = """
        import treereduce as tr
        from tests.jobs.driving import chunks_of
        from treereduce.jobs.evaluate import map_chunk, split
        from treereduce.tables.packed import key_list
        from treereduce.trace.phases import Unwatched

        def keys(n):
            return [(key, 1) for key in (f"w{n}", b"%d" % n, (n, "x"), frozenset({n, "a", "b"}), None)]

        table = map_chunk(tr.Job(keys, sum), *chunks_of(range(30), 1)[0], Unwatched(), final=False)
        for part in split(table, 5, Unwatched()):
            print([sorted(map(str, key)) if type(key) is frozenset else key for key in key_list(part.keys)])
    """
    one, other = (python(program, env=os.environ | {"PYTHONHASHSEED": seed}) for seed in "12")
    assert one == other
    assert "[]" not in one and len(one.splitlines()) == 5

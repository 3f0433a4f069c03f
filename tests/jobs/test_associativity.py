import heapq
import math
import random
import statistics
import threading
from collections import Counter
from dataclasses import dataclass
from decimal import Decimal
from functools import reduce
from itertools import chain, count

import numpy as np
import pandas as pd
import pytest

from tests.jobs.driving import chunks_of, run, run_lists, same
from treereduce.errors import JobError, UsageError
from treereduce.jobs import Job, associative, check, word_count
from treereduce.jobs.agreement import agree
from treereduce.jobs.evaluate import map_chunk
from treereduce.tables import pack
from treereduce.trace.phases import Unwatched


def declared(function, finish=None):
    return Job(same, associative(lambda key, values: function(values)), finish)


def keyed(*lists):
    return [[("k", value) for value in values] for values in lists]


def test_a_count_of_counts():
    assert run_lists(Job(same, lambda key, values: len(values)), *keyed([5, 5], [5, 5])) == {"k": 4}
    with pytest.raises(JobError) as caught:
        run_lists(declared(len), *keyed([5, 5], [5, 5]))
    assert (
        "For the key 'k', [5, 5, 5] gives 3. But [5, 5] gives 2 and [5] gives 1, and then [2, 1] gives 2."
        in str(caught.value)
    )


@pytest.mark.parametrize(
    "chunks", [([1, 2], [3]), ([1], [2], [3]), ([1, 2, 3],), ([2] * 99, [2], [], [1, 3])]
)
def test_a_mean_of_means(chunks):
    assert run_lists(Job(same, lambda key, values: statistics.mean(values)), *keyed(*chunks)) == {"k": 2}
    with pytest.raises(JobError, match=r"declared associative, but is not(?s:.*)finish="):
        run_lists(declared(statistics.mean), *keyed(*chunks))


WRONG = {
    "median": statistics.median,
    "range": lambda values: max(values) - min(values),
    "difference": lambda values: reduce(lambda a, b: a - b, values),
    "sum of squares": lambda values: sum(value**2 for value in values),
    "distinct count": lambda values: len(set(values)),
    "sum and count": lambda values: (sum(values), len(values)),
    "the list itself": list,
    "mean of vectors": lambda values: np.mean([np.ones(3) * value for value in values], axis=0),
}


@pytest.mark.parametrize("chunks", [1, 4, 12])
@pytest.mark.parametrize("name", WRONG)
def test_wrong_declarations_are_found_however_small_the_chunks(name, chunks):
    with pytest.raises(JobError, match="declared associative, but is not"):
        run(declared(WRONG[name]), keyed([3, 1, 4, 1, 5, 9, 2, 6, 5, 3, 5, 8])[0], chunks)


def test_the_one_key_that_shows_the_fault_is_found_among_thousands():
    pairs = [(n, 7) for n in range(3000)] * 3 + [(1234, 8)]
    pairs.remove((1234, 7))
    for chunks in 1, 3:
        with pytest.raises(JobError, match="For the key 1234"):
            run(declared(statistics.fmean), pairs, chunks)


class Total:
    def __init__(self, amount, seen):
        self.amount, self.seen = amount, seen


@dataclass(frozen=True)
class Moments:
    n: int
    mean: float
    squares: float

    def __add__(self, other):
        n, gap = self.n + other.n, other.mean - self.mean
        squares = self.squares + other.squares + gap**2 * self.n * other.n / n
        return Moments(n, self.mean + gap * other.n / n, squares)


def disjoint(dicts):
    merged = {key: value for each in dicts for key, value in each.items()}
    assert len(merged) == sum(map(len, dicts))
    return merged


def add(values):
    return reduce(lambda a, b: a + b, values)


def add_totals(totals):
    return Total(sum(total.amount for total in totals), list({n for total in totals for n in total.seen}))


RIGHT = {
    "cancelling floats": (sum, lambda r: r.choice([1e16, -1e16, 1.0, 0.1])),
    "overflowing floats": (add, lambda r: r.choice([1e308, -1e308, math.nan, 1.0])),
    "float32": (add, lambda r: np.float32(r.uniform(-1e3, 1e3))),
    "decimals": (sum, lambda r: Decimal(r.random()) / 3),
    "products": (math.prod, lambda r: r.uniform(0.5, 2)),
    "vectors": (sum, lambda r: np.array([r.random(), -r.random(), math.nan])),
    "matrices": (lambda values: reduce(np.matmul, values), lambda r: np.array([[r.random(), 1], [0, 1]])),
    "series": (add, lambda r: pd.Series([r.random(), 1.0])),
    "sets": (lambda values: set().union(*values), lambda r: {r.randrange(99), str(r.random())}),
    "lists of sets": (lambda values: list(set(chain(*values))), lambda r: [r.randrange(50) * 8]),
    "counters": (add, lambda r: Counter({r.choice("abc"): r.random()})),
    "disjoint dicts": (disjoint, lambda r: {r.random(): 1}),
    "no __eq__": (add_totals, lambda r: Total(r.random(), [r.randrange(50) * 8])),
    "variance": (add, lambda r: Moments(1, 1e9 + r.random(), 0.0)),
    "first": (lambda values: values[0], lambda r: Total(r.random(), [])),
    "joined": (", ".join, lambda r: r.choice("abc")),
    "top three": (lambda values: heapq.nlargest(3, chain(*values)), lambda r: [r.randrange(9)]),
}


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("name", RIGHT)
def test_right_declarations_raise_no_alarm(name):
    function, make = RIGHT[name]
    for seed in range(4):
        rng = random.Random(seed)
        assert len(run(declared(function), [(n % 2, make(rng)) for n in range(40)], 1 + 2 * seed)) == 2


def test_partials_may_differ_in_what_finish_removes():
    def heap(values):
        merged = list(chain(*values))
        heapq.heapify(merged)
        return merged

    values = [n * 7 % 5 for n in range(30)]
    job = declared(heap, lambda key, merged: sorted(merged))
    assert run(job, [("k", [value]) for value in values], 3) == {"k": sorted(values)}


def test_large_values_do_not_travel_as_witnesses():
    job = declared(lambda pairs: (sum(vector for vector, _ in pairs), sum(n for _, n in pairs)))
    [chunk] = chunks_of([("k", (np.ones(10_000), 1))] * 40, 1)
    assert sum(map(len, pack(map_chunk(job, *chunk, Unwatched(), final=False)))) < 90_000


def test_the_tolerance():
    assert agree({"a": [1.0, (2, 3.0)]}, {"a": [1 + 1e-10, (2, 3.0)]})
    assert agree(0.0, 1.0, inputs=[1e16])
    assert agree([math.nan], [float("nan")])
    assert not agree(1.0, 1 + 1e-8)
    assert not agree(10**20, 10**20 + 1)
    assert not agree(["a", "a", "b"], ["a", "b", "a"])
    assert not agree(Total(1.0, []), Total(2.0, []))
    assert not agree(np.ones(2), np.ones(3))
    assert not agree(1.0, math.nan)
    assert not agree({"big": 1e15, "small": 1.0}, {"big": 1e15, "small": 2.0})


PAIRS = keyed([1, 2, 4])[0]


def test_check_passes_a_sound_job():
    report = check(word_count(), (line for line in ["a b", "a"]))
    assert report and report.picklable and report.deterministic and report.associative
    assert repr(report).endswith("The job is fit to run.")


def test_check_tells_whether_a_reducer_could_be_declared():
    assert "@associative will make" in repr(check(Job(same, lambda key, values: sum(values)), PAIRS))
    report = check(Job(same, lambda key, values: len(values)), PAIRS)
    assert report.ok and not report.associative
    report = check(declared(len), PAIRS)
    assert not report.ok and "Remove the declaration" in report.associative.detail


def test_check_finds_what_a_cluster_would_trip_on():
    ticks, lock = count(), threading.Lock()
    assert not check(Job(lambda record: [("k", next(ticks))], sum), PAIRS).deterministic
    assert not check(Job(same, lambda key, values: next(ticks)), PAIRS).deterministic
    report = check(Job(lambda record: [("k", lock.locked())], sum), PAIRS)
    assert not report and "`lock`" in report.picklable.detail
    with pytest.raises(UsageError, match="no pairs"):
        check(word_count(), [])

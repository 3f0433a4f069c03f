import gc
import math
import pickle
import random
from collections import Counter
from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.jobs.driving import chunks_of, fold, python, run, run_lists, same, sent
from tests.tables.forms import FORMS, form, seeded
from treereduce.errors import JobError
from treereduce.inputs import read_text
from treereduce.jobs import Job, associative, mapping, memory, reducers, run_inline, word_count
from treereduce.jobs.agreement import agree
from treereduce.jobs.evaluate import combine, map_chunk, split
from treereduce.tables import Result, gathering
from treereduce.trace.phases import Unwatched

texts = st.text("ab\0é語😀", max_size=3) | st.text("ab", max_size=2).map("a long shared prefix ".__add__)
integers = st.integers(-2, 2) | st.sampled_from([-(2**63), 2**63 - 1, 2**62, 256])
floats = st.floats(-1e6, 1e6)
anything = st.none() | st.booleans() | texts | integers | st.sampled_from([2**64, 1.0, math.nan, b"a"])
KEYS = [texts, integers, st.tuples(texts, integers), st.tuples(integers, texts, texts), anything]
REDUCERS = [
    (sum, integers),
    (sum, floats),
    (sum, st.integers(-5, 5) | floats | st.booleans()),
    (min, st.floats()),
    (max, texts),
    (max, st.tuples(integers, integers)),
    (len, anything),
    (reducers.mean, integers | floats),
    (reducers.mean, integers),
    (reducers.top(2), integers),
    (reducers.distinct, texts),
    (reducers.union, st.sets(integers)),
    (reducers.concat, st.lists(integers, max_size=2)),
    (reducers.fields(total=sum, mean=reducers.mean), st.tuples(integers, floats)),
    (reducers.fields(min, reducers.concat), st.tuples(integers, texts)),
    (associative(lambda key, values: "".join(values)), texts),
    (
        associative(lambda key, values: tuple(map(sum, zip(*values, strict=True)))),
        st.tuples(integers, floats),
    ),
    (lambda key, values: values, anything),
]


def reducing_early():
    return patch.multiple(gathering, CACHE_BYTES=40, MEMORY_BYTES=40)


@settings(seeded, max_examples=300)
@given(st.data(), st.sampled_from(KEYS), st.sampled_from(REDUCERS), st.integers(1, 7), st.integers(2, 5))
def test_every_way_of_evaluating_equals_the_reference(data, keys, reducer, chunks, fan_in):
    some_keys = st.sampled_from(data.draw(st.lists(keys, min_size=1, max_size=8)))
    pairs = data.draw(st.lists(st.tuples(some_keys, reducer[1]), max_size=40))
    job, parts = Job(same, reducer[0]), data.draw(st.integers(1, 3))
    expected = run_inline(job, pairs)
    results = []
    for name in FORMS:
        with form(name), reducing_early(), patch.multiple(mapping, FIRST_BLOCK=3, BLOCK_PAIRS=3):
            results.append(run(job, pairs, chunks, fan_in=fan_in, parts=parts))
    assert repr(list(results[0])) == repr(list(expected))
    inputs = [float(value) for _, value in pairs if isinstance(value, int) and reducer[0] is reducers.mean]
    assert agree(list(results[0].values()), list(expected.values()), [inputs, pairs])
    assert results[0] == results[1] or repr(list(results[0].items())) == repr(list(results[1].items()))


@pytest.mark.parametrize("parts", [1, 4])
@pytest.mark.parametrize("reduce", [sum, lambda key, values: values])
def test_tables_of_the_two_forms_meet(reduce, parts):
    job, rng = Job(same, reduce), random.Random(1)
    pairs = [((f"k{rng.randrange(300)}", rng.randrange(3)), rng.randrange(1000)) for _ in range(3000)]
    pieces = []
    for name, (chunk, payload) in zip(FORMS * 2, chunks_of(pairs, 4), strict=True):
        with form(name):
            pieces.append(
                split(sent(map_chunk(job, chunk, payload, Unwatched(), final=False)), parts, Unwatched())
            )
    assert all(len(piece) > 400 / parts / 2 for piece in pieces[0])
    for name in FORMS:
        with form(name):
            assert Result([fold(job, list(part)) for part in zip(*pieces, strict=True)]) == run_inline(
                job, pairs
            )


def test_floats_have_the_same_bits_whatever_the_form_and_the_batches(monkeypatch):
    job, rng = Job(same, sum), random.Random(2)
    pairs = [(rng.randrange(9), rng.random() * 10 ** rng.randrange(9)) for _ in range(20_000)]
    answers = set()
    for name, batch in zip(FORMS, (777, 5000), strict=True):
        monkeypatch.setattr("treereduce.inputs.memory.BATCH_RECORDS", batch)
        with form(name), reducing_early():
            answers.add(pickle.dumps(list(run(job, pairs, 3).values())))
    assert len(answers) == 1


def test_an_undeclared_reducer_runs_once_on_all_values_in_input_order():
    calls = []
    job = Job(same, lambda key, values: calls.append((key, values)), lambda key, value: calls.append(key))
    with reducing_early():
        run(job, [("ab"[n % 2], n) for n in range(200)], chunks=7)
    assert calls == [("a", [*range(0, 200, 2)]), ("b", [*range(1, 200, 2)]), "a", "b"]


def test_an_associative_reducer_never_gets_its_outputs_mixed_with_raw_values():
    @associative
    def add(key, values):
        return (sum(value for (value,) in values) if isinstance(values[0], tuple) else sum(values),)

    with reducing_early():
        assert run(Job(same, add), [(n % 3, 1) for n in range(3000)], chunks=2) == dict.fromkeys(
            range(3), (1000,)
        )


def test_changing_a_value_cannot_reach_another_key_or_a_kept_partial():
    def tag(record):
        shared = [[record]]
        yield "a", shared
        yield "b", shared
        shared.clear()

    @associative
    def extend(key, values):
        for value in values[1:]:
            values[0][0] += value[0]
        return values[0]

    job, expected = Job(tag, extend), {"a": [[0, 1, 2, 3]], "b": [[0, 1, 2, 3]]}
    assert run_inline(job, range(4)) == run(job, range(4), 1) == run(job, range(4), 3) == expected


def test_a_reducer_may_add_into_its_first_vector():
    @associative
    def add(key, vectors):
        for vector in vectors[1:]:
            vectors[0] += vector
        return vectors[0]

    ones = np.ones(10_000)
    assert run(Job(lambda n: [(0, ones)], add), range(6), 3) == {0: np.full(10_000, 6.0)}
    assert ones.sum() == 10_000


class Recorder:
    def __init__(self):
        self.phases = []

    def begin(self, name):
        self.name = name

    def end(self, count, nbytes=None, before=None, after=None):
        self.phases.append((self.name, count, before(), after()))


def test_each_phase_shows_what_it_did():
    job, seen = word_count(), Recorder()
    table = map_chunk(job, *chunks_of(["to be to"])[0], seen, final=False)
    mapped, ordered = [["to", "1"], ["be", "1"], ["to", "1"]], [["be", "1"], ["to", "1"], ["to", "1"]]
    merged, reduced = [["be", "[1]"], ["to", "[1, 1]"]], [["be", "1"], ["to", "2"]]
    assert seen.phases == [
        ("map", 3, ["to be to"], mapped),
        ("sort", 3, mapped, ordered),
        ("merge", 2, ordered, merged),
        ("reduce", 2, merged, reduced),
    ]
    combine(job, [table, table], seen, final=True)
    assert [phase[0] for phase in seen.phases[4:]] == ["sort", "merge", "reduce"]
    assert seen.phases[-1][2:] == ([["be", "[1, 1]"], ["to", "[2, 2]"]], [["be", "2"], ["to", "4"]])


@pytest.mark.parametrize("name", FORMS)
@pytest.mark.parametrize("lines", [[], ["a b " * 50, "c"]])
@pytest.mark.parametrize("reduce", [sum, reducers.mean, lambda key, values: 0])
def test_samples_of_any_table_are_a_few_texts(name, lines, reduce):
    job, seen = Job(word_count().map, reduce), Recorder()
    with form(name):
        table = map_chunk(job, *chunks_of(lines, 1)[0], seen, final=False)
        combine(job, split(table, 3, seen), seen, final=True)
    for _, _, _, after in seen.phases:
        assert bool(after) == bool(lines) and len(after) <= 8
        assert all(isinstance(text, str) for row in after for text in row)


def test_the_first_records_are_shown_whatever_reads_them(tmp_path):
    (tmp_path / "a.txt").write_bytes(b"one two\r\n" * 500)
    cases = [
        (word_count(), read_text(tmp_path / "a.txt"), "one two"),
        (Job(map_batch=lambda batch: (batch["n"], 1), reduce=sum), [{"n": 1}] * 20, "{'n': 1}"),
        (Job(map_batch=lambda batch: (batch[:, 0], 1), reduce=sum), np.ones((20, 2), int), "array([1, 1])"),
    ]
    for job, data, first in cases:
        map_chunk(job, *chunks_of(data, 1)[0], seen := Recorder(), final=True)
        assert seen.phases[0][2] == [first] * 8


def test_a_withdrawn_step_is_no_failure_of_the_job():
    class Withdrawn(BaseException):
        pass

    usual = gc.get_threshold()
    with patch.object(Unwatched, "begin", side_effect=Withdrawn), pytest.raises(Withdrawn):
        run(word_count(), ["a"])
    assert gc.get_threshold() == usual


def test_a_small_job_imports_nothing_heavy():
    code = """
        from tests.jobs.driving import *
        from treereduce.jobs import Job, word_count
        lines = [f"word{n} and more" for n in range(20_000)]
        for job in word_count("[a-z0-9]+"), Job(lambda line: [(line, 1)], sum):
            result = run(job, lines, chunks=3, parts=2)
            repr(result), result.top(), dict(result)
        print([name for name in ("numba", "pyarrow", "pandas") if name in sys.modules])
    """
    assert python(code) == "[]"


def test_a_large_job_takes_the_kernels_unasked_even_in_small_chunks():
    code = """
        from tests.jobs.driving import *
        from treereduce.jobs import Job
        job = Job(lambda n: [(n % 50_000, 1)], sum)
        for chunk in chunks_of(range(600_000), 2):
            print(type(map_chunk(job, *chunk, Unwatched(), final=False).keys).__name__)
    """
    assert python(code).split() == ["list", "PackedKeys"]


def endless(record):
    while True:
        yield 0, np.ones(1 << 17)


def test_passing_the_memory_limit_is_a_quick_error():
    import psutil

    job = Job(endless, lambda key, values: 0, memory_bytes=psutil.Process().memory_info().rss + (50 << 20))
    with pytest.raises(JobError, match=r"Out of memory.*limit of [\d,]+ MB.*not declared associative"):
        run(job, [1])


def test_a_machine_that_is_nearly_full_is_an_error(monkeypatch, tmp_path):
    (tmp_path / "memory.max").write_text(f"{8 << 30}\n")
    (tmp_path / "memory.stat").write_text(f"anon {(8 << 30) - (100 << 20)}\nfile 0\n")
    monkeypatch.setattr(memory, "CGROUP", tmp_path)
    with pytest.raises(JobError, match="only 100 MB left"):
        run(Job(endless, lambda key, values: 0), [1])


def test_an_associative_reducer_keeps_memory_bounded():
    import tracemalloc

    tracemalloc.start()
    try:
        result = run(Job(lambda n: [(n % 2, np.ones(1 << 15))], sum), range(2000), 1)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert result[1][0] == 1000
    assert peak < 2000 * 8 * (1 << 15) / 8


def test_more_chunks_than_records():
    assert run_lists(word_count(), [], ["a"], [], [""]) == Counter("a")
    assert run_lists(word_count(), [], []) == {}


@pytest.mark.parametrize(
    ("late", "problem"),
    [
        (lambda: 1 / 0, r"(?s)failed on record 900 .*ZeroDivisionError.*in late_fault"),
        (lambda: "ab", "On record 900 .* 'ab', which is not a"),
        (lambda: ([], 1), "On record 900 .* cannot be hashed"),
    ],
)
def test_a_fault_is_located_while_a_kernel_takes_the_pairs(late, problem):
    def late_fault(number):
        yield late() if number == 900 else (number % 7, 1)

    with form("kernels"), pytest.raises(JobError, match=problem):
        run(Job(late_fault, sum), range(1000), 1)


def test_a_value_that_can_change_is_copied_even_after_many_numbers():
    def late_lists(number, reused=[]):  # noqa: B006
        reused[:] = [number]
        yield "k", reused if number >= 900 else number

    with form("kernels"):
        values = run(Job(late_lists, lambda key, values: values), range(1000), 1)["k"]
    assert values == [*range(900), *([number] for number in range(900, 1000))]

import functools
import operator
import sys
import threading

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from tests.jobs.driving import run, same
from tests.tables.forms import FORMS, form
from treereduce.errors import InputError, JobError, UsageError
from treereduce.inputs import read_text
from treereduce.jobs import Job, associative, reducers, run_inline


@pytest.fixture
def lines(tmp_path):
    (tmp_path / "a.txt").write_text("1\n" * 5000 + "oops\n" + "1\n" * 50)
    return read_text(tmp_path / "a.txt")


def parse(line):
    yield "total", int(line)


def test_a_failure_names_the_line_and_shows_only_the_users_frames(lines):
    with pytest.raises(JobError) as caught:
        run(Job(parse, sum), lines, 3)
    message = str(caught.value)
    assert "a.txt, line 5001 ('oops'): ValueError" in message
    assert 'yield "total", int(line)' in message
    assert message.count('File "') == 1


def test_run_inline_raises_the_users_own_exception_in_the_users_frame(lines):
    with pytest.raises(ValueError, match="invalid literal") as caught:
        run_inline(Job(parse, sum), lines)
    assert caught.traceback[-1].name == "parse"
    assert "a.txt, line 5001" in caught.value.__notes__[0]


@pytest.mark.parametrize("evaluate", [run, run_inline])
@pytest.mark.parametrize(
    "output, problem",
    [
        (None, "returned None"),
        (7, "returned 7"),
        ("ab", "returned 'ab'"),
        ({("a", "b"): 1}, r"Return its \.items\(\)"),
        (["ab"], r"gave 'ab', which is not a \(key, value\) pair"),
        (("ab", "cd"), "gave 'ab', which is not"),
        ([{1, 2}], "which is not a"),
        ([(1, 2, 3)], r"gave \(1, 2, 3\), which is not"),
        ([(1,)], "which is not a"),
        ([([1], 2)], r"key \[1\], which cannot be hashed.*Use a tuple"),
        ([((1, {}), 2)], "cannot be hashed"),
        ([(1, threading.Lock())], "cannot be sent between engines"),
    ],
)
def test_output_that_is_no_series_of_pairs_names_the_line(evaluate, output, problem, lines):
    with pytest.raises(JobError, match=rf"a\.txt, line 5001 \('oops'\), the mapper .*{problem}"):
        evaluate(Job(lambda line: output if line == "oops" else [[line, 1]], len), lines)


@pytest.mark.parametrize("stop", [sys.exit, lambda _: next(iter(())), lambda _: bytes(2**62)])
def test_nothing_that_user_code_raises_ends_a_step_quietly(stop):
    jobs = Job(stop, sum), Job(same, lambda key, values: stop(1)), Job(same, sum, lambda key, value: stop(1))
    for job, role in zip(jobs, ("The mapper", "The reducer", "finish"), strict=True):
        with pytest.raises(JobError, match=f"{role} failed on .*(SystemExit|StopIteration|MemoryError)"):
            run(job, [("a", 1)])


def test_an_input_error_stays_one(tmp_path):
    (tmp_path / "a.txt").write_text("1\n")
    (tmp_path / "b.txt").write_bytes(b"\xff\n")
    with pytest.raises(InputError, match=r"b\.txt, line 1"):
        run(Job(parse, sum), read_text(tmp_path), 1)


@pytest.mark.parametrize("reduce", [lambda a, b: a + b, associative(lambda a, b: max(a, b)), operator.add])
def test_a_reducer_of_two_values_gets_a_hint(reduce):
    with pytest.raises(JobError, match=r"key 'a' with \[1, 2\](?s:.*)functools\.reduce"):
        run(Job(same, reduce), [("a", 1), ("a", 2)])


def test_other_failures_of_a_reducer_name_the_key():
    pairs = [(n, 1) for n in range(50)] + [(17, "2")]
    with pytest.raises(
        JobError, match=r"sum failed on the key 17 with \[1, '2'\](?s:.*)int\(\) or float\(\)"
    ):
        run(Job(same, sum), pairs)
    with pytest.raises(JobError, match="key 17") as caught:
        run(Job(same, lambda key, values: sum(values)), pairs)
    assert "functools" not in str(caught.value)
    with pytest.raises(JobError, match="without `yield`"):
        run(Job(same, lambda key, values: (yield key)), pairs)
    with pytest.raises(JobError, match="cannot be sent between engines"):
        run(Job(same, lambda key, values: threading.Lock()), pairs)


@pytest.mark.parametrize(
    "arguments, problem",
    [
        ({"reduce": sum}, "needs one mapper"),
        ({"map": same}, "reduce= must be a function"),
        ({"map": "words", "reduce": sum}, "map= must be a function"),
        ({"map": lambda key, value: [], "reduce": sum}, r"cannot be called as map\(record\)"),
        ({"map": lambda record, side: [], "reduce": sum}, "if the job has side="),
        ({"map": same, "reduce": sum, "side": 1}, r"cannot be called as map\(record, side\)"),
        ({"map": same, "reduce": lambda values: 0}, r"cannot be called as reduce\(key, values\)"),
        ({"map": same, "reduce": associative(lambda values: 0)}, "cannot be called as reduce"),
        ({"map": same, "reduce": reducers.top}, r"top\(3\)"),
        ({"map": same, "reduce": np.mean}, "treereduce.reducers"),
        ({"map": same, "reduce": sum, "finish": lambda value: 0}, "cannot be called as finish"),
        ({"map": same, "reduce": sum, "columns": ["a"]}, "map_batch"),
        ({"map": same, "reduce": sum, "memory_bytes": "2G"}, "whole number"),
    ],
)
def test_a_job_that_cannot_work_is_refused_at_once(arguments, problem):
    with pytest.raises(UsageError, match=problem):
        Job(**arguments)


def test_a_mapper_can_ask_for_its_file_and_for_side_data(tmp_path):
    def tag(prefix, line, side, file):
        yield prefix + side[line], file[-5:]

    for name, text in ("a.txt", "x\ny\n"), ("b.txt", "y\n"):
        (tmp_path / name).write_text(text)
    job = Job(functools.partial(tag, "#"), reducers.distinct, side={"x": "1", "y": "2"})
    expected = {"#1": {"a.txt"}, "#2": {"a.txt", "b.txt"}}
    assert run(job, read_text(tmp_path), 1) == run_inline(job, read_text(tmp_path)) == expected


TABLE = pa.table(
    {
        "city": ["Oslo", "Köln", "Oslo", "", "Köln", "Oslo"],
        "year": pa.array([1, 2, 1, 3, 1, 2], pa.int16()),
        "rain": [1.5, 2.0, 0.5, 4.0, 1.0, 3.0],
        "gaps": ["a", None, "a", None, "b\0", "b\0"],
    }
)
KEY_COLUMNS = {
    "strings": lambda t: t["city"],
    "sliced": lambda t: pa.concat_arrays([pa.array(["x"]), *t["city"].cast(pa.string()).chunks])[1:],
    "view": lambda t: t["city"].cast(pa.string_view()),
    "dictionary": lambda t: t["city"].dictionary_encode(),
    "pandas": lambda t: t.to_pandas()["city"],
    "index": lambda t: pd.Index(t["city"].to_pylist()),
    "numpy text": lambda t: np.array(t["city"].to_pylist()),
    "list": lambda t: t["city"].to_pylist(),
}


@pytest.mark.parametrize("name", FORMS)
@pytest.mark.parametrize("kind", KEY_COLUMNS)
def test_a_batch_mapper_may_give_any_kind_of_column(name, kind):
    job = Job(map_batch=lambda batch: (KEY_COLUMNS[kind](batch), batch["rain"]), reduce=sum)
    with form(name):
        assert run(job, TABLE, 2) == run_inline(job, TABLE) == {"": 4.0, "Köln": 3.0, "Oslo": 5.0}


@pytest.mark.parametrize("name", FORMS)
@pytest.mark.parametrize("keys", [["year"], ["gaps"], ["rain"], ["city", "year"], ["year", "gaps"]])
def test_a_batch_mapper_equals_the_same_mapper_on_records(name, keys):
    def key_of(row):
        return tuple(row[key] for key in keys) if len(keys) > 1 else row[keys[0]]

    def values_of(row):
        return 1, row["rain"], row["year"], row["city"]

    reduce = reducers.fields(n=sum, rain=reducers.mean, last=max, cities=reducers.concat)
    expected = run_inline(Job(lambda row: [(key_of(row), values_of(row))], reduce), TABLE)
    with form(name):
        for chunks in 1, 2, 6:
            job = Job(map_batch=lambda batch: (key_of(batch), values_of(batch)), reduce=reduce)
            assert run(job, TABLE, chunks) == expected


@pytest.mark.parametrize("name", FORMS)
@pytest.mark.parametrize("reduce", [sum, min, max, reducers.mean])
def test_vectors_are_reduced_element_by_element(name, reduce):
    points = np.random.default_rng(3).integers(0, 100, (60, 3)).astype(np.int8)
    job = Job(map_batch=lambda batch: (batch[:, 0] % 4, batch), reduce=reduce)
    by_numpy = getattr(np, getattr(reduce, "__name__", "mean"))
    expected = {key: by_numpy(points[points[:, 0] % 4 == key], axis=0) for key in range(4)}
    with form(name):
        assert run(job, points, 3) == run_inline(job, points) == expected


@pytest.mark.parametrize("evaluate", [run, run_inline])
@pytest.mark.parametrize(
    "mapper, problem",
    [
        (lambda batch: None, "returned None"),
        (lambda batch: (yield batch, batch), "returned <generator"),
        (lambda batch: ("key", batch), "a str is no column"),
        (lambda batch: ((), batch), r"Return \(keys, values\)"),
        (lambda batch: (batch, batch[1:]), r"lengths \[4, 3\]"),
        (lambda batch: (batch.reshape(2, 2), 1), "cannot be hashed"),
    ],
)
def test_bad_output_of_a_batch_mapper(evaluate, mapper, problem):
    with pytest.raises(JobError, match=f"batch from record 0, the mapper .*{problem}"):
        evaluate(Job(map_batch=mapper, reduce=sum), range(4))


def test_a_batch_mapper_that_fails_shows_its_line():
    with pytest.raises(JobError, match=r"batch from record 0: KeyError(?s:.*)batch\[\"snow\"\]"):
        run(Job(map_batch=lambda batch: (batch["snow"], 1), reduce=sum), TABLE)

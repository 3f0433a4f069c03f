import math

import numpy as np
import pytest

from tests.jobs.driving import run, same
from tests.tables.forms import FORMS, form
from treereduce.errors import JobError, UsageError
from treereduce.jobs import Job, reducers, run_inline


@pytest.mark.parametrize("name", FORMS)
@pytest.mark.parametrize(
    "reduce, values, answer",
    [
        (sum, [2**62, 2**62], 2**63),
        (sum, [-(2**63), -1, 0], -(2**63) - 1),
        (sum, [2**64, 1, -(2**64)], 1),
        (sum, [True], 1),
        (sum, [np.uint8(200), np.uint8(200)], 400),
        (sum, [np.uint8([200]), np.uint8([200])], np.array([400])),
        (sum, [1, 0.5, 2], 3.5),
        (sum, [1e308, 1e308], math.inf),
        (min, [3, 1, 2.5], 1),
        (min, [2**53 + 1, 2.0**53 + 2], 2**53 + 1),
        (min, [1.0, math.nan, 0.0], math.nan),
        (max, [1, math.nan, 2], math.nan),
        (max, ["b", "c", "a"], "c"),
        (max, [(1, "a"), (2, "b"), (2, "a")], (2, "b")),
        (len, [None, "a", 5, 5], 4),
        (reducers.count, [5, 5, 5, 5], 4),
        (reducers.mean, [1, 2, 3], 2.0),
        (reducers.mean, [2**63 - 1, 2**63 - 1], 2.0**63),
        (reducers.top(2), [1, 5, math.nan, 3, 5.0], [5, 5.0]),
        (reducers.top(3, key=len), ["b", "aa", "c", "a"], ["aa", "b", "c"]),
        (reducers.union, [{1}, frozenset({2}), [1, 3]], {1, 2, 3}),
        (reducers.distinct, [1, 2, 1], {1, 2}),
        (reducers.concat, list("abcde"), "abcde"),
        (reducers.concat, [b"a", b"", b"b"], b"ab"),
        (reducers.concat, [[1], [], [2, 3]], [1, 2, 3]),
        (reducers.concat, [(1,), (2,), (3,)], (1, 2, 3)),
        (reducers.concat, [np.ones(1), np.zeros(2)], np.array([1.0, 0, 0])),
        (reducers.fields(sum, reducers.mean), [(1, 2), (3, 5)], (4, 3.5)),
        (reducers.fields(n=len, best=reducers.top(1)), [("a", 2), (None, 5)], {"n": 2, "best": [5]}),
    ],
)
def test_a_built_in_gives_one_answer_for_every_chunking(name, reduce, values, answer):
    job, pairs = Job(same, reduce), [("k", value) for value in values]
    assert job.is_associative
    assert repr(run_inline(job, pairs)["k"]) == repr(answer)
    with form(name):
        for chunks in range(1, len(values) + 2):
            assert repr(run(job, pairs, chunks)["k"]) == repr(answer)


def test_sums_of_integer_columns_and_vectors_do_not_overflow():
    for column in np.full(4, 2**62), np.full(4, 2**63, np.uint64), np.full((4, 2), 2**62):
        job = Job(map_batch=lambda batch: (np.zeros(len(batch), int), batch), reduce=sum)
        assert np.all(run(job, column, 2)[0] == 4 * int(column.max()))


@pytest.mark.parametrize(
    "reduce, values, problem",
    [
        (reducers.union, ["doc"], "use distinct"),
        (reducers.concat, [1, 2], "concat joins"),
        (reducers.fields(sum, sum), [(1, 2, 3)], "tuple of 2"),
        (reducers.mean, ["1"], "Text is not a number"),
    ],
)
def test_values_that_a_built_in_cannot_take(reduce, values, problem):
    with pytest.raises(JobError, match=problem):
        run(Job(same, reduce), [("k", value) for value in values])


def test_bad_arguments():
    for make in reducers.fields, lambda: reducers.fields(print), lambda: reducers.fields(sum, a=sum):
        with pytest.raises(UsageError, match="built-in reducers"):
            make()
    with pytest.raises(UsageError, match="whole number"):
        reducers.top(0)

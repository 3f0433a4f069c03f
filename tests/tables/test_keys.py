import datetime
import enum
import math
import os
import random
from collections import Counter, namedtuple
from dataclasses import dataclass
from decimal import Decimal
from fractions import Fraction

import numpy as np
import pytest

from tests.jobs.driving import python, run, run_lists, same
from tests.tables.forms import FORMS, form
from treereduce.errors import JobError
from treereduce.jobs import Job, reducers, run_inline
from treereduce.tables.columns import Strings, to_list
from treereduce.tables.keys import Numbering, sort_order

SUM = Job(same, sum)
Colour = enum.Enum("Colour", "RED BLUE")
Point = namedtuple("Point", "x y")


@dataclass(frozen=True)
class Cell:
    name: str


@pytest.fixture(params=FORMS, autouse=True)
def each_form(request):
    with form(request.param):
        yield


def test_keys_of_every_type_have_one_order():
    numbers = [-math.inf, -(2**70), -1, Fraction(1, 3), Decimal("0.5"), True, np.float32(1.5), 2**70]
    texts = ["", "Z", "a", "a\0", "é", "\ud800", "\uffff", "😀", b"", b"a"]
    containers = [(), (None,), (1, 2), (1, "a"), ("a",), frozenset(), frozenset({1, "a"}), frozenset({2})]
    others = [Cell("a"), Cell("b"), Colour.BLUE, Colour.RED]
    ordered = [None, *numbers, math.nan, 1j, 1 + 1j, *texts, *containers, *others]
    for seed in range(5):
        shuffled = random.Random(seed).sample(ordered, len(ordered))
        assert [shuffled[i] for i in sort_order(shuffled)] == ordered
        result = run(SUM, [(key, 1) for key in shuffled * 2], chunks=seed + 1, parts=seed % 3 + 1)
        assert list(map(repr, result)) == list(map(repr, ordered))
        assert all(result[key] == 2 for key in ordered)


def test_types_with_an_order_keep_it_among_types_without():
    days = [datetime.date(2020, 2, 1), datetime.date(2020, 10, 1), datetime.date(2021, 1, 1)]
    assert list(run(SUM, [(key, 1) for key in [*days[::-1], None]], chunks=2)) == [None, *days]
    keys = [(day, colour) for day in days for colour in (Colour.BLUE, Colour.RED)]
    assert list(run(SUM, [(key, 1) for key in keys[::-1]], chunks=2)) == keys


def test_keys_and_values_that_cannot_be_ordered():
    pairs = [("k", 1j), (None, 5), ("k", 2j), (3, 7)]
    for chunks in range(1, 6):
        assert run(SUM, pairs, chunks) == {"k": 3j, None: 5, 3: 7}


@pytest.mark.parametrize("parts", [1, 7])
@pytest.mark.parametrize(
    "equal",
    [
        [1, 1.0, True, Fraction(1), Decimal(1), 1 + 0j],
        [np.int8(1), np.True_, 1, np.float32(1)],
        [-0.0, 0, False],
        [2**70, 2.0**70, np.float32(2**70), Decimal(2**70), Fraction(2**70), 2.0**70 + 0j],
        [("a", -(2**64)), Point("a", -(2.0**64))],
        [math.inf, Decimal("inf"), np.float32("inf")],
        [0.5, Fraction(1, 2), Decimal("0.5"), np.float32(0.5)],
        [(1, "a"), (1.0, "a"), Point(True, "a")],
        [np.str_("a"), "a"],
        [frozenset({1, "a"}), frozenset({"a", 1.0})],
    ],
)
def test_equal_keys_are_one_key_and_the_first_stands_for_them(equal, parts):
    for keys in equal, equal[::-1]:
        result = run_lists(SUM, *[[(key, 1)] for key in keys], parts=parts)
        assert [(repr(key), value) for key, value in result.items()] == [(repr(keys[0]), len(keys))]
        assert all(result[key] == len(keys) for key in keys)


@pytest.mark.parametrize("wrap", [lambda nan: nan, lambda nan: ("a", (nan,)), lambda nan: frozenset({nan})])
def test_every_nan_is_the_same_key(wrap):
    nans = [float("nan"), np.float32("nan"), float("nan"), Decimal("nan")]
    job, pairs = Job(same, reducers.concat), [(wrap(nans[i % 4]), str(i)) for i in range(8)]
    for result in run_inline(job, pairs), run(job, pairs, 1), run(job, pairs, 3, parts=4):
        assert result == {wrap(float("nan")): "01234567"}
        assert result[wrap(float("nan"))] == "01234567"


@pytest.mark.parametrize(
    "odd", [None, 2**63, "a\0b", "\udc80", 1.5, ("a", 1), ("a\0", "b"), b"k1", Point(1, 2)]
)
@pytest.mark.parametrize("usual", [lambda n: n - 50, lambda n: f"k{n}", lambda n: (f"k{n}", "é")])
def test_one_odd_key_among_packed_ones_changes_nothing(usual, odd):
    keys = [usual(n % 100) for n in range(700)]
    keys.insert(600, odd)
    for chunks in 1, 3:
        assert run(SUM, [(key, 1) for key in keys], chunks, parts=chunks) == Counter(keys)


def test_the_first_key_stands_for_later_ones_with_another_nan():
    numbering = Numbering()
    assert numbering.number([(1, math.nan), (1.0, float("nan"))]).tolist() == [0, 0]
    assert repr(numbering.distinct()) == "[(1, nan)]"


@pytest.mark.parametrize("wrap", [lambda n: n, lambda n: (n, None)])
def test_integers_with_one_python_hash_are_filed_under_many(wrap):
    keys, numbering = [wrap(n * (2**61 - 1)) for n in range(9, 500)], Numbering()
    assert numbering.number(keys * 2).tolist() == [*range(len(keys))] * 2
    assert (len(set(map(hash, keys))), len(set(map(hash, numbering)))) == (1, len(keys))
    assert numbering.distinct() == keys
    assert dict(run(SUM, [(key, 1) for key in keys * 2], chunks=3, parts=2)) == dict.fromkeys(keys, 2)


def test_a_key_that_equals_only_itself_is_refused():
    class Token:
        pass

    for evaluate in run, run_inline:
        with pytest.raises(JobError, match="Token equals only itself"):
            evaluate(Job(lambda record: [(Token(), 1)], sum), [1, 2])


def test_parts_and_order_do_not_depend_on_the_hash_seed():
    code = """
        from tests.jobs.driving import *
        from treereduce.jobs import Job
        keys = [None, "a", "b", b"c", ("d", None), 2.5, 7, frozenset("abc"), frozenset("bd"), float("nan")]
        [chunk] = chunks_of([(key, n) for n, key in enumerate(keys)])
        table = map_chunk(Job(same, sum), *chunk, Unwatched(), final=True)
        print([list(Result([part]).values()) for part in split(table, 4, Unwatched())])
    """
    assert len({python(code, env={**os.environ, "PYTHONHASHSEED": seed}) for seed in "12"}) == 1


@pytest.mark.parametrize("extra", ["", "é", "\0"])
@pytest.mark.parametrize("gap", [0, 1])
def test_many_strings_decode_to_what_they_were(extra, gap):
    texts = ["", *(str(n) * (n % 3) for n in range(500)), extra]
    lengths = np.array([len(text.encode()) for text in texts])
    data, starts = (" " * gap).join(texts).encode(), (lengths + gap).cumsum() - lengths - gap
    assert to_list(Strings(np.frombuffer(data, np.uint8), starts, starts + lengths)) == texts

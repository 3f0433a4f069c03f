"""Typical wrong answers get the hint that fits them. test_notebooks.py runs the blanks and the solutions."""

import re
from collections import Counter
from itertools import groupby

import numpy as np
import pytest

import treereduce as tr
from tests.course.notebooks import FILES, exercises, read, read_solved
from treereduce.course import check
from treereduce.course.exercises import CHECKERS
from treereduce.course.solutions import solutions


def reduced(pairs, reduce=sum):
    return [(key, reduce([n for _, n in group])) for key, group in groupby(pairs, key=lambda pair: pair[0])]


def mean_job(reduce, finish=lambda _, pair: pair[0] / pair[1], declare=tr.associative):
    return tr.Job(lambda reading: [(reading[0], (reading[1], 1))], declare(reduce), finish)


def add_pairs(_, pairs):
    return tuple(map(sum, zip(*pairs, strict=True)))


def index_job(value, reduce):
    return tr.Job(lambda line, file: [(word, value(file)) for word in line.split()], tr.associative(reduce))


def against_the_order_before(orders):
    return [
        order for (epoch, order), (last, _) in zip(orders, [(0, ""), *orders], strict=False) if epoch >= last
    ]


WRONG = [
    ("spread", lambda pcs, copies: list(pcs)[:copies], "one plug takes both"),
    ("spread", lambda pcs, copies: [e for e in pcs if pcs.get(e - 1) != pcs[e]][:copies], "only the last"),
    ("offset", lambda asked, told, answered: told - answered, "answer had arrived at once"),
    ("offset", lambda asked, told, answered: (asked + answered) / 2 - told, "other way round"),
    ("lengths", lambda line: [(word, len(word)) for word in line.split()], "length must be the key"),
    ("lengths", lambda line: [(len(letter), 1) for letter in line], "gives its letters"),
    ("lengths", lambda line: (len(line.split()[0]), 1), "Use yield"),
    ("lengths", lambda line: [(len(word), 1) for word in line.split(" ")], "extra spaces"),
    ("combine", lambda a, b: reduced(a + b), "sort first"),
    ("combine", lambda a, b: reduced(sorted(a + b), len), "Add them"),
    ("combine", lambda a, b: sorted(dict(a + b).items()), "replaced the other"),
    ("combine", lambda a, b: Counter(dict(a)) + Counter(dict(b)), "list of pairs"),
    ("pairs_sent", 1_000_000, "reduces before it sends"),
    ("pairs_sent", 40_000, "Only one of the two"),
    ("parent", lambda rank: rank - 1, "odd ranks only"),
    ("parent", lambda rank: rank // 2, "heap"),
    ("parent", lambda rank: rank - 2 + rank % 2, "12 is 1100 in binary"),
    ("rounds", 999, "number of sends"),
    ("rounds", 9, "Round up"),
    ("endless", 4, "printed(rank, 6)"),
    ("hunt", 12, "two numbers"),
    ("hunt", (4, 0), "found already"),
    ("hunt", (20, 16), "smaller one"),
    ("hunt", (12, 4), "size is right"),
    ("repair", lambda rank, branch, n: rank + 2**branch <= n, "rank 4 would hear from rank 6"),
    ("repair", lambda rank, branch, n: rank < n - 1 - branch, "rank 8 would hear from rank 12"),
    ("associative", ["largest", "first", "joined", "how_many"], "Try how_many("),
    ("associative", ["largest", "first"], "brackets do not"),
    ("associative", "largest", "square brackets"),
    ("mean", tr.Job(lambda r: [r], tr.associative(lambda _, v: sum(v) / len(v))), "not up the tree"),
    ("mean", mean_job(lambda _, v: (sum(total for total, _ in v), len(v))), "Add up the counts"),
    ("mean", mean_job(add_pairs, finish=None), "divide only in finish"),
    ("mean", mean_job(add_pairs, declare=lambda reduce: reduce), "@tr.associative"),
    ("index", index_job(str, lambda _, files: sorted(set(files))), "same kind of value"),
    ("index", index_job(lambda file: [file], lambda _, v: sorted(f for fs in v for f in fs)), "there once"),
    ("index", tr.Job(lambda line, file: [(file, word) for word in line.split()], max), "words are the keys"),
    ("gossip", lambda a, b: a | b, "never go back"),
    ("gossip", lambda a, b: {e: a[e] + b[e] for e in a}, "go on rising"),
    ("gossip", lambda a, b: {e: max(a[e], b.get(e, 0)) for e in a}, "only one table has"),
    ("timeout", 1, "longest gap"),
    ("timeout", 30, "Go lower"),
    ("redone", [4, 5, 6, 7], "still have what they sent"),
    ("redone", [], "nobody else has"),
    ("replicas", lambda down, replicas, chunks: 1 - down**replicas, "for one chunk"),
    ("replicas", lambda down, replicas, chunks: (1 - down) ** (replicas * chunks), "One is enough"),
    ("choose", lambda loads, k: sorted(loads, key=loads.get)[:k], "besides the master"),
    ("choose", lambda loads, k: sorted(loads)[: k + 1], "by number"),
    ("fence", lambda orders: [o for epoch, o in orders if epoch == max(orders)[0]], "cannot see ahead"),
    ("fence", against_the_order_before, "not with the order before"),
    ("closest", lambda key, ids: min(ids, key=lambda id: abs(id - key)), "after 99 comes 0"),
    ("closest", lambda key, ids: min(ids, key=lambda id: (id - key) % 100), "both ways"),
    ("hops", 20, "one bit a hop"),
    ("into_root", lambda ranks, keys, same: (ranks - 1) * keys, "That is the star"),
    ("into_root", lambda ranks, keys, same: (ranks.bit_length() - 1) * keys, "double in each round"),
    ("floor", 50, "in bits"),
]

RIGHT_IN_ANOTHER_WAY = [
    ("parent", lambda rank: rank - (rank & -rank)),
    ("mean", tr.Job(lambda reading: [reading], tr.reducers.mean)),
    (
        "index",
        tr.Job(
            lambda line, file: [(w, file) for w in line.split()], tr.reducers.distinct, lambda _, s: sorted(s)
        ),
    ),
    ("associative", {"joined", "first", "largest"}),
    ("hops", np.log(1e6) / np.log(16)),
    ("hunt", [12, 8]),
]


@pytest.mark.parametrize(("exercise", "answer", "hint"), WRONG, ids=[case[0] for case in WRONG])
def test_a_typical_mistake_gets_its_hint(exercise, answer, hint):
    verdict = check(exercise, answer)
    assert not verdict
    assert verdict.state == "wrong"
    assert hint in verdict.hint


@pytest.mark.parametrize(("exercise", "answer"), RIGHT_IN_ANOTHER_WAY)
def test_there_is_more_than_one_right_answer(exercise, answer):
    assert check(exercise, answer)


@pytest.mark.parametrize("exercise", CHECKERS)
def test_an_answer_of_the_wrong_kind_is_marked_and_not_raised(exercise):
    array, nan = np.arange(3), float("nan")
    values = [None, "text", nan, array, (array, array), [[1]], {}, print]
    for answer in [
        *values,
        *(lambda *_, value=value: value for value in values),
        lambda: 0,
        lambda *_: 1 / 0,
    ]:
        assert check(exercise, answer).state == "wrong"


def test_an_error_in_an_answer_is_shown_with_its_line():
    def hear(mine, theirs):
        return {engine: max(mine[engine], theirs[engine]) for engine in mine}

    hint = check("gossip", hear).hint
    assert hint.startswith("hear({0: 2, 1: 1}, {0: 1, 3: 4}) raised KeyError(1).")
    assert hint.endswith("theirs[engine]) for engine in mine}")


def test_an_answer_stays_text():
    assert "&lt;img src=x&gt;" in check("rounds", "<img src=x>")._repr_html_()


def test_an_unknown_exercise():
    with pytest.raises(tr.UsageError, match="There are: lengths"):
        check("length", len)


def test_each_exercise_has_one_cell_a_check_a_solution_and_a_tested_mistake():
    cells = [item for file in FILES for item in exercises(read(file)).items()]
    assert [name for name, _ in cells] == list(CHECKERS) == list(solutions())
    assert {name for name, *_ in WRONG} == set(CHECKERS)
    for name, cell in cells:
        assert cell.source.splitlines()[-1].startswith(f'course.check("{name}", ')


@pytest.mark.parametrize("file", FILES, ids=lambda file: file.stem)
def test_a_solved_notebook_differs_only_in_its_exercises(file):
    blank, solved = read(file), read_solved(file)
    changed = [cell.id for cell in solved.cells if cell not in blank.cells]
    assert changed == [id for cell in exercises(blank).values() for id in (cell.id, f"why-{cell.id}")]


@pytest.mark.parametrize("name", ["how_many", "spread", "middle"])
def test_the_counter_examples_in_the_hints_hold(name):
    reducers = {}
    exec(next(cell.source for cell in read(FILES[3]).cells if cell.id == "reducers"), reducers)
    at_once, in_steps = re.search(r"Try (.*) against (.*)\.", check("associative", [name]).hint).groups()
    assert eval(at_once, reducers) != eval(in_steps, reducers)

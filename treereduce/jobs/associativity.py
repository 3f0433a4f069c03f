"""Testing a reducer that was declared associative, on values that the run really has."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from treereduce.errors import JobError
from treereduce.jobs.agreement import agree
from treereduce.jobs.failures import USER_ERRORS
from treereduce.jobs.job import Job, name_of
from treereduce.jobs.mapping import snapshot
from treereduce.tables import Table
from treereduce.tables.columns import Array, Column, Fields, take, to_list, weigh
from treereduce.tables.display import brief
from treereduce.tables.grouping import Pairs, merge, sort_pairs
from treereduce.tables.keys import Numbering
from treereduce.tables.packed import pick_keys

# A step looks over some keys and tests the most telling few, fewer if their values are large.
PLACES_SEEN = 64
KEYS_TESTED = 4
VALUES_TESTED = 32
BYTES_TESTED = 1 << 18

WITNESSES = 64
WITNESS_BYTES = 1 << 14

Witnesses = list[tuple[Any, Any]]


def witnesses_among(keys: Column, values: Column) -> Witnesses:
    """The first few of a mapper's pairs, if they are small enough to travel with the partial."""
    keys, values = (take(column, slice(WITNESSES // 2)) for column in (keys, values))
    small = weigh(keys) + weigh(values) <= WITNESS_BYTES
    return list(zip(to_list(keys), map(snapshot, to_list(values)), strict=True)) if small else []


def check_witnesses(job: Job, tables: Sequence[Table]) -> Witnesses:
    """Test the reducer on the tables' witnesses together, and return those to pass on.

    If no chunk has two values for a key, reduced values may hide a fault: the range of one value is 0.
    """
    witnesses = [pair for table in tables for pair in table.witnesses]
    numbering = Numbering()
    groups = numbering.number([key for key, _ in witnesses])
    if len(numbering) < len(witnesses):
        values = [value for _, value in witnesses]
        check_associative(job, merge(sort_pairs(Pairs(numbering.distinct(), groups, values))))
    return witnesses[:WITNESSES]


def check_associative(job: Job, table: Table) -> None:
    """Raise if some of a merged table's values show that the job's reducer is not associative."""
    if example := counter_example(job, table):
        raise JobError(
            f"The reducer {name_of(job.reduce)} is declared associative, but is not. {example}\n"
            "Remove the declaration, and it runs once on all of a key's values. Or have it return what "
            "it takes, such as (sum, count) for a mean, and compute the answer in finish=."
        )


def counter_example(job: Job, table: Table, keys: int = KEYS_TESTED) -> str | None:
    """A few values that the reducer answers differently in two steps than in one, if any are found."""
    budget = BYTES_TESTED * keys // KEYS_TESTED
    for key, values in _telling_keys(table, keys):
        for left, right, repeats in _trials(values):
            if example := _try(job, key, left, right, repeats):
                return example
            budget -= weigh(left + right)
            if budget < 0 and repeats:  # by now the commonest mistakes, a count and a mean, have shown
                return None
    return None


def _telling_keys(table: Table, count: int) -> list[tuple[Any, list[Any]]]:
    """Keys with consecutive values of theirs. Values that differ come first, since equal ones hide a mean."""
    bounds = table.bounds
    assert bounds is not None
    places = _changes(table.values, bounds, PLACES_SEEN * count // KEYS_TESTED)
    starts: dict[int, int] = {}
    for row, place in zip((bounds.searchsorted(places, "right") - 1).tolist(), places, strict=True):
        starts.setdefault(row, place)
    spread = list(starts)[:: len(starts) // count + 1]
    rows = list(dict.fromkeys([*spread, int(np.diff(bounds).argmax()), len(table) - 1]))[:count]
    found = []
    for key, row in zip(pick_keys(table.keys, np.array(rows)), rows, strict=True):
        start = starts.get(row, bounds[row])
        found.append(
            (key, to_list(take(table.values, slice(start, min(start + VALUES_TESTED, bounds[row + 1])))))
        )
    return found


def _changes(values: Column, bounds: Array, most: int) -> list[int]:
    """Some places where a value differs from the same key's next. Numbers are all looked at."""
    candidates = np.ones(len(values), bool)
    candidates[bounds[1:] - 1] = False
    columns = values.columns if isinstance(values, Fields) else [values]
    if numbers := [column for column in columns if isinstance(column, np.ndarray) and column.ndim == 1]:
        candidates[:-1] &= np.any([column[1:] != column[:-1] for column in numbers], axis=0)
    places = np.flatnonzero(candidates)
    some = places[:: len(places) // most + 1].tolist()
    return some if numbers else [at for at in some if _differ(*to_list(take(values, slice(at, at + 2))))]


def _differ(a: Any, b: Any) -> bool:
    with suppress(Exception):  # arrays, for one, have no single answer
        return bool(a != b)
    return True


def _trials(values: list[Any]) -> Iterator[tuple[list[Any], list[Any], bool]]:
    """Ways to cut some values in two, smallest first, and whether a value is used twice.

    A tiny chunk may never hold three values of one key, so values are repeated to make up the number.
    """
    if len(values) > 1:
        yield values[:1], values[1:2], False
    if len(values) > 2:
        yield values[:2], values[2:3], False
    yield [values[0], values[0]], values[1:2] or values[:1], True
    yield values[:1], [values[-1], values[-1]], True
    yield values[:1], [], False
    for size in sorted({min(size, len(values)) for size in (3, 5, 12, VALUES_TESTED)} - {1, 2}):
        yield values[: size // 3], values[size // 3 : size], False


def _try(job: Job, key: Any, left: list[Any], right: list[Any], repeats: bool) -> str | None:
    def reduce(values: list[Any]) -> Any:
        assert job.reduce is not None
        return job.reduce(key, [snapshot(value) for value in values])

    halves = [half for half in (left, right) if half]
    try:
        at_once, partials = reduce(left + right), [reduce(half) for half in halves]
    except USER_ERRORS:
        return None  # if it fails on the key's real values too, the run reports that
    if hasattr(at_once, "__next__"):
        return None
    try:
        in_steps = reduce(partials)
    except USER_ERRORS as error:
        if repeats:  # a reducer may rightly refuse a value that it has seen before
            return None
        outcome = f"fails with {brief(error)}"
    else:
        if agree(at_once, in_steps, [left, right, partials]) or _finish_alike(job, key, at_once, in_steps):
            return None
        outcome = f"gives {brief(in_steps)}"
    steps = " and ".join(f"{brief(half)} gives {brief(p)}" for half, p in zip(halves, partials, strict=True))
    return (
        f"For the key {brief(key)}, {brief(left + right)} gives {brief(at_once)}. "
        f"But {steps}, and then {brief(partials)} {outcome}."
    )


def _finish_alike(job: Job, key: Any, a: Any, b: Any) -> bool:
    """Partials may differ in ways that `finish` removes, such as the order within a heap."""
    with suppress(*USER_ERRORS):
        return job.finish is not None and agree(job.finish(key, snapshot(a)), job.finish(key, snapshot(b)))
    return False

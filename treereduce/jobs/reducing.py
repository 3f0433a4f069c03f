"""The Reduce phase: running the job's reducer, and its `finish`, over a table."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from treereduce.errors import JobError
from treereduce.jobs.associativity import check_associative
from treereduce.jobs.failures import USER_ERRORS, failure, reducer_hint
from treereduce.jobs.job import Associative, Job
from treereduce.jobs.reducers import Reducer, built_in, stretches
from treereduce.tables import Table
from treereduce.tables.columns import Column, tighten, to_list
from treereduce.tables.display import brief
from treereduce.tables.packed import key_list
from treereduce.tables.partition import take_rows


def lift(job: Job, values: Column) -> Column:
    """A mapper's values in the form in which the job's reducer takes them."""
    reducer = built_in(job.reduce)
    try:
        return reducer.lift(values) if reducer else values
    except TypeError as error:
        raise failure(f"The reducer {reducer} cannot take the mapper's values", error) from None


def reduce_values(job: Job, table: Table) -> Column:
    """One value for each key of a merged table."""
    assert table.bounds is not None and job.reduce is not None
    if not len(table):
        return []
    if reducer := built_in(job.reduce):
        return _fold(reducer, table)
    reduce = job.reduce
    if isinstance(reduce, Associative):
        check_associative(job, table)
        reduce = reduce.reduce
    return _for_each_key("The reducer", reduce, key_list(table.keys), stretches(table.values, table.bounds))


def finish(job: Job, table: Table) -> Table:
    """The answer, from a reduced table that covers the whole input."""
    values = table.values
    if len(table) and (reducer := built_in(job.reduce)):
        values = reducer.lower(values)
    if job.finish is not None:
        values = _for_each_key("finish", job.finish, key_list(table.keys), to_list(values))
    return Table(table.keys, values)


def _for_each_key(role: str, function: Callable[..., Any], keys: list[Any], values: Iterable[Any]) -> Column:
    answers = []
    for key, value in zip(keys, values, strict=True):
        try:
            answers.append(function(key, value))
        except USER_ERRORS as error:
            hint = reducer_hint(function, value, error) if role != "finish" and value else ""
            raise failure(f"{role} failed on the key {brief(key)} with {brief(value)}", error, hint) from None
    check_answer(role, answers[0] if answers else None)
    return tighten(answers)


def check_answer(role: str, answer: object) -> None:
    """Refuse a reducer that yields, as those of Hadoop and mrjob do."""
    if hasattr(answer, "__next__"):
        raise JobError(
            f"{role} gave a {type(answer).__name__}. Return the key's value, without `yield`: a list if "
            "it has several parts."
        )


def _fold(reducer: Reducer, table: Table) -> Column:
    """A built-in reducer works on all keys at once, so after a failure the key is found by halving."""
    assert table.bounds is not None
    try:
        return reducer.fold(table.values, table.bounds)
    except USER_ERRORS as error:
        if len(table) > 1 and not isinstance(error, MemoryError):
            for rows in np.array_split(np.arange(len(table)), 2):
                _fold(reducer, take_rows(table, rows))
        key, values = key_list(table.keys)[0], to_list(table.values)
        what = f"The reducer {reducer} failed on the key {brief(key)} with {brief(values)}"
        text = isinstance(error, TypeError) and "'str'" in str(error)
        hint = "Text is not a number: convert it in the mapper, with int() or float()." if text else ""
        raise failure(what, error, hint) from None

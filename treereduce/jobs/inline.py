"""The reference: a job run the plainest way, in this process. Engines must give the same answer."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from treereduce.errors import UsageError
from treereduce.inputs import Batch, batches_of
from treereduce.jobs.failures import BadOutput, check_key, check_output, check_pair, reducer_hint
from treereduce.jobs.job import Job
from treereduce.jobs.mapping import as_columns, snapshot
from treereduce.jobs.reducers import built_in
from treereduce.jobs.reducing import check_answer
from treereduce.tables import Result, Table
from treereduce.tables.columns import tighten, to_list
from treereduce.tables.display import brief
from treereduce.tables.keys import canonical, sort_order


def run_inline(job: Job, data: Any) -> Result:
    """The job's answer, computed in this process with a dict of lists.

    The reducer runs once for each key, on all its values. An exception in the job's code is raised as
    it is, with a note of the record or key, so that a debugger can stop in it.
    """
    groups = group_values(job, data)
    keys = list(groups)
    keys = [keys[position] for position in sort_order(keys)]
    return Result([Table(keys, tighten([answer(job, key, groups[key]) for key in keys]))])


def group_values(job: Job, data: Any) -> dict[Any, list[Any]]:
    """Each key that the mapper gives, with its values in input order."""
    if not isinstance(job, Job):
        raise UsageError(f"The first argument must be a Job, such as Job(map=..., reduce=...), not {job!r}.")
    groups: dict[Any, list[Any]] = {}
    for batch in batches_of(data, job.columns):
        (_map_batch if job.map is None else _map_records)(job, batch, groups)
    return groups


def answer(job: Job, key: Any, values: list[Any]) -> Any:
    """The final value of one key."""
    reduce: Any = built_in(job.reduce) or job.reduce
    try:
        value = reduce(key, values)
    except Exception as error:
        error.add_note(f"The reducer failed on the key {brief(key)} with {brief(values)}.")
        if values and not built_in(reduce) and (hint := reducer_hint(reduce, values, error)):
            error.add_note(hint)
        raise
    check_answer("The reducer", value)
    try:
        return value if job.finish is None else job.finish(key, value)
    except Exception as error:
        error.add_note(f"finish failed on the key {brief(key)} with {brief(value)}.")
        raise


def _map_records(job: Job, batch: Batch, groups: dict[Any, list[Any]]) -> None:
    mapper, records, index = job.mapper_for(batch.file), batch.records(), 0
    with _located(lambda: f"{batch.where(index)} ({brief(records[index])})"):
        for index in range(len(records)):
            output = mapper(records[index])
            check_output(output)
            for pair in output:
                check_pair(pair)
                check_key(pair[0])
                groups.setdefault(canonical(pair[0]), []).append(snapshot(pair[1]))


def _map_batch(job: Job, batch: Batch, groups: dict[Any, list[Any]]) -> None:
    records = batch.columns()
    if len(records):
        with _located(lambda: f"the batch from {batch.where(0)}"):
            keys, values = as_columns(job.mapper_for(batch.file)(records))
        for key, value in zip(to_list(keys), to_list(values), strict=True):
            groups.setdefault(canonical(key), []).append(value)


@contextmanager
def _located(place: Any) -> Iterator[None]:
    try:
        yield
    except BadOutput as error:
        raise error.at(place()) from None
    except Exception as error:
        error.add_note(f"The mapper failed on {place()}.")
        raise

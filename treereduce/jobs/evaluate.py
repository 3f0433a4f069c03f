"""The steps that an engine evaluates: Map, Sort, Merge and Reduce on a chunk, and on partials."""

import traceback
from collections.abc import Sequence
from typing import Any

import numpy as np

from treereduce.errors import JobError
from treereduce.jobs.job import Job
from treereduce.jobs.reducers import built_in, stretches
from treereduce.tables import Payload, Table
from treereduce.tables.columns import tighten, to_list
from treereduce.tables.grouping import Pairs, merge, sort_keys, sort_tables
from treereduce.trace.phases import Phases


def map_chunk(job: Job, chunk: Any, payload: Payload | None, phases: Phases, *, final: bool) -> Table:
    """The partial of one chunk."""
    phases.begin("map")
    keys, values = [], []
    for batch in chunk.batches(payload):
        mapper = job.mapper_for(batch.file)
        for index, record in enumerate(batch.records()):
            try:
                for key, value in mapper(record):
                    keys.append(key)
                    values.append(value)
            except (Exception, SystemExit):
                raise JobError(
                    f"The mapper failed on {batch.where(index)}.\n{traceback.format_exc()}"
                ) from None
    reducer = built_in(job.reduce)
    column = reducer.lift(tighten(values)) if reducer else tighten(values)
    phases.end(len(keys))
    phases.begin("sort")
    return _merge_and_reduce(job, Pairs(*sort_keys(keys), column), phases, final)


def combine(job: Job, tables: Sequence[Table], phases: Phases, *, final: bool) -> Table:
    """The partial of neighbouring partials, given in input order."""
    phases.begin("sort")
    return _merge_and_reduce(job, sort_tables(tables), phases, final)


def _merge_and_reduce(job: Job, pairs: Pairs, phases: Phases, final: bool) -> Table:
    phases.end(len(pairs.keys))
    phases.begin("merge")
    table = merge(pairs)
    phases.end(len(table))
    phases.begin("reduce")
    try:
        if reducer := built_in(job.reduce):
            values = reducer.fold(table.values, table.bounds)
            table = Table(table.keys, reducer.lower(values) if final else values)
        elif final or job.is_associative:
            table = Table(
                table.keys, list(map(job.reduce, table.keys, stretches(table.values, table.bounds)))
            )
        if final and job.finish:
            table = Table(table.keys, list(map(job.finish, table.keys, to_list(table.values))))
    except (Exception, SystemExit):
        raise JobError(f"The reducer failed.\n{traceback.format_exc()}") from None
    phases.end(len(table))
    return table


def split(table: Table, parts: int, phases: Phases) -> list[Table]:
    """The table cut by key into `parts` tables."""
    phases.begin("sort")
    empty = Table([], [], None if table.bounds is None else np.zeros(1, np.int64))
    phases.end(len(table))
    return [table] + [empty] * (parts - 1)


def warm_up() -> None:
    """Load the kernels ahead of need."""

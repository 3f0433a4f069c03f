"""The steps that an engine evaluates: Map, Sort, Merge and Reduce on a chunk, and again on partials.

Map     runs the mapper, and keeps each distinct key once.
Sort    puts the keys in order, and works out where each value belongs.
Merge   moves each key's values together, in input order.
Reduce  makes one value of them, if the reducer is associative or the table covers the whole input.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import cast

from treereduce.errors import TreeReduceError
from treereduce.inputs import Batch, Chunk
from treereduce.jobs import reducers, samples
from treereduce.jobs.failures import USER_ERRORS, failure
from treereduce.jobs.job import Job
from treereduce.jobs.mapping import RecordMapping, map_batches
from treereduce.jobs.memory import MemoryLimit, rare_collections
from treereduce.jobs.reducers import built_in
from treereduce.jobs.reducing import finish, lift, reduce_values
from treereduce.jobs.words import Words
from treereduce.tables import Payload, Table, kernels
from treereduce.tables.gathering import Gatherer
from treereduce.tables.grouping import Pairs, Sorted, merge, sort_pairs, sort_tables
from treereduce.tables.partition import partition
from treereduce.trace.phases import Phases

# For guessing whether a chunk is worth the kernels: about one pair for each word of text.
BYTES_PER_PAIR = 8


def map_chunk(job: Job, chunk: Chunk, payload: Payload | None, phases: Phases, *, final: bool) -> Table:
    """The partial of one chunk. `final` says that it is the whole input, so the job is finished too."""
    with _step(f"Mapping {chunk.describe()}"):
        phases.begin("map")
        pairs, count = _map(job, chunk, payload)
        mapped = partial(samples.of_pairs, pairs)
        phases.end(count, before=lambda: _first_records(chunk, payload), after=mapped)

        phases.begin("sort")
        rows = sort_pairs(pairs)
        phases.end(len(rows.order), before=mapped, after=partial(samples.of_sorted, rows))
        return _merge_and_reduce(job, rows, phases, final)


def combine(job: Job, tables: Sequence[Table], phases: Phases, *, final: bool) -> Table:
    """The partial of neighbouring partials, given in input order."""
    with _step("Combining partials"):
        phases.begin("sort")
        MemoryLimit(job).check(2 * sum(table.nbytes for table in tables))
        rows = sort_tables(tables)
        before, after = partial(samples.of_tables, *tables), partial(samples.of_sorted, rows)
        phases.end(len(rows.order), before=before, after=after)
        return _merge_and_reduce(job, rows, phases, final)


def split(table: Table, parts: int, phases: Phases) -> list[Table]:
    """The table cut into `parts`. Equal keys go to the same part on every engine."""
    with _step("Splitting a partial"):
        phases.begin("sort")
        tables = partition(table, parts)
        before, after = partial(samples.of_tables, table), partial(samples.of_tables, *tables)
        phases.end(len(table), before=before, after=after)
        return tables


def warm_up() -> None:
    """Load the kernels ahead of need. This starts no thread, so it is safe before a fork."""
    kernels.load()


@contextmanager
def _step(what: str) -> Iterator[None]:
    """User code also runs where no caller expects it, as in a key's `__eq__`."""
    try:
        with rare_collections:
            yield
    except TreeReduceError:
        raise
    except USER_ERRORS as error:
        raise failure(f"{what} failed", error) from None


def _map(job: Job, chunk: Chunk, payload: Payload | None) -> tuple[Pairs, int]:
    """The chunk's pairs, and how many the mapper gave."""
    limit, expected = MemoryLimit(job), chunk.nbytes // BYTES_PER_PAIR

    def batches() -> Iterator[Batch]:
        for batch in chunk.batches(payload, job.columns):
            limit.check()
            yield batch

    counts_words = built_in(job.reduce) is reducers.sum and isinstance(job.map, Words)
    if counts_words and (counted := cast(Words, job.map).count(batches, expected, limit)):
        return counted
    gatherer = Gatherer(expected, partial(reduce_values, job) if job.is_associative else None)
    count = 0
    for keys, values in (
        map_batches(job, batches()) if job.map is None else RecordMapping(job, batches()).blocks()
    ):
        try:
            groups = gatherer.index.number(keys)
        except TypeError:
            RecordMapping(job, batches()).find_bad_key()
            raise
        gatherer.add(groups, lift(job, values))
        count += len(groups)
        limit.check()
    limit.check(gatherer.nbytes)
    return gatherer.pairs(), count


def _first_records(chunk: Chunk, payload: Payload | None) -> list[str]:
    """Read again, so that a run that nobody watches keeps no records."""
    return next((samples.of_records(batch.records()) for batch in chunk.batches(payload)), [])


def _merge_and_reduce(job: Job, rows: Sorted, phases: Phases, final: bool) -> Table:
    phases.begin("merge")
    table = merge(rows)
    merged = partial(samples.of_tables, table)
    phases.end(len(table), before=partial(samples.of_sorted, rows), after=merged)

    phases.begin("reduce")
    if final or job.is_associative:
        table = Table(table.keys, reduce_values(job, table))
    if final:
        table = finish(job, table)
    phases.end(len(table), before=merged, after=partial(samples.of_tables, table))
    return table

"""The steps that an engine evaluates: Map, Sort, Merge and Reduce on a chunk, and again on partials.

Map     runs the mapper, and keeps each distinct key once.
Sort    puts the keys in order, and works out where each value belongs.
Merge   moves each key's values together, in input order.
Reduce  makes one value of them, if the reducer is associative or the table covers the whole input.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from weakref import WeakKeyDictionary

from treereduce.errors import TreeReduceError
from treereduce.inputs import Batch, Chunk
from treereduce.jobs import reducers, samples
from treereduce.jobs.associativity import Witnesses, check_witnesses, witnesses_among
from treereduce.jobs.failures import USER_ERRORS, failure
from treereduce.jobs.job import Associative, Job
from treereduce.jobs.mapping import RecordMapping, map_batches
from treereduce.jobs.memory import MemoryLimit, rare_collections
from treereduce.jobs.reducers import built_in
from treereduce.jobs.reducing import finish, lift, reduce_values
from treereduce.jobs.words import Words
from treereduce.tables import Payload, Table
from treereduce.tables.gathering import Gatherer
from treereduce.tables.grouping import Pairs, Sorted, merge, sort_pairs, sort_tables
from treereduce.tables.partition import partition
from treereduce.trace.phases import Phases

# For guessing whether a chunk is worth the kernels: about one pair for each word of text.
BYTES_PER_PAIR = 8

# A large job in small chunks is worth them too.
_pairs_so_far: WeakKeyDictionary[Job, int] = WeakKeyDictionary()


def map_chunk(job: Job, chunk: Chunk, payload: Payload | None, phases: Phases, *, final: bool) -> Table:
    """The partial of one chunk. `final` says that it is the whole input, so the job is finished too."""
    with _step(f"Mapping {chunk.describe()}"):
        opening = samples.Opening()
        # Nested, so that each phase's input is freed as soon as the next has its output.
        merged = _merge(_sort_pairs(_map(job, chunk, payload, opening, phases), phases), phases)
        phases.begin("reduce")
        return _reduce(job, merged, opening.witnesses, phases, final)


def combine(job: Job, tables: Sequence[Table], phases: Phases, *, final: bool) -> Table:
    """The partial of neighbouring partials, given in input order."""
    with _step("Combining partials"):
        merged = _merge(_sort_tables(job, tables, phases), phases)
        phases.begin("reduce")
        witnesses = check_witnesses(job, tables) if isinstance(job.reduce, Associative) else []
        return _reduce(job, merged, witnesses, phases, final)


def split(table: Table, parts: int, phases: Phases) -> list[Table]:
    """The table cut into `parts`. Equal keys go to the same part on every engine."""
    with _step("Splitting a partial"):
        phases.begin("sort")
        tables = partition(table, parts)
        tables[0] = replace(tables[0], witnesses=table.witnesses)
        before, after = partial(samples.of_tables, table), partial(samples.of_tables, *tables)
        phases.end(len(table), before=before, after=after)
        return tables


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


def _map(job: Job, chunk: Chunk, payload: Payload | None, opening: samples.Opening, phases: Phases) -> Pairs:
    phases.begin("map")
    pairs, count = _gather(job, chunk, payload, opening)
    phases.end(count, before=opening.records.copy, after=partial(samples.of_pairs, pairs))
    return pairs


def _gather(job: Job, chunk: Chunk, payload: Payload | None, opening: samples.Opening) -> tuple[Pairs, int]:
    """The chunk's pairs, and how many the mapper gave."""
    limit, size = MemoryLimit(job), chunk.nbytes // BYTES_PER_PAIR
    expected = _pairs_so_far[job] = _pairs_so_far.get(job, 0) + size

    def batches() -> Iterator[Batch]:
        for batch in chunk.batches(payload, job.columns):
            limit.check()
            yield batch

    if isinstance(job.map, Words) and built_in(job.reduce) is reducers.sum:
        counted = job.map.count(lambda: _noting_text(batches(), opening), size, expected, limit)
        if counted is not None:
            return counted
    gatherer = Gatherer(expected, partial(reduce_values, job) if job.is_associative else None)
    count = 0
    for keys, values in (
        map_batches(job, batches(), opening)
        if job.map is None
        else RecordMapping(job, batches(), opening).blocks(expected)
    ):
        try:
            groups = gatherer.index.number(keys)
        except TypeError:
            RecordMapping(job, batches(), opening).find_bad_key()
            raise
        if not count and isinstance(job.reduce, Associative):
            opening.witnesses = witnesses_among(keys, values)
        gatherer.add(groups, lift(job, values))
        count += len(groups)
        limit.check()
    limit.check(gatherer.nbytes)
    return gatherer.pairs(), count


def _noting_text(batches: Iterator[Batch], opening: samples.Opening) -> Iterator[Batch]:
    for batch in batches:
        if not opening.records:
            opening.note(batch.text() or batch.records())
        yield batch


def _sort_pairs(pairs: Pairs, phases: Phases) -> Sorted:
    phases.begin("sort")
    rows = sort_pairs(pairs)
    phases.end(
        len(rows.order), before=partial(samples.of_pairs, pairs), after=partial(samples.of_sorted, rows)
    )
    return rows


def _sort_tables(job: Job, tables: Sequence[Table], phases: Phases) -> Sorted:
    phases.begin("sort")
    MemoryLimit(job).check(3 * sum(table.nbytes for table in tables))
    rows = sort_tables(tables)
    phases.end(
        len(rows.order), before=partial(samples.of_tables, *tables), after=partial(samples.of_sorted, rows)
    )
    return rows


def _merge(rows: Sorted, phases: Phases) -> Table:
    phases.begin("merge")
    table = merge(rows)
    phases.end(len(table), before=partial(samples.of_sorted, rows), after=partial(samples.of_tables, table))
    return table


def _reduce(job: Job, merged: Table, witnesses: Witnesses, phases: Phases, final: bool) -> Table:
    table = merged
    if final or job.is_associative:
        table = Table(merged.keys, reduce_values(job, merged), witnesses=tuple(witnesses))
    if final:
        table = finish(job, table)
    phases.end(len(table), before=partial(samples.of_tables, merged), after=partial(samples.of_tables, table))
    return table

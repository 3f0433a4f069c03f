"""The Map phase: running the user's mapper over a chunk."""

import copy
import datetime
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from decimal import Decimal
from fractions import Fraction
from itertools import chain, islice
from numbers import Number
from types import GeneratorType
from typing import TYPE_CHECKING, Any

import numpy as np

from treereduce.errors import TreeReduceError
from treereduce.inputs import Batch
from treereduce.jobs.failures import USER_ERRORS, BadOutput, check_key, check_output, check_pair, failure
from treereduce.jobs.job import Job
from treereduce.jobs.samples import Opening
from treereduce.tables import kernels
from treereduce.tables.arrow import from_array
from treereduce.tables.columns import Column, Fields, Strings, take, tighten, to_list, weigh
from treereduce.tables.display import brief

if TYPE_CHECKING:
    from treereduce.tables.kernels.draining import Drain

# Pairs are handed on in blocks, which are counted across batches so that they depend on the records alone.
FIRST_BLOCK = 64
BLOCK_PAIRS = 1 << 13
BLOCK_BYTES = 1 << 22

_IMMUTABLE = frozenset(
    {int, float, str, bytes, bool, complex, type(None), Decimal, Fraction}
    | {datetime.date, datetime.datetime, datetime.timedelta}
)


def snapshot(value: Any) -> Any:
    """A copy of a value as it is now.

    A mapper may give one object to several keys, or fill it again, and a reducer may change its values.
    With copies, none of that can reach another pair.
    """
    kind = type(value)
    if kind in _IMMUTABLE:
        return value
    if kind is tuple:
        for item in value:
            if type(item) not in _IMMUTABLE:
                return tuple(map(snapshot, value))
        return value
    if kind is list or kind is set:
        return kind(value if _IMMUTABLE.issuperset(map(type, value)) else map(snapshot, value))
    if kind is dict:
        flat = _IMMUTABLE.issuperset(map(type, value.values()))
        return value.copy() if flat else {key: snapshot(item) for key, item in value.items()}
    if isinstance(value, np.generic) and value.dtype.kind in "biuf":
        return value.item()  # a sum of numpy's small integers would wrap around
    try:
        return copy.deepcopy(value)
    except TypeError as error:
        raise BadOutput(
            f"gave the value {brief(value)}, which cannot be sent between engines ({error}). "
            "Give plain data, such as a list in place of a generator."
        ) from None


class RecordMapping:
    """A mapper at work on some batches, one record at a time."""

    def __init__(self, job: Job, batches: Iterable[Batch], opening: Opening) -> None:
        self._job, self._batches, self._opening = job, batches, opening
        self._current: tuple[Batch, int, Any] | None = None

    def blocks(self, expected: int) -> Iterator[tuple[Column, Column]]:
        """The keys and values that it gives, of about `expected`. Each block is valid until the next.

        The blocks are the same whether or not a kernel fills them, so every engine rounds floats alike.
        """
        pairs, size, drain, tried = chain.from_iterable(self._outputs()), FIRST_BLOCK, None, False
        misfit: list[Any]
        while True:
            with self._explained():
                keys, values, misfit = drain.take(pairs, size) if drain else (*self._take(pairs, size), [])
                if misfit:
                    more_keys, more_values = self._take(chain(misfit, pairs), size - len(keys))
                    keys, drain = to_list(keys) + more_keys, None
                    values = tighten(to_list(values) + to_list(more_values))
            if not tried and len(keys) == size and kernels.pay_off(size, expected):
                drain, tried = _drain_for(keys, values), True
            if len(keys):
                yield keys, values
            if len(keys) < size:
                return
            size = max(1, min(8 * size, BLOCK_PAIRS, BLOCK_BYTES * size // weigh(values)))

    def find_bad_key(self) -> None:
        """Raise the error for the first unhashable key. Hashing every key twice would slow every job."""
        pairs = chain.from_iterable(self._outputs())
        with self._explained():
            while keys := self._take(pairs, 1)[0]:
                check_key(keys[0])

    def _outputs(self) -> Iterator[Any]:
        for batch in self._batches:
            mapper = self._job.mapper_for(batch.file)
            records = batch.records()
            self._opening.note(records)
            for index, record in enumerate(records):
                self._current = batch, index, record
                output = mapper(record)
                if type(output) is not GeneratorType and type(output) is not list:
                    check_output(output)
                yield output
            self._current = None

    def _take(self, pairs: Iterator[Any], size: int) -> tuple[list[Any], Column]:
        """The next pairs. This loop runs for every pair of most jobs, so each operation in it counts."""
        keys, values, checked = [], [], object()
        for pair in islice(pairs, size):
            if type(pair) is not tuple:
                check_pair(pair)
            try:
                key, value = pair
            except ValueError:
                check_pair(pair)
            if value is not checked:  # often it is the same one again
                if type(value) in _IMMUTABLE:
                    checked = value
                else:
                    value = snapshot(value)
            keys.append(key)
            values.append(value)
        return keys, tighten(values)

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except USER_ERRORS as error:
            if self._current is None:  # reading the input failed
                raise
            batch, index, record = self._current
            place = f"{batch.where(index)} ({brief(record)})"
            if isinstance(error, BadOutput):
                raise error.at(place) from None
            stopped = isinstance(error, RuntimeError) and isinstance(error.__cause__, StopIteration)
            raise failure(f"The mapper failed on {place}", (stopped and error.__cause__) or error) from None


def _drain_for(keys: Column, values: Column) -> "Drain | None":
    """A kernel for more pairs like these, if the values are numbers and the keys have a columnar form."""
    from treereduce.tables.kernels.draining import Drain

    key, value = (to_list(take(column, slice(1)))[0] for column in (keys, values))
    fields = key if type(key) is tuple else (key,)
    fit = fields and {str, int}.issuperset(map(type, fields)) and not isinstance(values, list)
    return Drain((key, value)) if fit else None


def map_batches(job: Job, batches: Iterable[Batch], opening: Opening) -> Iterator[tuple[Column, Column]]:
    """The keys and values that a batch mapper gives."""
    for batch in batches:
        records = batch.columns()
        if not len(records):
            continue
        opening.note(records)
        try:
            keys, values = as_columns(job.mapper_for(batch.file)(records))
        except BadOutput as error:
            raise error.at(f"the batch from {batch.where(0)}") from None
        except TreeReduceError:
            raise
        except USER_ERRORS as error:
            raise failure(f"The mapper failed on the batch from {batch.where(0)}", error) from None
        if len(keys):
            yield keys, values


def as_columns(output: Any) -> tuple[Column, Column]:
    """What a batch mapper returned, as a column of keys and a column of values."""
    advice = "Return (keys, values): two arrays of one length, or tuples of such arrays."
    if not isinstance(output, tuple) or len(output) != 2:
        raise BadOutput(f"returned {brief(output)}. {advice}")
    try:
        keys = from_array(output[0])
        values = _as_values(output[1], len(keys))
        lengths = _lengths(keys) + _lengths(values)
    except (TypeError, ValueError, IndexError) as error:
        raise BadOutput(f"returned {brief(output)}: {error}. {advice}") from None
    if len(set(lengths)) != 1:
        raise BadOutput(f"returned columns of lengths {lengths}. {advice}")
    for column in keys.columns if isinstance(keys, Fields) else [keys]:
        if isinstance(column, list) or (isinstance(column, np.ndarray) and column.ndim > 1):
            check_key(tuple(column))
    return keys, values


def _as_values(values: Any, length: int) -> Column:
    if isinstance(values, tuple) and values:
        return Fields(tuple(_as_values(field, length) for field in values))
    column = from_array(np.full(length, values) if isinstance(values, Number) else values)
    if isinstance(column, list):
        return column if _IMMUTABLE.issuperset(map(type, column)) else list(map(snapshot, column))
    return to_list(column) if isinstance(column, Strings) else column


def _lengths(column: Column) -> list[int]:
    if isinstance(column, Fields):
        return [length for field in column.columns for length in _lengths(field)]
    return [len(column)]

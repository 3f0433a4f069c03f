"""Group-by statistics: a batch mapper that does most of the reducing itself."""

import math
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from treereduce.errors import UsageError
from treereduce.jobs import reducers
from treereduce.jobs.job import Job
from treereduce.jobs.library.relational import column_names
from treereduce.tables.arrow import from_array
from treereduce.tables.columns import Array


def group_by(by: str | Sequence[str], value: str) -> Job:
    """A job that gives each group → the count, sum, mean, min and max of the numbers in column `value`.

    `by` names a column, or several for keys that are tuples. Blanks, nulls and NaN are not counted.
    """
    names = column_names(by)
    if value in names:
        raise UsageError(f"{value!r} cannot be both what is grouped by and what is summed.")

    def summarise(batch: Any) -> tuple[Any, tuple[Array, ...]]:
        groups, examples = _groups([batch[name] for name in names])
        keys = tuple(batch[name].take(examples) for name in names)
        return keys[0] if isinstance(by, str) else keys, _summaries(batch[value], groups, len(examples))

    return Job(
        map_batch=summarise,
        reduce=reducers.fields(sum, sum, min, max),
        finish=_statistics,
        columns=dict.fromkeys(names, Hashable) | {value: float},
        name="group by",
    )


def _statistics(key: Any, summary: tuple[Any, ...]) -> dict[str, Any]:
    """The mean waits until now, since a mean of means would be wrong."""
    count, total, low, high = summary
    if not count:
        return {"count": 0, "sum": 0, "mean": None, "min": None, "max": None}
    return {"count": count, "sum": total, "mean": total / count, "min": low, "max": high}


def _groups(columns: list[Any]) -> tuple[Array, Array]:
    """The number of each row's group, and one row of each group."""
    import pyarrow as pa

    groups, size = _codes(columns[0])
    for column in columns[1:]:
        codes, width = _codes(column)
        groups, size = _codes(pa.chunked_array([groups * width + codes]))
    examples = np.full(size, -1)
    for rows in min(len(groups), 16 * size), len(groups):  # the first few usually show every group
        if examples.min() < 0:
            examples[groups[:rows]] = np.arange(rows)
    used = examples >= 0  # a file's dictionary can list values that this batch lacks
    return groups if used.all() else (used.cumsum() - 1)[groups], examples[used]


def _codes(column: Any) -> tuple[Array, int]:
    """A small number for each value, null included, and a bound on those numbers."""
    encoded = column.dictionary_encode().combine_chunks()
    size, codes = len(encoded.dictionary), encoded.indices
    if codes.null_count:
        size, codes = size + 1, codes.cast("int64").fill_null(size)
    return np.from_dlpack(codes).astype(np.int64), size


def _summaries(column: Any, groups: Array, size: int) -> tuple[Array, ...]:
    """The count, sum, min and max of each group. One with no numbers gets what those reducers ignore."""
    missing = column.is_null(nan_is_null=True).combine_chunks()
    if missing.true_count:
        column, groups = column.filter(~np.asarray(missing)), groups[~np.asarray(missing)]
    numbers, counts = np.asarray(from_array(column)), np.bincount(groups, minlength=size)
    low, high = -math.inf, math.inf
    if "int" in str(column.type):
        low, high = int(numbers.min(initial=0)), int(numbers.max(initial=0))
        if not counts.all() or max(-low, high) * len(numbers) >= 2**63:  # only Python's numbers will do
            numbers, low, high = np.array(column.to_pylist(), object), -math.inf, math.inf
    summaries = [np.full(size, start, numbers.dtype) for start in (0, high, low)]
    with np.errstate(all="ignore"):
        for fold, summary in zip((np.add, np.minimum, np.maximum), summaries, strict=True):
            fold.at(summary, groups, numbers)
    return counts, *summaries

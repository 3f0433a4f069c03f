"""Three jobs from databases: group by, sort and join."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from operator import itemgetter
from typing import Any

from treereduce.errors import UsageError
from treereduce.inputs import batches_of
from treereduce.inputs.values import require_columns
from treereduce.jobs import reducers
from treereduce.jobs.job import Job

Row = dict[str, Any]


def group_by(by: str | Sequence[str], value: str) -> Job:
    """A job that gives each group → the count, sum, mean, min and max of the numbers in column `value`.

    `by` names a column, or several for keys that are tuples. Blanks, nulls and NaN are not counted.
    """
    keys = _names(by)
    if value in keys:
        raise UsageError(f"{value!r} cannot be both what is grouped by and what is summed.")

    # Arrow shrinks a batch to one row a group. The mean waits for `finish`, since means cannot be merged.
    def summarise(batch: Any) -> tuple[Any, tuple[Any, ...]]:
        table = batch.select(keys).append_column(value, _summable(batch[value]))
        table = table.rename_columns([*map(str, range(len(keys))), "x"])
        groups = table.group_by(table.column_names[:-1], use_threads=False).aggregate(
            [("x", "count"), ("x", "sum"), ("x", "min"), ("x", "max")]
        )
        *key, count, total, low, high = groups.columns
        values = count, _filled(total, 0), _filled(low, math.inf), _filled(high, -math.inf)
        return key[0] if isinstance(by, str) else tuple(key), values

    def statistics(key: Any, summary: tuple[Any, ...]) -> Row:
        count, total, low, high = summary
        if not count:
            return {"count": 0, "sum": 0, "mean": None, "min": None, "max": None}
        return {"count": count, "sum": total, "mean": total / count, "min": low, "max": high}

    return Job(
        map_batch=summarise,
        reduce=reducers.fields(sum, sum, min, max),
        finish=statistics,
        columns=dict.fromkeys(keys, object) | {value: float},
        name="group by",
    )


def _summable(numbers: Any) -> Any:
    """The column with NaN as null, and of a type in which Arrow's sum cannot overflow."""
    import pyarrow as pa
    import pyarrow.compute as pc

    if pa.types.is_floating(numbers.type):
        numbers = numbers.cast(pa.float64())
        nan = pc.is_nan(numbers)
        return pc.if_else(nan, None, numbers) if pc.any(nan).as_py() else numbers
    largest = max(abs(extreme or 0) for extreme in pc.min_max(numbers).as_py().values())
    return numbers.cast(pa.int64() if largest * len(numbers) < 2**63 else pa.decimal128(38))


def _filled(numbers: Any, neutral: float) -> Any:
    """The column with, for each null, a value that its reducer ignores."""
    if not numbers.null_count and numbers.type in ("int64", "double"):
        return numbers
    exact = float if numbers.type == "double" else int
    return [neutral if number is None else exact(number) for number in numbers.to_pylist()]


def sort(by: str | Sequence[str] | Callable[[Any], Any] | None = None) -> Job:
    """A job that gives each sort key → its records, in input order.

    The key is the record itself, the columns that `by` names, or `by(record)`. There is nothing else to
    do, since a result is in key order: `chain.from_iterable(result.values())` is a stable sort.
    """
    key = by if by is None or callable(by) else itemgetter(*_names(by))

    def keyed(record: Any) -> Iterator[tuple[Any, list[Any]]]:
        yield record if key is None else key(record), [record]

    return Job(keyed, reducers.concat, name="sort")


def join(right: Any, on: str | Sequence[str], how: str = "inner") -> Job:
    """A job that gives each key → its rows of the submitted table, joined with those of `right`.

    `right` goes to every engine, so it should be the smaller table. With `how="left"`, rows without a
    partner are kept, with None for what they lack. A key that holds None has no partner. A column
    of `right` whose name is taken gets the suffix `_right`.
    """
    if how not in ("inner", "left"):
        raise UsageError(f'how= must be "inner" or "left", not {how!r}.')
    keys = _names(on)
    key_of = itemgetter(*keys)
    partners, others = _indexed(right, keys)
    unmatched = [dict.fromkeys(others)] if how == "left" else []
    kinds = {_kind(key) for key in partners}

    def joined(row: Row, side: dict[Any, list[Row]]) -> Iterator[tuple[Any, list[Row]]]:
        key = key_of(row)
        if key not in side and kinds and _kind(key) not in {None, *kinds}:
            raise TypeError(f"{on!r} is text in one table and not in the other. Use types= in read_csv")
        for partner in side.get(key, unmatched):
            yield (
                key,
                [row | {f"{name}_right" if name in row else name: partner.get(name) for name in others}],
            )

    return Job(joined, reducers.concat, side=partners, name="join")


def _indexed(table: Any, keys: list[str]) -> tuple[dict[Any, list[Row]], list[str]]:
    """The rows of a table by key, and the names of its other columns."""
    rows: dict[Any, list[Row]] = {}
    names: Row = {}
    key_of = itemgetter(*keys)
    for batch in batches_of(table):
        for index, row in enumerate(batch.records()):
            if not isinstance(row, dict) or not all(name in row for name in keys):
                found = list(row) if isinstance(row, dict) else []
                require_columns(keys, found, partial(batch.where, index))
            names |= row
            if _kind(key := key_of(row)) is not None:
                rows.setdefault(key, []).append(row)
    return rows, [name for name in names if name not in keys]


def _kind(key: Any) -> tuple[bool, ...] | None:
    """Which parts of a key are text, since "1" never equals 1. None for a key with a missing part."""
    parts = key if isinstance(key, tuple) else (key,)
    return None if None in parts else tuple(isinstance(part, str) for part in parts)


def _names(columns: str | Sequence[str]) -> list[str]:
    names = list(columns) if isinstance(columns, list | tuple) else [columns]
    if not names or not all(isinstance(name, str) for name in names) or len(set(names)) < len(names):
        raise UsageError(f"Expected the name of a column, or a list of different ones, not {columns!r}.")
    return [str(name) for name in names]

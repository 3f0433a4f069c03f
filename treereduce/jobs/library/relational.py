"""Two jobs from databases: sort and join."""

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


def sort(by: str | Sequence[str] | Callable[[Any], Any] | None = None) -> Job:
    """A job that gives each sort key → its records, in input order.

    The key is the record itself, the columns that `by` names, or `by(record)`. There is nothing else to
    do, since a result is in key order: `chain.from_iterable(result.values())` is a stable sort.
    """
    if by is None:  # equal records need only be counted
        return Job(lambda record: [(record, 1)], sum, lambda record, times: [record] * times, name="sort")
    key = by if callable(by) else itemgetter(*column_names(by))

    def keyed(record: Any) -> Iterator[tuple[Any, list[Any]]]:
        yield key(record), [record]

    return Job(keyed, reducers.concat, name="sort")


def join(right: Any, on: str | Sequence[str], how: str = "inner") -> Job:
    """A job that gives each key → its rows of the submitted table, joined with those of `right`.

    `right` goes to every engine, so it should be the smaller table. With `how="left"`, rows without a
    partner are kept, with None for what they lack. A key that holds None has no partner. A column
    of `right` whose name is taken gets the suffix `_right`.
    """
    if how not in ("inner", "left"):
        raise UsageError(f'how= must be "inner" or "left", not {how!r}.')
    keys = column_names(on)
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


def column_names(columns: str | Sequence[str]) -> list[str]:
    """One name or several, as a list."""
    names = list(columns) if isinstance(columns, list | tuple) else [columns]
    if not names or not all(isinstance(name, str) for name in names) or len(set(names)) < len(names):
        raise UsageError(f"Expected the name of a column, or a list of different ones, not {columns!r}.")
    return [str(name) for name in names]

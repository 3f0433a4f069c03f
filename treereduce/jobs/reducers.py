"""The built-in reducers. Each is safe to run at every node of the tree.

Calling one, as `mean(key, values)`, gives its plain definition. Engines reach the same answer in three
steps, on whole columns: `lift` makes each value a partial, `fold` joins a key's partials into one at
every node, and `lower` turns the last partial into the answer. A mean's partial is (sum, count).
"""

import builtins
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import Any

import numpy as np

from treereduce.errors import UsageError, whole_number
from treereduce.tables.columns import Array, Column, Fields, take, tighten, to_list
from treereduce.tables.grouping import sum_integers

__all__ = ["concat", "count", "distinct", "fields", "max", "mean", "min", "sum", "top", "union"]

KEYS_AT_ONCE = 2048


class Reducer(ABC):
    """A built-in reducer."""

    @abstractmethod
    def __call__(self, key: Any, values: list[Any]) -> Any:
        """The answer for all of a key's values."""

    def lift(self, values: Column) -> Column:
        """A partial for each value."""
        return values

    @abstractmethod
    def fold(self, partials: Column, bounds: Array) -> Column:
        """One partial for each stretch of partials between neighbouring bounds."""

    def lower(self, partials: Column) -> Column:
        """The answer for each partial."""
        return partials


def stretches(values: Column, bounds: Array) -> Iterator[list[Any]]:
    """The list of values between each two neighbouring bounds."""

    def some(first: int) -> Iterator[list[Any]]:  # Python's objects take far more room than an array
        edges = bounds[first : first + KEYS_AT_ONCE + 1]
        items, offsets = to_list(take(values, slice(edges[0], edges[-1]))), (edges - edges[0]).tolist()
        return map(items.__getitem__, map(slice, offsets, offsets[1:]))

    return chain.from_iterable(map(some, range(0, len(bounds) - 1, KEYS_AT_ONCE)))


@dataclass(frozen=True, repr=False)
class _Fold(Reducer):
    """Partials are joined by a function of a list, or by a numpy function where they are numbers."""

    name: str
    join: Callable[[list[Any]], Any]
    ufunc: np.ufunc | None = None
    wrap: Callable[[Any], Any] | None = None

    def __repr__(self) -> str:
        return self.name

    def __call__(self, key: Any, values: list[Any]) -> Any:
        return self.join(list(values if self.wrap is None else map(self.wrap, values)))

    def lift(self, values: Column) -> Column:
        return values if self.wrap is None else list(map(self.wrap, to_list(values)))

    def fold(self, partials: Column, bounds: Array) -> Column:
        if self.ufunc is None or not isinstance(partials, np.ndarray):
            return tighten(list(map(self.join, stretches(partials, bounds))))
        if len(partials) == len(bounds) - 1 and partials.dtype != bool:
            return partials
        if self.ufunc is np.add and _may_overflow(partials):
            exact = np.add.reduceat(partials.astype(object), bounds[:-1])
            return tighten(list(exact))
        if self.ufunc is np.add and partials.dtype == np.int64 and partials.ndim == 1:
            return sum_integers(partials, bounds)
        with np.errstate(all="ignore"):  # Python's floats reach infinity and NaN without a warning
            return self.ufunc.reduceat(partials, bounds[:-1])


def _may_overflow(numbers: Array) -> bool:
    if numbers.dtype.kind != "i" or not numbers.size:
        return False
    return builtins.max(int(numbers.max()), -int(numbers.min())) * len(numbers) >= 2**63


class _Count(Reducer):
    """How many values the key has."""

    def __repr__(self) -> str:
        return "count"

    def __call__(self, key: Any, values: list[Any]) -> int:
        return len(values)

    def lift(self, values: Column) -> Column:
        return np.ones(len(values), np.int64)

    def fold(self, partials: Column, bounds: Array) -> Column:
        return sum.fold(partials, bounds)


class _Mean(Reducer):
    """The mean of numbers or of numpy vectors."""

    def __repr__(self) -> str:
        return "mean"

    def __call__(self, key: Any, values: list[Any]) -> Any:
        return _add_up(values) / len(values)

    def lift(self, values: Column) -> Column:
        return Fields((values, count.lift(values)))

    def fold(self, partials: Column, bounds: Array) -> Column:
        return Fields(tuple(sum.fold(column, bounds) for column in _split(partials, 2)))

    def lower(self, partials: Column) -> Column:
        totals, counts = _split(partials, 2)
        if isinstance(totals, np.ndarray) and isinstance(counts, np.ndarray):
            return np.divide(totals.T, counts).T
        return tighten([total / n for total, n in zip(to_list(totals), to_list(counts), strict=True)])


@dataclass(frozen=True)
class _EachField(Reducer):
    reducers: tuple[Reducer, ...]
    names: tuple[str, ...] | None

    def __call__(self, key: Any, values: list[Any]) -> Any:
        answers = tuple(reducer(key, to_list(column)) for reducer, column in self._pair_up(values))
        return answers if self.names is None else dict(zip(self.names, answers, strict=True))

    def lift(self, values: Column) -> Column:
        return Fields(tuple(reducer.lift(column) for reducer, column in self._pair_up(values)))

    def fold(self, partials: Column, bounds: Array) -> Column:
        return Fields(tuple(reducer.fold(column, bounds) for reducer, column in self._pair_up(partials)))

    def lower(self, partials: Column) -> Column:
        return Fields(tuple(reducer.lower(column) for reducer, column in self._pair_up(partials)), self.names)

    def _pair_up(self, values: Column) -> Iterable[tuple[Reducer, Column]]:
        return zip(self.reducers, _split(values, len(self.reducers)), strict=True)


def _split(values: Column, width: int) -> tuple[Column, ...]:
    """A column of tuples as one column for each field."""
    if isinstance(values, Fields) and len(values.columns) == width:
        return values.columns
    rows = to_list(values)
    for row in rows:
        if not isinstance(row, tuple | list | np.ndarray) or len(row) != width:
            raise TypeError(
                f"fields() has {width} reducers, so each value must be a tuple of {width}: {row!r}"
            )
    return tuple(tighten([row[field] for row in rows]) for field in range(width))


def _add_up(values: list[Any]) -> Any:
    first = values[0]
    narrow = isinstance(first, np.ndarray) and first.dtype.kind in "iu" and first.itemsize < 8
    return builtins.sum(values, np.int64(0) if narrow else 0)


def _extreme(pick: Callable[[list[Any]], Any], ufunc: np.ufunc, values: list[Any]) -> Any:
    if isinstance(values[0], np.ndarray):
        return ufunc.reduce(values)
    # Python's min and max keep or drop a NaN according to its position, which a tree would change.
    for value in values:
        if value != value:
            return value
    return pick(values)


def _union(values: list[Any]) -> set[Any]:
    for value in values:
        if isinstance(value, str | bytes):
            raise TypeError(f"union joins sets, not {value!r}. For the set of the values, use distinct")
    return set().union(*values)


def _concat(values: list[Any]) -> Any:
    first = values[0]
    if isinstance(first, str | bytes):
        return first[:0].join(values)
    if isinstance(first, np.ndarray):
        return np.concatenate(values)
    for value in values:
        if not isinstance(value, list | tuple):
            raise TypeError(f"concat joins strings, lists or arrays, all of one kind, not {value!r}")
    return (tuple if isinstance(first, tuple) else list)(chain.from_iterable(values))


def _alone(value: Any) -> tuple[Any]:
    return (value,)


def _largest(k: int, key: Callable[[Any], Any] | None, lists: list[Any]) -> list[Any]:
    values = chain.from_iterable(lists)
    ranked = [value for value in values if (rank := value if key is None else key(value)) == rank]
    return sorted(ranked, key=key, reverse=True)[:k]


sum: Reducer = _Fold("sum", _add_up, np.add)
"""The sum. Integers never overflow; numpy vectors add element by element."""

min: Reducer = _Fold("min", partial(_extreme, builtins.min, np.minimum), np.minimum)
"""The smallest value, or NaN if there is one; numpy vectors compare element by element."""

max: Reducer = _Fold("max", partial(_extreme, builtins.max, np.maximum), np.maximum)
"""The largest value, or NaN if there is one; numpy vectors compare element by element."""

count: Reducer = _Count()
"""How many values the key has."""

mean: Reducer = _Mean()
"""The mean of numbers or of numpy vectors."""

union: Reducer = _Fold("union", _union)
"""The union of values that are sets."""

distinct: Reducer = _Fold("distinct", _union, wrap=_alone)
"""The set of the values themselves."""

concat: Reducer = _Fold("concat", _concat)
"""Strings, bytes, lists, tuples or arrays, joined in input order."""


def top(k: int, key: Callable[[Any], Any] | None = None) -> Reducer:
    """A list of the `k` largest values, or those with the largest `key(value)`, largest first.

    Equal values come in input order, and NaN is left out.
    """
    k = whole_number("The k of top(k)", k)
    return _Fold(f"top({k})", partial(_largest, k, key), wrap=_alone)


def fields(*reducers: Any, **named: Any) -> Reducer:
    """One built-in reducer for each field of values that are tuples.

    `fields(sum, max)` gives tuples, and `fields(total=sum, highest=max)` gives dicts.
    """
    given = reducers or tuple(named.values())
    known = tuple(reducer for reducer in map(built_in, given) if reducer is not None)
    if bool(reducers) == bool(named) or len(known) < len(given):
        raise UsageError(
            "fields() takes built-in reducers, all with names or all without: "
            "fields(sum, max) or fields(total=sum, highest=max)."
        )
    return _EachField(known, tuple(named) or None)


def built_in(reduce: object) -> Reducer | None:
    """The built-in reducer that `reduce` stands for, if any. Python's sum, min, max and len do."""
    for function, reducer in (builtins.sum, sum), (builtins.min, min), (builtins.max, max), (len, count):
        if reduce is function:
            return reducer
    return reduce if isinstance(reduce, Reducer) else None

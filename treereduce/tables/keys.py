"""Keys as Python objects: when two are the same, and in which order they come.

Keys are equal as in a dict, except that every NaN is the same key. The order is the same in every
process: None, numbers, NaN, complex numbers, str, bytes, tuples, frozensets, then other types by name.
"""

import math
import re
from collections.abc import Callable
from contextlib import suppress
from datetime import date, datetime, timedelta
from enum import Enum
from itertools import chain
from numbers import Number
from types import BuiltinFunctionType, FunctionType
from typing import Any

import numpy as np

from treereduce.errors import JobError
from treereduce.tables.columns import Array

_NONE, _REAL, _NAN, _COMPLEX, _STR, _BYTES, _TUPLE, _SET, _OTHER = range(9)
_ORDERED_TYPES = frozenset({str, int, bool, bytes, type(None), date, datetime, timedelta})
_NAMED_TYPES = (Enum, type, FunctionType, BuiltinFunctionType)
_ADDRESS = re.compile(r" at 0x[0-9a-fA-F]+")


def is_number(key: object) -> bool:
    """Whether the key can equal an int or a float."""
    return isinstance(key, Number | np.bool_) and not isinstance(key, np.timedelta64)


def _are_simple(keys: list[Any]) -> bool:
    """Whether the keys hold no NaN and nothing that Python would order only in part, such as a set."""
    kinds = set(map(type, keys))
    if tuple in kinds:
        tuples = keys if len(kinds) == 1 else [key for key in keys if type(key) is tuple]
        if not _are_simple(list(chain.from_iterable(tuples))):
            return False
    ordered = kinds - {float, tuple} <= _ORDERED_TYPES
    return ordered and (float not in kinds or all(key == key for key in keys))


def canonical(key: Any) -> Any:
    """The key with each NaN in it replaced by one object, which a dict then finds by identity."""
    return _with_numbers(key, _one_nan)


def stand_in(key: Any) -> Any:
    """What to file a key under in a dict: the `canonical` one, with a seeded hash for wide integers."""
    return _with_numbers(key, _one_nan_or_wide)


class _Wide(int):
    """Python's hash of an integer is its remainder by 2**61 - 1, so any number of them can share one."""

    def __hash__(self) -> int:
        return hash(hex(self))


def _one_nan(number: Any) -> Any:
    return math.nan if number != number else number


def _one_nan_or_wide(number: Any) -> Any:
    if number != number:
        return math.nan
    exact = number.item() if isinstance(number, np.generic) else number
    real = exact.real
    wide = not -(2**64) < real < 2**64 and real not in (math.inf, -math.inf) and exact == int(real)
    return _Wide(int(real)) if wide else number


def _is_plain(key: Any) -> bool:
    return -(2**64) < key < 2**64 if type(key) is int or type(key) is float else type(key) in _ORDERED_TYPES


def _with_numbers(key: Any, change: Callable[[Any], Any]) -> Any:
    """The key with `change` applied to its unusual numbers. If that changes none, it is the same object."""
    if _is_plain(key) or (type(key) is tuple and all(map(_is_plain, key))):
        return key
    if isinstance(key, tuple | frozenset):
        items = [_with_numbers(item, change) for item in key]
        if all(new is old for new, old in zip(items, key, strict=True)):
            return key
        return tuple.__new__(type(key), items) if isinstance(key, tuple) else frozenset(items)
    return change(key) if is_number(key) else key


class Numbering(dict[Any, int]):
    """Numbers keys from 0, in the order in which they are first looked up."""

    def __init__(self) -> None:
        self._stood_for: dict[int, Any] = {}

    def __missing__(self, key: Any) -> int:
        filed, fresh = key if type(key) is str else stand_in(key), len(self)
        number = self.setdefault(filed, fresh)
        if filed is not key and number == fresh:
            self._stood_for[number] = canonical(key)
        return number

    def distinct(self) -> list[Any]:
        """The keys, by number."""
        keys = list(self)
        for number, key in self._stood_for.items():
            keys[number] = key
        return keys

    def number(self, keys: list[Any]) -> Array:
        """The number of each key."""
        return np.fromiter(map(self.__getitem__, keys), np.int64, len(keys))


def sort_order(keys: list[Any]) -> list[int]:
    """The positions of the keys, in key order."""
    positions = range(len(keys))
    if _are_simple(keys):
        with suppress(TypeError):
            return sorted(positions, key=keys.__getitem__)
    try:
        return sorted(positions, key=[sort_key(key) for key in keys].__getitem__)
    except TypeError:  # as for datetimes with and without a time zone
        return sorted(positions, key=[sort_key(key, by_repr=True) for key in keys].__getitem__)


def sort_key(key: Any, by_repr: bool = False) -> tuple[Any, ...]:
    """A stand-in for the key that compares with that of any other. `by_repr` distrusts the types' `<`."""
    if key is None:
        return (_NONE,)
    if type(key) is int:
        return _REAL, key
    if isinstance(key, str):
        return _STR, key
    if isinstance(key, bytes):
        return _BYTES, key
    if isinstance(key, tuple):
        return _TUPLE, [sort_key(item, by_repr) for item in key]
    if isinstance(key, frozenset):
        return _SET, sorted(sort_key(item, by_repr) for item in key)
    if is_number(key):
        number = key.item() if isinstance(key, np.generic) else key
        if number != number:
            return (_NAN,)
        return (_COMPLEX, number.real, number.imag) if number.imag else (_REAL, number.real)
    kind: Any = type(key)
    if kind.__eq__ is object.__eq__ and not isinstance(key, _NAMED_TYPES):
        raise JobError(
            f"A key of type {kind.__name__} equals only itself, so its copies on two engines would never "
            "meet. Give the class __eq__ and __hash__ (@dataclass(frozen=True) does), or use a tuple."
        )
    with suppress(TypeError):
        if not by_repr and not key < key:
            return _OTHER, kind.__qualname__, key
    return _OTHER, kind.__qualname__, _ADDRESS.sub("", repr(key))

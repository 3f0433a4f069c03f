"""Copying the pairs of a Python iterator straight into columns.

A loop in Python spends longer on storing a pair than a mapper does on making it. This one is compiled.
It holds the GIL, and checks each object's exact type before it looks inside.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numba import types

from treereduce.tables.columns import Array, Column, Fields, Strings
from treereduce.tables.kernels.base import INT, OUT_BYTES, OUT_INTS, inline, kernel, u64
from treereduce.tables.kernels.intrinsics import object_field, raise_pending

OBJECT = INT  # an address, as `id` gives

# Where `Py_TYPE`, `Py_SIZE` and `PyTuple_GET_ITEM` look. Calling functions for these doubles the cost.
TYPE_AT, LENGTH_AT, ITEMS_AT = object.__basicsize__ - 8, object.__basicsize__, tuple.__basicsize__


def _c(name: str, result: Any, *arguments: Any) -> Any:
    return types.ExternalFunction(name, result(*arguments))


_next = _c("PyIter_Next", OBJECT, OBJECT)
_release = _c("Py_DecRef", types.void, OBJECT)
_integer = _c("PyLong_AsLongLongAndOverflow", INT, OBJECT, types.voidptr)
_float = _c("PyFloat_AsDouble", types.float64, OBJECT)
_utf8 = _c("PyUnicode_AsUTF8AndSize", INT, OBJECT, types.voidptr)
_append = _c("PyList_Append", types.intc, OBJECT, OBJECT)
_error = _c("PyErr_Occurred", OBJECT)
_clear_error = _c("PyErr_Clear", types.void)
_copy = _c("memcpy", INT, types.voidptr, INT, INT)

# The parts of a pair are itself, its key and value, and their fields. A shape has a row for each part,
# parents first, that says what is expected and where it is found.
KIND, TYPE, LENGTH, PARENT, PLACE = range(5)
KINDS = tuple, str, int, float
TUPLE, STR, INTEGER, FLOAT = range(4)

TEXT_BYTES = 1 << 22


class Drain:
    """Takes pairs for as long as their parts have exactly the types of the model's, which are `KINDS`."""

    def __init__(self, model: tuple[Any, Any]) -> None:
        rows: list[tuple[int, ...]] = []
        _describe(model, 0, 0, rows)
        self._model, self._shape, self._text = model, np.array(rows), np.empty(TEXT_BYTES, np.uint8)

    def take(self, pairs: Iterator[Any], size: int) -> tuple[Column, Column, list[Any]]:
        """Up to `size` keys and values, and a list with the item that did not fit, if one came.

        Strings are valid until the next call. Whatever the iterator raises is raised.
        """
        pairs, misfit, cells = iter(pairs), list[Any](), np.empty((size, len(self._shape), 2), np.int64)
        count, used = _drain(id(pairs), id(misfit), self._shape, cells, self._text, np.zeros(1, np.int64))
        keys, values = _column(self._model, iter(cells[:count].transpose(1, 2, 0)), self._text[:used]).columns
        return keys, values, misfit


def _describe(part: Any, parent: int, place: int, rows: list[tuple[int, ...]]) -> None:
    fields, row = part if type(part) is tuple else (), len(rows)
    rows.append((KINDS.index(type(part)), id(type(part)), len(fields), parent, place))
    for index, field in enumerate(fields):
        _describe(field, row, ITEMS_AT + 8 * index, rows)


def _column(part: Any, cells: Iterator[Array], text: Array) -> Any:
    first, second = next(cells)
    if type(part) is tuple:
        return Fields(tuple(_column(field, cells, text) for field in part))
    return Strings(text, first, second) if type(part) is str else first.view(type(part)).copy()


@inline
def _store(pair: int, shape: Array, cells: Array, text: Array, used: int, answer: Array) -> int:
    """Fill two cells for each part: a number, a str's span in `text`, or a tuple's address for its fields.

    Returns how much of `text` is now used, or -1 if the pair does not fit.
    """
    for row in range(len(shape)):
        kind = shape[row, KIND]
        part = object_field(cells[u64(shape[row, PARENT]), 0] + shape[row, PLACE]) if row else pair
        if object_field(part + TYPE_AT) != shape[row, TYPE]:
            return -1
        if kind == TUPLE:
            cells[row, 0], fits = part, object_field(part + LENGTH_AT) == shape[row, LENGTH]
        elif kind == STR:
            source = _utf8(part, answer.ctypes)  # none if it has a lone surrogate
            if fits := source != 0 and used + answer[0] <= len(text):
                _copy(text[used:].ctypes, source, answer[0])
                cells[row, 0], cells[row, 1], used = used, used + answer[0], used + answer[0]
        elif kind == INTEGER:
            answer[0] = 0
            cells[row, 0], fits = _integer(part, answer.ctypes), answer[0] == 0
        else:
            cells[row, 0], fits = np.float64(_float(part)).view(np.int64), True
        if not fits:
            return -1
    return used


@kernel(OBJECT, OBJECT, INT[:, ::1], INT[:, :, ::1], OUT_BYTES, OUT_INTS, nogil=False)
def _drain(
    pairs: int, misfit: int, shape: Array, cells: Array, text: Array, answer: Array
) -> tuple[int, int]:
    """Returns how many pairs it stored, and how much of `text` they use."""
    count = used = 0
    while count < len(cells):
        pair = _next(pairs)
        if not pair:
            break
        now_used = _store(pair, shape, cells[count], text, used, answer)
        if now_used < 0:
            _clear_error()
            _append(misfit, pair)
        _release(pair)
        if now_used < 0:
            break
        count, used = count + 1, now_used
    if _error():
        raise_pending()
    return count, used

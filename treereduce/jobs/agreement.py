"""Whether two answers are the same but for the rounding of floats."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from decimal import Decimal
from itertools import islice
from numbers import Number
from typing import Any

import numpy as np

# Relative to the floats compared, or to the largest input, since a sum that cancels keeps its error.
TOLERANCE = 1e-9
TOLERANCE_FLOAT32 = 1e-4

_INEXACT = (float, complex, Decimal, np.inexact)
_DEEPEST = 24


def agree(a: Any, b: Any, inputs: Any = 1e-3) -> bool:
    """Whether `a` and `b`, computed from `inputs`, are equal within the tolerance."""
    if _equal(a, b):
        return True
    sizes = [np.abs(numbers) for numbers in _floats(inputs, _DEEPEST)]
    scale = max((float(some[np.isfinite(some)].max(initial=0)) for some in sizes), default=0.0)
    return _close(a, b, scale, _DEEPEST, False)


def _equal(a: Any, b: Any) -> bool:
    with suppress(Exception):
        return (a == b) is True
    return False


def _state(value: Any) -> list[Any] | None:
    """What pickle would save of an object: all there is to compare if it has no usable `==`."""
    with suppress(Exception):
        if not isinstance(value, str | bytes | Number | type | None):
            parts = value.__reduce_ex__(4)[1:]
            return [list(part) if isinstance(part, Iterator) else part for part in parts]
    return None


def _floats(value: Any, depth: int) -> Iterator[Any]:
    if isinstance(value, np.ndarray | np.generic) and value.dtype.kind in "fc":
        yield np.ravel(value)
    elif isinstance(value, _INEXACT) or (isinstance(value, int) and 2**53 < abs(value) < 2**1023):
        yield np.array([complex(value)])
    elif depth and not isinstance(value, np.ndarray):
        items = value.values() if isinstance(value, Mapping) else value
        if items is value and not isinstance(value, list | tuple | set | frozenset):
            items = _state(value) or ()
        for item in islice(items, 256):
            yield from _floats(item, depth - 1)


def _close(a: Any, b: Any, scale: float, depth: int, hidden: bool) -> bool:
    """`hidden` is set inside an object, where the order of a list may mean nothing."""
    if a is b or not depth or _equal(a, b):
        return True
    if isinstance(a, np.ndarray | np.generic | Number) and isinstance(b, np.ndarray | np.generic | Number):
        return _numbers_close(a, b, scale, depth)
    if isinstance(a, Mapping) and isinstance(b, Mapping):
        return a.keys() == b.keys() and all(_close(a[key], b[key], scale, depth - 1, hidden) for key in a)
    if isinstance(a, list | tuple | set | frozenset) and isinstance(b, list | tuple | set | frozenset):
        if len(a) != len(b):
            return False
        if all(_close(x, y, scale, depth - 1, hidden) for x, y in zip(a, b, strict=True)):
            return True
        unordered = isinstance(a, set | frozenset) or (isinstance(a, list) and (hidden or _is_a_set(a)))
        in_order = zip(sorted(a, key=repr), sorted(b, key=repr), strict=True)
        return unordered and all(_close(x, y, scale, depth - 1, hidden) for x, y in in_order)
    first, second = _state(a), _state(b)
    return type(a) is type(b) and first is not None and _close(first, second, scale, depth - 1, True)


def _is_a_set(items: list[Any]) -> bool:
    """Whether the list could be `list(some_set)`, whose order is an accident."""
    with suppress(TypeError):
        return len(set(items)) == len(items)
    return False


def _numbers_close(a: Any, b: Any, scale: float, depth: int) -> bool:
    x, y = (np.asarray(float(number) if isinstance(number, Decimal) else number) for number in (a, b))
    kinds = {x.dtype.kind, y.dtype.kind}
    if x.shape != y.shape:
        return False
    if "O" in kinds and x.ndim:
        return _close(x.tolist(), y.tolist(), scale, depth - 1, False)
    if not kinds & set("fc"):
        return bool(np.array_equal(x, y))
    with np.errstate(all="ignore"):
        single = any(side.dtype in (np.float16, np.float32, np.complex64) for side in (x, y))
        x, y = x.astype(complex), y.astype(complex)
        finite = np.isfinite(x) & np.isfinite(y)
        scale = max(scale, np.abs(x[finite]).max(initial=0))
        near = np.abs(x - y) <= scale * (TOLERANCE_FLOAT32 if single else TOLERANCE)
        # With huge inputs, whether a float overflows depends on the order of operations.
        alike = (x == y) | (np.isnan(x) & np.isnan(y)) | (scale > (1e18 if single else 1e150))
        return bool(np.where(finite, near, alike).all())

"""Checks and conversions of named fields, with errors that say where."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from treereduce.errors import InputError


def require_columns(wanted: Iterable[str], names: Sequence[str], where: Callable[[], str]) -> None:
    """Fail unless every wanted column is among `names`."""
    present = set(names)
    for name in wanted:
        if name not in present:
            found = (
                f"Its columns are {', '.join(map(repr, names[:50]))}" if names else "It has no named columns"
            )
            raise InputError(f"{where()} has no column {name!r}. {found}.")


def converted(
    values: Iterable[Any], convert: Callable[[Any], Any], name: str, where: Callable[[int], str]
) -> list[Any]:
    """The values of a column, converted. Blank ones become None."""
    results: list[Any] = []
    keep = results.append
    try:
        for value in values:
            keep(None if value is None or (type(value) is str and not value.strip()) else convert(value))
    except (ValueError, TypeError, ArithmeticError):
        raise InputError(
            f"{where(len(results))}: {value!r:.60} in column {name!r} is no valid "
            f"{getattr(convert, '__name__', 'value')}. Correct it or leave it empty. In read_csv, "
            'decimal="," reads 12,5, and types= takes a function of your own for any other spelling.'
        ) from None
    return results

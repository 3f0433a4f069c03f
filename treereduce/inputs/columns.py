"""Records as columns, for mappers that work on a whole batch at once."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from treereduce.errors import InputError
from treereduce.inputs.chunks import Needs
from treereduce.inputs.values import converted, require_columns

Where = Callable[[int], str]


def from_records(records: Sequence[Any], needs: Needs, where: Where) -> Any:
    """Dicts as an Arrow table, with null for a missing field. Anything else as a numpy array."""
    if not isinstance(records[0], dict):
        require_columns(needs or (), [], lambda: where(0))
        return _array(records)
    for index, record in enumerate(records):
        if not isinstance(record, dict):
            raise InputError(f"{where(index)} is {record!r:.60}, where a dict of fields is expected.")
    names: Iterable[str] = needs or dict.fromkeys(name for record in records for name in record)
    columns = {}
    for name in names:
        values = [record.get(name) for record in records]
        if needs and needs[name] is float and str in set(map(type, values)):
            values = converted(values, float, name, where)
        columns[name] = column(values, name, where)
    return select(pa.table(columns), needs, where)


def _array(records: Sequence[Any]) -> Any:
    """Numbers, or rows of them, with a numeric type. Anything else stays the objects that it is."""
    try:
        array = np.asarray(records)
        rounded = array.dtype.kind == "f" and any(type(n) is int and abs(n) > 2**53 for n in records)
        if array.dtype.kind in "biufc" and not rounded:
            return array
    except ValueError:  # rows of several lengths
        pass
    return np.fromiter(records, dtype=object, count=len(records))


def column(values: Sequence[Any], name: str, where: Where) -> Any:
    """The values as an Arrow array."""
    try:
        return pa.array(values)
    except (pa.ArrowException, OverflowError) as error:
        raise InputError(
            f"From {where(0)} on, the values of {name!r} do not fit one type of column: {error}. "
            "Give them one type, or use a mapper that takes a record at a time."
        ) from None


def select(table: Any, needs: Needs, where: Where) -> Any:
    """The columns of an Arrow table that are needed, with numbers where they are asked for."""
    if needs is None:
        return table
    require_columns(needs, table.column_names, lambda: where(0))
    return pa.table(
        {name: _numbers(table[name], name, where) if needs[name] is float else table[name] for name in needs}
    )


def _numbers(values: Any, name: str, where: Where) -> Any:
    if pa.types.is_integer(values.type) or pa.types.is_floating(values.type):
        return values
    if values.null_count == len(values):  # integers, since they turn no other batch's sum into a float
        return pa.nulls(len(values), pa.int64())
    return pa.array(converted(values.to_pylist(), float, name, where), pa.float64())

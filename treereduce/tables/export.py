"""A reduced table as named columns, for Arrow, pandas and files."""

import json
import math
import os
import secrets
from collections.abc import Callable, Iterator, Mapping
from decimal import Decimal
from pathlib import Path
from typing import IO, Any

import numpy as np

from treereduce.errors import UsageError
from treereduce.tables.arrow import strings_to_arrow
from treereduce.tables.columns import Column, Fields, Strings, all_are, tighten, to_list
from treereduce.tables.keys import sort_order
from treereduce.tables.table import Table

MOST_FIELDS = 256

# A spreadsheet runs a cell that starts so as a formula, quoted or not, unless an apostrophe comes first.
FORMULA = r"^(\s*[=+\-@]|[\t\r])"


def named_columns(table: Table) -> dict[str, Column]:
    """The keys and the values, with tuples and dicts of one shape spread over several columns."""
    columns = dict(_spread("key", table.keys if isinstance(table.keys, list) else table.keys.column()))
    for name, column in _spread("value", table.values):
        while name in columns:
            name = f"value_{name}"
        columns[name] = column
    return columns


def _spread(role: str, column: Column) -> Iterator[tuple[str, Column]]:
    if isinstance(column, list) and column and isinstance(column[0], tuple | dict):
        column = _as_fields(column)
    if not isinstance(column, Fields):
        yield role, tighten(column)
        return
    names = column.names or [f"{role}_{field}" for field in range(len(column.columns))]
    yield from zip(names, map(tighten, column.columns), strict=True)


def _as_fields(rows: list[Any]) -> Column:
    first = rows[0]
    if not 0 < len(first) <= MOST_FIELDS or not all_are(type(first), rows):
        return rows
    if isinstance(first, tuple) and all(len(row) == len(first) for row in rows):
        return Fields(tuple(map(list, zip(*rows, strict=True))), getattr(first, "_fields", None))
    if type(first) is dict and all_are(str, list(first)) and all(row.keys() == first.keys() for row in rows):
        return Fields(tuple([row[name] for row in rows] for name in first), tuple(first))
    return rows


def to_arrow(table: Table) -> Any:
    """The table as a pyarrow Table."""
    import pyarrow as pa

    return pa.table({name: _arrow_array(column) for name, column in named_columns(table).items()})


def to_pandas(table: Table) -> Any:
    """The table as a DataFrame."""
    import pandas as pd

    def series(column: Column) -> Any:
        if isinstance(column, np.ndarray) and column.ndim == 1:
            return column
        array = _arrow_array(column) if isinstance(column, Strings) else _exact_array(to_list(column))
        flat = array is not None and not array.type.num_fields and not array.null_count
        return array.to_pandas() if flat else pd.Series(to_list(column), dtype=object)

    return pd.DataFrame({name: series(column) for name, column in named_columns(table).items()})


def _arrow_array(column: Column) -> Any:
    import pyarrow as pa

    if isinstance(column, Strings):
        return strings_to_arrow(column)
    if isinstance(column, np.ndarray) and column.ndim == 1:
        return pa.array(column)
    values = to_list(column)
    array = _exact_array(values)
    return pa.array(map(_text, values), pa.large_string()) if array is None else array


def _exact_array(values: list[Any]) -> Any:
    """The values as an Arrow array, or None if Arrow would refuse them or change them."""
    import pyarrow as pa

    kinds = set(map(type, values)) - {type(None)}
    if kinds <= {str}:
        kind = pa.large_string()
    elif kinds == {int, float} or (len(kinds) == 1 and not any(issubclass(kind, Mapping) for kind in kinds)):
        kind = None
    else:
        return None
    if kinds & {set, frozenset, np.ndarray}:
        values = list(map(_plain, values))
    try:
        array = pa.array(values, kind)
    except (pa.ArrowException, OverflowError, TypeError, ValueError):
        return None
    return None if "struct<" in str(array.type) else array  # a struct would give each dict every name


def _plain(value: Any) -> Any:
    """The value in JSON's terms. Sets are sorted, and NaN is null."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, float) and not math.isfinite(value):
        return None if math.isnan(value) else str(value)
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, Mapping):
        return {_text(key): _plain(item) for key, item in value.items()}
    if isinstance(value, set | frozenset):
        members = list(value)
        value = [members[position] for position in sort_order(members)]
    return list(map(_plain, value)) if isinstance(value, list | tuple) else str(value)


def _text(value: Any) -> str | None:
    plain = str(value) if isinstance(value, float) else _plain(value)
    if plain is None:
        return None
    text = plain if isinstance(plain, str) else json.dumps(plain, ensure_ascii=False)
    return text.encode(errors="backslashreplace").decode()


def _write_csv(table: Table, file: IO[bytes], delimiter: str = ",") -> None:
    import pyarrow as pa
    from pyarrow import compute, csv

    def cells(column: Column) -> Any:
        if isinstance(column, Strings):
            return guard(strings_to_arrow(column))
        if isinstance(column, np.ndarray) and column.ndim == 1:
            return pa.array(column)
        values = to_list(column)
        texts = pa.array(map(_text, values), pa.large_string())
        return compute.if_else(
            pa.array([isinstance(value, int | float | Decimal) for value in values], pa.bool_()),
            texts,
            guard(texts),
        )

    def guard(texts: Any) -> Any:
        return compute.replace_substring_regex(texts, FORMULA, r"'\1")

    columns = named_columns(table)
    data = pa.table(list(map(cells, columns.values())), names=guard(pa.array(list(columns))).to_pylist())
    csv.write_csv(data, file, csv.WriteOptions(delimiter=delimiter))


def _write_jsonl(table: Table, file: IO[bytes]) -> None:
    columns = named_columns(table)
    encode = json.JSONEncoder(ensure_ascii=False).encode
    fields = [json.dumps(name, ensure_ascii=False).replace("%", "%%") + ": %s" for name in columns]
    line = f"{{{', '.join(fields)}}}\n"

    def texts(column: Column) -> Iterator[str]:
        if isinstance(column, np.ndarray) and column.ndim == 1 and np.isfinite(column).all():
            return map(repr, to_list(column))
        return map(encode, to_list(column) if isinstance(column, Strings) else map(_plain, to_list(column)))

    for row in zip(*map(texts, columns.values()), strict=True):
        file.write((line % row).encode(errors="backslashreplace"))  # which is JSON's escape for a surrogate


def _write_parquet(table: Table, file: IO[bytes]) -> None:
    from pyarrow import parquet

    parquet.write_table(to_arrow(table), file)


_WRITERS: dict[str, Callable[[Table, IO[bytes]], None]] = {
    ".csv": _write_csv,
    ".tsv": lambda table, file: _write_csv(table, file, "\t"),
    ".jsonl": _write_jsonl,
    ".parquet": _write_parquet,
}


def save(table: Table, path: str | os.PathLike[str]) -> None:
    """Write the table in the format that the name ends with. The file appears whole or not at all."""
    write = _WRITERS.get(Path(path).suffix.lower())
    if write is None:
        raise UsageError(f"Cannot tell the format of {path}. End the name with {', '.join(_WRITERS)}.")
    target = Path(path).expanduser().resolve()
    draft = target.with_name(f".{secrets.token_hex(8)}.part")
    try:
        with draft.open("xb") as file:
            if target.exists():
                draft.chmod(target.stat().st_mode)
            write(table, file)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    except OSError as error:
        raise UsageError(f"Cannot write {path}: {error.strerror or error}.") from None
    finally:
        draft.unlink(missing_ok=True)

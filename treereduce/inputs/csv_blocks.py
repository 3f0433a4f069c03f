"""A block of regular CSV rows as an Arrow table: by kernels if it is plain enough, else by Arrow's parser."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
import pyarrow.csv as arrow_csv

from treereduce.inputs.lines import Bytes
from treereduce.tables import kernels
from treereduce.tables.columns import Strings

if TYPE_CHECKING:
    from treereduce.inputs.csv_rows import Csv

# Arrow is quick too, so the kernels take many rows to earn back their loading.
BYTES_PER_KEY = 256


def parse_block(data: Bytes, layout: "Csv", are_floats: Mapping[str, bool], file_bytes: int) -> Any:
    """The columns that `are_floats` names, as floats or strings. None if some row or value does not fit."""
    data = data if data.endswith((b"\n", b"\r")) else data + b"\n"
    plain = len(layout.names) > 1 and None not in layout.names and b'"' not in data
    try:
        if plain and kernels.pay_off(len(data) // BYTES_PER_KEY, file_bytes // BYTES_PER_KEY):
            table = _by_kernels(data, layout, are_floats)
            if table is not None:
                return table
        return _by_arrow(data, layout, are_floats)
    except pa.ArrowInvalid:
        return None


def _by_arrow(data: Bytes, layout: "Csv", are_floats: Mapping[str, bool]) -> Any:
    types = {name: pa.float64() if is_float else pa.string() for name, is_float in are_floats.items()}
    names = [f"\0{i}" if name is None else name for i, name in enumerate(layout.names)]
    unnamed = {name: pa.null() for name, given in zip(names, layout.names, strict=True) if given is None}
    # Arrow gets whole rows in one piece, so it can skip its own slow search for where rows end.
    return arrow_csv.read_csv(
        pa.py_buffer(data),
        arrow_csv.ReadOptions(use_threads=False, block_size=len(data) + 1, column_names=names),
        arrow_csv.ParseOptions(delimiter=layout.dialect.separator, quote_char=layout.dialect.quoted and '"'),
        arrow_csv.ConvertOptions(
            column_types=types | unnamed,
            include_columns=[*types, *unnamed],
            null_values=[""],
            decimal_point=layout.decimal,
        ),
    ).select(list(types))


def _by_kernels(data: Bytes, layout: "Csv", are_floats: Mapping[str, bool]) -> Any:
    from treereduce.tables.kernels.splitting import split_rows

    places = {name: place for place, name in enumerate(layout.names)}
    separator, wanted = ord(layout.dialect.separator), [places[name] for name in are_floats]
    texts = split_rows(np.frombuffer(data, np.uint8), separator, len(layout.names), wanted)
    if texts is None:
        return None
    columns = [
        _floats(column, layout.decimal) if is_float else _strings(column)
        for column, is_float in zip(texts, are_floats.values(), strict=True)
    ]
    return None if any(column is None for column in columns) else pa.table(columns, list(are_floats))


def _floats(texts: Strings, point: str) -> Any:
    from treereduce.tables.kernels.splitting import decimals

    numbers = decimals(texts, ord(point))
    if numbers is None:
        return None
    present = np.packbits(texts.starts < texts.ends, bitorder="little")
    return pa.Array.from_buffers(pa.float64(), len(texts), [pa.py_buffer(present), pa.py_buffer(numbers)])


def _strings(texts: Strings) -> Any:
    from treereduce.tables.kernels.splitting import without_gaps

    data, offsets = without_gaps(texts)
    buffers = [None, pa.py_buffer(offsets.astype(np.int32)), pa.py_buffer(data)]
    column = pa.Array.from_buffers(pa.string(), len(texts), buffers)
    if data.max(initial=0) >= 0x80:
        column.validate(full=True)
    return column

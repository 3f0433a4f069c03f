"""From whatever a user submits to chunks."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from treereduce.errors import UsageError
from treereduce.inputs.chunks import Input
from treereduce.inputs.memory import cut_list, cut_range, cut_slices, pickled
from treereduce.inputs.reader import Reader
from treereduce.inputs.sizing import Sizing


def cut(
    data: Any,
    *,
    ranks: int,
    chunks: int | None,
    chunk_bytes: int | None,
    usual_bytes: int,
    per_rank: int,
    spool: Path,
) -> Input:
    """Cut a reader, table, array, range, mapping or any iterable into chunks."""
    if isinstance(data, Input):
        return data
    sizing = Sizing(ranks, chunks, chunk_bytes, usual_bytes, per_rank)
    if isinstance(data, Reader):
        return data.cut(sizing)
    if isinstance(data, range):
        return cut_range(data, sizing)
    if (
        isinstance(data, str | bytes | os.PathLike)
        or (not isinstance(data, Iterable)
        and not hasattr(data, "num_rows"))
    ):
        raise UsageError(f"The data is {data!r:.60}. To read files, pass tr.read_text(path).")
    if hasattr(data, "__arrow_c_stream__"):
        import pyarrow as pa

        table = pa.table(data)
        return cut_slices(
            len(table), table.nbytes, lambda a, b: pickled(table.take(list(range(a, b))), range(a, b)), sizing
        )
    if hasattr(data, "ndim"):
        return cut_slices(len(data), data.nbytes, lambda a, b: pickled(data[a:b], range(a, b)), sizing)
    return cut_list(list(data.items() if isinstance(data, Mapping) else data), sizing)

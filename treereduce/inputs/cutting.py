"""From whatever a user submits to chunks."""

import os
import sys
from collections.abc import Collection, Iterable, Iterator, Mapping
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from treereduce.errors import InputError, UsageError
from treereduce.inputs.chunks import Batch, Columns, Input
from treereduce.inputs.memory import ItemSlice, cut_array, cut_list, cut_range, cut_table
from treereduce.inputs.reader import Reader
from treereduce.inputs.sizing import Sizing
from treereduce.inputs.spool import cut_once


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
    """Cut a reader, table, array, range, mapping or any iterable into chunks.

    `chunks` gives exactly that many, some perhaps empty. With neither it nor `chunk_bytes`, the number
    is a multiple of `ranks`: up to `per_rank` a rank while chunks stay above a megabyte, and more where
    a chunk would pass `usual_bytes`. A large iterator is saved in the new folder `spool`, which the
    caller deletes after the run.
    """
    if isinstance(data, Input):
        return data
    sizing = Sizing(ranks, chunks, chunk_bytes, usual_bytes, per_rank)
    if isinstance(data, Reader):
        return data.cut(sizing)
    if isinstance(data, range):
        return cut_range(data, sizing)
    if isinstance(data, Mapping):
        return cut_list(list(data.items()), sizing, ItemSlice)
    if _is_a(data, "numpy", "ndarray") and data.ndim:
        return cut_array(data, sizing)
    if _is_a(data, "pandas", "DataFrame") or _is_a(data, "polars", "DataFrame", "LazyFrame"):
        return cut_table(_from_frame(data), sizing)
    if _is_a(data, "pyarrow", "Table", "RecordBatch"):
        return cut_table(sys.modules["pyarrow"].table(data), sizing)
    if _is_a(data, "pyarrow", "Array", "ChunkedArray"):
        return cut_list(data.to_pylist(), sizing)
    _require_records(data)
    return (
        cut_list(list(data), sizing) if isinstance(data, Collection) else cut_once(iter(data), sizing, spool)
    )


def batches_of(data: Any, columns: Columns | None = None) -> Iterator[Batch]:
    """All the batches of anything that `cut` takes, read in this process."""
    with TemporaryDirectory() as folder:
        spool = Path(folder, "spool")
        source = cut(data, ranks=1, chunks=1, chunk_bytes=None, usual_bytes=1, per_rank=1, spool=spool)
        for number, chunk in enumerate(source.chunks):
            yield from chunk.batches(source.payloads.get(number), columns)


def _is_a(data: Any, library: str, *classes: str) -> bool:
    """`isinstance`, without the import: data cannot come from a library that is not loaded."""
    module = sys.modules.get(library)
    return isinstance(data, tuple(getattr(module, name) for name in classes if hasattr(module, name)))


def _from_frame(frame: Any) -> Any:
    import pyarrow as pa

    if not _is_a(frame, "pandas", "DataFrame"):
        return frame.lazy().collect().to_arrow()
    try:
        # An index with a name, as after groupby, is data. One without is only a numbering.
        named = any(name is not None for name in frame.index.names)
        return pa.Table.from_pandas(frame, preserve_index=named)
    except (pa.ArrowException, ValueError, OverflowError) as error:
        raise InputError(
            f"The DataFrame cannot be held as typed columns: {error}. "
            'Give each column one name and one type, or submit frame.to_dict("records").'
        ) from None


def _require_records(data: Any) -> None:
    if isinstance(data, str | bytes | bytearray | os.PathLike):
        shown = repr(os.fspath(data) if isinstance(data, os.PathLike) else data[:200])
        raise UsageError(
            f"The data must be records, and {shown} is a single text or path. To read files, pass "
            f"tr.read_text({shown if len(shown) < 100 else 'path'}). For a text, pass text.splitlines()."
        )
    if not isinstance(data, Iterable) or getattr(data, "ndim", None) == 0:
        raise UsageError(
            f"The data must be a reader such as tr.read_text(path), a table or an iterable of records, "
            f"not {data!r:.80}."
        )

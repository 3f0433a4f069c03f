"""Columns from and to the arrays of Arrow, numpy, pandas and Polars."""

import sys
from typing import Any

import numpy as np

from treereduce.tables.columns import Array, Column, Fields, Strings, tighten


def from_array(array: Any) -> Column:
    """A column of the array's values; a tuple of arrays gives a column of tuples.

    Numbers are widened to 64 bits, as Python's would be, and nulls become None.
    """
    if isinstance(array, tuple):
        return Fields(tuple(map(from_array, array)))
    if isinstance(array, list | range):
        return tighten(list(array))
    if isinstance(array, np.ndarray):
        return _from_numpy(array)
    import pyarrow as pa

    array = as_arrow(array)
    if array.null_count or not len(array):
        return list(array.to_pylist())
    if pa.types.is_string(array.type) or pa.types.is_large_string(array.type):
        _, edges, data = array.buffers()
        width = np.int32 if pa.types.is_string(array.type) else np.int64
        offsets = np.frombuffer(edges, width, array.offset + len(array) + 1)[array.offset :].astype(np.int64)
        text = np.frombuffer(data or b"", np.uint8)[offsets[0] : offsets[-1]]
        offsets -= offsets[0]
        return Strings(text, offsets[:-1], offsets[1:])
    if pa.types.is_integer(array.type) or pa.types.is_floating(array.type):
        return _from_numpy(np.from_dlpack(array))
    return list(array.to_pylist())


def as_arrow(array: Any) -> Any:
    """An Arrow, pandas or Polars column as one Arrow array, with its strings or categories written out."""
    import pyarrow as pa

    if not isinstance(array, pa.Array | pa.ChunkedArray):
        pandas = sys.modules.get("pandas")
        if not hasattr(array, "__arrow_c_stream__") and not (pandas and isinstance(array, pandas.Index)):
            raise TypeError(f"a {type(array).__name__} is no column")
        array = pa.chunked_array(array) if hasattr(array, "__arrow_c_stream__") else pa.array(array)
    if isinstance(array, pa.ChunkedArray):
        array = array.chunk(0) if array.num_chunks == 1 else array.combine_chunks()
    if pa.types.is_dictionary(array.type):
        return as_arrow(array.dictionary).take(array.indices)
    return array.cast(pa.large_string()) if pa.types.is_string_view(array.type) else array


def _from_numpy(array: Array) -> Column:
    kind = array.dtype.kind
    if array.ndim == 0:
        raise TypeError("a single number is no column")
    if isinstance(array, np.ma.MaskedArray):
        return tighten(array.tolist())
    if kind in "if" or (kind == "u" and array.max(initial=0) < 2**63) or (kind == "b" and array.ndim > 1):
        # Always a copy: the mapper may fill the same array again for its next batch.
        return np.array(array, np.float64 if kind == "f" else np.int64, order="C")
    return list(array.copy()) if array.ndim > 1 or kind in "mM" else tighten(array.tolist())


def strings_to_arrow(strings: Strings) -> Any:
    """The strings as an Arrow array."""
    import pyarrow as pa

    # Arrow's strings have no gaps between them, so the gaps become strings too and are then left out.
    edges = np.append(np.column_stack((strings.starts, strings.ends)), len(strings.data))
    buffers = [None, pa.py_buffer(edges), pa.py_buffer(strings.data)]
    with_gaps = pa.Array.from_buffers(pa.large_string(), 2 * len(strings), buffers)
    return with_gaps.take(np.arange(0, 2 * len(strings), 2))

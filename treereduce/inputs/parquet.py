"""Parquet files, a row a record."""

import pickle
from collections.abc import Hashable, Iterator
from typing import Any

from treereduce.errors import InputError
from treereduce.inputs.chunks import BATCH_BYTES, Batch, Frame, Needs
from treereduce.inputs.files import Paths, find_files
from treereduce.inputs.memory import TableSlice
from treereduce.inputs.reader import Format, Piece, Reader
from treereduce.inputs.values import require_columns

# Columns are cheap to hold, and each batch has a fixed cost in a mapper.
BATCH_ROWS = 1 << 18
UNPACKED_BATCH_BYTES = 16 * BATCH_BYTES


def read_parquet(paths: Paths) -> Reader:
    """Parquet files as input: each row is a record, a dict from column name to value.

    `paths` is a path, a glob, a folder or a list of them. A job that names its columns reads only those.
    """
    parquet = Parquet()
    return Reader(find_files(paths), lambda file: parquet)


class Parquet(Format):
    """Parquet. A piece takes the same share of the row groups as it has of the bytes."""

    def load(self, piece: Piece) -> Frame:
        return pickle.dumps(list(self._tables(piece, None)))

    def batches(self, piece: Piece, loaded: Frame | None, needs: Needs) -> Iterator[Batch]:
        for first, table in self._tables(piece, needs) if loaded is None else pickle.loads(loaded):
            yield TableSlice(table, first, piece.file.name)

    def _tables(self, piece: Piece, needs: Needs) -> Iterator[tuple[int, Any]]:
        """The rows of a piece in parts, each after the number of its first row."""
        import pyarrow as pa
        import pyarrow.parquet as pq

        file = piece.file
        try:
            with file.open(), pa.OSFile(file.path) as stream:
                parquet = pq.ParquetFile(stream)
                require_columns(needs or (), parquet.schema_arrow.names, lambda: file.name)
                parquet = pq.ParquetFile(
                    stream,
                    metadata=parquet.metadata,
                    read_dictionary=_texts_to_compare(parquet.schema_arrow, needs),
                    buffer_size=BATCH_BYTES,
                    pre_buffer=False,
                )
                for group, first, rows in _row_groups(parquet.metadata, piece):
                    for part in parquet.iter_batches(rows, [group], needs and list(needs), use_threads=False):
                        yield first, pa.Table.from_batches([part])
                        first += len(part)
        except pa.ArrowException as error:
            raise InputError(f"Cannot read {file.name} as Parquet: {error}") from None


def _texts_to_compare(schema: Any, needs: Needs) -> list[str]:
    compared = [name for name, kind in (needs or {}).items() if kind is Hashable]
    return [name for name in compared if schema.field(name).type in ("string", "large_string")]


def _row_groups(metadata: Any, piece: Piece) -> Iterator[tuple[int, int, int]]:
    """Each row group whose middle falls in the piece: its index, its first row, and the rows in a batch."""
    first = 0
    for index in range(metadata.num_row_groups):
        group = metadata.row_group(index)
        rows = group.num_rows
        if rows and piece.start <= (first + rows // 2) * piece.file.size // metadata.num_rows < piece.stop:
            fitting = UNPACKED_BATCH_BYTES * rows // max(1, group.total_byte_size)
            yield index, first, max(1, min(BATCH_ROWS, fitting))
        first += rows

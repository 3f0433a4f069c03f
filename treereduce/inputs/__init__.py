"""Files and iterables, cut into chunks that engines read as batches of records."""

from treereduce.inputs.chunks import Batch, Chunk, Columns, Input, Payload, empty_chunk
from treereduce.inputs.csv_files import read_csv
from treereduce.inputs.cutting import batches_of, cut
from treereduce.inputs.jsonl import read_jsonl
from treereduce.inputs.parquet import read_parquet
from treereduce.inputs.reader import Reader
from treereduce.inputs.text import read_text

__all__ = [
    "Batch",
    "Chunk",
    "Columns",
    "Input",
    "Payload",
    "Reader",
    "batches_of",
    "cut",
    "empty_chunk",
    "read_csv",
    "read_jsonl",
    "read_parquet",
    "read_text",
]

"""Files and iterables, cut into chunks that engines read as batches of records."""

from treereduce.inputs.chunks import Batch, Chunk, Input, Payload, empty_chunk
from treereduce.inputs.cutting import cut
from treereduce.inputs.reader import Reader
from treereduce.inputs.text import read_text

__all__ = ["Batch", "Chunk", "Input", "Payload", "Reader", "cut", "empty_chunk", "read_text"]

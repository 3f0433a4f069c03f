import threading
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from treereduce.errors import InputError, UsageError
from treereduce.inputs import empty_chunk
from treereduce.inputs.sizing import Sizing

COLUMNS = {"n": [1, 2, 3], "word": ["a", None, "c"]}
ROWS = [{"n": 1, "word": "a"}, {"n": 2, "word": None}, {"n": 3, "word": "c"}]
MB = 1 << 20


@pytest.mark.parametrize(
    ("make", "expected"),
    [
        (lambda: ["a", None, 2j], ["a", None, 2j]),
        (lambda: range(10, 0, -3), [10, 7, 4, 1]),
        (lambda: (n * n for n in range(4)), [0, 1, 4, 9]),
        (lambda: {"a": 1, "b": 2}, [("a", 1), ("b", 2)]),
        (lambda: np.arange(3), [0, 1, 2]),
        (lambda: pd.Series([1, 2]), [1, 2]),
        (lambda: pa.array(["a"]), ["a"]),
        (lambda: pa.table(COLUMNS), ROWS),
        (lambda: pa.record_batch(COLUMNS), ROWS),
        (lambda: pd.DataFrame(COLUMNS, index=[7, 3, 9]), ROWS),
        (lambda: pd.DataFrame(COLUMNS).set_index("n"), ROWS),
        (lambda: pd.DataFrame(COLUMNS).astype({"word": "category"}), ROWS),
        (lambda: pl.DataFrame(COLUMNS), ROWS),
        (lambda: pl.LazyFrame(COLUMNS), ROWS),
        (list, []),
        (lambda: iter(()), []),
    ],
)
@pytest.mark.parametrize("options", [{}, {"chunks": 2}, {"ranks": 8}, {"chunk_bytes": 1}])
def test_records_of_every_kind_of_data(records, make, expected, options):
    found = records(make(), **options)
    assert found == expected
    assert list(map(type, found)) == list(map(type, expected))


def test_columns_of_data_in_memory(batches, table_rows):
    points = np.arange(12.0).reshape(6, 2)
    for data in points, points.tolist():
        assert np.array_equal(np.concatenate([b.columns() for b in batches(data, chunks=4)]), points)
    assert batches(range(9, 0, -4))[0].columns().tolist() == [9, 5, 1]
    assert batches([("a", 1)])[0].columns().tolist() == [("a", 1)]
    assert batches([2**63 + 1, -1])[0].columns().tolist() == [2**63 + 1, -1]
    assert table_rows(ROWS) == ROWS
    assert table_rows({"a": 1}) == [{"key": "a", "value": 1}]
    assert table_rows(pl.DataFrame(COLUMNS), columns=["n"], chunks=2) == [{"n": n} for n in (1, 2, 3)]


def test_a_chunk_of_a_table_carries_only_its_own_rows(chunked):
    table = pa.table({"word": [f"word {n}" for n in range(100_000)]})
    assert sum(chunk.nbytes for chunk in chunked(table, chunks=20).chunks) < 1.1 * table.nbytes


def test_a_range_needs_no_payload(chunked):
    source = chunked(range(10**12), chunks=4)
    assert source.payloads == {}
    assert source.chunks[1].visible()
    assert next(source.chunks[1].batches(None)).where(1) == "record 250000000001"


@pytest.mark.parametrize("shipped", [False, True])
def test_a_large_generator_goes_to_disk(batches, tmp_path, monkeypatch, shipped):
    monkeypatch.setattr("treereduce.inputs.spool.MAX_IN_MEMORY_BYTES", 1000)
    found = batches((n for n in range(300_000)), chunks=3, shipped=shipped)
    assert [n for batch in found for n in batch.records()] == list(range(300_000))
    assert all(batch.where(0) == f"record {batch.records()[0]}" for batch in found)
    assert any((tmp_path / "spool").iterdir())


def test_a_small_generator_touches_no_disk(chunked, tmp_path):
    assert [chunk.describe() for chunk in chunked(iter("abcde"), chunks=2).chunks] == [
        "records 0-2",
        "records 3-4",
    ]
    assert not (tmp_path / "spool").exists()


@pytest.mark.parametrize("data", ["books/*.txt", Path("a.txt"), b"text"])
def test_a_path_or_text_as_data_gets_a_hint(chunked, data):
    with pytest.raises(UsageError, match=r"tr\.read_text\("):
        chunked(data)


def test_data_that_cannot_work(chunked):
    with pytest.raises(UsageError, match="iterable of records, not 7"):
        chunked(7)
    with pytest.raises(InputError, match="Record 501 cannot be sent"):
        chunked([*range(501), threading.Lock(), *range(500)])
    with pytest.raises(InputError, match="to_dict"):
        chunked(pd.DataFrame({"a": [1, "x"]}))


@pytest.mark.parametrize(
    "options", [{"chunks": 0}, {"chunk_bytes": 1.5}, {"chunks": 1, "chunk_bytes": 1}, {"chunks": 10**9}]
)
def test_bad_sizes(chunked, options):
    with pytest.raises(UsageError, match="chunk"):
        chunked([1], **options)


@pytest.mark.parametrize(
    ("nbytes", "count"), [(0, 3), (5 * MB, 3), (6 * MB, 6), (90 * MB, 12), (1000 * MB, 33)]
)
def test_the_usual_number_of_chunks_is_a_multiple_of_the_ranks(nbytes, count):
    assert (
        Sizing(ranks=3, chunks=None, chunk_bytes=None, usual_bytes=32 * MB, per_rank=4).count(nbytes) == count
    )


def test_an_input_is_not_cut_again_and_padding_is_empty(chunked):
    source = chunked([1, 2])
    assert chunked(source, chunks=2) is source
    assert list(empty_chunk().batches(None)) == []

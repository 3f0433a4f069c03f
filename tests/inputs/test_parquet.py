import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from treereduce.errors import InputError
from treereduce.inputs import read_parquet

ROWS = [{"n": n, "word": None if n % 7 == 0 else f"w{n}", "tags": [n] * (n % 3)} for n in range(100)]


@pytest.fixture
def path(tmp_path):
    pq.write_table(pa.Table.from_pylist(ROWS), tmp_path / "a.parquet", row_group_size=13)
    return tmp_path / "a.parquet"


@pytest.mark.parametrize("chunks", [1, 2, 5, 40])
@pytest.mark.parametrize("shipped", [False, True])
def test_rows_do_not_depend_on_the_cuts(path, records, chunks, shipped):
    assert records(read_parquet([path, path]), chunks=chunks, shipped=shipped) == ROWS * 2


def test_only_the_needed_columns_are_read(path, batches, table_rows):
    assert batches(read_parquet(path), columns=["n"])[1].records()[0] == {"n": 13}
    assert table_rows(read_parquet(path), columns=["n"], shipped=True) == [{"n": n} for n in range(100)]


def test_errors_say_where(path, table_rows, write):
    with pytest.raises(InputError, match=r"no column 'm'\. Its columns are 'n', 'word', 'tags'"):
        table_rows(read_parquet(path), columns=["m"])
    with pytest.raises(InputError, match=r"a\.parquet, row 2: 'w1' in column 'word'"):
        table_rows(read_parquet(path), columns={"word": float})
    with pytest.raises(InputError, match="as Parquet"):
        list(read_parquet(write("a,b\n1,2\n")))

import math
from collections import Counter

import polars as pl
import pytest

from treereduce.errors import InputError, UsageError
from treereduce.inputs import read_csv, read_jsonl, read_parquet
from treereduce.jobs import run_inline
from treereduce.jobs.library import group_by


@pytest.mark.parametrize("form", ["csv", "ndjson", "parquet", "frame", "list"])
@pytest.mark.parametrize("by", ["city", ["city", "year"]])
def test_group_by_matches_polars(answer, sales, tmp_path, form, by):
    data = sales if form == "frame" else sales.to_dicts()
    if form in ("csv", "ndjson", "parquet"):
        getattr(sales, f"write_{form}")(tmp_path / "sales")
        read = {"ndjson": read_jsonl, "parquet": read_parquet}.get(form)
        data = read(tmp_path / "sales") if read else read_csv(tmp_path / "sales", types={"year": int})
    names = "count", "sum", "mean", "min", "max"
    expected = {
        key[0] if by == "city" else key: pytest.approx({n: getattr(rows["price"], n)() for n in names})
        for key, rows in sales.group_by(by)
    }
    assert answer(group_by(by, "price"), data) == expected
    assert dict(run_inline(group_by(by, "price"), data)) == expected


def test_group_by_with_missing_values_and_large_integers(answer):
    rows = [
        {"k": k, "v": v} for k, v in [("a", 2**62), ("b", None), ("a", None), ("a", 2**62 + 1), (None, 1)]
    ]
    assert answer(group_by("k", "v"), rows) == {
        "a": {"count": 2, "sum": 2**63 + 1, "mean": 2.0**62, "min": 2**62, "max": 2**62 + 1},
        "b": {"count": 0, "sum": 0, "mean": None, "min": None, "max": None},
        None: {"count": 1, "sum": 1, "mean": 1, "min": 1, "max": 1},
    }
    assert answer(group_by("k", "v"), [{"k": 1, "v": math.nan}, {"k": 1, "v": 2.0}])[1]["count"] == 1


def test_group_by_names_what_it_cannot_use(answer):
    with pytest.raises(InputError, match="record 1: 'n/a' in column 'v'"):
        answer(group_by("k", "v"), [{"k": "a", "v": "1"}, {"k": "a", "v": "n/a"}])
    with pytest.raises(InputError, match="no column 'V'"):
        answer(group_by("k", "V"), pl.DataFrame({"k": [1], "v": [1]}))
    with pytest.raises(UsageError, match="name of a column"):
        group_by([], "v")


@pytest.mark.parametrize("form", ["parquet", "frame"])
def test_keys_of_other_types(answer, tmp_path, form):
    frame = pl.DataFrame(
        {"k": ["a", None, "b", "a"] * 5, "v": pl.Series([2**63, 1, 2, 3] * 5, dtype=pl.UInt64)}
    )
    for key in pl.col("k"), pl.col("k").cast(pl.Categorical), pl.col("k") == "a", pl.lit(None):
        data = frame.with_columns(k=key)
        expected = Counter()
        for k, v in data.iter_rows():
            expected[k] += v
        data.write_parquet(tmp_path / "t", row_group_size=3)
        found = answer(group_by("k", "v"), data if form == "frame" else read_parquet(tmp_path / "t"))
        assert {k: statistics["sum"] for k, statistics in found.items()} == expected

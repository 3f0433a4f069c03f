import math
import random
from itertools import chain

import polars as pl
import pytest

from treereduce.errors import InputError, JobError, UsageError
from treereduce.inputs import read_csv, read_jsonl, read_parquet
from treereduce.jobs import run_inline
from treereduce.jobs.library import group_by, join, sort


@pytest.fixture
def sales():
    rng = random.Random(3)
    rows = [
        {
            "row": row,
            "city": rng.choice(["Oslo", "Zürich", "a,b", "Lima"]),
            "year": rng.randrange(2020, 2023),
            "price": rng.choice([None, rng.uniform(-5, 100), rng.uniform(0, 1)]),
        }
        for row in range(300)
    ]
    return pl.DataFrame(rows)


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


def test_sort_is_stable_and_matches_polars(answer, sales):
    for by in "city", ["year", "city"]:
        rows = chain.from_iterable(answer(sort(by), sales).values())
        assert list(rows) == sales.sort(by, maintain_order=True).to_dicts()


@pytest.mark.parametrize("by", [None, len])
def test_sort_of_plain_records(answer, by):
    words = ["pear", "", "Äpfel", "fig", "pear", "😀", "\uffff", "Fig"]
    assert list(chain.from_iterable(answer(sort(by), words).values())) == sorted(words, key=by)


@pytest.mark.parametrize("how", ["inner", "left"])
@pytest.mark.parametrize("on", ["city", ["city", "year"]])
def test_join_matches_polars(answer, sales, how, on):
    left = sales.with_columns(city=pl.when(pl.col("row") > 3).then("city"))
    right = pl.DataFrame({"city": ["Oslo", "Oslo", "Lima", None], "year": [2020] * 4, "tax": [1, 2, 3, 4]})
    rows = sorted(chain.from_iterable(answer(join(right, on, how), left).values()), key=lambda r: r["row"])
    assert rows == left.join(right, on, how, maintain_order="left_right").to_dicts()


def test_join_refuses_keys_that_could_never_match(answer):
    with pytest.raises(JobError, match="text in one table and not in the other"):
        answer(join([{"id": 1}], "id"), [{"id": "1"}])
    with pytest.raises(InputError, match="record 0 has no column 'ID'"):
        join([{"id": 1}], "ID")

from itertools import chain

import polars as pl
import pytest

from treereduce.errors import InputError, JobError
from treereduce.jobs.library import join, sort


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

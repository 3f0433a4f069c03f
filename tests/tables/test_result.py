import csv
import datetime
import json
import math
import pickle
import uuid
from collections import Counter
from decimal import Decimal
from pathlib import Path

import numpy as np
import pytest
from pyarrow import parquet

from tests.jobs.driving import run, same
from tests.tables.forms import FORMS, form
from treereduce.errors import UsageError
from treereduce.jobs import Job, reducers, run_inline
from treereduce.tables import Result, export
from treereduce.tables.packed import PackedKeys

KEYS = {
    "str": lambda n: f"{'é語a'[n % 3]}{n}",
    "int": lambda n: (n - 500) * 2**53,
    "tuple": lambda n: (n % 7 - 3, "é" * (n % 5), n),
}


def result_of(mapping, **options):
    return run(Job(same, lambda key, values: values[0]), list(mapping.items()), **options)


@pytest.mark.parametrize("parts", [1, 3])
@pytest.mark.parametrize("kind", KEYS)
@pytest.mark.parametrize("name", FORMS)
def test_a_result_is_a_mapping_in_key_order(name, kind, parts, monkeypatch):
    monkeypatch.setattr("treereduce.tables.result.ROWS_AT_ONCE", 64)
    expected = dict(sorted((KEYS[kind](n), n * 37 % 101) for n in range(1000)))
    with form(name):
        result = result_of(expected, chunks=3, parts=parts)
    assert list(result.items()) == list(expected.items())
    assert (list(result), list(result.values())) == (list(expected), list(expected.values()))
    assert list(reversed(result)) == list(reversed(expected))
    assert dict(result) == expected == result == Counter(expected) == pickle.loads(pickle.dumps(result))
    assert result != {**expected, KEYS[kind](3): -1}
    assert result != list(expected)
    for k in 0, 1, 25, 2000:
        assert result.top(k) == Counter(expected).most_common(k)
    rows = [tuple(row.values()) for row in result.to_arrow().to_pylist()]
    assert rows == [(*key, value) if kind == "tuple" else (key, value) for key, value in expected.items()]
    assert list(result.to_pandas().itertuples(index=False, name=None)) == rows


@pytest.mark.parametrize("kind", KEYS)
def test_lookups_top_and_save_make_no_object_for_each_key(kind, tmp_path, monkeypatch):
    with form("kernels"):
        result = result_of({KEYS[kind](n): n for n in range(1000)})
    assert isinstance(result._parts[0].table.keys, PackedKeys)
    assert [result[KEYS[kind](n)] for n in (0, 500, 999)] == [0, 500, 999]
    assert not any(key in result for key in ("", "\ud800", 1, 0.5, None, (), (0, "", 3, 4), 2**64, b"a2"))
    assert kind != "int" or result[0.0] == 500
    assert result.top(1) == [(KEYS[kind](999), 999)]
    result.save(tmp_path / "out.csv")
    assert "_index" not in vars(result._parts[0])


def test_an_empty_result(tmp_path):
    result = run(Job(same, reducers.mean), [], chunks=3)
    assert (result, len(result), result.top(), repr(result)) == ({}, 0, [], "Result({})")
    assert list(result.to_pandas()) == result.to_arrow().column_names == ["key", "value"]
    assert "0 keys" in result._repr_html_()
    for suffix in "csv", "jsonl", "parquet":
        result.save(tmp_path / f"out.{suffix}")
    assert len(list(tmp_path.iterdir())) == 3
    with pytest.raises(KeyError):
        Result([])["a"]


def test_top_puts_nan_last_and_refuses_what_it_cannot_compare():
    for low in 1.0, 1:
        result = result_of({"a": math.nan, "b": low, "c": math.nan, "d": 2.5})
        assert [[key for key, _ in result.top(k)] for k in (1, 3)] == [["d"], ["d", "b", "a"]]
    assert result_of({"a": -(2**63), "b": 0}).top(1) == [("b", 0)]
    for values in [1, "x"], [{1}, {2}], [np.ones(2), np.ones(2)]:
        with pytest.raises(UsageError, match="can be compared"):
            result_of(dict(enumerate(values))).top()
    with pytest.raises(UsageError, match="k must be"):
        result_of({"a": 1}).top(-1)


def test_displays_are_short_and_escaped():
    result = result_of({"<script>$x$": 50, "low": -25, **{f"w{n:04}": 1 for n in range(2000)}})
    assert repr(result).startswith("Result({'<script>$x$': 50, 'low': -25, 'w0000': 1,")
    assert repr(result).endswith("... 2,002 keys in all})")
    page = result._repr_html_()
    assert "<script>" not in page and "&lt;script&gt;" in page
    assert "2,002 keys: the largest 20" in page and "width:100.0%" in page and "width:2.0%" in page
    assert "&lt;b&gt;" in result_of({"\udc80": ["<b>"]})._repr_html_().encode().decode()
    assert "width:100.0%" in result_of({1: math.nan, 2: math.inf, 3: 10**400, 4: 2})._repr_html_()


def test_named_fields_become_columns():
    job = Job(same, reducers.fields(key=sum, low=min))
    pairs = [("a", (1, 2.5)), ("a", (3, 0.5))]
    for result in run(job, pairs, 2), run_inline(job, pairs):
        assert result.to_arrow().to_pylist() == [{"key": "a", "value_key": 4, "low": 0.5}]


def test_values_with_no_arrow_type_become_text_in_arrow_and_stay_objects_in_pandas():
    result = result_of({None: 2**70, 1: 1, "\udc80": {"a": 1}})
    assert result.to_arrow().to_pydict() == {
        "key": [None, "1", "\\udc80"],
        "value": [str(2**70), "1", '{"a": 1}'],
    }
    assert result.to_pandas().values.tolist() == [[None, 2**70], [1, 1], ["\udc80", {"a": 1}]]


@pytest.mark.parametrize("name", FORMS)
@pytest.mark.parametrize("suffix, delimiter", [("csv", ","), ("TSV", "\t")])
def test_text_stays_text_in_a_spreadsheet(name, suffix, delimiter, tmp_path):
    formulas, harmless = ["=1+1", "+1", "-a", "@x", "\t=1", " =1", "\r=1"], ["a=1", 'q"\n,', "é", "x\n=1"]
    path = tmp_path / f"out.{suffix}"

    def saved(mapping):
        with form(name):
            result_of(mapping).save(path)
        with path.open(newline="", encoding="utf-8") as file:
            return dict(csv.reader(file, delimiter=delimiter))

    expected = {"key": "value"} | {"'" + text: "-5" for text in formulas} | dict.fromkeys(harmless, "-5")
    assert saved(dict.fromkeys(formulas + harmless, -5)) == expected
    assert saved({1: "=A1", 2: -3, 3: ["=A1"]}) == {"key": "value", "1": "'=A1", "2": "-3", "3": '["=A1"]'}
    assert saved({1: {"=name": np.str_("=A1")}}) == {"key": "'=name", "1": "'=A1"}


def test_json_lines_and_parquet_keep_values(tmp_path):
    result = result_of({"=é": {"b", "a"}, "z%s": set()})
    result.save(tmp_path / "out.jsonl")
    result.save(str(tmp_path / "out.parquet"))
    rows = [{"key": "=é", "value": ["a", "b"]}, {"key": "z%s", "value": []}]
    assert list(map(json.loads, (tmp_path / "out.jsonl").read_bytes().splitlines())) == rows
    assert parquet.read_table(tmp_path / "out.parquet").to_pylist() == rows
    result_of({"\udc80": math.nan, "a": 1.5}).save(tmp_path / "out.jsonl")
    assert [json.loads(line) for line in (tmp_path / "out.jsonl").read_bytes().splitlines()] == [
        {"key": "a", "value": 1.5},
        {"key": "\udc80", "value": None},
    ]


@pytest.mark.parametrize(
    "value, cell",
    [
        (uuid.UUID(int=0), "00000000-0000-0000-0000-000000000000"),
        (datetime.timedelta(1), "1 day, 0:00:00"),
        (Decimal("-1.5"), "-1.5"),
        (Path("=a"), "'=a"),
        ([{}, {"a": 1}], '[{}, {"a": 1}]'),
        (np.ones((1, 2)), "[[1.0, 1.0]]"),
        (Counter("aa"), '{"a": 2}'),
        (None, ""),
    ],
)
def test_any_value_can_be_shown_and_saved(value, cell, tmp_path):
    result = result_of({"k": value})
    for suffix in "csv", "jsonl", "parquet":
        result.save(tmp_path / f"out.{suffix}")
    assert list(csv.reader((tmp_path / "out.csv").read_text().splitlines()))[1] == ["k", cell]
    assert len(result.to_pandas()) == 1 and "1 key" in result._repr_html_()


def test_a_failed_save_leaves_the_old_file_alone(tmp_path, monkeypatch):
    def full_disk(table, file):
        file.write(b"half")
        raise OSError(28, "No space left on device")

    path, result = tmp_path / "out.csv", result_of({"a": 1})
    path.write_text("old")
    monkeypatch.setitem(export._WRITERS, ".csv", full_disk)
    with pytest.raises(UsageError, match="No space left"):
        result.save(path)
    with pytest.raises(UsageError, match=r"End the name with \.csv"):
        result.save(tmp_path / "out.xlsx")
    with pytest.raises(UsageError, match="Cannot write"):
        result.save(tmp_path / "missing" / "out.jsonl")
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [("out.csv", "old")]

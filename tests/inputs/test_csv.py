import csv
import gzip
import io
import json
import random
from pathlib import Path

import pytest

from tests.tables.forms import FORMS, form
from treereduce.errors import InputError, UsageError
from treereduce.inputs import csv_blocks, read_csv

SPECTRUM = Path(__file__).parents[3] / "shared/data/csv-spectrum"
ROWS = [{"city": "Zürich", "n": "1"}, {"city": "Oslo", "n": "2"}]


def test_a_cut_inside_a_quoted_field(write, at_every_cut):
    rows = at_every_cut(read_csv, write('k,v\n"x\ny,9",1\nz,2\n'), types={"v": int})
    assert rows == [{"k": "x\ny,9", "v": 1}, {"k": "z", "v": 2}]


@pytest.mark.skipif(not SPECTRUM.is_dir(), reason="needs the csv-spectrum files")
def test_csv_spectrum(at_every_cut, table_rows):
    paths = sorted(SPECTRUM.glob("csvs/*.csv"))
    assert len(paths) == 11
    for path in paths:
        published = json.loads((SPECTRUM / f"json/{path.stem}.json").read_bytes())
        assert at_every_cut(read_csv, path) == published
        assert table_rows(read_csv(path), chunk_bytes=7) == published


@pytest.mark.parametrize(
    "data",
    [
        "city,n\r\nZürich,1\r\nOslo,2",
        "city,n\rZürich,1\rOslo,2\r",
        "city;n\nZürich;1\nOslo;2\n",
        "city|n\nZürich|1\nOslo|2\n",
        "city,n\nZürich,1\nOslo,2\n".encode("utf-8-sig"),
        "city\tn\r\nZürich\t1\r\nOslo\t2\r\n".encode("utf-16"),
        '"city","n"\n"Zürich","1"\n"Oslo","2"\n',
        'city, n\nZürich, 1\nOslo, "2"\n',
        "city ,n \nZürich,1\nOslo,2\n",
        '\n,\ncity,n\n\nZürich,1\n,\n  \n"",""\nOslo,2\n,\n\n',
        "city,n,,\nZürich,1,,\nOslo,2,,\n",
        "city,n\nZürich,1,\nOslo,2,\n",
        "city,,n\nZürich,,1\nOslo,,2\n",
    ],
)
def test_the_ways_that_people_save_a_table(write, at_every_cut, table_rows, data):
    path = write(data)
    assert at_every_cut(read_csv, path) == ROWS
    assert table_rows(read_csv(path)) == ROWS
    assert table_rows(read_csv(path), columns={"n": float}, chunks=3) == [{"n": 1}, {"n": 2}]


@pytest.mark.parametrize(
    "title", ["Report\n\n", "Report;\n;\n", "# From: us\n# To: you\n", "\nsep=;\n", "Sales, 2024;\n\n"]
)
def test_a_title_is_skipped_and_pointed_out(write, at_every_cut, title):
    path = write(title + "city;n\nZürich;1\nOslo;2\n")
    with pytest.warns(UserWarning, match=r"line 3 is taken as the header.*header=3"):
        assert at_every_cut(read_csv, path) == ROWS
    assert list(read_csv(path, header=3)) == ROWS


@pytest.mark.parametrize(
    ("data", "rows"),
    [
        ("a;b\n1,5;2,5\n3,1;4,2\n", [{"a": "1,5", "b": "2,5"}, {"a": "3,1", "b": "4,2"}]),
        ("a,b\n1,x|y|z\n2,x|y|w\n", [{"a": "1", "b": "x|y|z"}, {"a": "2", "b": "x|y|w"}]),
        ("a;b, in kg\nx;1\ny;2\n", [{"a": "x", "b, in kg": "1"}, {"a": "y", "b, in kg": "2"}]),
        ("a\n007\n x \n", [{"a": "007"}, {"a": " x "}]),
        ("a\nx;y\nz\nw\n", [{"a": "x;y"}, {"a": "z"}, {"a": "w"}]),
        (",a\n0,NA\n", [{"": "0", "a": "NA"}]),
        ('a,b\n5" disk,1\n3" disk,2\n', [{"a": '5" disk', "b": "1"}, {"a": '3" disk', "b": "2"}]),
        ("a,b\n\ufeffx,\n", [{"a": "\ufeffx", "b": ""}]),
        ("a,b\n", []),
        ("\n", []),
        ("", []),
    ],
)
def test_values_stay_the_text_that_they_are(write, at_every_cut, table_rows, data, rows):
    assert at_every_cut(read_csv, write(data)) == rows
    assert table_rows(read_csv(write(data))) == rows


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ("a,b\n1,2\n3\n4,5\n", "line 3 has the values"),
        ("a,b\n1,2\n3,4,5\n6,7,8\n", "line [34] has the values"),
        ('a,b\n"x\ny",2\n\n3,4,5\n', "line 5 has the values"),
        ("a,,c,\nw,x,y,z\n", "line 2 has the values.*header="),
        ('a,b\n1,2\n3,"open\n4,5\n', "line 3 has a quoted value that does not end"),
        ('a,b\n1,"open\n2,"x"\n', "line 2 has a quoted value that does not end"),
    ],
)
def test_a_malformed_row_is_never_dropped(write, records, table_rows, data, message):
    reader = read_csv(write(data))
    for size in range(1, len(data) + 1):
        with pytest.raises(InputError, match=message):
            records(reader, chunk_bytes=size)
        with pytest.raises(InputError, match=message):
            table_rows(reader, chunk_bytes=size, columns=["a"])


def standard_rows(text, spaced):
    """What the standard library makes of the rows of two columns, or None if they are malformed."""
    try:
        rows = list(csv.reader(io.StringIO(text, newline=""), strict=True, skipinitialspace=spaced))
    except csv.Error:
        return None
    rows = [row for row in rows if "".join(row).strip(" ")]
    if all(len(row) >= 2 and not "".join(row[2:]).strip(" ") for row in rows):
        return [{"a": row[0], "b": row[1]} for row in rows]
    return None


@pytest.mark.parametrize("spaced", [False, True])
def test_random_quoting_agrees_with_the_standard_library(write, records, table_rows, tiny_blocks, spaced):
    rng = random.Random(5)

    def value():
        text = "".join(rng.choices(["x", ",", "\n", "\r", " ", '""', "\r\n"], k=rng.randrange(4)))
        return rng.choices([f'"{text}"', "x", "", 'x"', '"', f' "{text}"'], [20, 3, 3, 3, 1, 3])[0]

    for _ in range(120):
        text = "".join(f"{value()},{value()}" + rng.choice(["\n", "\r\n", "\r"]) for _ in range(4))
        reader, expected = (
            read_csv(write("a," + " " * spaced + "b\n" + text), header=1),
            standard_rows(text, spaced),
        )
        for size in 1, 2, 3, 5, 11, 999:
            for read in records, table_rows:
                if expected is None:
                    with pytest.raises(InputError):
                        read(reader, chunk_bytes=size)
                else:
                    assert read(reader, chunk_bytes=size) == expected, (text, size)


def test_a_quoted_value_of_many_blocks(write, records):
    long = "1,2\n" * 400_000
    reader = read_csv(write(f'a,b\n0,0\n"{long}",1\n2,2\n'))
    assert [row["a"] for row in records(reader, chunks=3)] == ["0", long, "2"]


def test_a_quote_that_is_never_closed_stops_at_the_limit(write, records):
    with pytest.raises(InputError, match="line 3 starts a record longer than the limit of 8 MB"):
        records(read_csv(write('a,b\n0,0\n"' + ("1," + "2" * 97 + "\n") * 90_000)))


def test_types(write, records, table_rows):
    path = write("a,b,c,d\n1,2.5,x,007\n, ,y,\n")
    reader = read_csv(path, types={"a": int, "b": float, "c": lambda text: text == "x", "d": str})
    rows = [{"a": 1, "b": 2.5, "c": True, "d": "007"}, {"a": None, "b": None, "c": False, "d": ""}]
    assert records(reader) == table_rows(reader) == table_rows(reader, chunk_bytes=1) == rows


@pytest.mark.parametrize(("value", "decimal"), [("n/a", "."), ("12,5", "."), ("1.234", ","), ("0x1p3", ".")])
def test_a_value_of_the_wrong_type_is_named(write, records, table_rows, value, decimal):
    path = write(f"a;b\nx;1\n\ny;{value}\n")
    with pytest.raises(InputError, match=f"line 4: '{value}' in column 'b'"):
        records(read_csv(path, types={"b": float}, decimal=decimal))
    with pytest.raises(InputError, match=f"line 4: '{value}' in column 'b'"):
        table_rows(read_csv(path, decimal=decimal), columns={"b": float})


def test_a_decimal_comma(write, records, table_rows):
    reader = read_csv(write("a;b\nx;12,5\n"), types={"b": float}, decimal=",")
    assert records(reader) == table_rows(reader) == [{"a": "x", "b": 12.5}]


def test_names_and_plain_quotes(write, at_every_cut):
    path = write('"Hi" she said\t1\n"\t2\n')
    rows = [{"a": '"Hi" she said', "b": "1"}, {"a": '"', "b": "2"}]
    assert at_every_cut(read_csv, path, names=["a", "b"], quoted=False) == rows
    assert list(read_csv(path, names=["a", "b"], header=1, quoted=False)) == rows[1:]


def test_each_file_has_its_own_header(write, table_rows):
    files = {"1.csv": "a,b\n1,2\n", "2.csv": "b;a\n4;3\n", "3.gz": gzip.compress(b"a,b\n5,6"), "4.csv": "a,b"}
    paths = [*(write(data, name) for name, data in files.items()), write("a,b,c\n7,8,9\n")]
    assert [row["a"] for row in read_csv(paths)] == ["1", "3", "5", "7"]
    assert table_rows(read_csv(paths), columns=["b"]) == [{"b": b} for b in "2468"]


def test_a_header_in_another_encoding(write, at_every_cut):
    path = write("é,b\nà,1\n".encode("cp1252"))
    assert at_every_cut(read_csv, path, encoding="cp1252") == [{"é": "à", "b": "1"}]
    with pytest.raises(InputError, match=r"line 1 is not UTF-8.*encoding="):
        read_csv(path)


def test_faults_in_the_header(write, table_rows):
    with pytest.raises(InputError, match="2 columns named 'a'"):
        read_csv(write("a,a\n1,2\n"))
    with pytest.raises(InputError, match=r"no column 'B'\. Its columns are 'a', 'b'"):
        read_csv(write("a,b\n1,2\n"), types={"B": int})
    with pytest.raises(InputError, match="no column 'c'"):
        table_rows(read_csv(write("a,b\n1,2\n")), columns=["c"])
    with pytest.raises(InputError, match="no header on line 5"):
        read_csv(write("a,b\n1,2\n"), header=5)


@pytest.mark.parametrize(
    "options",
    [
        {"separator": "ab"},
        {"header": 0},
        {"header": True},
        {"names": "ab"},
        {"types": {"a": bool}},
        {"types": int},
    ],
)
def test_bad_options(write, options):
    with pytest.raises(UsageError, match=f"{next(iter(options))}="):
        read_csv(write("a,b\n"), **options)


@pytest.mark.parametrize("end", ["\n", "\r\n"])
def test_kernels_read_columns_as_the_other_parsers_do(write, table_rows, monkeypatch, end):
    monkeypatch.setattr(csv_blocks, "BYTES_PER_KEY", 1)
    rng, by_kernels = random.Random(6), []
    monkeypatch.setattr(csv_blocks, "_strings", lambda t, f=csv_blocks._strings: by_kernels.append(t) or f(t))
    texts, numbers = (
        [b"a", b"", b" ", "é".encode()] * 9 + [b"\xff"],
        [b"1,5", b"-0", b""] * 9 + [b"1e3", b"1.5"],
    )
    for _ in range(150):
        rows = [b"a;n;b"] + [b";".join(map(rng.choice, (texts, numbers, texts[:4]))) for _ in range(3)]
        rows.insert(rng.randrange(1, 5), rng.choice([b"x;2;y"] * 9 + [b"", b"x;2", b"x;2;y;z"]))
        path, outcomes = write(end.encode().join([*rows, b""]), "a.csv"), []
        for name in FORMS:
            try:
                with form(name):
                    outcomes.append(
                        table_rows(read_csv(path, decimal=","), columns={"n": float, "a": object})
                    )
            except InputError as error:
                outcomes.append(error)
        assert repr(outcomes[0]) == repr(outcomes[1]), rows
    assert len(by_kernels) > 50

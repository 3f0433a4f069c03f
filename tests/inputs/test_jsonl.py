import pytest

from treereduce.errors import InputError
from treereduce.inputs import read_jsonl


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_values_do_not_depend_on_the_cuts(write, at_every_cut, encoding):
    path = write('{"a": "é\u2028"}\r\n\n  {"a": 18446744073709551616} \n \n[1]'.encode(encoding))
    assert at_every_cut(read_jsonl, path) == [{"a": "é\u2028"}, {"a": 2**64}, [1]]


@pytest.mark.parametrize("line", ['{"a": ', '{"a": 1} {"a": 2}', '{"a": 1},', "[", "[" * 100_000], ids=len)
def test_a_malformed_line_is_named(write, records, line):
    for chunks in 1, 4:
        with pytest.raises(InputError, match="line 3 is not JSON"):
            records(read_jsonl(write(f"{{}}\n\n{line}\n{{}}\n")), chunks=chunks)


def test_columns(write, table_rows):
    reader = read_jsonl(write('{"a": "x", "n": 1}\n{"n": "2.5", "b": true}\n'))
    assert table_rows(reader, columns={"a": object, "n": float}) == [
        {"a": "x", "n": 1},
        {"a": None, "n": 2.5},
    ]
    with pytest.raises(InputError, match="values of 'n' do not fit one type"):
        table_rows(reader)

import bz2
import gzip
import lzma
import os
import random
import subprocess
import sys

import pyarrow as pa
import pytest

from treereduce.errors import InputError, UsageError
from treereduce.inputs import read_text
from treereduce.inputs.text import Text

COMPRESSORS = {
    "gz": gzip.compress,
    "GZ": gzip.compress,
    "bz2": bz2.compress,
    "xz": lzma.compress,
    "zst": lambda data: pa.compress(data, "zstd", asbytes=True),
}


@pytest.mark.parametrize(
    ("data", "lines"),
    [
        (b"a\r\nb\r\nc", ["a", "b", "c"]),
        (b"a\rb\r", ["a", "b"]),
        (b"\n\na\r\r\n\rb\n\n", ["", "", "a", "", "", "b", ""]),
        ("a\fb\u2028c\x85\n".encode(), ["a\fb\u2028c\x85"]),
        ("é\n\ufeffb".encode("utf-8-sig"), ["é", "\ufeffb"]),
        ("a\n\u010ab\n".encode("utf-16"), ["a", "\u010ab"]),
        ("\ufeffa\r\n\u0a0d😀".encode("utf-16-be"), ["a", "\u0a0d😀"]),
        ("a\nb".encode("utf-32"), ["a", "b"]),
        (b"a\0b\n", ["a\0b"]),
        (b"\xef\xbb\xbf", []),
        (b"", []),
    ],
)
def test_lines_do_not_depend_on_the_cuts(write, at_every_cut, data, lines):
    assert at_every_cut(read_text, write(data)) == lines


def test_random_line_ends_across_cuts_and_blocks(write, at_every_cut, tiny_blocks):
    rng = random.Random(1)
    for _ in range(60):
        data = "".join(rng.choices(["\r", "\n", "\r\n", "é", "abcdefghi"], k=8)).encode()
        assert at_every_cut(read_text, write(data)) == [line.decode() for line in data.splitlines()]


@pytest.mark.parametrize("suffix", COMPRESSORS)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_compressed_files(write, records, suffix, encoding, tiny_blocks):
    data, compress = "één\r\ntwee\ndrie vier vijf zes".encode(encoding), COMPRESSORS[suffix]
    reader = read_text(write(compress(data[:9]) + compress(data[9:]), f"a.{suffix}"))
    for chunks in 1, 2, 7:
        for shipped in False, True:
            assert records(reader, chunks=chunks, shipped=shipped) == ["één", "twee", "drie vier vijf zes"]


@pytest.mark.parametrize("suffix", COMPRESSORS)
def test_a_cut_off_or_misnamed_archive_is_an_error(write, suffix):
    for data in COMPRESSORS[suffix](random.Random(1).randbytes(999).hex().encode())[:-20], b"plain text\n":
        with pytest.raises(InputError, match=rf"Cannot read .*a\.{suffix}"):
            list(read_text(write(data, f"a.{suffix}")))


@pytest.mark.parametrize("encoding", ["cp1252", "latin-1", "utf-16-le", "gb18030", "utf-7", "cp500"])
def test_a_named_encoding(write, at_every_cut, batches, encoding):
    path = write("café\r\nthé\n".encode(encoding))
    assert at_every_cut(read_text, path, encoding=encoding) == ["café", "thé"]
    assert b"".join(b.text() for b in batches(read_text(path, encoding=encoding))) == "café\r\nthé\n".encode()


def test_a_mark_overrules_the_named_encoding(write):
    assert list(read_text(write("é".encode("utf-8-sig")), encoding="cp1252")) == ["é"]


@pytest.mark.parametrize(
    ("name", "data"),
    [
        ("a.txt", b"one\r\ntwo\rcaf\xe9\nfour"),
        ("a.gz", gzip.compress(b"one\r\ntwo\rcaf\xe9\nfour")),
        ("a.txt", "one\r\ntwo\r\ud800x\nfour".encode("utf-16", "surrogatepass")),
    ],
)
def test_undecodable_bytes_name_the_file_the_line_and_the_remedy(write, records, name, data, tiny_blocks):
    path = write(data, name)
    for size in range(1, len(data) + 1):
        with pytest.raises(InputError, match=rf"{name}, line 3 is not UTF-.*encoding="):
            records(read_text(path), chunk_bytes=size)
    assert "\ufffd" in list(read_text(path, errors="replace"))[2]


def test_utf_16_without_a_mark_is_not_taken_for_utf_8(write):
    with pytest.raises(InputError, match=r'line 1 .*encoding="utf-16-le"'):
        list(read_text(write("some words\n".encode("utf-16-le"))))


def test_bad_options_are_refused_at_once(write):
    with pytest.raises(UsageError, match="no encoding named 'klingon'"):
        read_text(write("a"), encoding="klingon")
    with pytest.raises(UsageError, match="errors= must be"):
        read_text(write("a"), errors="skip")


def test_text_is_the_bytes_of_whole_lines_without_the_mark(write, batches, tiny_blocks):
    found = batches(read_text(write(b"\xef\xbb\xbfone two\r\nthree\nfour \xff")), chunks=3)
    assert [bytes(batch.text()) for batch in found] == [b"one two\r\n", b"three\n", b"four \xff"]


def test_a_shipped_chunk_has_the_same_batches(write, batches):
    reader = read_text(write("a line of text\n" * 200_000))
    in_place, shipped = ([len(b.text()) for b in batches(reader, shipped=s, chunks=2)] for s in (False, True))
    assert in_place == shipped
    assert len(in_place) > 2


def test_where_counts_from_the_top_of_the_file(write, batches, tiny_blocks):
    path = write("".join(f"{number}\r\n" for number in range(1, 40)))
    for batch in batches(read_text(path), chunks=5):
        for index, line in enumerate(batch.records()):
            assert batch.where(index) == f"{path}, line {line}"


def test_where_on_an_engine_without_the_file(write, batches):
    path = write("a\nb\nc\nd\n")
    last = batches(read_text(path), chunks=2, shipped=True)[-1]
    path.unlink()
    assert last.where(1) == f"{path}, line 2 of those from byte 4 on"


@pytest.mark.parametrize("suffix", ["txt", "gz"])
def test_the_limit_on_a_line_does_not_depend_on_the_cuts(write, records, monkeypatch, suffix, tiny_blocks):
    monkeypatch.setattr(Text, "max_record_bytes", 20)
    compress = COMPRESSORS.get(suffix, bytes)
    fits = read_text(write(compress(b"a\n" + b"x" * 20 + b"\n" + b"y" * 20), f"fits.{suffix}"))
    long = read_text(write(compress(b"a\n" + b"x" * 21 + b"\nb\n"), f"long.{suffix}"))
    for size in range(1, 45):
        assert records(fits, chunk_bytes=size) == ["a", "x" * 20, "y" * 20]
        with pytest.raises(InputError, match="line 2 starts a record longer than the limit"):
            records(long, chunk_bytes=size)


@pytest.mark.skipif(sys.platform != "linux", reason="needs sparse files and a limit on memory")
def test_two_gigabytes_without_a_line_end_are_refused_within_a_gigabyte(write):
    path = write("a long line of words")
    os.truncate(path, 2 << 30)
    code = (
        "import resource, sys; resource.setrlimit(resource.RLIMIT_AS, (1 << 30, 1 << 30))\n"
        "from treereduce.inputs import read_text; list(read_text(sys.argv[1]))"
    )
    done = subprocess.run([sys.executable, "-c", code, path], capture_output=True, text=True)
    assert "line 1 starts a record longer than the limit of 256 MB" in done.stderr


def test_a_line_of_many_blocks(write, records):
    assert [len(line) for line in records(read_text(write("a\n" + "x" * 5_000_000 + "\nb")), chunks=3)] == [
        1,
        5_000_000,
        1,
    ]

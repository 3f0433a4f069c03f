import os
import sys

import pytest

from treereduce.errors import InputError, UsageError
from treereduce.inputs import read_text


@pytest.fixture
def shelf(write, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in "b.txt", "a.txt", "old/c.txt", "d.md", ".DS_Store", ".ipynb_checkpoints/a.txt":
        write(name, f"books/{name}")


@pytest.mark.parametrize(
    ("paths", "lines"),
    [
        ("books", ["a.txt", "b.txt", "d.md", "old/c.txt"]),
        ("books/*.txt", ["a.txt", "b.txt"]),
        ("books/**/*.txt", ["a.txt", "b.txt", "old/c.txt"]),
        ("books/**", ["a.txt", "b.txt", "d.md", "old/c.txt"]),
        (["books/d.md", "books/*.txt", "books/.DS_Store"], ["d.md", "a.txt", "b.txt", ".DS_Store"]),
    ],
)
def test_paths_globs_folders_and_lists_have_a_stable_order(shelf, paths, lines):
    assert list(read_text(paths)) == lines


def test_files_keep_their_spelling_and_survive_a_change_of_folder(shelf, batches, monkeypatch):
    reader = read_text("books/a.txt")
    monkeypatch.chdir("books")
    assert [(batch.file, batch.records()) for batch in batches(reader)] == [("books/a.txt", ["a.txt"])]


def test_brackets_spaces_and_accents_in_paths(write):
    path = write("x", "été [2024] (copy 2)/磁 [a].txt")
    for paths in path, path.parent, path.parent / "*.txt":
        assert list(read_text(paths)) == ["x"]


@pytest.mark.skipif(sys.platform == "win32", reason="needs links and pipes")
def test_a_link_to_a_parent_is_not_followed_and_a_pipe_is_refused(write):
    folder = write("x", "in/a.txt").parent
    (folder / "loop").symlink_to(folder)
    assert list(read_text(folder)) == ["x"]
    os.mkfifo(folder / "pipe")
    with pytest.raises(InputError, match="is a pipe"):
        read_text(folder / "pipe")


@pytest.mark.parametrize(
    ("paths", "message"),
    [
        ("nope.txt", "no file or folder named 'nope.txt'. The working folder is"),
        ("books/*.csv", r"No file matches books/\*.csv"),
        ([], "list of files is empty"),
        ("s3://bucket/a.txt", "Download it first"),
    ],
)
def test_missing_files_are_reported_at_once(shelf, paths, message):
    with pytest.raises(InputError, match=message):
        read_text(paths)


def test_something_that_is_no_path():
    with pytest.raises(UsageError, match="Expected a path"):
        read_text(7)


def test_empty_files_and_more_chunks_than_bytes(write, chunked, records):
    paths = [write(text, f"{number}.txt") for number, text in enumerate(["", "a\n", ""])]
    assert len(chunked(read_text(paths), ranks=8).chunks) == 8
    assert records(read_text(paths), ranks=8) == ["a"]
    assert records(read_text(paths[::2]), ranks=8) == []


def test_small_files_share_a_chunk_but_never_a_line(write, chunked, records):
    reader = read_text([write(str(number), f"{number}.txt") for number in range(100)])
    assert len(chunked(reader, ranks=2, per_rank=4).chunks) == 2
    assert records(reader, ranks=2) == [str(number) for number in range(100)]


def test_a_file_that_changes_during_a_run_is_an_error(write, chunked):
    path = write("line\n" * 500_000)
    (chunk,) = chunked(read_text(path)).chunks
    reading = chunk.batches(None)
    next(reading)
    assert chunk.visible()
    write("other\n")
    assert not chunk.visible()
    for attempt in lambda: list(reading), chunk.load, lambda: list(chunk.batches(None)):
        with pytest.raises(InputError, match="changed while"):
            attempt()


@pytest.mark.parametrize("later", ["", "olD", "older"])
def test_a_small_file_that_has_changed_gives_no_record(write, chunked, later):
    (chunk,) = chunked(read_text(write("old"))).chunks
    os.utime(write(later), (0, 0))
    with pytest.raises(InputError, match="changed while"):
        next(chunk.batches(None))


def test_a_file_may_change_between_runs(write):
    reader = read_text(write("old"))
    write("newer")
    assert list(reader) == ["newer"]

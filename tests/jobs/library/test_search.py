from pathlib import Path

import polars as pl
import pytest

from treereduce.errors import UsageError
from treereduce.inputs import read_text
from treereduce.jobs.library import grep, inverted_index

BOOKS = Path(__file__).parents[4] / "shared/data/mit-6824"


@pytest.fixture
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("b.txt").write_text("The cat\u2003sat\nthe cat, again\n", encoding="utf-8")
    Path("a.txt").write_text("a cat\nno dog\n" * 3, encoding="utf-8")
    return read_text(["b.txt", "a.txt"])


@pytest.mark.skipif(not BOOKS.is_dir(), reason="needs the MIT 6.824 books")
def test_the_published_inverted_index(answer, monkeypatch):
    monkeypatch.chdir(BOOKS)
    index = answer(inverted_index("[A-Za-z]+"), read_text("pg-*.txt"))
    last = sorted(index, key=lambda word: (len(index[word]), word))[-10:]
    lines = [f"{word}: {len(index[word])} {','.join(index[word])}" for word in last]
    assert lines == Path("mr-challenge.txt").read_text().splitlines()
    assert len(index) == 22_107


def test_words_are_split_at_spaces_or_are_whole_matches(answer, files):
    index = answer(inverted_index(), files)
    assert (index["cat"], index["cat,"], index["sat"]) == (["a.txt", "b.txt"], ["b.txt"], ["b.txt"])
    assert answer(inverted_index("(d|s)(og|at)|x*"), files) == {"dog": ["a.txt"], "sat": ["b.txt"]}


@pytest.mark.parametrize("pattern", ["cat", "^the", "g$", "zebra"])
def test_grep_matches_polars(answer, files, pattern):
    lines = {name: pl.Series(list(read_text(name))) for name in files.files}
    expected = {
        name: each.filter(each.str.contains(f"(?i){pattern}")).to_list() for name, each in lines.items()
    }
    assert answer(grep(pattern, ignore_case=True), files) == {k: v for k, v in expected.items() if v}


def test_grep_in_a_list(answer):
    assert answer(grep("b"), ["ab", "B", "bc"]) == {None: ["ab", "bc"]}


@pytest.mark.parametrize("job", [grep, inverted_index])
def test_a_bad_pattern_is_refused_at_once(job):
    with pytest.raises(UsageError, match="regular expression"):
        job("(")

import re
from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.jobs.driving import ROOT, run
from tests.tables.forms import FORMS, form, seeded
from treereduce.errors import InputError, JobError, UsageError
from treereduce.inputs import read_text
from treereduce.jobs import run_inline, word_count
from treereduce.jobs.patterns import alphabet_of

BOOKS = ROOT.parent / "shared" / "data" / "mit-6824"
SPACES = "".join(chr(point) for point in range(0x3001) if chr(point).isspace())
TRICKY = "abAB1_'.-\0éÉßİıΣσς\u212a\u017f語😀\u200b\u0301"
texts = st.text(st.sampled_from(SPACES + "  \n\n\r" + TRICKY * 3), max_size=150)

RUNS = ["[A-Za-z]+", r"\w+", r"(?a)\w+", "(?i)[a-z]+", "[^a]+", ".+", r"(?s).+", "é+", r"[\s\d]+", r"\S+"]
WITHIN_RUNS = [
    r"\b\w+\b",
    r"(?a)\b[a-z]{2,}",
    "[a-z]+('[a-z]+)?",
    "a|ab|B.",
    r"\w+?",
    "(a)(b)",
    r"\w\s\w",
    "b++",
]
WHOLE_LINES = [r"^\w+", r"\w$", r"a(?=\s)", r"(?<!')\w+", r"\w*", r"(\w)\1", "(?i:a)b", r"a\B", ""]


def expected(lines, pattern=None, lower=False):
    lines = [line.lower() if lower else line for line in lines]
    if pattern is None:
        return Counter(" ".join(lines).split())
    return Counter(match[0] for line in lines for match in re.finditer(pattern, line) if match[0])


@pytest.mark.parametrize("name", FORMS)
def test_every_character_is_a_space_exactly_if_python_says_so(name, tmp_path):
    points = [*range(0xD800), *range(0xE000, 0x110000, 97), 0x10FFFF]
    text = "".join(f"x{chr(point)}y " for point in points)
    (tmp_path / "all.txt").write_bytes(text.encode())
    with form(name):
        assert run(word_count(), read_text(tmp_path / "all.txt"), 2) == Counter(text.split())


@pytest.mark.parametrize("pattern", [None, *RUNS, *WITHIN_RUNS, *WHOLE_LINES])
def test_counts_equal_re_on_each_line(pattern, tmp_path):
    @settings(seeded, max_examples=20)
    @given(texts, st.booleans(), st.integers(1, 3))
    def holds(text, lower, chunks):
        job, lines = word_count(pattern, lower), re.split("\r\n|\r|\n", text)
        (tmp_path / "a.txt").write_bytes(text.encode())
        for name in FORMS:
            with form(name):
                assert run(job, read_text(tmp_path / "a.txt"), chunks) == expected(lines, pattern, lower)
                assert run(job, lines, chunks) == expected(lines, pattern, lower)
                assert run(job, [text], 1) == expected([text], pattern, lower)
        assert run_inline(job, lines) == expected(lines, pattern, lower)

    holds()


def test_which_patterns_reach_the_kernels():
    assert all(alphabet_of(re.compile(pattern)).runs_match for pattern in RUNS)
    assert not any(alphabet_of(re.compile(pattern)).runs_match for pattern in WITHIN_RUNS)
    assert not any(alphabet_of(re.compile(pattern)) for pattern in WHOLE_LINES)


@pytest.mark.parametrize("name", FORMS)
@pytest.mark.parametrize("lower", [False, True])
def test_bytes_that_are_not_text_name_their_line(name, lower, tmp_path):
    (tmp_path / "a.txt").write_bytes(b"one\ntwo\nthr\xe9e\n")
    with form(name), pytest.raises(InputError, match=r"a\.txt, line 3"):
        run(word_count("[a-z]+", lower), read_text(tmp_path / "a.txt"))


@pytest.mark.parametrize("name", FORMS)
def test_records_in_memory_may_hold_surrogates_but_must_be_text(name):
    with form(name):
        assert run(word_count(), ["a \udc80", "a"]) == {"a": 2, "\udc80": 1}
        with pytest.raises(JobError, match=r"record 1.*needs lines of text, not bytes"):
            run(word_count(), ["a", b"b"])


def test_one_long_line_and_one_long_word(tmp_path):
    text = "w" * 3_000_000 + " ab c" * 500_000
    (tmp_path / "a.txt").write_text(text)
    assert run(word_count(), read_text(tmp_path / "a.txt"), 2) == Counter(text.split())


@pytest.mark.parametrize("pattern", ["[a-", b"a+", 3])
def test_a_bad_pattern_is_refused_at_once(pattern):
    with pytest.raises(UsageError, match="not a regular expression"):
        word_count(pattern)


@pytest.mark.skipif(not BOOKS.exists(), reason="the books are not here")
@pytest.mark.parametrize("name", FORMS)
def test_the_published_top_ten(name):
    published = [line.split(": ") for line in (BOOKS / "mr-testout.txt").read_text().splitlines()]
    with form(name):
        result = run(word_count("[A-Za-z]+"), read_text(BOOKS / "pg-*.txt"), 7)
    assert result.top(10) == [(word, int(count)) for word, count in reversed(published)]

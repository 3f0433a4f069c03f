"""Finding words and lines in text files."""

import re
from typing import Any

import numpy as np

from treereduce.errors import UsageError
from treereduce.jobs import reducers
from treereduce.jobs.job import Job


def grep(pattern: str, ignore_case: bool = False) -> Job:
    """A job that gives each file's name → its lines in which the regular expression is found, in order."""
    search = _compiled(pattern, re.IGNORECASE if ignore_case else 0).search

    def matching(batch: Any, file: str | None) -> tuple[list[str | None], list[list[str]]]:
        found = list(filter(search, _lines(batch)))
        return ([file], [found]) if found else ([], [])

    return Job(map_batch=matching, reduce=reducers.concat, name="grep")


def inverted_index(pattern: str | None = None) -> Job:
    """A job that gives each word → the sorted names of the files that contain it.

    A word is a match of the regular expression or, without one, what `str.split` gives.
    """
    regex = None if pattern is None else _compiled(pattern)

    # A whole batch at a time, so that a word is emitted once however often it occurs.
    def words_in(batch: Any, file: str) -> tuple[list[str], list[str]]:
        lines = _lines(batch)
        if regex is None:
            words = set(" ".join(lines).split())
        else:
            words = {match[0] for line in lines for match in regex.finditer(line)} - {""}
        return list(words), [file] * len(words)

    return Job(
        map_batch=words_in,
        reduce=reducers.distinct,
        finish=lambda word, files: sorted(files),
        columns=["line"],
        name="inverted index",
    )


def _lines(batch: Any) -> list[str]:
    """The lines in a batch of a text file, or of a list of strings."""
    if getattr(batch, "column_names", ["line"]) != ["line"]:
        raise TypeError("This job needs lines of text, not rows; see read_text()")
    return list(batch.tolist() if isinstance(batch, np.ndarray) else batch["line"].to_pylist())


def _compiled(pattern: str, flags: int = 0) -> re.Pattern[str]:
    try:
        return re.compile(pattern, flags)
    except (re.error, TypeError) as error:
        raise UsageError(f"{pattern!r} is no regular expression: {error}.") from None

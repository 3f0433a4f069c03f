"""Finding words and lines in text files."""

import re
from typing import Any

from treereduce.errors import UsageError
from treereduce.jobs import reducers
from treereduce.jobs.job import Job


def grep(pattern: str, ignore_case: bool = False) -> Job:
    """A job that gives each file's name → its lines in which the regular expression is found, in order."""
    search = _compiled(pattern, re.IGNORECASE if ignore_case else 0).search

    def matching(line: str, file: str | None) -> list[tuple[str | None, list[str]]]:
        return [(file, [line])] if search(line) else []

    return Job(matching, reducers.concat, name="grep")


def inverted_index(pattern: str | None = None) -> Job:
    """A job that gives each word → the sorted names of the files that contain it.

    A word is a match of the regular expression or, without one, what `str.split` gives.
    """
    regex = None if pattern is None else _compiled(pattern)

    # A whole batch at a time, so that a word is emitted once however often it occurs.
    def words_in(batch: Any, file: str) -> tuple[list[str], list[str]]:
        lines = batch["line"].to_pylist()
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


def _compiled(pattern: str, flags: int = 0) -> re.Pattern[str]:
    try:
        return re.compile(pattern, flags)
    except (re.error, TypeError) as error:
        raise UsageError(f"{pattern!r} is no regular expression: {error}.") from None

"""Word count."""

import re

from treereduce.jobs.job import Job


def word_count(pattern: str | None = None, lower: bool = False) -> Job:
    """A job that counts words: by default exactly `Counter(text.split())`."""

    def words(line: str) -> list[tuple[str, int]]:
        line = line.lower() if lower else line
        return [(m[0], 1) for m in re.finditer(pattern or r"\S+", line) if m[0]]

    return Job(words, sum, name="word count")

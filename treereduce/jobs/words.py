"""Word count, with a mapper that counts as it goes instead of giving a pair for each word."""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import Any

import numpy as np

from treereduce.errors import UsageError
from treereduce.inputs import Batch
from treereduce.jobs.job import Job
from treereduce.jobs.memory import MemoryLimit
from treereduce.jobs.patterns import Alphabet, alphabet_of
from treereduce.jobs.reducing import reduce_values
from treereduce.tables import kernels
from treereduce.tables.columns import all_are
from treereduce.tables.gathering import Gatherer
from treereduce.tables.grouping import Pairs
from treereduce.tables.packed import PackedKeys, key_list

# The same words as str.split(): both go by str.isspace().
_NOT_SPACES = re.compile(r"\S+")

# Up to this many words, a pair for each costs next to nothing, and shows a class the plain algorithm.
FEW_WORDS = 64
# From this many, it pays to work out a pattern's alphabet.
MANY_WORDS = 1 << 14
# Calling the kernels costs as much as scanning a few kilobytes, so small files are scanned together.
TEXT_BYTES = 1 << 17


def word_count(pattern: str | re.Pattern[str] | None = None, lower: bool = False) -> Job:
    """A job that counts the words of lines of text: by default exactly `Counter(text.split())`.

    With `pattern`, the words are its whole, non-empty matches in each line. With `lower`, each line is
    first put in lower case.
    """
    try:
        compiled = None if pattern is None else re.compile(pattern)
        (compiled or _NOT_SPACES).match("")
    except (re.error, TypeError) as error:
        raise UsageError(f"pattern={pattern!r} is not a regular expression for text: {error}.") from None
    return Job(Words(compiled, lower), sum, name="word count", usual_bytes=256 << 20, per_rank=1)


@dataclass(frozen=True)
class Words:
    """The mapper of word count. Calling it is the definition; `count` reaches the same sums faster."""

    pattern: re.Pattern[str] | None
    lower: bool

    def __call__(self, line: str) -> Iterator[tuple[str, int]]:
        if not isinstance(line, str):
            raise TypeError(f"word count needs lines of text, not {type(line).__name__}; see read_text()")
        return ((word, 1) for word in self._finder()(line.lower() if self.lower else line) if word)

    def _finder(self) -> Callable[[str], list[str]]:
        """The function from a text to its matches, some of which may be empty."""
        pattern = self.pattern
        if pattern is None:
            return str.split
        return (
            (lambda text: [match[0] for match in pattern.finditer(text)])
            if pattern.groups
            else pattern.findall
        )

    def count(
        self, batches: Callable[[], Iterator[Batch]], size: int, expected: int, limit: MemoryLimit
    ) -> tuple[Pairs, int] | None:
        """Each distinct word with its count, and the total. None leaves the chunk to the plain mapper.

        The chunk has about `size` words, and this engine has had about `expected` of the job's in all.
        """
        if size < FEW_WORDS:
            return None
        compiled = expected >= MANY_WORDS and kernels.pay_off(size, expected)
        alphabet = alphabet_of(self.pattern or _NOT_SPACES) if compiled else None
        pairs = self._count_runs(batches(), alphabet, size, limit) if alphabet else None
        pairs = pairs or self._count_plainly(batches(), expected)
        return None if pairs is None else (pairs, int(np.asarray(pairs.values).sum()))

    def _count_plainly(self, batches: Iterator[Batch], expected: int) -> Pairs | None:
        """Count words with a Counter. None if some record is no str."""
        gatherer = Gatherer(expected, partial(reduce_values, Job(self, sum)))
        for batch in batches:
            lines: Any = batch.records()
            if not all_are(str, lines):
                return None
            found = map(self._finder(), map(str.lower, lines) if self.lower else lines)
            counts = Counter(chain.from_iterable(found))
            del counts[""]
            if counts:
                gatherer.add(gatherer.index.number(list(counts)), np.fromiter(counts.values(), np.int64))
        return gatherer.pairs()

    def _count_runs(
        self, batches: Iterator[Batch], alphabet: Alphabet, size: int, limit: MemoryLimit
    ) -> Pairs | None:
        """Count runs of the alphabet's characters with the kernels. None if some record is not Unicode."""
        from treereduce.tables.kernels.hashing import StringIndex, Tally
        from treereduce.tables.kernels.scanning import Scanner

        scanner, index, tally = Scanner(alphabet.members), StringIndex(size), Tally()
        recent: list[Batch] = []
        try:
            for text in self._texts(batches, recent):
                for words in scanner.words(np.frombuffer(text, np.uint8)):
                    tally.add(index.number(words), len(index))
                    limit.check()
        except (UnicodeError, TypeError):
            for batch in recent:
                batch.records()  # for a file, this raises the error that names the line
            return None
        runs = Pairs(PackedKeys(str, *index.contents()), None, tally.counts())
        return runs if alphabet.runs_match else self._match_in(runs)

    def _texts(self, batches: Iterator[Batch], recent: list[Batch]) -> Iterator[bytes | memoryview]:
        """The batches as UTF-8, small ones joined. `recent` holds those that the latest text is from."""
        texts, size = [], 0
        for batch in batches:
            recent.append(batch)
            texts.append(self._utf8(batch))
            if (size := size + len(texts[-1])) >= TEXT_BYTES:
                yield b"\n".join(texts) if len(texts) > 1 else texts[0]
                texts, size, recent[:] = [], 0, []
        yield b"\n".join(texts)

    def _utf8(self, batch: Batch) -> bytes | memoryview:
        text = batch.text()
        if text is None:
            lines = batch.records()
            joined = "\n".join(lines)
            # A record in memory can hold a line end, which a pattern might match.
            if self.pattern is not None and (joined.count("\n") >= len(lines) or "\r" in joined):
                raise UnicodeError
            return (joined.lower() if self.lower else joined).encode()
        if not self.lower:
            return text
        data = bytes(text)
        return data.lower() if data.isascii() else data.decode().lower().encode()

    def _match_in(self, runs: Pairs) -> Pairs:
        """Apply the pattern to each distinct run once, however often the run occurs."""
        found = list(map(self._finder(), key_list(runs.keys)))
        words = list(chain.from_iterable(found))
        gatherer = Gatherer(len(words), None)
        if words:
            counts = np.asarray(runs.values).repeat(list(map(len, found)))
            gatherer.add(gatherer.index.number(words), counts)
        return gatherer.pairs()

"""Whether a line of a CSV file starts inside a quoted value, found without reading the file from its top.

Doubled quotes never change the answer, so they are struck out. Of the quotes that remain:

- one that follows ordinary text closes a value, or is a literal as in `5" disk`: after it we are outside;
- otherwise, one that is followed by ordinary text opens a value: after it we are inside;
- one between two separators or line ends may do either, and so flips the state.

Reading backwards to the nearest quote of the first two kinds therefore settles it. In a file that
breaks these rules the piece that holds the fault fails, so a wrong cut after it never shows.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

from treereduce.inputs.chunks import BATCH_BYTES
from treereduce.inputs.lines import GLANCE_BYTES, Bytes, first_line_end

# Besides bounding memory, the limit bounds the search in a file that has no quotes.
MAX_ROW_BYTES = 8 << 20


@dataclass(frozen=True)
class Quotes:
    """The quoting rules of one file. If it is `spaced`, a value's quote may follow spaces."""

    separator: str
    spaced: bool

    def inside(
        self, read: Callable[[int, int], Bytes], floor: int, offset: int, at_floor: bool = False
    ) -> bool:
        """Whether the line start `offset` is inside quotes, given the state at the line start `floor`."""
        flipped, size, last_quote = False, GLANCE_BYTES, offset
        while offset > floor:
            if last_quote - offset > MAX_ROW_BYTES:
                return flipped
            start = max(floor, offset - size)
            lines = read(start, offset)
            skip = first_line_end(lines) if start > floor else 0
            if start > floor and skip in (0, len(lines)):  # less than one whole line
                if size > 2 * MAX_ROW_BYTES:
                    return flipped
                size *= 2
                continue
            if b'"' in lines:
                backwards = lines[skip:].replace(b'""', b"")[::-1]
                if sure := self._settling.search(backwards):
                    return flipped ^ (backwards.count(b'"', 0, sure.start()) % 2 == 1) ^ (sure[1] is None)
                if flips := backwards.count(b'"'):
                    flipped, last_quote = flipped ^ (flips % 2 == 1), start
            offset, size = start + skip, min(8 * size, BATCH_BYTES)
        return flipped ^ at_floor

    @cached_property
    def _settling(self) -> re.Pattern[bytes]:
        """In reversed text, a quote of the first kind (which fills the group) or of the second."""
        ordinary = rf"[^{re.escape(self.separator)}\r\n]"
        return re.compile(rf'"(?:({" *+" * self.spaced}{ordinary})|(?<={ordinary}"))'.encode())

    def are_regular(self, data: Bytes) -> bool:
        """Whether every quote opens a value, closes one or is doubled inside one, as RFC 4180 has it."""
        if b'"' not in data:
            return True
        import numpy as np

        may_touch = np.zeros(256, bool)
        may_touch[list(f'{self.separator}\r\n"'.encode())] = True
        codes = np.frombuffer(data, np.uint8)
        quotes = np.flatnonzero(codes == ord('"'))
        before, after = codes.take(quotes[::2] - 1, mode="clip"), codes.take(quotes[1::2] + 1, mode="clip")
        return bool(len(quotes) % 2 == 0 and may_touch[before].all() and may_touch[after].all())

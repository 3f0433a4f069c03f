"""CSV and TSV files: the options, and the layout of each file."""

import re
import warnings
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice

from treereduce.errors import InputError, UsageError
from treereduce.inputs.csv_rows import Converter, Csv, Dialect, is_blank
from treereduce.inputs.decoding import Decoding
from treereduce.inputs.files import File, Paths, find_files
from treereduce.inputs.lines import Block, count_line_ends, last_line_end
from treereduce.inputs.quotes import MAX_ROW_BYTES
from treereduce.inputs.reader import Reader
from treereduce.inputs.values import require_columns

SEPARATORS = ",;\t|"
SAMPLE_BYTES = 1 << 14
SAMPLE_ROWS = 30


def read_csv(
    paths: Paths,
    *,
    types: Mapping[str, Converter] | None = None,
    separator: str | None = None,
    header: int | None = None,
    names: Sequence[str] | None = None,
    decimal: str = ".",
    quoted: bool = True,
    encoding: str | None = None,
    errors: str = "strict",
) -> Reader:
    """CSV or TSV files as input: each row is a record, a dict from column name to value.

    Values are strings, except in the columns of `types`, such as `{"age": int}`, where a blank is None.
    Blank rows are skipped, and a row that does not match the columns is an error.

    `separator` is one of comma, semicolon, tab and bar unless given. `header` is the number, from 1, of
    the line that names the columns; by default it is the first row that is no title. `names` gives the
    names for a file without such a line, or replaces those on line `header`. `decimal=","` makes
    `float` read 12,5. `quoted=False` takes quotes as plain text. The rest is as in `read_text`.
    """
    layouts = Layouts(Decoding(encoding, errors), types or {}, separator, header, names, decimal, quoted)
    listing = find_files(paths)
    for file in listing.files():
        layouts.of(file)
    if layouts.titles:
        more = len(layouts.titles) - 1
        warnings.warn(
            layouts.titles[0] + f" The same goes for {more:,} more files." * bool(more), stacklevel=2
        )
    return Reader(listing, layouts.of)


@dataclass
class Layouts:
    """The user's options, and the layout that they give each file."""

    decoding: Decoding
    types: Mapping[str, Converter]
    separator: str | None
    header: int | None
    names: Sequence[str] | None
    decimal: str
    quoted: bool
    titles: list[str] = field(default_factory=list)
    _found: dict[File, Csv] = field(default_factory=dict)
    _last: tuple[str, int, bytes, Csv] | None = None

    def __post_init__(self) -> None:
        if self.separator is not None and not re.fullmatch(r'[^"\r\n\0\x80-\U0010ffff]', self.separator):
            raise UsageError(f'separator= must be one ASCII character, such as ";", not {self.separator!r}.')
        if self.header is not None and (type(self.header) is not int or self.header < 1):
            raise UsageError(
                f"header= is the number of a line, counted from 1, not {self.header!r}. "
                "For a file with no header, pass names= alone."
            )
        if self.names is not None and (isinstance(self.names, str) or not self.names):
            raise UsageError(f'names= must be a list such as ["city", "price"], not {self.names!r}.')
        if self.decimal not in (".", ","):
            raise UsageError(f'decimal= must be "." or ",", not {self.decimal!r}.')
        if not isinstance(self.types, Mapping):
            raise UsageError(f'types= must be a dict such as {{"age": int}}, not {self.types!r}.')
        for name, convert in self.types.items():
            # bool("False") is True.
            if not callable(convert) or convert is bool:
                raise UsageError(
                    f"types= needs a function of the text for {name!r}, such as int, float or "
                    f'lambda text: text == "yes", and {convert!r} will not do.'
                )

    def of(self, file: File) -> Csv:
        """The layout of a file. Files that begin alike share one, so that thousands are quick."""
        if file not in self._found:
            top = self._top(file)
            encoding, offset, above, layout = self._last or ("", 0, b"", None)
            alike = (encoding, offset) == (top.encoding, top.offset) and top.data.startswith(above)
            if not (layout and alike and above.endswith(b"\n")):
                layout = self._layout(top)
                self._last = (
                    top.encoding,
                    top.offset,
                    bytes(top.data[: layout.first_row - top.offset]),
                    layout,
                )
            self._found[file] = layout
        return self._found[file]

    def _top(self, file: File) -> Block:
        """The first lines of a file: enough for any title, the header and some rows."""
        wanted, size, data = (self.header or 0) + SAMPLE_ROWS, SAMPLE_BYTES, b""
        with file.open() as raw, self.decoding.stream(file.name, raw) as decoded:
            while more := decoded.stream.read(size):
                data, size = data + more, 2 * size
                if len(data) > MAX_ROW_BYTES or count_line_ends(data) > wanted:
                    data = data[: last_line_end(data, 0, len(data))]
                    if not data:
                        raise InputError(
                            f"{file.name}, line 1 is longer than the limit of {MAX_ROW_BYTES >> 20} MB "
                            "for a row. Check that it is a CSV file."
                        )
                    break
        return Block(file, self.decoding, decoded.encoding, decoded.first, data[decoded.first :])

    def _layout(self, top: Block) -> Csv:
        lines = top.data.splitlines(keepends=True)
        skip = (self.header or 1) - 1
        offset = top.offset + sum(map(len, lines[:skip]))
        table = replace(top, offset=offset, data=b"".join(lines[skip:]))
        dialect = Dialect(self.separator or self._separator(table), self.quoted)
        if self.names is not None and self.header is None:
            names, after = list(self.names), 0
        else:
            cells, after = self._header(table, dialect)
            if len(cells) > 1 and all(cell.startswith(" ") for cell in cells[1:]):
                dialect = replace(dialect, spaced=True)
                cells, after = self._header(table, dialect)
            if len(cells) == 1:  # what looked like a separator further down is part of a value
                dialect = replace(dialect, separator=self.separator or ",")
            names = list(self.names or map(str.strip, cells))
        first_row = offset + sum(map(len, lines[skip : skip + after]))
        return Csv(self.decoding, dialect, self._checked(names, top), first_row, self.decimal, self.types)

    def _separator(self, table: Block) -> str:
        """CleverCSV's choice, among the separators that the header or its title shows."""
        lines = [line for line in table.lines() if line.strip()][: 1 if self.header else SAMPLE_ROWS]
        shown = next(filter(None, ([s for s in SEPARATORS if s in line] for line in lines)), [","])
        if len(shown) == 1:
            return shown[0]
        import clevercsv

        sample = "\n".join(table.lines()[:SAMPLE_ROWS])[:SAMPLE_BYTES]
        dialect = clevercsv.Detector().detect(sample, delimiters=shown)
        if dialect is None:
            raise InputError(f"{table.file.name} could be separated by any of {shown}. Pass separator=.")
        return str(dialect.delimiter or shown[0])

    def _header(self, table: Block, dialect: Dialect) -> tuple[list[str], int]:
        """The cells of the header, and how many lines to skip to get past it.

        A title is a row with nothing but its first cell, above a table that has more columns.
        """
        rows = list(islice(dialect.numbered_rows(table, strict=False), SAMPLE_ROWS))
        if not rows:
            if self.header and table.file.size:
                raise InputError(f"{table.file.name} has no header on line {self.header}: it ends before.")
            return [], 0
        wide = next((i for i, (_, _, cells) in enumerate(rows[:-1]) if not is_blank(cells[1:])), 0)
        titled = wide and not self.header and len(rows[wide + 1][2]) > 1
        line, after, cells = rows[wide if titled else 0]
        if titled:
            self.titles.append(
                f"{table.where(line)} is taken as the header, and {rows[0][2][0]!r:.60} above it as a title. "
                f"Pass header={line + 1} to confirm that, or header={rows[0][0] + 1} if it is wrong."
            )
        return cells, after

    def _checked(self, names: list[str], top: Block) -> tuple[str | None, ...]:
        # Only the first column may hold values without a name: pandas and R save their row labels so.
        kept = tuple(name if name or index == 0 else None for index, name in enumerate(names))
        for name, count in Counter(kept).items():
            if name is not None and count > 1:
                raise InputError(
                    f"{top.file.name} has {count} columns named {name!r}. Rename one, or pass names=, "
                    "with header=1 if the file has a header."
                )
        if names:
            require_columns(self.types, names, lambda: top.file.name)
        return kept

"""The rows of a CSV file whose layout is known.

Python's `csv` module defines what a file means and words the errors. The faster `csv_blocks` serves
`columns()` on blocks that are regular enough for the two to agree.
"""

import csv
import io
import re
from codecs import BOM_UTF8
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, fields
from functools import cached_property, partial
from itertools import islice, repeat, zip_longest
from operator import itemgetter
from typing import Any, ClassVar

from treereduce.errors import InputError
from treereduce.inputs.chunks import Batch
from treereduce.inputs.decoding import Decoded, Stream
from treereduce.inputs.lines import GLANCE_BYTES, Block, Bytes, LineFormat, last_line_end
from treereduce.inputs.quotes import MAX_ROW_BYTES, Quotes
from treereduce.inputs.values import converted, require_columns
from treereduce.tables.pickling import dumps, loads

Converter = Callable[[str], Any]


@dataclass(frozen=True)
class Dialect:
    """How the text of a row is split into values. If it is `spaced`, spaces follow the separators."""

    separator: str
    quoted: bool
    spaced: bool = False

    def rows(self, text: str, strict: bool = True) -> Any:
        """A `csv.reader` of the text."""
        csv.field_size_limit(max(csv.field_size_limit(), MAX_ROW_BYTES))
        return csv.reader(
            io.StringIO(text, newline=""),
            delimiter=self.separator,
            quoting=csv.QUOTE_MINIMAL if self.quoted else csv.QUOTE_NONE,
            skipinitialspace=self.spaced,
            strict=strict,
        )

    def numbered_rows(self, block: Block, strict: bool = True) -> Iterator[tuple[int, int, list[str]]]:
        """The rows that are not blank, each after its first line and the line that follows it, from 0."""
        reader, line = self.rows(block.decode(), strict), 0
        try:
            for row in reader:
                if not is_blank(row):
                    yield line, reader.line_num, row
                line = reader.line_num
        except csv.Error as error:
            raise InputError(
                f"{block.where(line)} has a quoted value that does not end properly ({error}). Close the "
                "quote and double any inside it, or pass quoted=False if quotes are plain text here."
            ) from None


def is_blank(cells: Sequence[str]) -> bool:
    """Whether the cells hold nothing but spaces and tabs."""
    return not "".join(cells).strip(" \t")


@dataclass(frozen=True)
class Csv(LineFormat):
    """The layout of a CSV file. A column whose name is None must be empty, and is left out."""

    dialect: Dialect
    names: tuple[str | None, ...]
    first_row: int  # its offset in the decoded stream
    decimal: str
    types: Mapping[str, Converter] = field(hash=False)

    max_record_bytes: ClassVar[int] = MAX_ROW_BYTES
    too_long_advice: ClassVar[str] = "Look there for a quote that is never closed."

    @cached_property
    def quotes(self) -> Quotes:
        """The rules that tell a line end inside a value from the end of a row."""
        return Quotes(self.dialect.separator, self.dialect.spaced)

    def parse(self, block: Block) -> Batch | None:
        # A letter or digit near the start nearly always shows that not every row is blank.
        filled = re.search(rb"[0-9A-Za-z]", block.data[:256]) or any(self.dialect.numbered_rows(block))
        return Rows(self, block) if filled else None

    def body(self, decoded: Decoded) -> int:
        return self.first_row

    def last_record_end(self, data: Bytes, fresh: int) -> int:
        end = super().last_record_end(data, fresh)
        while self.dialect.quoted and b'"' in data and self.quotes.inside(lambda a, b: data[a:b], 0, end):
            opening = data[:end].replace(b'""', b"  ").rfind(b'"')
            end = last_line_end(data, 0, opening + 1)
        return end

    def record_start(self, stream: Stream, body: int, offset: int, give_up: int) -> int:
        read = partial(_read, stream)
        line = super().record_start(stream, body, offset, give_up)
        inside = self.dialect.quoted and line < give_up and self.quotes.inside(read, body, line)
        while inside and line < give_up:
            unquoted = read(line, line + GLANCE_BYTES).partition(b'"')[0]
            previous, line = line, super().record_start(stream, body, line + len(unquoted) + 1, give_up)
            inside = self.quotes.inside(read, previous, line, at_floor=True)
        return line

    def __reduce__(self) -> tuple[Any, ...]:
        # The functions of `types` may be lambdas, which a plain pickle cannot carry.
        return _unpickled, (dumps([getattr(self, each.name) for each in fields(self)]),)

    def converter(self, name: str, needed: type) -> Converter | None:
        """What turns the text in a column into its values. The reader's `types=` overrules the job."""
        convert = self.types.get(name, float if needed is float else None)
        return float_with_comma if convert is float and self.decimal == "," else convert


def _unpickled(data: bytes) -> Csv:
    return Csv(*loads(data))


def float_with_comma(text: str) -> float:
    """A number such as 12,5. A point would separate thousands, so it is refused and not guessed at."""
    if "." in text:
        raise ValueError(text)
    return float(text.replace(",", "."))


def _read(stream: Stream, start: int, stop: int) -> bytes:
    stream.seek(start)
    return bytes(stream.read(stop - start))


class Rows(Batch):
    """A block of CSV rows."""

    def __init__(self, layout: Csv, block: Block) -> None:
        self.layout, self.block, self.file = layout, block, block.file.name
        self.names = [name for name in layout.names if name is not None]

    def records(self) -> Sequence[dict[str, Any]]:
        records: list[dict[str, Any]] = list(map(dict, map(zip, repeat(self.names), self._rows())))
        for name in self.layout.types:
            values = self._converted([record[name] for record in records], name, object)
            for record, value in zip(records, values, strict=True):
                record[name] = value
        return records

    def where(self, index: int) -> str:
        line, _, _ = next(islice(self.layout.dialect.numbered_rows(self.block), index, None))
        return self.block.where(line)

    def columns(self) -> Any:
        import pyarrow as pa

        from treereduce.inputs.columns import column, select

        needs = self.needs or dict.fromkeys(self.names, object)
        require_columns(needs, self.names, lambda: self.block.file.name)
        table = self._parsed_quickly(needs)
        if table is None:
            rows, columns, places = self._rows(), {}, {name: n for n, name in enumerate(self.names)}
            for name, needed in needs.items():
                values = self._converted(list(map(itemgetter(places[name]), rows)), name, needed)
                columns[name] = column(values, name, self.where)
            table = pa.table(columns)
        return select(table, needs, self.where)

    def _converted(self, values: list[str], name: str, needed: type) -> list[Any]:
        convert = self.layout.converter(name, needed)
        return values if convert in (None, str) else converted(values, convert, name, self.where)

    def _rows(self) -> list[list[str]]:
        """The values under the named columns, in each row that is not blank."""
        dialect = self.layout.dialect
        with suppress(csv.Error):
            rows = [
                row
                for row in dialect.rows(self.block.decode())
                if row and (row[0] > "!" or not is_blank(row))
            ]
            if set(map(len, rows)) == {len(self.layout.names)} == {len(self.names)}:
                return rows
        return [self._fitted(row, line) for line, _, row in dialect.numbered_rows(self.block)]

    def _fitted(self, row: list[str], line: int) -> list[str]:
        cells = list(zip_longest(self.layout.names, row))
        values = [value for name, value in cells if name is not None]
        if None in values or not is_blank([value for name, value in cells if name is None and value]):
            raise InputError(
                f"{self.block.where(line)} has the values {row!r:.200}, which do not match the columns "
                f"{self.names!r:.200}. Correct the row, or put quotes around a value that contains "
                f"{self.layout.dialect.separator!r}. If the columns are wrong, pass header= (the number "
                "of the line that names them), separator= or names=."
            )
        return values

    def _parsed_quickly(self, needs: Mapping[str, type]) -> Any:
        """The needed columns, or None if anything about the block calls for the careful parser."""
        from treereduce.inputs.columns import column
        from treereduce.inputs.csv_blocks import parse_block

        layout, dialect, data = self.layout, self.layout.dialect, self.block.utf8()
        # Arrow would drop a mark at the start of a block, where it is part of a value.
        if (
            dialect.spaced
            or data.startswith(BOM_UTF8)
            or (dialect.quoted and not layout.quotes.are_regular(data))
        ):
            return None
        converters = {name: layout.converter(name, needed) for name, needed in needs.items()}
        are_floats = {name: convert in (float, float_with_comma) for name, convert in converters.items()}
        table = parse_block(data, layout, are_floats, self.block.file.size)
        if table is None or (_may_have_blank_row(table) and self._has_blank_row(data)):
            return None
        for index, name in enumerate(needs):
            if not are_floats[name] and converters[name] not in (None, str):
                values = self._converted(table[name].to_pylist(), name, needs[name])
                table = table.set_column(index, name, column(values, name, self.where))
        return table

    def _has_blank_row(self, data: Bytes) -> bool:
        blank = rf'[ \t"{re.escape(self.layout.dialect.separator)}]++(?![^\r\n])'.encode()
        return bool(
            re.match(blank, data)
            or any(re.search(end + blank, data) for end in (b"\n", b"\r") if end in data)
        )


def _may_have_blank_row(table: Any) -> bool:
    """Whether every column has a blank. Spaces sort before all that is printable."""
    import pyarrow.compute as pc

    texts = [values for values in table.columns if values.type == "string"]
    numbers = [values for values in table.columns if values.type != "string"]
    return all(values.null_count for values in numbers) and all(
        (pc.min(v).as_py() or "") < "!" for v in texts
    )

"""From the bytes on disk to text: compression and encodings."""

import bz2
import codecs
import gzip
import io
import json
import lzma
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import Any

from treereduce.errors import InputError, UsageError
from treereduce.inputs.chunks import BATCH_BYTES

Stream = Any  # a binary file: plain, or one of the decompressors, which share no base class

ERROR_HANDLERS = ("strict", "replace", "ignore", "backslashreplace")
MARK_BYTES = 16

# In these, a line end is the byte that it is in ASCII, and any line can be decoded alone.
LINE_BY_LINE = ("utf-8", "ascii", "iso8859", "cp125", "cp437", "cp850", "mac-", "koi8")


def _parts(stream: Stream) -> Iterator[bytes]:
    return iter(partial(stream.read, BATCH_BYTES), b"")


def _open_zstd(stream: Stream) -> Stream:
    import pyarrow as pa

    # Arrow closes the stream that it is given, and ours must stay open to be checked for changes.
    return pa.CompressedInputStream(Joined(_parts(stream)), "zstd")


DECOMPRESSORS: dict[str, Callable[[Stream], Stream]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zst": _open_zstd,
    ".zstd": _open_zstd,
}

# Undecodable bytes turn into a lone surrogate, which is invalid in UTF-8 too. So the error is raised
# later, by the batch that knows the line.
codecs.register_error("treereduce.defer", lambda error: ("\udcff", error.end))


def decompressor(name: str) -> Callable[[Stream], Stream] | None:
    """What opens a file of this name, if it is compressed."""
    return DECOMPRESSORS.get(name[name.rfind(".") :].lower())


@dataclass(frozen=True)
class Decoding:
    """The user's `encoding=` and `errors=`."""

    encoding: str | None
    errors: str

    def __post_init__(self) -> None:
        try:
            "a".encode(self.encoding or "utf-8")
        except LookupError:
            raise UsageError(
                f"There is no encoding named {self.encoding!r}. Usual ones are utf-8, cp1252 and utf-16."
            ) from None
        if self.errors not in ERROR_HANDLERS:
            raise UsageError(f"errors= must be one of {', '.join(ERROR_HANDLERS)}, not {self.errors!r}.")

    def encoding_of(self, name: str, head: bytes) -> str:
        """The encoding of a file that starts with `head`. A byte-order mark overrules the user."""
        found = json.detect_encoding(head)
        if found in ("utf-8-sig", "utf-16", "utf-32"):
            return found
        # UTF-16 with no mark would pass for UTF-8 in which every other character is NUL.
        if self.encoding is None and found != "utf-8" and head.count(0) >= MARK_BYTES // 2:
            raise InputError(f'{name}, line 1 is not UTF-8 text. It may need encoding="{found}".')
        return codecs.lookup(self.encoding).name.removesuffix("-sig") if self.encoding else "utf-8"

    @contextmanager
    def stream(self, name: str, raw: Stream) -> Iterator["Decoded"]:
        """A file as bytes in which CR and LF can be trusted to end lines."""
        try:
            opener = decompressor(name)
            stream = opener(raw) if opener else raw
            head = stream.read(MARK_BYTES)
            encoding = self.encoding_of(name, head)
            parts = chain([head], _parts(stream))
            if encoding.startswith(LINE_BY_LINE):
                first = len(codecs.BOM_UTF8) if encoding == "utf-8-sig" else 0
                if not opener:
                    raw.seek(0)
                yield Decoded(Joined(parts) if opener else raw, encoding.removesuffix("-sig"), first)
            else:
                errors = "treereduce.defer" if self.errors == "strict" else self.errors
                texts = codecs.iterdecode(parts, encoding, errors)
                yield Decoded(Joined(text.encode(errors="surrogatepass") for text in texts), encoding, 0)
        except (OSError, EOFError, UnicodeError, lzma.LZMAError, zlib.error) as error:
            raise InputError(
                f"Cannot read {name}: {error}. Check that it is whole, and in the format that its name says."
            ) from None


@dataclass
class Decoded:
    """An open file. `stream` is in `encoding` if that can be read line by line, and else in UTF-8."""

    stream: Stream
    encoding: str
    first: int  # where the text begins, after any mark


class Joined(io.RawIOBase):
    """Consecutive parts, read as one stream."""

    def __init__(self, parts: Iterable[bytes]) -> None:
        self._parts, self._ready = filter(None, parts), memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        ready = self._ready or memoryview(next(self._parts, b""))
        count = min(len(ready), len(buffer))
        buffer[:count], self._ready = ready[:count], ready[count:]
        return count

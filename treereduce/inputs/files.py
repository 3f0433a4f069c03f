"""Finding the files that a user means, and noticing when one has changed."""

import glob
import os
import re
import stat
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import BinaryIO, NamedTuple

from treereduce.errors import InputError, UsageError

Paths = str | os.PathLike[str] | Iterable[str | os.PathLike[str]]


class File(NamedTuple):
    """A file as it was at one moment."""

    name: str  # as the user spelled it
    path: str  # absolute, since an engine has a working folder of its own
    size: int
    stamp: tuple[int, int, int]  # device, inode, time of the last change

    @classmethod
    def at(cls, name: str, path: str) -> "File":
        """The file as it is now."""
        try:
            status = os.stat(path)
        except OSError as error:
            raise _unreadable(name, error) from None
        if not stat.S_ISREG(status.st_mode):
            raise InputError(
                f"{name} is a pipe or a device, which cannot be read twice or in parts. "
                "Save its contents to a file first."
            )
        return cls(name, path, status.st_size, _stamp(status))

    def visible(self) -> bool:
        """Whether this process finds the same file, unchanged, at the same path."""
        try:
            return self._matches(os.stat(self.path))
        except OSError:
            return False

    @contextmanager
    def open(self) -> Iterator[BinaryIO]:
        """Open the file, and fail if it has changed by the start or by the end of the reading."""
        try:
            with open(self.path, "rb") as stream:
                self._check(stream.fileno())
                try:
                    yield stream
                except Exception:
                    self._check(stream.fileno())  # a change would be the true cause
                    raise
                self._check(stream.fileno())
        except OSError as error:
            raise _unreadable(self.name, error) from None

    def read(self) -> bytes:
        """The whole file, which must not have changed. For a small one, this takes half as long as `open`."""
        try:
            descriptor = os.open(self.path, os.O_RDONLY | getattr(os, "O_BINARY", 0))
            try:
                data = b""
                while len(data) < self.size and (more := os.read(descriptor, self.size)):
                    data += more
                self._check(descriptor)
                return data
            finally:
                os.close(descriptor)
        except OSError as error:
            raise _unreadable(self.name, error) from None

    def _matches(self, status: os.stat_result) -> bool:
        return status.st_size == self.size and _stamp(status) == self.stamp

    def _check(self, descriptor: int) -> None:
        if not self._matches(os.fstat(descriptor)):
            raise InputError(
                f"{self.name} changed while the job was reading it. "
                "Run the job again when nothing writes to the file, or run it on a copy."
            )


def _stamp(status: os.stat_result) -> tuple[int, int, int]:
    return status.st_dev, status.st_ino, status.st_mtime_ns


def _unreadable(name: str, error: OSError) -> InputError:
    return InputError(f"Cannot read {name}: {error.strerror or error}.")


class Listing(NamedTuple):
    """The names of some files, and the working folder in which they were given."""

    names: list[str]
    folder: str

    def files(self) -> list[File]:
        """The files as they are now."""
        return [File.at(name, os.path.join(self.folder, name)) for name in self.names]


def find_files(paths: Paths) -> Listing:
    """The files behind a path, glob, folder or list of them: lists as given, the rest sorted by name."""
    given = list(paths) if isinstance(paths, Iterable) and not isinstance(paths, str | bytes) else [paths]
    if not given:
        raise InputError("The list of files is empty.")
    names: list[str] = []
    for path in given:
        if not isinstance(path, str | os.PathLike):
            raise UsageError(f"Expected a path, a glob, a folder or a list of them, not {path!r:.80}.")
        names += _expand(os.path.expanduser(path))
    return Listing(names, os.getcwd())


def _expand(path: str) -> list[str]:
    if os.path.isdir(path):
        names, missing = list(_walk(path)), f"The folder {path} holds no files."
    elif os.path.lexists(path):  # before globbing, since "notes [old].txt" is an ordinary name
        return [File.at(path, path).name]
    elif re.search(r"[*?[]", path):
        names, missing = _glob(path), f"No file matches {path}."
    elif "://" in path:
        raise InputError(f"{path} is an address, and only files can be read. Download it first.")
    else:
        names, missing = [], f"There is no file or folder named {path!r}."
    if not names:
        raise InputError(
            missing if os.path.isabs(path) else f"{missing} The working folder is {os.getcwd()}."
        )
    return sorted(names, key=lambda name: name.replace(os.sep, "\0"))  # folder by folder


def _glob(pattern: str) -> list[str]:
    # Folders that exist are taken literally, whatever brackets their names contain.
    folder = os.path.dirname(pattern)
    while folder != os.path.dirname(folder) and not os.path.isdir(folder):
        folder = os.path.dirname(folder)
    names: set[str] = set()
    for match in glob.iglob(glob.escape(folder) + pattern[len(folder) :], recursive=True):
        names.update(_walk(match) if os.path.isdir(match) else [match])
    return list(names)


def _walk(folder: str, above: tuple[str, ...] = ()) -> Iterator[str]:
    """Every file below a folder, but for hidden ones such as .DS_Store and .ipynb_checkpoints."""
    real = os.path.realpath(folder)
    if real in above:  # a link back to a parent
        return
    try:
        entries = [entry for entry in os.scandir(folder) if not entry.name.startswith(".")]
    except OSError as error:
        raise _unreadable(folder, error) from None
    for entry in entries:
        if entry.is_dir():
            yield from _walk(entry.path, (*above, real))
        else:
            yield entry.path

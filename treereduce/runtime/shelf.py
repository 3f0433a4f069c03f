"""The chunks on one host's disk: a file for each content, shared by the host's engines.

Any engine may delete any file at any time. Whoever then misses it has the chunk sent again, so the
engines need no lock. The folder goes with its site's, and no file outlives the version that wrote it.
"""

import contextlib
import os
import shutil
import tempfile
import time
import zlib
from collections.abc import Iterable, Iterator
from math import inf
from pathlib import Path

import psutil

from treereduce.errors import ClusterError
from treereduce.inputs.chunks import Frame, Payload
from treereduce.runtime.slices import SLICE_BYTES, Manifest, Pull

BOUND_VARIABLE = "TREEREDUCE_CACHE_GB"
USUAL_BOUND_BYTES = 10e9
USUAL_BOUND_SHARE = 0.25  # of the room that the disk would have without the chunks
DRAFT = ".draft"


class Shelf:
    def __init__(self, site: Path) -> None:
        self.folder = site / "chunks"

    def has(self, manifest: Manifest) -> bool:
        return self._read(manifest, None)

    def read(self, manifest: Manifest) -> Payload | None:
        """The chunk's frames, or None if it is missing or damaged. What is returned is what was checked."""
        frames: Payload = []
        return frames if self._read(manifest, frames) else None

    def _read(self, manifest: Manifest, frames: Payload | None) -> bool:
        path, checksum, nbytes = self.folder / manifest.digest, 0, 0
        sizes = [SLICE_BYTES] * (manifest.nbytes // SLICE_BYTES + 1) if frames is None else manifest.sizes
        try:
            with path.open("rb") as file:
                for frame in map(file.read, sizes):
                    checksum, nbytes = zlib.crc32(frame, checksum), nbytes + len(frame)
                    if frames is not None:
                        frames.append(frame)
        except OSError:
            return False
        sound = (checksum, nbytes) == (manifest.checksum, manifest.nbytes)
        with contextlib.suppress(OSError):
            _mark_used(path) if sound else path.unlink()
        return sound

    def slice(self, pull: Pull) -> bytes | None:
        try:
            with (self.folder / pull.digest).open("rb") as file:
                file.seek(pull.start)
                return file.read(pull.stop - pull.start)
        except OSError:
            return None

    def write(self, manifest: Manifest, slices: Iterable[Frame]) -> bool:
        """Returns whether the slices made up the chunk. If not, nothing is kept. Raises `OSError`."""
        self.folder.mkdir(mode=0o700, exist_ok=True)
        descriptor, draft = tempfile.mkstemp(DRAFT, f"{os.getpid()}-", self.folder)  # for its owner only
        try:
            checksum = nbytes = 0
            with open(descriptor, "wb") as file:
                for data in slices:
                    checksum, nbytes = zlib.crc32(data, checksum), nbytes + file.write(data)
            if (checksum, nbytes) != (manifest.checksum, manifest.nbytes):
                return False
            _mark_used(draft)
            # Windows refuses while another engine reads the same chunk, which then is there already.
            with contextlib.suppress(PermissionError):
                os.replace(draft, self.folder / manifest.digest)
            return True
        finally:
            Path(draft).unlink(missing_ok=True)

    def trim(self) -> set[str]:
        """Delete the chunks used least recently until the rest are within the bound. Returns the rest."""
        files = sorted(self._files())
        nbytes = sum(size for _, size, _ in files)
        bound = chosen_bound()
        if bound is None and files:
            bound = min(USUAL_BOUND_BYTES, USUAL_BOUND_SHARE * (shutil.disk_usage(self.folder).free + nbytes))
        kept = set()
        for _, size, name in files:
            if nbytes > (bound or 0):
                self._delete(name)
                nbytes -= size
            else:
                kept.add(name)
        return kept

    def clear(self, unused_since: float) -> None:
        """Delete every chunk that has not been used since that Unix time."""
        for used_at, _, name in self._files():
            if used_at < unused_since:
                self._delete(name)

    def _files(self) -> Iterator[tuple[float, int, str]]:
        """Each chunk's last use, size and name. The drafts that dead engines left are deleted."""
        for name in os.listdir(self.folder) if self.folder.exists() else ():
            with contextlib.suppress(OSError):
                if not name.endswith(DRAFT):
                    status = os.stat(self.folder / name)
                    yield status.st_mtime, status.st_size, name
                elif not psutil.pid_exists(int(name.partition("-")[0])):
                    self._delete(name)

    def _delete(self, name: str) -> None:
        with contextlib.suppress(OSError):
            os.unlink(self.folder / name)


def _mark_used(path: str | Path) -> None:
    os.utime(path, (time.time(),) * 2)  # the file system's own clock lags behind this one


def chosen_bound() -> float | None:
    """The bytes of chunks to keep between runs, if this host's environment says."""
    if not (text := os.environ.get(BOUND_VARIABLE)):
        return None
    with contextlib.suppress(ValueError):
        if 0 <= float(text) < inf:
            return float(text) * 1e9
    raise ClusterError(
        f"{BOUND_VARIABLE} is {text!r}. Set it to a number of gigabytes, such as 2.5, or unset it."
    )

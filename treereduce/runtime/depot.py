"""An engine's side of streamed chunks: it fetches them to the shelf, relays them and tidies up."""

import contextlib
import errno
import queue
import shutil
import tempfile
import time
from collections import deque
from collections.abc import Callable, Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

from treereduce.errors import ClusterError, TreeReduceError
from treereduce.inputs.chunks import Frame
from treereduce.protocol.effects import Fetch
from treereduce.protocol.orders import RunId
from treereduce.runtime.links import Frames
from treereduce.runtime.reactor import Reactor
from treereduce.runtime.shelf import Shelf, chosen_bound
from treereduce.runtime.slices import SLICE_BYTES, SLICES_AHEAD, Gauge, Manifest, Pull, serve, unpack
from treereduce.runtime.threads import Threads

FETCHES = 16  # at once; so an engine has at most FETCHES × SLICES_AHEAD slices in memory
GLANCE_S = 0.25  # how often a fetch that waits looks whether it is still wanted
PATIENCE_S = 120  # for one slice; then the source is given up


class Depot:
    def __init__(self, reactor: Reactor, folder: str | None) -> None:
        """`folder` is the site's. An engine that has none makes its own."""
        self._reactor, self._folder = reactor, folder
        self._fetchers = Threads(FETCHES, "treereduce fetch")
        self._servers = Threads(2, "treereduce relay")  # apart, so that no fetch waits for a fetch
        self._gauge = Gauge()
        self._began_at: dict[RunId, float] = {}  # the open runs that have used the shelf, in Unix time
        self._closed = False

    @cached_property
    def shelf(self) -> Shelf:
        return Shelf(Path(self._folder or tempfile.mkdtemp(prefix="treereduce-")))

    # Called on the reactor's turn

    def use(self, run: RunId) -> Shelf:
        self._began_at.setdefault(run, time.time())
        return self.shelf

    def fetch(self, fetch: Fetch) -> None:
        self.use(fetch.data.run)
        self._fetchers.submit(self._fetch, fetch, min(self._began_at.values()))

    def serve(self, pull: Pull, reply: Callable[[Any], None]) -> None:
        self._servers.submit(serve, self._reactor, pull, self.shelf.slice, reply)

    def release(self, run: RunId) -> None:
        if self._began_at.pop(run, None):
            self._servers.submit(self._tidy)

    def close(self) -> None:
        self._closed = True
        self._fetchers.close()
        self._servers.close()
        if self._folder is None and "shelf" in vars(self):
            shutil.rmtree(self.shelf.folder.parent, ignore_errors=True)

    # On threads

    def _tidy(self) -> None:
        kept = self.shelf.trim()
        with self._reactor as node:
            if not self._began_at:  # or chunks may have come since
                node.cache.forget_all(lambda chunk: chunk.streamed and chunk.content.digest not in kept)

    def _fetch(self, fetch: Fetch, in_use_since: float) -> None:
        carried: int | None = None
        error: TreeReduceError | None = None
        try:
            carried = self._shelve(fetch, in_use_since)
        except Exception as cause:
            error = self._explain(fetch, cause)
        with self._reactor as node:
            worker = node.fetching(fetch.data)
            if worker and carried is None:
                worker.fetch_failed(fetch.data, error)
            elif worker and carried is not None:
                worker.fetched(fetch.data, carried)
            elif carried and not self._began_at:  # it came after its run's end
                self._servers.submit(self._tidy)

    def _shelve(self, fetch: Fetch, in_use_since: float) -> int | None:
        """The bytes that crossed the link, or None if the chunk did not come whole."""
        chosen_bound()  # a bad setting fails this run, where its user sees it
        if self.shelf.has(fetch.data.blob.content):
            return 0
        try:
            return self._download(fetch)
        except OSError as error:
            if error.errno not in (errno.ENOSPC, errno.EDQUOT):
                raise
        self.shelf.clear(unused_since=in_use_since)
        return self._download(fetch)

    def _explain(self, fetch: Fetch, cause: Exception) -> ClusterError:
        me = self._reactor.node.post.me
        text = f"Engine {me.id} on {me.host} cannot keep chunk {fetch.data.value} in {self.shelf.folder}: "
        if isinstance(cause, OSError):
            advice = "Free some space there, lower replicas=, or start that PC's engines with another TMPDIR."
            return ClusterError(f"{text}{cause.strerror or cause}. {advice}")
        return ClusterError(text + (str(cause) if isinstance(cause, TreeReduceError) else repr(cause)))

    def _download(self, fetch: Fetch) -> int | None:
        manifest: Manifest = fetch.data.blob.content
        post, carried, began = self._reactor.node.post, 0, time.monotonic()
        source = post.members.get(fetch.source)
        near = source is not None and self._folder is not None and source.address.folder == self._folder
        compress = not near and self._gauge.compress()

        def slices() -> Iterator[Frame]:
            nonlocal carried
            for pull, frames in self._answers(fetch, compress):
                if (data := unpack(pull, frames)) is None:
                    return
                carried += frames.nbytes
                yield data

        if not self.shelf.write(manifest, slices()):
            return None
        if not near:
            self._gauge.timed(compress, manifest.nbytes, time.monotonic() - began)
        return carried

    def _answers(self, fetch: Fetch, compress: bool) -> Iterator[tuple[Pull, Frames]]:
        """The slices in order. They end early if the source fails or the chunk is no longer wanted."""
        data, nbytes = fetch.data, fetch.data.blob.content.nbytes
        starts = deque(range(0, nbytes, SLICE_BYTES))
        asked: deque[tuple[Pull, queue.SimpleQueue[Any]]] = deque()
        waited_s = 0.0
        while (starts or asked) and waited_s < PATIENCE_S and not self._closed:
            with self._reactor as node:
                if not node.fetching(data):
                    return
                while starts and len(asked) < SLICES_AHEAD:
                    start = starts.popleft()
                    stop = min(nbytes, start + SLICE_BYTES)
                    pull = Pull(data.run, data.value, data.blob.content.digest, start, stop, compress)
                    asked.append((pull, queue.SimpleQueue()))
                    node.post.call(fetch.source, pull, asked[-1][1].put)
            waited_s += GLANCE_S
            with contextlib.suppress(queue.Empty):
                frames = asked[0][1].get(timeout=GLANCE_S)
                if not isinstance(frames, Frames):
                    return
                waited_s = 0.0
                yield asked.popleft()[0], frames

"""The records that a cluster keeps on its ring. Each names the nodes that have something.

    checkpoint RUN   the backup masters; read by a master that has just been elected
    chunks DIGEST    the engines that keep an input's chunks; read by a paced run, to choose its slaves
    result RUN       the desk, which has the trace and the result; read by a user who attaches

A record is a hint. Whoever finds none, or a stale one, loses some time and nothing else.
"""

import hashlib
from collections import OrderedDict
from collections.abc import Callable, Container
from functools import partial
from typing import Any, NamedTuple

from treereduce.protocol.locator import Locator
from treereduce.protocol.members import HEAD, TRACKER
from treereduce.protocol.orders import Peer, RunId
from treereduce.protocol.pastry import Record
from treereduce.protocol.post import Post
from treereduce.protocol.spec import RunSpec

LISTING_DELAY_S = 0.25
INPUTS_LISTED = 64  # by one node; then the oldest record is deleted


class ListRuns(NamedTuple):
    """A request for the runs that a node knows of: its desks or, from the tracker, all under way."""


def listing_delay_s(spec: RunSpec) -> float:
    """How old a run is when it first uses the ring. A short unpaced one never does."""
    return 0.0 if spec.controls.pace else LISTING_DELAY_S


def checkpoint_name(run: RunId) -> str:
    return f"checkpoint {run:012x}"


def result_name(run: RunId) -> str:
    return f"result {run:012x}"


def chunks_name(spec: RunSpec) -> str:
    digest = hashlib.sha256(b"".join(chunk.key or b"" for chunk in spec.chunks))
    return f"chunks {digest.hexdigest()[:12]}"


class Catalogue:
    """One node's access to the records that outlast a run's master."""

    def __init__(self, post: Post, locator: Locator) -> None:
        self._post, self._locator = post, locator
        self._inputs: OrderedDict[str, None] = OrderedDict()

    def list_keepers(self, spec: RunSpec, engines: tuple[Peer, ...]) -> None:
        """Record which engines keep this run's chunks, the one with most first."""
        name = chunks_name(spec)
        self._locator.put(name, engines, (round(self._post.clock * 1e6),))
        self._inputs[name] = None
        self._inputs.move_to_end(name)
        if len(self._inputs) > INPUTS_LISTED:
            self._locator.delete(self._inputs.popitem(last=False)[0])

    def find_keepers(self, spec: RunSpec, then: Callable[[tuple[Peer, ...]], None]) -> None:
        self._locator.get(chunks_name(spec), lambda record: then(record.value if record else ()), spec)

    def find_runs(self, known: Container[RunId], then: Callable[[Any], None]) -> None:
        """Call `then` with the desk of each run, or None for a `known` one; or with an error.

        A run that another user's process keeps is found only by the ring. For the rest, the head will do.
        """
        desks: dict[RunId, Peer | None] = {}
        awaited: set[RunId] = set()

        def located(run: RunId, record: Record | None) -> None:
            if record:
                desks[run] = record.value[0]
            elif desks[run] is None:
                del desks[run]
            awaited.remove(run)
            if not awaited:
                then(desks)

        def listed(kept: Any, going: Any) -> None:
            if not isinstance(kept, tuple):
                return then(kept)
            for run in [*kept, *(going if isinstance(going, tuple) else ())]:
                desks[run] = HEAD if run in kept and run not in known else None
            awaited.update(run for run in desks if run not in known)
            if not awaited:
                return then(desks)
            for run in sorted(awaited):
                self._locator.get(result_name(run), partial(located, run))
            return None

        def ask_tracker(kept: Any) -> None:
            if self._post.tracker_silent:
                return listed(kept, ())
            return self._post.call(TRACKER, ListRuns(), partial(listed, kept))

        self._post.call(HEAD, ListRuns(), ask_tracker)

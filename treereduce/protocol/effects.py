"""What a node asks of its driver, which is the real runtime or the simulator."""

from collections.abc import Callable
from typing import Any, NamedTuple

from treereduce.errors import TreeReduceError
from treereduce.protocol.channel import Packet
from treereduce.protocol.orders import Blob, Data, Evaluate, Peer, RunId
from treereduce.trace.events import Event


class Transmit(NamedTuple):
    address: Any
    packet: Packet


class HangUp(NamedTuple):
    """Discard whatever waits to go to this address."""

    address: Any


class Ping(NamedTuple):
    """Call `node.echoed(peer)` if the peer's process answers, however busy its interpreter is."""

    peer: Peer
    address: Any


class Compute(NamedTuple):
    """Evaluate a step, reporting to the worker that `node.working_on` gives.

    At each start and end of a phase, if `gated()`, say so and wait for `Proceed`.
    """

    run: RunId
    task: int
    job: Any
    order: Evaluate
    inputs: list[Blob]  # none for a chunk that is read in place
    gated: Callable[[], bool]


class Proceed(NamedTuple):
    task: int


class Abort(NamedTuple):
    task: int


class Load(NamedTuple):
    """Make a chunk ready to ship, from its files unless there is a `payload`. Call `node.chunk_loaded`."""

    run: RunId
    chunk: int
    descriptor: Any
    payload: Blob | None
    streamed: bool


class Fetch(NamedTuple):
    """Bring a streamed chunk from `source` to this host's disk, for as long as `node.fetching` wants it."""

    source: Peer
    data: Data


class Release(NamedTuple):
    """The run is over on this node."""

    run: RunId


class Serve(NamedTuple):
    """A request that only the driver can carry out, such as a signal. Answer it by calling `reply`."""

    request: Any
    reply: Callable[[Any], None]


class Update(NamedTuple):
    """News of a run for its user. The last one has the result's parts, or the error."""

    run: RunId
    start: int
    events: list[Event]
    outcome: list[Blob] | TreeReduceError | None


Effect = Transmit | HangUp | Ping | Compute | Proceed | Abort | Load | Fetch | Release | Serve | Update

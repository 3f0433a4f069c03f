"""Everything that a master needs to know of a run."""

from typing import Any, Literal, NamedTuple

from treereduce.plan import Plan, Shape, make_plan
from treereduce.protocol.orders import Controls, Peer, RunId

EVERY_ENGINE = 1 << 30

Delivery = Literal["push", "pull", "preload"]


class Policy(NamedTuple):
    """How a run is evaluated. None of this can change its result."""

    replicas: int = 3  # engines that get each chunk, or EVERY_ENGINE
    in_place: bool = True  # on the desk's host, read files where they are, and make no replicas
    redundancy: int = 1  # engines that evaluate each rank: P2P-MPI's process replication
    steal: bool = True
    backup_tasks: bool = True
    copy_partials: bool = True
    backups: int = 2  # backup masters: k in Ren and Lee
    master: Literal["notebook", "engine"] = "notebook"
    patience_s: float = 30.0  # how long a run with no engine waits for one
    tick_s: float = 0.1  # how often the master looks for stragglers
    # The switches that make a rival design, as `presets.Preset` describes them.
    delivery: Delivery = "push"
    redo_finished: bool = False
    failover: bool = True
    max_deaths: int = 3


class ChunkSpec(NamedTuple):
    nbytes: int
    in_place: bool  # it is a part of a file, or needs no data at all
    name: str
    descriptor: Any
    key: bytes | None = None  # equal keys mean equal content; None if it is not to be cached
    streamed: bool = False  # it travels in slices and is kept on disk


class RunSpec(NamedTuple):
    id: RunId
    job: Any
    chunks: tuple[ChunkSpec, ...]
    shape: Shape
    policy: Policy
    controls: Controls
    user: Peer  # who submitted it
    desk: Peer  # who keeps its input, its trace and its result

    @property
    def plan(self) -> Plan:
        return make_plan(self.shape, len(self.chunks))

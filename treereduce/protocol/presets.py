"""Whole designs as settings of the one scheduler: `cluster.submit(job, data, preset="hadoop")`.

These are models of the designs that Tang and He compare. None of them runs, or measures, Hadoop or BitDew.
"""

from dataclasses import dataclass, field
from typing import Literal, get_args

from treereduce.errors import UsageError, whole_number
from treereduce.plan import Shape, Topology, TopologyLike, shape_of
from treereduce.protocol.gossip import Detector
from treereduce.protocol.spec import Delivery, Policy


@dataclass(frozen=True)
class Preset:
    """Defaults for a run. An option that is given to `submit` or `simulate` wins over them.

    name: the run's label in every view, in place of its topology's name.
    topology, replicas, steal, backup_tasks, copy_partials: as in `submit`; None leaves its default.
    delivery: when chunks travel. "push": ahead of need, while others are being mapped. "pull": only when
        an engine is free to map one. "preload": all of them and their replicas, before any is mapped.
    redo_finished: map a dead engine's chunks again even if a reducer has already fetched their partials.
    failover: whether a new master goes on from what the engines hold. If not, it starts the job again.
    max_deaths: how many engines one step may kill before the run fails.
    detector: the design's failure detector, which `simulate` uses. On real engines it belongs to the
        cluster, so start that with `tr.Cluster(detector=preset.detector)`.
    """

    name: str | None = None
    topology: TopologyLike = "tree"
    replicas: int | Literal["all"] | None = None
    steal: bool | None = None
    backup_tasks: bool | None = None
    copy_partials: bool | None = None
    delivery: Delivery = "push"
    redo_finished: bool = False
    failover: bool = True
    max_deaths: int = Policy().max_deaths
    detector: Detector = field(default_factory=Detector)

    def __post_init__(self) -> None:
        if self.delivery not in get_args(Delivery):
            raise UsageError(f"delivery must be 'push', 'pull' or 'preload', not {self.delivery!r}.")
        if not isinstance(self.detector, Detector):
            raise UsageError(f"detector= takes a tr.Detector, not {self.detector!r}.")
        whole_number("max_deaths", self.max_deaths)

    def shape(self, topology: TopologyLike | None, ranks: int) -> Shape:
        """The shape of `topology`, or else of the preset's own."""
        shape = shape_of(self.topology if topology is None else topology, ranks)
        if self.name is None:
            return shape
        return shape._replace(name=self.name if topology is None else f"{self.name} on a {shape.name}")


def paper(timeout: float = 30) -> Preset:
    """Tree-MapReduce as Tang and He measured it: the parity tree, 3 replicas and no optimisation."""
    return Preset(
        "the paper's tree",
        replicas=3,
        steal=False,
        backup_tasks=False,
        copy_partials=False,
        detector=Detector("random", period=0.5, timeout=timeout),
    )


def hadoop(reducers: int = 1, timeout: float = 600) -> Preset:
    """A model of Hadoop 0.20's design, with its defaults.

    The input is first copied along a pipeline of 3 replicas. Each map's output goes straight to fixed
    reducers, slow tasks are run twice, a task has 4 attempts, and a lost worker's finished maps run again.
    Workers send heartbeats to one node, and do not gossip.
    """
    return Preset(
        "Hadoop-style model",
        _to_fixed(reducers),
        replicas=3,
        steal=True,
        backup_tasks=True,
        copy_partials=False,
        delivery="preload",
        redo_finished=True,
        failover=False,
        max_deaths=4,
        detector=Detector("central", period=3, timeout=timeout),
    )


def bitdew(reducers: int = 1, timeout: float = 30) -> Preset:
    """A model of BitDew-MapReduce's design: a free worker pulls a chunk, and fixed reducers get its output.

    The time-out and the 3 replicas are those of Tang and He, who do not give the number of reducers.
    """
    return Preset(
        "BitDew-style model",
        _to_fixed(reducers),
        replicas=3,
        steal=True,
        backup_tasks=False,
        copy_partials=False,
        delivery="pull",
        detector=Detector("central", period=3, timeout=timeout),
    )


def _to_fixed(reducers: int) -> Topology:
    return Topology(fan_in=None, partitions=whole_number("reducers", reducers), per_chunk=True)


NAMED = {"paper": paper(), "hadoop": hadoop(), "bitdew": bitdew()}

PresetLike = str | Preset | None


def preset_of(preset: PresetLike) -> Preset:
    """The preset that a `preset=` option stands for."""
    if preset is None or isinstance(preset, Preset):
        return preset or Preset()
    if isinstance(preset, str) and preset in NAMED:
        return NAMED[preset]
    raise UsageError(
        f"preset={preset!r} is unknown. Give one of {', '.join(map(repr, NAMED))}, "
        "or a preset such as tr.presets.hadoop(reducers=4)."
    )

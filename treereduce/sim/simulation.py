"""`tr.simulate`: a run of the production protocols on a virtual clock."""

from itertools import pairwise
from math import ceil
from typing import Literal, TypeVar

from treereduce.errors import UsageError, real_number, whole_number
from treereduce.jobs.memory import rare_collections
from treereduce.plan import Shape, TopologyLike
from treereduce.protocol.desk import Submission
from treereduce.protocol.gossip import Detector
from treereduce.protocol.orders import Controls
from treereduce.protocol.pastry import Settings
from treereduce.protocol.presets import PresetLike, preset_of
from treereduce.protocol.spec import ChunkSpec, Policy, RunSpec
from treereduce.runtime.cluster import MAX_RANKS
from treereduce.runtime.run import LONGEST_PACE_S
from treereduce.runtime.submission import Faults, Replicas, header_of, policy_of, script_of
from treereduce.sim import lean
from treereduce.sim.calibration import Calibration, calibrate
from treereduce.sim.networks import Lan, OneMachine
from treereduce.sim.run import SimulatedRun
from treereduce.sim.testbed import LeanTestbed, Machines, Testbed
from treereduce.sim.workload import MB, Workload
from treereduce.sim.world import USER
from treereduce.trace.view import Viewable
from treereduce.trace.wording import size

USUAL_CHUNK_BYTES = 64_000_000
MOST_WORK = 200_000  # steps and transfers
MOST_CHURN = 20_000  # departures and arrivals to be expected
MOST_SECONDS = 1e7
MOST_EXACT_ENGINES = 256
MOST_EXACT_ROUNDS = 2_000_000  # of gossip, summed over the engines
CHEAP_ROUNDS = 3000  # in a whole run, or in each real second of a live one
TICKS = 500

T = TypeVar("T")


def simulate(
    engines: int = 6,
    *,
    input_bytes: float | None = None,
    workload: Workload | None = None,
    network: Lan | None = None,
    like: Viewable | Calibration | None = None,
    spread: float | None = None,
    departures: float = 0,
    arrivals: float = 0,
    detector: Detector | None = None,
    seed: int = 0,
    playback: float | None = None,
    exact: bool | None = None,
    time_limit: float | None = None,
    chunks: int | None = None,
    chunk_bytes: float | None = None,
    ranks: int | None = None,
    replicas: Replicas = None,
    redundancy: int = 1,
    topology: TopologyLike | None = None,
    preset: PresetLike = None,
    pace: float | None = None,
    paused: bool = False,
    faults: Faults = (),
    master: Literal["notebook", "engine"] = "notebook",
    backups: int = 2,
    steal: bool | None = None,
    backup_tasks: bool | None = None,
    copy_partials: bool | None = None,
    patience: float = 30,
) -> SimulatedRun:
    """Simulate a run on up to 10,000 engines. It needs no cluster, and the same arguments repeat it.

    >>> tr.simulate(40, input_bytes=5e9, faults=tr.faults.every(10, count=5)).state
    'done'

    input_bytes: by default one 64 MB chunk for each engine.
    workload, network: see `tr.sim.Workload`, and `tr.sim.Lan`, `OneMachine` and `TransitStub`.
    spread: how much the engines' speeds differ: the standard deviation of their logarithm. By default 0.
    like: a real run, from whose trace the four above are calibrated unless they are given.
    departures: the rate at which each engine vanishes, so 1/3600 is a mean life of an hour.
    arrivals: the rate of new engines for each one at the start. Equal rates keep their number steady.
    detector: the failure detector's settings; by default the preset's.
    playback: return at once, and let this many virtual seconds pass in each real one, so that the run
        can be watched and broken. A paced or paused run defaults to 1; 0 runs to the end first.
    exact: whether to simulate every message, as is done when that is cheap. See `run.approximations`.
    time_limit: the virtual seconds after which a run that is not played back fails.

    The other options are those of `Cluster.submit`.
    """
    engines, seed = whole_number("engines", engines, most=MAX_RANKS), whole_number("seed", seed, least=0)
    workload, network, total, spread = _models(like, workload, network, input_bytes, spread, engines)
    machines = Machines(workload, network, spread, seed)
    design, pace = preset_of(preset), real_number("pace", pace or 0, most=LONGEST_PACE_S)
    detector = _checked("detector", detector, Detector) or design.detector
    switches = steal, backup_tasks, copy_partials
    policy = policy_of(pace, replicas, redundancy, switches, backups, master, patience, design)
    script = script_of(faults, range(engines))
    shape = design.shape(topology, whole_number("ranks", engines if ranks is None else ranks, most=MAX_RANKS))
    sizes = _cut(total, len(shape.order), chunks, chunk_bytes)
    expected_s = _expected_s(machines, shape, sizes, engines, pace)
    rates = real_number("departures", departures), real_number("arrivals", arrivals)
    _check_size(shape, policy, len(sizes), engines, expected_s, sum(rates))
    playback = real_number("playback", bool(pace or paused) * 1.0 if playback is None else playback, most=1e6)
    if paused and not playback:
        raise UsageError("A paused run with playback=0 could never be resumed. Leave one of them out.")
    if time_limit is None:
        verdict_s = detector.timeout_rounds(engines) * detector.period + detector.ping
        time_limit = 50 * (expected_s + verdict_s) + policy.patience_s + 10 * len(script) * verdict_s
        time_limit = min(time_limit, MOST_SECONDS, 5 * MOST_CHURN / (engines * sum(rates) or 1e-9))
    time_limit = real_number("time_limit", time_limit, most=MOST_SECONDS)

    if _is_exact(exact, engines, (playback or expected_s) / min(detector.period, 1)):
        testbed, approximations = Testbed(machines, detector, Settings()), tuple[str, ...]()
    else:
        testbed = LeanTestbed(machines, detector, engines)
        gossip = lean.LOCKSTEP if lean.gossips(detector, engines) else lean.NO_GOSSIP
        approximations = (*lean.APPROXIMATIONS, gossip)
        policy = policy._replace(tick_s=max(policy.tick_s, expected_s / TICKS))
    specs = tuple(ChunkSpec(nbytes, True, size(nbytes), nbytes) for nbytes in sizes)
    spec = RunSpec(1, None, specs, shape, policy, Controls(pace, bool(paused)), USER, USER)
    with rare_collections:
        testbed.populate(engines)
        testbed.churn(*rates)
        header = header_of(spec, "simulated job", True, f"{size(total)} of simulated input", simulated=True)
        run = SimulatedRun(testbed, Submission(spec, {}, script, header, testbed.now), approximations)
        run._play(playback) if playback else run._complete(time_limit)
    return run


def _checked(name: str, value: T | None, kind: type[T]) -> T | None:
    if value is not None and not isinstance(value, kind):
        raise UsageError(f"{name}= takes an object such as {kind.__name__}(), not {value!r}.")
    return value


def _models(
    like: Viewable | Calibration | None,
    workload: Workload | None,
    network: Lan | None,
    input_bytes: float | None,
    spread: float | None,
    engines: int,
) -> Calibration:
    if like is None:
        like = Calibration(Workload(), Lan(), engines * USUAL_CHUNK_BYTES)
    usual = like if isinstance(like, Calibration) else calibrate(like)
    return Calibration(
        _checked("workload", workload, Workload) or usual.workload,
        _checked("network", network, Lan) or usual.network,
        round(
            real_number("input_bytes", usual.input_bytes if input_bytes is None else input_bytes, most=1e16)
        ),
        real_number("spread", usual.spread if spread is None else spread, most=2),
    )


def _cut(total: int, ranks: int, chunks: int | None, chunk_bytes: float | None) -> list[int]:
    """The chunks' sizes. As in a real run, ranks that are left without a chunk get an empty one."""
    if chunks is not None and chunk_bytes is not None:
        raise UsageError("Give either chunks= or chunk_bytes=, not both.")
    if chunk_bytes is not None:
        each = round(real_number("chunk_bytes", chunk_bytes, least=1, most=1e16))
        count = ceil(total / each)
    else:
        usual = ranks * max(1, ceil(total / USUAL_CHUNK_BYTES / ranks))
        count = usual if chunks is None else whole_number("chunks", chunks)
    if count > MOST_WORK:
        raise UsageError(f"{count:,} chunks pass the simulator's limit of {MOST_WORK:,}. Use larger chunks.")
    cuts = [total * n // count if chunk_bytes is None else min(total, n * each) for n in range(count + 1)]
    return [stop - start for start, stop in pairwise(cuts)] + [0] * (ranks - count)


def _expected_s(machines: Machines, shape: Shape, sizes: list[int], engines: int, pace: float) -> float:
    """A rough time for the run without faults. It only sizes the simulation."""
    workload, network, ranks = machines.workload, machines.network, len(shape.order)
    bytes_per_s, total, in_turn = network.mbps * 1e6 / 8, sum(sizes), ceil(len(sizes) / min(engines, ranks))
    senders = len(sizes) if shape.per_chunk else ranks
    rounds = max((meeting.round for meeting in shape.meetings), default=0)
    keys = workload.keys(total) + min(shape.fan_in, senders) * workload.keys(total / senders)
    upload_s = 0.0 if isinstance(network, OneMachine) else total / bytes_per_s
    map_s = workload.map_s_per_mb * max(sizes) / MB + workload.s_per_key * workload.keys(max(sizes))
    step_s = workload.step_s + 6 * pace + 4 * network.delay_s(0, 1)
    reduce_s = 2 * keys * (workload.s_per_key + workload.bytes_per_key / bytes_per_s)
    return upload_s + in_turn * map_s + (2 * in_turn + rounds) * step_s + reduce_s


def _check_size(
    shape: Shape, policy: Policy, chunks: int, engines: int, seconds: float, churn: float
) -> None:
    senders = chunks if shape.per_chunk else len(shape.order)
    steps = 2 * chunks + (senders + len(shape.meetings)) * shape.partitions
    work = steps * min(policy.redundancy, engines) + chunks * min(policy.replicas, engines)
    if work > MOST_WORK:
        raise UsageError(
            f"This run has about {work:,} steps and transfers, and the simulator takes {MOST_WORK:,}. "
            "Use fewer chunks, replicas or key partitions, as in tr.Topology(fan_in=None, partitions=8)."
        )
    if seconds > MOST_SECONDS / 10:
        raise UsageError(
            f"This run would take about {seconds:,.0f} simulated seconds, and the simulator takes "
            f"{MOST_SECONDS / 10:,.0f}. Use less input, more engines or a faster network."
        )
    if engines * churn * seconds > MOST_CHURN:
        raise UsageError(
            f"About {engines * churn * seconds:,.0f} engines would come or go during this run, and the "
            f"simulator takes {MOST_CHURN:,}. Rates are for each engine: 1/3600 is a mean life of an hour."
        )


def _is_exact(asked: bool | None, engines: int, rounds_each: float) -> bool:
    if asked not in (True, False, None):
        raise UsageError(f"exact must be True, False or None, not {asked!r}.")
    if asked is None:
        return engines <= 16 and engines * rounds_each <= CHEAP_ROUNDS
    if asked and (engines > MOST_EXACT_ENGINES or engines * rounds_each > MOST_EXACT_ROUNDS):
        raise UsageError(
            f"exact=True takes {MOST_EXACT_ENGINES} engines and {MOST_EXACT_ROUNDS:,} rounds of gossip in "
            f"all, and this run has {engines:,} and about {engines * rounds_each:,.0f}. Leave it out."
        )
    return bool(asked)

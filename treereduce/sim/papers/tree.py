"""Tang and He, Figures 3 to 6."""

from dataclasses import replace
from functools import cache
from itertools import pairwise
from random import Random
from typing import Any

from treereduce.protocol import faults, presets
from treereduce.protocol.presets import Preset
from treereduce.sim.papers.findings import Finding
from treereduce.sim.run import SimulatedRun
from treereduce.sim.simulation import simulate
from treereduce.sim.sweeps import Sweep, first_map_s, sweep
from treereduce.sim.workload import Workload
from treereduce.trace.events import PHASES

SOURCE = "Tang and He 2015"
PAIRS = [(1, 0), (2, 0), (3, 2), (4, 0), (5, 4)]
WORKERS, FAILURES = (8, 16, 24, 32, 40), (0, 5, 10, 15, 20)
MAP_S_PER_MB, OTHER_MAP_S_PER_MB = 1.0, (0.25, 2.0, 4.0)
TREE, HADOOP, PATIENT, BITDEW = "tree", "Hadoop-style (30 s)", "Hadoop-style (600 s)", "BitDew-style"
DESIGNS = {
    TREE: presets.paper(),
    HADOOP: presets.hadoop(timeout=30),
    PATIENT: presets.hadoop(timeout=600),
    BITDEW: presets.bitdew(),
}
CLOCKS = {False: "from submission", True: "input already on the workers"}
ASSUMPTIONS = (
    "From the paper: 5 GB, 64 MB chunks, 3 replicas, equal PCs on 100 Mbps, and one more PC as the master.",
    f"Ours: mapping takes {MAP_S_PER_MB:g} s a megabyte in every design; m megabytes have 15,000 × √m "
    "distinct words of 20 bytes; sorting, merging and reducing take 2 µs a word; steps vary in time by 2%.",
    "The rivals are models of their designs on our scheduler, each with one reducer and a combiner. They "
    "have no JVM start, disk or task slots, and Hadoop's early rerun after failed fetches is left out.",
    "The paper does not say whether its times include distributing the input, so we show both. With the "
    "input already on the workers, every design has its 3 replicas in place before the clock starts.",
    "The tree's chunks go to 3 workers each, as in the paper's test, and not to all.",
    "The paper's plots are not in our copy, so only its words and its one number can be compared.",
)


def six_ranks(repeats: int) -> list[Finding]:
    """Figures 3 and 4. There is no chance in who sends to whom, so one run does."""
    workload = Workload(map_s_per_mb=MAP_S_PER_MB, keys_per_mb=300_000)
    run = simulate(6, input_bytes=24e6, workload=workload, preset="paper", replicas="all")
    events, bars = run.trace.events, run.trace.to_pandas()
    sent = {(e["source"], e["target"]): e["t"] for e in events if e["kind"] == "send" and e["why"] == "pair"}
    ready_s = max(e["t"] for e in events if e["kind"] == "done" and e["engine"] == 4)
    waited_s = sent.get((4, 0), ready_s) - ready_s
    phases = bars[bars.engine >= 0].groupby("engine").phase.agg(set)
    finding = Finding(
        "Six ranks: who sends to whom, and when",
        f"{SOURCE}, Figures 3 and 4",
        "Process 3 sends to 2, and 2 to 0. Process 4 receives from 5 and then “must wait”, until process 0 "
        "is free. “Every node, including the master at rank 0, takes part in the four computations Map, "
        "Sort, Merge and Reduce.”",
        [
            f"The transfers were {', '.join(f'{source}→{target}' for source, target in sent)}.",
            f"Rank 4 held its partial for {waited_s:.1f} s before rank 0 took it.",
        ],
        [
            "24 MB are broadcast, with many distinct keys so that the merges are wide enough to see.",
            "We follow the paper's prose. In its pseudocode rank 0 never leaves the loop.",
        ],
        {
            "the pairs are the paper's": sorted(sent) == PAIRS,
            "rank 4 sends only after rank 2 has": sent.get((4, 0), 0) > sent.get((2, 0), 0),
            "every rank runs all four phases": len(phases) == 6 and all(set(PHASES) <= own for own in phases),
        },
        [("The Gantt chart, with an arrow for each transfer", run.gantt())],
    )
    return [finding]


def _run(
    design: Preset,
    loaded: bool,
    engines: int = 40,
    killed: int = 0,
    map_s: float = MAP_S_PER_MB,
    seed: int = 0,
) -> SimulatedRun:
    start_s = _start_s(design, loaded) if killed else 0.0
    victims = Random(seed).sample(range(engines), engines)[:killed]
    return simulate(
        engines,
        input_bytes=5e9,
        chunk_bytes=64e6,
        workload=Workload(map_s_per_mb=map_s),
        preset=replace(design, delivery="preload") if loaded else design,
        faults=[faults.power_cut(victim, at=start_s + 10 * n) for n, victim in enumerate(victims, start=1)],
        seed=seed,
    )


@cache
def _start_s(design: Preset, loaded: bool) -> float:
    return first_map_s(_run(design, loaded).trace.events)


def _sweep(over: dict[str, Any], repeats: int, loaded: bool, **fixed: Any) -> tuple[Sweep, str]:
    runs = sweep(_run, over, repeats=repeats, progress=False, loaded=loaded, **fixed)
    return runs, "compute_seconds" if loaded else "seconds"


def more_workers(repeats: int) -> list[Finding]:
    """Figure 5."""
    designs = {TREE: DESIGNS[TREE], "Hadoop-style": presets.hadoop(), BITDEW: DESIGNS[BITDEW]}
    ours, checks, figures = [], dict[str, bool](), []
    for loaded, clock in CLOCKS.items():
        runs, metric = _sweep({"engines": WORKERS, "design": designs}, repeats, loaded)
        times = runs.means(metric).pivot(index="engines", columns="design", values="mean")
        spans = (f"{name} {times[name].iloc[0]:,.0f} to {times[name].iloc[-1]:,.0f} s" for name in designs)
        ours.append(f"From 8 to 40 workers, {clock}: {'; '.join(spans)}.")
        checks |= {
            f"{clock}: the tree's time falls, and never rises by 2% or more": bool(
                times[TREE].iloc[-1] < times[TREE].iloc[0]
                and all(after < 1.02 * before for before, after in pairwise(times[TREE]))
            ),
            f"{clock}: the tree is within 15% of Hadoop-style at every size": bool(
                (times[TREE] / times["Hadoop-style"] - 1).abs().max() <= 0.15
            ),
            f"{clock}: the tree is ahead of BitDew-style at every size": bool(
                (times[TREE] < times[BITDEW]).all()
            ),
        }
        figures.append((f"Time, {clock}", runs.plot(metric)))
    claim = (
        "“As the number of nodes grows, the time falls. In Hadoop and BitDew-MapReduce the Reduce nodes are "
        "under too much pressure, whereas Tree-MapReduce spreads the merging over more nodes: it is more "
        "efficient than BitDew-MapReduce, and close to Hadoop.”"
    )
    causes = (
        "5 GB take 400 s to leave the master's link. The tree and BitDew-style map meanwhile, but "
        "Hadoop-style starts only when the last replica is in place.",
        "From 16 workers on, the tree and BitDew-style wait for that link, and more workers hardly help.",
        "Word counts are small beside their text, so relieving the one reducer saves the tree only seconds.",
        "The time falls in steps, as 79 chunks do not divide evenly: 32 workers need 3 turns, and 40 need 2.",
    )
    source = f"{SOURCE}, Figure 5"
    return [Finding("8 to 40 workers", source, claim, ours, ASSUMPTIONS, checks, figures, causes)]


def failures(repeats: int) -> list[Finding]:
    """Figure 6."""
    ours, checks, figures = [], {}, []
    for loaded, clock in CLOCKS.items():
        runs, metric = _sweep({"killed": FAILURES, "design": DESIGNS}, repeats, loaded)
        times = runs.means(metric).set_index(["killed", "design"])["mean"][FAILURES[-1]]
        each = runs.where(killed=FAILURES[-1]).table.pivot(index="repeat", columns="design", values=metric)
        for rival in (HADOOP, PATIENT):
            saved, singly = 1 - times[TREE] / times[rival], 1 - each[TREE] / each[rival]
            ours.append(
                f"{clock.capitalize()}: the tree takes {times[TREE]:,.0f} s, which is {_less(saved)} than "
                f"the {times[rival]:,.0f} s of {rival}. With the same victims, single runs range from "
                f"{_less(singly.max())} to {_less(singly.min())}."
            )
            checks[f"{clock}: the tree takes less time than {rival}"] = bool(saved > 0)
            checks[f"{clock}: against {rival} it saves 17.9%, within 5 points"] = bool(
                abs(saved - 0.179) <= 0.05
            )
        figure = runs.plot(metric).update_xaxes(title="workers killed")
        figures.append((f"Time against failures, {clock}", figure))
    over = {"map_s": OTHER_MAP_S_PER_MB, "design": DESIGNS}
    runs, metric = _sweep(over, repeats, True, killed=FAILURES[-1])
    caption = f"How much our assumed seconds a megabyte matter: 20 failures, {CLOCKS[True]}"
    assumptions = (
        *ASSUMPTIONS,
        "A random worker dies unannounced every 10 s from the first map, unless the job has ended. The paper "
        "gives the tree and BitDew a time-out of 30 s. It gives none for Hadoop, whose default is 600 s.",
    )
    figures.append((caption, runs.plot(metric).update_xaxes(title="seconds to map a megabyte")))
    claim = (
        "Of 40 workers, one fails every 10 s. “With 20 nodes failed, Tree-MapReduce takes about 17.9% less "
        "time than Hadoop.”"
    )
    causes = (
        "Hadoop-style's time-out matters most. When a death takes something that a backup task cannot "
        "replace, the job waits for the verdict.",
        "From submission, the tree also gains by mapping while the input is still being sent.",
        "The tree itself does not help recovery. A rank holds its partials until its last chunk is mapped, "
        "so a death loses them all, and the paper's design has no stealing or backup tasks. BitDew-style "
        "hands each map's output over at once.",
    )
    source = f"{SOURCE}, Figure 6"
    return [Finding("5 to 20 failures", source, claim, ours, assumptions, checks, figures, causes)]


def _less(share: float) -> str:
    return f"{abs(share):.1%} {'less' if share >= 0 else 'more'}"

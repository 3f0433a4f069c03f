"""The papers' experiments, run again in the simulator.

Whatever a paper leaves out is assumed once, as a round number, and listed beside the result. Nothing is
tuned to a published figure, and each verdict is worked out from the runs by a rule that is printed with it.
"""

import multiprocessing
import os
import signal
from collections.abc import Callable, Iterator
from functools import partial

from treereduce.sim.papers import p2p, substrate, tree
from treereduce.sim.papers.findings import Finding

EXPERIMENTS: dict[str, Callable[[int], list[Finding]]] = {
    "six-ranks": tree.six_ranks,
    "workers": tree.more_workers,
    "failures": tree.failures,
    "departures": p2p.departures,
    "pastry": substrate.pastry,
    "gossip": substrate.gossip,
}
LONGEST = ("failures", "departures")

__all__ = ["EXPERIMENTS", "Finding", "carry_out"]


def carry_out(names: list[str], repeats: int) -> Iterator[tuple[str, list[Finding]]]:
    """Each experiment's findings as it ends. Several share the processors, the longest first."""
    run, names = partial(_run, repeats=repeats), sorted(names, key=lambda name: name not in LONGEST)
    if (processes := min(len(names), os.cpu_count() or 1)) < 2:
        yield from map(run, names)
        return
    deaf = signal.SIGINT, signal.SIG_IGN  # Ctrl-C is for this process, which ends the pool as it leaves
    with multiprocessing.get_context("spawn").Pool(processes, signal.signal, deaf) as pool:
        yield from pool.imap_unordered(run, names)


def _run(name: str, repeats: int) -> tuple[str, list[Finding]]:
    return name, EXPERIMENTS[name](repeats)

"""The papers' experiments, run again in the simulator.

Whatever a paper leaves out is assumed once, as a round number, and listed beside the result. Nothing is
tuned to a published figure, and each verdict is worked out from the runs by a rule that is printed with it.
"""

from collections.abc import Callable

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

__all__ = ["EXPERIMENTS", "Finding"]

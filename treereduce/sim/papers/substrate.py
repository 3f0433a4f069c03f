"""What the two papers build on: Pastry's routing, and P2P-MPI's gossip."""

from itertools import product
from random import Random
from statistics import fmean
from typing import Any

from treereduce.protocol import faults
from treereduce.protocol.gossip import Detector, Scheme
from treereduce.sim.overlay import Overlay
from treereduce.sim.papers.findings import Finding
from treereduce.sim.simulation import simulate
from treereduce.sim.sweeps import Sweep
from treereduce.sim.workload import Workload

PASTRY = "Rowstron and Druschel 2001"
PUBLISHED_HOPS = {1000: 2.48, 5000: 2.95}
LOOKUPS = 1000
SCHEMES: dict[Scheme, int | None] = {"random": None, "binary": 2, "double": 3}  # published: times log2(n)
GOSSIPS = (4, 8, 16, 32)
PERIOD_S = 0.5


def _table(rows: list[dict[str, Any]], *axes: str) -> Sweep:
    import pandas

    return Sweep(pandas.DataFrame(rows), list(axes), simulated=True)


def pastry(repeats: int) -> list[Finding]:
    """Hops and stretch. Each size is one overlay, and each repeat a thousand lookups in it."""
    overlay, chance, rows = Overlay(nodes=1), Random(0), []
    for nodes in PUBLISHED_HOPS:
        overlay.add(nodes - len(overlay.node_ids))
        ids = overlay.node_ids
        for _ in range(repeats):
            routes = (overlay.route(chance.getrandbits(128), chance.choice(ids)) for _ in range(LOOKUPS))
            hops = fmean(len(route) - 1 for route in routes)
            rows.append({"nodes": nodes, "source": "ours", "hops": hops, "stretch": overlay.stretch(LOOKUPS)})
    ours = _table(rows, "nodes").table.groupby("nodes")[["hops", "stretch"]].mean()
    published = [
        {"nodes": nodes, "source": "published", "hops": hops} for nodes, hops in PUBLISHED_HOPS.items()
    ]
    assumptions = [
        "As published: b = 4, a leaf set of 16, a neighbourhood of 32, and nodes at random on a plane.",
        "Nodes join one by one through the production protocol. A newcomer chooses among the nodes that its "
        "join gathers, and does not go on to ask each for its tables, as the published one does.",
    ]
    hops_found = Finding(
        "Pastry's hops",
        PASTRY,
        "A route takes 2.48 hops on average among 1,000 nodes and 2.95 among 5,000 (read off the plot).",
        [f"{hops:.2f} hops among {nodes:,} nodes." for nodes, hops in ours["hops"].items()],
        assumptions,
        {
            f"{nodes:,} nodes: within 5%": bool(abs(ours["hops"][nodes] / hops - 1) <= 0.05)
            for nodes, hops in PUBLISHED_HOPS.items()
        },
        [("Mean hops", _table(rows + published, "nodes", "source").plot("hops"))],
    )
    stretch_found = Finding(
        "Pastry's route stretch",
        PASTRY,
        "Routes are 30% to 40% longer than the direct line.",
        [f"{stretch - 1:.1%} longer among {nodes:,} nodes." for nodes, stretch in ours["stretch"].items()],
        assumptions,
        {
            f"{nodes:,} nodes: from 30% to 40%": 1.3 <= stretch <= 1.4
            for nodes, stretch in ours["stretch"].items()
        },
        causes=["Any excess probably comes from the simpler join, which finds fewer near entries."],
    )
    return [hops_found, stretch_found]


def _detection(engines: int, scheme: Scheme, seed: int) -> dict[str, Any]:
    """Cut one engine's power during a run in which every message is simulated."""
    chance, detector = Random(seed), Detector(scheme, period=PERIOD_S)
    victim, cut_s = chance.randrange(engines), 5 + 5 * chance.random()
    workload = Workload(map_s_per_mb=cut_s + 1, keys_per_mb=1)
    options: dict[str, Any] = {
        "workload": workload,
        "detector": detector,
        "seed": seed,
        "backup_tasks": False,
    }
    run = simulate(
        engines, input_bytes=engines * 1e6, faults=[faults.power_cut(victim, at=cut_s)], exact=True, **options
    )
    suspicions = [e for e in run.trace.events if e["kind"] == "engine" and e["state"] == "suspected"]
    seconds = next(e["t"] for e in suspicions if e["engine"] == victim) - cut_s
    wrong = sum(e["engine"] != victim for e in suspicions)
    return {"engines": engines, "scheme": scheme, "seconds to suspicion": seconds, "wrong": wrong}


def gossip(repeats: int) -> list[Finding]:
    """Time to detect a death, for the three schemes."""
    runs = _table(
        [_detection(*case) for case in product(GOSSIPS, SCHEMES, range(repeats))], "engines", "scheme"
    )
    rounds = runs.means("seconds to suspicion").set_index(["scheme", "engines"])["mean"] / PERIOD_S
    wrong = runs.table.groupby("scheme")["wrong"].sum()
    ours = [
        f"{scheme.capitalize()}: {', '.join(f'{rounds[scheme, n]:.1f}' for n in GOSSIPS)} rounds among "
        f"{', '.join(map(str, GOSSIPS))} engines; {wrong[scheme]} live engines were suspected."
        for scheme in SCHEMES
    ]
    checks = {}
    for scheme, factor in SCHEMES.items():
        if factor:
            misses = [abs(rounds[scheme, n] - factor * (n - 1).bit_length()) for n in GOSSIPS]
            checks[f"{scheme}: within 2 rounds of {factor}·log2(n) at every size"] = bool(max(misses) <= 2)
            checks[f"{scheme}: that time-out suspects no live engine"] = not wrong[scheme]
    assumptions = [
        "Gossip every 500 ms, as published, on a LAN. Every message is simulated. The ping that follows a "
        "suspicion adds 1.5 s before the verdict.",
        "The time-outs are set from the published formulas, and to at least 5 rounds, so the times follow "
        "largely by construction. The real test is that rumours spread fast enough for them to be safe.",
        "No formula is published for the random scheme. Ours waits 4·log2(n) rounds.",
    ]
    claim = "Binary round-robin gossip detects a death in 2·log2(n) rounds, and its double form in 3·log2(n)."
    figures = [("From the power cut to the first suspicion", runs.plot("seconds to suspicion"))]
    return [Finding("Three ways to gossip", "P2P-MPI 0.29", claim, ours, assumptions, checks, figures)]

"""Pastry's published figures beside ours: python tests/benchmarks/pastry.py [NODES ...]

Exits with 1 if a lookup goes astray, or mean hops are more than 10% from a published figure.
"""

import random
import sys
import time
from bisect import bisect

from treereduce.protocol.pastry.ids import distance
from treereduce.sim import Overlay

PUBLISHED_HOPS = {1_000: 2.48, 5_000: 2.95, 10_000: 3.23}  # read off Rowstron and Druschel's plots
FAILURE_NODES = 5_000
LOOKUPS = 10_000


def look_up(overlay, seed):
    """The mean hops of random lookups, and how many ended anywhere but at the closest live id."""
    chance, ids, hops, astray = random.Random(seed), overlay.node_ids, 0, 0
    for _ in range(LOOKUPS):
        key = chance.getrandbits(128)
        route = overlay.route(key, chance.choice(ids))
        place = bisect(ids, key)
        hops += len(route) - 1
        astray += route[-1] != min(ids[place - 1], ids[place % len(ids)], key=lambda id: distance(id, key))
    return hops / LOOKUPS, astray


def measure(nodes):
    """Print the rows for one size. Return whether they are as they should be."""
    wall_s, cpu_s = time.perf_counter(), time.process_time()
    overlay = Overlay(nodes=nodes, seed=1)
    wall_s, cpu_s = time.perf_counter() - wall_s, time.process_time() - cpu_s
    per_join = overlay.messages / nodes
    hops, astray = look_up(overlay, seed=1)
    published = PUBLISHED_HOPS.get(nodes)
    print(
        f"{nodes:>7,} {wall_s:>8.1f} {cpu_s:>6.1f} {per_join:>14.0f} {hops:>5.2f} {published or '-':>9} "
        f"{overlay.stretch(LOOKUPS):>7.2f} {astray:>6}",
        flush=True,
    )
    if nodes == FAILURE_NODES:
        overlay.fail(share=0.1)
        astray += report("10% failed, found by time-outs", overlay, seed=2)
        overlay.repair()
        astray += report("after repair", overlay, seed=3)
    return not astray and (published is None or abs(hops / published - 1) <= 0.1)


def report(label, overlay, seed):
    hops, astray = look_up(overlay, seed)
    print(f"{label:>38} {hops:>5.2f} {astray:>24}", flush=True)
    return astray


if __name__ == "__main__":
    print(f"b = 4, leaf set 16, neighbourhood 32; {LOOKUPS:,} lookups a row; published stretch 1.3 to 1.4")
    print("  nodes  build s  CPU s  messages/join  hops published stretch astray")
    passed = [measure(nodes) for nodes in map(int, sys.argv[1:] or PUBLISHED_HOPS)]
    sys.exit(not all(passed))

"""Ren and Lee, Figure 4."""

from treereduce.protocol.gossip import Detector
from treereduce.protocol.presets import Preset
from treereduce.sim.networks import TransitStub
from treereduce.sim.papers.findings import Finding
from treereduce.sim.run import SimulatedRun
from treereduce.sim.simulation import simulate
from treereduce.sim.sweeps import sweep
from treereduce.sim.workload import Workload

NODES = (10, 25, 50, 100)
STEADY, HARSH = "no departures", "mean life 30 min"
RATES = {STEADY: 0.0, "mean life 2 h": 1 / 7200, HARSH: 1 / 1800}
WITH, WITHOUT = "failover", "no failover"
ASSUMPTIONS = (
    "From the paper: 1,800 MB at 20 s/MB, 3 replicas, 2 backup masters, a tracker that stays, Poisson "
    "departures, and 2 transit and 20 stub domains with delays of 150, 100 and 50 ms.",
    "The paper names intra-transit links twice. We read the second delay, 20 ms, as that inside a stub.",
    "It gives no departure rate, node counts or bandwidth, and its plot is not in our copy. Ours: 100 Mbps, "
    "100 chunks, arrivals at the rate of departures, and a tracker that gives up on a node after 30 s.",
    "Workers reduce along our tree, with stealing, backup tasks and copied partials. Without failover, a "
    "master's death makes the job start again at once, from the replicas of its input.",
    "Pastry does not run here: checkpoints and elections go straight to their target.",
)
CAUSES = (
    "The input takes 144 s to leave the user's link, however many nodes there are.",
    "A chunk takes 6 minutes to map. Each one that is lost near the end adds that much again, and with a "
    "chunk for each of 100 nodes, every loss is near the end.",
    "Without failover, the job needs one master to live through all of it, which a long job seldom gets.",
)


def _run(engines: int, rate: float, failover: bool, seed: int) -> SimulatedRun:
    return simulate(
        engines,
        input_bytes=1800e6,
        chunks=100,
        workload=Workload(map_s_per_mb=20),
        network=TransitStub(),
        departures=rate,
        arrivals=rate,
        preset=Preset(failover=failover),
        detector=Detector("central", period=3, timeout=30),
        master="engine",
        patience=3600,
        seed=seed,
    )


def departures(repeats: int) -> list[Finding]:
    """Work done in a minute against the number of nodes."""
    over = {"engines": NODES, "rate": RATES, "failover": {WITH: True, WITHOUT: False}}
    runs = sweep(_run, over, repeats=repeats, progress=False)
    speed = "1 / time in minutes"
    runs.table[speed] = 60 / runs.table["seconds"]
    minutes = runs.means().set_index(["rate", "failover", "engines"])["mean"].sort_index() / 60
    few, many = NODES[0], NODES[-1]
    gain = {rate: minutes[rate, WITH, few] / minutes[rate, WITH, many] for rate in RATES}
    ours = [
        f"{rate.capitalize()}: {minutes[rate, WITH, few]:.1f} min on {few} nodes and "
        f"{minutes[rate, WITH, many]:.1f} on {many}, {gain[rate]:.1f} times as fast. Without failover, "
        f"{minutes[rate, WITHOUT, few]:.1f} and {minutes[rate, WITHOUT, many]:.1f} min."
        for rate in RATES
    ]
    if unfinished := (runs.table["state"] != "done").sum():
        ours.append(f"{unfinished} of the {len(runs.table)} runs did not finish, and are not in these means.")
    saved = runs.table[runs.table["failover"] == WITH]
    checks = {
        "with failover, every run finishes": bool((saved["state"] == "done").all()),
        "with failover, more nodes are faster at every rate": all(
            minutes[rate, WITH].is_monotonic_decreasing for rate in RATES
        ),
        **{
            f"{rate}: {many // few} times the nodes are at least {many / few / 2:g} times as fast": bool(
                gain[rate] >= many / few / 2
            )
            for rate in RATES
        },
        f"{HARSH}: failover saves time, summed over the sizes": bool(
            minutes[HARSH, WITH].sum() < minutes[HARSH, WITHOUT].sum()
        ),
    }
    claim = (
        "The framework “could have a wide application in P2P network systems while maintaining good "
        "computational efficiency and scalability”. When a master fails, “the MapReduce job starts from the "
        "latest checkpoint” on a backup. The text gives no number, so the tests of “good” below are ours."
    )
    figures = [
        (f"Jobs done in a minute: {label}", runs.where(failover=label).plot(speed))
        for label in (WITH, WITHOUT)
    ]
    source = "Ren and Lee 2009, Figure 4"
    return [Finding("Nodes that leave", source, claim, ours, ASSUMPTIONS, checks, figures, CAUSES)]

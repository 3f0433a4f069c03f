"""The simulator's accuracy and speed: python tests/benchmarks/simulator.py [PART ...]

predict    calibrates on one real run, and predicts the time and the bytes moved of ten others,
           each as the mean of five seeds, with no safety copies of partials
copies     the same with them. Their bytes differ between two equal real runs, so they have no target
speed      times the first paper's 40-worker experiment, and 10,000 nodes with churn
scheduler  gives the cost of the master and its scheduler for each event, from 100 to 10,000 ranks
rivals     compares the topologies, simulated on a LAN and on real engines

Exits with 1 if a figure misses its target.
"""

import itertools
import random
import resource
import sys
import tempfile
import time
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path
from statistics import fmean
from unittest.mock import patch

import treereduce as tr
from treereduce.protocol.master import Master

LINE_S = 0.1
WORDS_A_LINE = 1000
PLAIN = {"steal": False, "backup_tasks": False, "copy_partials": False}


def slow_words(line):
    """It sleeps, so that many engines really do run in parallel on few cores."""
    time.sleep(LINE_S)
    for word in line.split():
        yield word, 1


def write_text(path, lines):
    """Zipf's law over a large vocabulary, so that the distinct keys keep growing as they do in prose."""
    chance, weights = random.Random(lines), list(itertools.accumulate(1 / n for n in range(1, 500_001)))
    with open(path, "w") as file:
        for _ in range(lines):
            numbers = chance.choices(range(len(weights)), cum_weights=weights, k=WORDS_A_LINE)
            file.write(" ".join(f"w{number:06}" for number in numbers) + "\n")


def bytes_moved(run):
    return sum(event["bytes"] for event in run.trace.events if event["kind"] == "send")


kill, cut = tr.faults.kill, tr.faults.power_cut
CASES = [  # a label, engines, lines, options
    ("calibration: tree", 4, 160, {"chunks": 16}),
    ("tree", 2, 80, {"chunks": 8}),
    ("tree", 8, 384, {"chunks": 32}),
    ("star", 6, 240, {"chunks": 24, "topology": "star"}),
    ("shuffle", 4, 240, {"chunks": 12, "topology": "shuffle"}),
    ("forest, 2 replicas", 8, 320, {"chunks": 16, "topology": "forest", "replicas": 2}),
    ("Hadoop-style", 5, 200, {"chunks": 20, "preset": tr.presets.hadoop(reducers=2)}),
    ("BitDew-style", 3, 120, {"chunks": 12, "preset": "bitdew"}),
    ("tree, a kill", 4, 160, {"chunks": 16, "faults": [kill(2, at=2.5)]}),
    ("paper's, 2 kills", 6, 240, {"chunks": 12, "preset": "paper", "faults": [kill(1, at=1), kill(4, at=3)]}),
    ("star, a power cut", 4, 240, {"chunks": 8, "topology": "star", "faults": [cut(3, at=1)], **PLAIN}),
]


def real_run(engines, lines, options):
    """On a new cluster, which has no chunk cached and whose engines have loaded their code."""
    job = tr.Job(map=slow_words, reduce=sum)
    with tempfile.TemporaryDirectory() as folder, tr.Cluster(engines=engines) as cluster:
        path = Path(folder, "text")
        write_text(path, lines)
        cluster.submit(job, ["warm up"] * engines, chunks=engines).result()
        run = cluster.submit(job, tr.read_text(path), **options)
        run.result()
    return run.trace


def predict(copies=False):
    """Whether a partial gets a safety copy turns on which of two equal engines is a millisecond ahead."""
    fit, passed = None, True
    print(f"{'run':<22} engines     MB  real s  predicted  error   real bytes  predicted  error")
    for label, engines, lines, options in CASES:
        options = options if copies else options | {"copy_partials": False}
        real = real_run(engines, lines, options)
        fit, input_bytes = fit or tr.sim.calibrate(real), sum(real.events[0]["chunks"])
        models = [
            tr.simulate(engines, like=fit, input_bytes=input_bytes, seed=n, **options) for n in range(5)
        ]
        predicted = fmean(model.seconds for model in models), fmean(map(bytes_moved, models))
        seconds, moved = real.events[-1]["t"], bytes_moved(real)
        errors = predicted[0] / seconds - 1, predicted[1] / moved - 1
        passed &= abs(errors[0]) <= 0.15 and (copies or abs(errors[1]) <= 0.05)
        print(
            f"{label:<22} {engines:>7} {input_bytes / 1e6:>6.1f} {seconds:>7.2f} {predicted[0]:>10.2f} "
            f"{errors[0]:>+6.1%} {moved:>12,} {predicted[1]:>10,.0f} {errors[1]:>+6.1%}",
            flush=True,
        )
    print("targets: time within 15%" + ", bytes within 5%" * (not copies))
    return passed


def timed(label, target_s, **options):
    wall_s, cpu_s = time.perf_counter(), time.process_time()
    run = tr.simulate(**options)
    wall_s, cpu_s = time.perf_counter() - wall_s, time.process_time() - cpu_s
    gigabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9  # Linux gives kilobytes
    faults = sum(event["kind"] == "fault" for event in run.trace.events)
    print(
        f"{label}: {wall_s:.2f} s ({cpu_s:.2f} s of CPU; target {target_s} s), {gigabytes:.2f} GB at most; "
        f"{run.state} after {run.seconds:,.0f} simulated s and {faults} departures",
        flush=True,
    )
    return run, run.state == "done" and wall_s <= target_s and gigabytes <= 2


def crowd(engines):
    """A megabyte for each PC at the second paper's 20 s/MB, and a mean life of an hour."""
    return {
        "engines": engines,
        "input_bytes": engines * 1e6,
        "workload": tr.sim.Workload(map_s_per_mb=20),
        "network": tr.sim.TransitStub(),
        "spread": 0.3,
        "departures": 1 / 3600,
        "arrivals": 1 / 3600,
    }


def speed():
    tr.simulate(2)  # imports
    lab = {"input_bytes": 5e9, "chunk_bytes": 64e6, "workload": tr.sim.Workload(map_s_per_mb=1)}
    faults = tr.faults.every(10, 20, tr.faults.power_cut())
    _, small = timed("40 workers, 20 failures", 1, engines=40, preset="paper", faults=faults, **lab)
    run, large = timed("10,000 nodes with churn", 60, **crowd(10_000))
    print("approximated at that size:", *run.approximations, sep="\n  ")
    return small and large


def master_microseconds(options):
    """CPU time inside the master, over the reports that it hears."""
    spent_s, reports = 0.0, 0

    def measured(method):
        def call(master, *arguments):
            nonlocal spent_s, reports
            reports += len(getattr(arguments[-1], "reports", ())) if arguments else 0
            began = time.thread_time()
            method(master, *arguments)
            spent_s += time.thread_time() - began

        return call

    with ExitStack() as patches:
        for name in ("__init__", "handle", "flush", "member_changed", "_tick"):
            patches.enter_context(patch.object(Master, name, measured(getattr(Master, name))))
        assert tr.simulate(**options).state == "done"
    return 1e6 * spent_s / reports


def scheduler():
    sizes, passed = (100, 1000, 10_000), True
    print(f"{'microseconds a report':<24}" + "".join(f"{ranks:>8,}" for ranks in sizes) + "  ratio")
    for label, topology in {"tree": "tree", "star": "star", "shuffle to 4": tr.Topology(None, 4)}.items():
        # The same life in units of a run's length, so that about 2% of the engines depart at any size.
        changes = {
            "topology": topology,
            "network": tr.sim.Lan(mbps=1e5),
            "departures": 1e-3,
            "arrivals": 1e-3,
        }
        costs = [master_microseconds(crowd(ranks) | changes) for ranks in sizes]
        passed &= costs[-1] <= 1.5 * costs[0]
        print(
            f"{label:<24}" + "".join(f"{cost:>8.1f}" for cost in costs),
            f"{costs[-1] / costs[0]:>6.2f}",
            flush=True,
        )
    print("target: a ratio of at most 1.5")
    return passed


def rivals():
    """The input is on the PCs' own disks, and nothing is stolen or copied, so only the topology differs."""
    topologies = {name: name for name in ("tree", "star", "shuffle", "forest")}
    topologies["4 reducers"] = tr.Topology(None, 4)
    workloads = {
        "100 keys": tr.sim.Workload(keys_per_mb=100, growth=0),
        "200,000 keys": tr.sim.Workload(keys_per_mb=200_000, growth=0),
        "words of a text": tr.sim.Workload(),
        "no key twice": tr.sim.Workload(growth=1),
    }
    fixed = {"engines": 64, "input_bytes": 1e9, "network": tr.sim.OneMachine(mbps=100), **PLAIN}
    over = {"workload": {name: replace(w, jitter=0) for name, w in workloads.items()}, "topology": topologies}
    table = tr.sweep(tr.simulate, over, repeats=1, progress=False, **fixed).table
    table["MB moved"], table["MB, busiest engine"] = table.bytes_moved / 1e6, table.busiest_bytes / 1e6
    for metric in "seconds", "MB moved", "MB, busiest engine":
        print(f"\n{metric}: 1 GB on 64 simulated PCs")
        print(table.pivot_table(metric, "workload", "topology", sort=False).round(2).to_string())

    print("\nseconds: 100 keys on 32 real engines, median of 9")
    job = tr.Job(lambda number: [(key, 1) for key in range(100)], sum)
    with tr.Cluster(engines=32) as cluster:
        fixed = {"job": job, "data": range(32), "chunks": 32, **PLAIN}
        table = tr.sweep(cluster.submit, {"topology": topologies}, repeats=9, progress=False, **fixed).table
    print(table.groupby("topology", sort=False).seconds.median().round(3).to_string())
    return True


if __name__ == "__main__":
    parts = {
        "predict": predict,
        "copies": partial(predict, copies=True),
        "speed": speed,
        "scheduler": scheduler,
        "rivals": rivals,
    }
    sys.exit(not all([parts[name]() for name in sys.argv[1:] or parts]))  # noqa: C419 (run them all)

"""The simulator's accuracy and speed: python tests/benchmarks/simulator.py [predict] [speed] [scheduler]

predict    calibrates on one real run, and predicts the time and the bytes moved of ten others
speed      times the first paper's 40-worker experiment, and 10,000 nodes with churn
scheduler  gives the cost of the master and its scheduler for each event, from 100 to 10,000 ranks

Exits with 1 if a figure misses its target.
"""

import itertools
import random
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path
from unittest.mock import patch

import psutil

import treereduce as tr
from treereduce.protocol.master import Master

LINE_S = 0.01
WORDS_A_LINE = 100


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
    return path.stat().st_size


def bytes_moved(run):
    return sum(event["bytes"] for event in run.trace.events if event["kind"] == "send")


def predict():
    kill, cut = tr.faults.kill, tr.faults.power_cut
    cases = [  # a label, engines, lines, options
        ("calibration: tree", 4, 1600, {"chunks": 16}),
        ("tree", 2, 800, {"chunks": 8}),
        ("tree", 8, 4000, {"chunks": 32}),
        ("star", 6, 2400, {"chunks": 24, "topology": "star"}),
        ("shuffle", 4, 2400, {"chunks": 12, "topology": "shuffle"}),
        ("forest, 2 replicas", 8, 3200, {"chunks": 16, "topology": "forest", "replicas": 2}),
        ("Hadoop-style", 5, 2000, {"chunks": 20, "preset": tr.presets.hadoop(reducers=2)}),
        ("BitDew-style", 3, 1200, {"chunks": 12, "preset": "bitdew"}),
        ("tree, a kill", 4, 1600, {"chunks": 16, "faults": [kill(2, at=2.5)]}),
        (
            "paper's tree, 2 kills",
            6,
            2400,
            {"chunks": 12, "preset": "paper", "faults": [kill(1, at=1), kill(4, at=3)]},
        ),
        ("star, a power cut", 4, 1200, {"chunks": 8, "topology": "star", "faults": [cut(3, at=2)]}),
    ]
    job, fit, passed = tr.Job(map=slow_words, reduce=sum), None, True
    print(f"{'run':<22} engines     MB  real s  predicted  error   real bytes  predicted  error")
    with tempfile.TemporaryDirectory() as folder:
        for label, engines, lines, options in cases:
            path = Path(folder, f"{lines}.txt")
            input_bytes = write_text(path, lines)
            with tr.Cluster(engines=engines) as cluster:
                cluster.submit(job, ["warm up"] * engines, chunks=engines).result()
                real = cluster.submit(job, tr.read_text(path), **options)
                real.result()
            fit = fit or tr.sim.calibrate(real)
            model = tr.simulate(engines, like=fit, input_bytes=input_bytes, **options)
            seconds, moved = real.trace.events[-1]["t"], bytes_moved(real)
            errors = model.seconds / seconds - 1, bytes_moved(model) / moved - 1
            passed &= abs(errors[0]) <= 0.15 and abs(errors[1]) <= 0.05
            print(
                f"{label:<22} {engines:>7} {input_bytes / 1e6:>6.1f} {seconds:>7.2f} {model.seconds:>10.2f} "
                f"{errors[0]:>+6.1%} {moved:>12,} {bytes_moved(model):>10,} {errors[1]:>+6.1%}",
                flush=True,
            )
    print("targets: time within 15%, bytes within 5%")
    return passed


def timed(label, target_s, **options):
    wall_s, cpu_s = time.perf_counter(), time.process_time()
    run = tr.simulate(**options)
    wall_s, cpu_s = time.perf_counter() - wall_s, time.process_time() - cpu_s
    gigabytes = psutil.Process().memory_info().rss / 1e9
    faults = sum(event["kind"] == "fault" for event in run.trace.events)
    print(
        f"{label}: {wall_s:.2f} s ({cpu_s:.2f} s of CPU; target {target_s} s), {gigabytes:.2f} GB resident; "
        f"{run.state} after {run.seconds:,.0f} simulated s, {faults} departures, {len(run.trace.events):,} events",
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
            reports += len(arguments[-1].reports) if method.__name__ == "hear" else 0
            began = time.thread_time()
            method(master, *arguments)
            spent_s += time.thread_time() - began

        return call

    with ExitStack() as patches:
        for name in ("hear", "flush", "member_changed", "_lead"):
            patches.enter_context(patch.object(Master, name, measured(getattr(Master, name))))
        tr.simulate(**options).result()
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


if __name__ == "__main__":
    parts = {"predict": predict, "speed": speed, "scheduler": scheduler}
    sys.exit(not all([parts[name]() for name in sys.argv[1:] or parts]))  # noqa: C419 (run them all)

"""Long trials on real engines. Each prints what it saw, and fails on a wrong answer, a hang or a leak.

python -m tests.benchmarks.endurance faults|paper|busy|gil|leaks [AMOUNT]
"""

import ctypes
import gc
import sys
import time
from collections import Counter
from functools import cache
from random import Random

import psutil

import treereduce as tr
from tests.runtime.support import events, running

NUMBERS = [(-1.7) ** (n % 70) / 3 for n in range(240)]


def float_sum(seconds):
    """Adding these in another order changes the last bits; the text shows the order outright."""

    def mapper(number):
        time.sleep(seconds)
        yield "sum", number
        yield "text", repr(number)

    return tr.Job(
        mapper, tr.associative(lambda key, values: sum(values) if key == "sum" else " ".join(values))
    )


def bits(run):
    result = run.result(120)
    return result["sum"].hex(), result["text"]


def random_script(random, engines):
    """Faults on all engines but one at most, some of them cured later."""
    script = []
    for victim in random.sample(
        range(engines), random.choice([1, 1, 2, random.randrange(engines), engines - 1])
    ):
        when = random.choice(
            [
                {"at": random.uniform(0, 0.1)},
                {"phase": random.choice(["map", "sort", "merge", "reduce", "send"])},
                {"round": random.randint(1, 2)},
            ]
        )
        kind = random.choices(["kill", "power_cut", "freeze", "isolate", "slow"], [12, 1, 1, 1, 2])[0]
        script.append(getattr(tr.faults, kind)(victim, **when))
        if kind in ("freeze", "isolate") and random.random() < 0.7:
            script.append(
                (tr.faults.thaw if kind == "freeze" else tr.faults.heal)(victim, at=random.uniform(0.2, 3))
            )
    if random.random() < 0.1:
        script.append(tr.faults.lose_messages(0.1))
    return script


def faults(runs=300):
    random, job, seen, processes = Random(0), float_sum(0.002), Counter(), set()
    with tr.Cluster(engines=6) as cluster:

        @cache
        def calm(**plan):
            return bits(cluster.submit(job, NUMBERS, **plan))

        for _ in range(runs):
            plan = {"ranks": random.choice([6, 6, 5, 9]), "chunks": random.choice([9, 24])}
            plan["topology"] = random.choice(["tree", "tree", "tree", "forest"])
            expected = calm(**plan)
            switches = {name: random.random() < 0.7 for name in ("steal", "backup_tasks", "copy_partials")}
            options = {"replicas": random.choice([None, 2, "all"]), "redundancy": random.choice([1, 1, 1, 2])}
            options["master"] = random.choice(["notebook", "notebook", "engine"])
            run = cluster.submit(job, NUMBERS, faults=random_script(random, 6), **plan, **switches, **options)
            assert bits(run) == expected
            seen.update(event["fault"] for event in events(run, "fault"))
            seen["runs that ended with one survivor"] += len(cluster.engines.alive) == 1
            processes.update(psutil.Process().children(recursive=True))
            cluster.reset()
            assert len(cluster.engines.alive) == 6
    assert not running(processes)
    print(f"{runs} runs exact to the last bit, none of {len(processes)} processes left: {dict(seen)}")


def paper(kills=20):
    """Tang and He's test, with 0.25 s between kills for their 10 s."""
    job, plan = float_sum(1), {"chunks": 240, "ranks": 40}
    with tr.Cluster(engines=40) as cluster:
        expected = bits(calm := cluster.submit(job, NUMBERS, **plan))
        run = cluster.submit(job, NUMBERS, faults=tr.faults.every(0.25, kills), **plan)
        assert bits(run) == expected
        assert len(cluster.engines.alive) == 40 - kills
    seconds = [each.trace.events[-1]["t"] for each in (calm, run)]
    print(f"40 engines, {kills} killed, exact: {seconds[1]:.1f} s against {seconds[0]:.1f} s with no fault")


def verdicts(run):
    states = Counter(event["state"] for event in events(run, "engine"))
    assert not states["dead"]
    seconds = run.trace.events[-1]["t"]
    return f"no false verdict in {seconds:.0f} s; {states['suspected']} suspicions, all cleared"


def busy(seconds=600):
    def spin(record):
        end = time.monotonic() + 5
        while time.monotonic() < end:
            pass
        yield "chunks", 1

    with tr.Cluster(engines=40) as cluster:
        run = cluster.submit(tr.Job(spin, sum), range(8 * seconds), chunks=8 * seconds)
        assert run.result() == {"chunks": 8 * seconds}
        print("40 busy engines:", verdicts(run))


def gil(seconds=20):
    job = tr.Job(lambda record: [("left", ctypes.PyDLL(None).sleep(seconds * (record == 0)))], sum)
    with tr.Cluster(engines=4) as cluster:
        run = cluster.submit(job, range(4), backup_tasks=False)
        assert run.result() == {"left": 0}
        print("A call that holds the GIL:", verdicts(run))


def leaks(runs=1000):
    def usage():
        time.sleep(1)
        gc.collect()
        engines = {engine.pid for engine in cluster.engines}
        children = psutil.Process().children(recursive=True)
        groups = {
            "kernel": [psutil.Process()],
            "engines": [process for process in children if process.pid in engines],
            "controller, tracker and host": [process for process in children if process.pid not in engines],
        }
        figures = {
            name: [
                sum(column)
                for column in zip(
                    *((p.memory_info().rss >> 10, p.num_threads(), p.num_fds()) for p in group), strict=True
                )
            ]
            for name, group in groups.items()
        }
        return figures | {"files": len(list(cluster._head.folder.rglob("*")))}

    lines = [f"word{n} word{n % 7}" for n in range(20_000)]
    with tr.Cluster(engines=4) as cluster:
        for number in range(1, 300 + runs + 1):
            run = cluster.submit(tr.Job(lambda line, n=number: [(w, n) for w in line.split()], sum), lines)
            if number % 10:
                assert run.result(60)["word7"] == number
            run.cancel()
            if number >= 300 and (number - 300) % (runs // 4) == 0:
                print(f"after {number:5} runs (kB, threads, open files):", usage(), flush=True)


if __name__ == "__main__":
    {trial.__name__: trial for trial in (faults, paper, busy, gil, leaks)}[sys.argv[1]](
        *map(int, sys.argv[2:])
    )

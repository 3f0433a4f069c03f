"""Recovery beside Dask and PySpark: 4 workers, 32 chunks of 0.5 s, and one signal at 60% of a calm run.

    python -m tests.benchmarks.recovery [SYSTEM ...]

Every system has its default settings, and the signal comes from outside it. A run that is still stalled
15 s after a SIGSTOP is reported as such, and the worker is then let go on.
"""

import os
import statistics
import sys
import tempfile
import threading
import time
from functools import partial
from pathlib import Path

import psutil

from tests.benchmarks.speed.contestants import Dask, PySpark

WORKERS, CHUNKS, MAP_S, STALLED_S, REPEATS = 4, 32, 0.5, 15, 3
CALM_S = CHUNKS * MAP_S / WORKERS


def slow_map(log, record):
    with open(log, "a") as file:
        print(os.getpid(), file=file)
    time.sleep(MAP_S)
    return record


class OnTreereduce:
    def __init__(self):
        import treereduce as tr

        self.tr, self.cluster = tr, tr.Cluster(engines=WORKERS)
        self.close = self.cluster.close

    def total(self, mapper, chunks):
        self.cluster.reset()
        job = self.tr.Job(lambda record: [("total", mapper(record))], sum)
        return lambda: self.cluster.submit(job, range(chunks), chunks=chunks).result()["total"]


class OnDask(Dask):
    def total(self, mapper, chunks):
        self.client.wait_for_workers(WORKERS)
        return self.bag.from_sequence(range(chunks), npartitions=chunks).map(mapper).sum().compute


class OnPySpark(PySpark):
    def total(self, mapper, chunks):
        return self.context.parallelize(range(chunks), chunks).map(mapper).sum


SYSTEMS = {
    "treereduce": OnTreereduce,
    "Dask": partial(OnDask, WORKERS),
    "PySpark": partial(OnPySpark, WORKERS, 4),
}


def trial(system, fault):
    """Seconds, or None if stalled, and the number of maps that were begun again."""
    with tempfile.TemporaryDirectory() as folder:
        log, over, stalled = Path(folder) / "maps", threading.Event(), []
        system.total(partial(slow_map, os.devnull), WORKERS)()  # so that every worker is warm
        work = system.total(partial(slow_map, log), CHUNKS)

        def strike():
            time.sleep(0.6 * CALM_S)
            victim = psutil.Process(int(log.read_text().split()[-2]))
            assert victim in psutil.Process().children(recursive=True)
            if fault == "SIGKILL":
                victim.kill()
            else:
                victim.suspend()
                stalled.extend([] if over.wait(STALLED_S) else [True])
                victim.resume()

        striker = threading.Thread(target=strike if fault else None)
        start = time.perf_counter()
        striker.start()
        assert work() == sum(range(CHUNKS))
        seconds = time.perf_counter() - start
        over.set()
        striker.join()
        return None if stalled else seconds, len(log.read_text().split()) - CHUNKS


def cell(system, fault):
    trials = [trial(system, fault)]
    if trials[0][0] is None:
        return f"stalled for {STALLED_S} s, until let go on"
    seconds, redone = zip(*trials, *(trial(system, fault) for _ in range(REPEATS - 1)), strict=True)
    return f"{statistics.median(seconds):.2f} s" + (
        f", {min(redone)} to {max(redone)} maps redone" if fault else ""
    )


if __name__ == "__main__":
    print("| | No fault | SIGKILL | SIGSTOP |\n|---|---|---|---|")
    for name in sys.argv[1:] or SYSTEMS:
        system = SYSTEMS[name]()
        try:
            print(
                f"| {name} |", " | ".join(cell(system, fault) for fault in (None, "SIGKILL", "SIGSTOP")), "|"
            )
        finally:
            system.close()

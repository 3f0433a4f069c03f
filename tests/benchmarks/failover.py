"""What a master's death costs, and what being ready for one costs a run in which nothing fails.

python -m tests.benchmarks.failover [PAIRS]
"""

import statistics
import sys
import time
from unittest import mock

import psutil

import treereduce as tr
from tests.benchmarks.speed import data
from tests.runtime.support import LETTERS, concatenation, events, wait_for
from treereduce.runtime.head import Head

KILLS = 10


def resumption(cluster, master, strike):
    """Seconds from the tracker's verdict, as this process hears it, to the first step under a new master."""
    run = cluster.submit(concatenation(0.02), LETTERS * 40, chunks=len(LETTERS) * 40, master=master)
    primary = wait_for(lambda: events(run, "checkpoint") and events(run, "role", role="master"))[0]["engine"]
    if master == "engine":
        strike(psutil.Process(cluster.engines[primary].pid))
        cluster._session.wait_until(lambda: not cluster.engines[primary].alive, 60)
    verdict = time.perf_counter()
    if master == "notebook":
        run.kill_master()
    taken_over = wait_for(lambda: events(run, "role", role="master", epoch=2))[0]["t"]
    wait_for(lambda: any(event["t"] > taken_over for event in events(run, "begin", epoch=2)))
    seconds = time.perf_counter() - verdict
    assert run.result(60)["text"] == "".join(LETTERS * 40)
    cluster.reset()
    return seconds


def failovers():
    deaths = {
        "The master in the kernel is killed": ("notebook", None),
        "SIGKILL to the master's engine": ("engine", psutil.Process.kill),
        "SIGSTOP to the master's engine": ("engine", psutil.Process.suspend),
    }
    print("| From the verdict to the next step | Median | Longest |\n|---|---|---|")
    with tr.Cluster(engines=6) as cluster:
        for what, how in deaths.items():
            seconds = [resumption(cluster, *how) for _ in range(KILLS)]
            print(f"| {what} | {statistics.median(seconds):.2f} s | {max(seconds):.2f} s |", flush=True)


def cluster_without_a_ring():
    start = Head.start
    with mock.patch.object(Head, "start", lambda settings, *rest: start(settings._replace(ring=None), *rest)):
        return tr.Cluster(engines=2)


def readiness(pairs):
    """Runs with and without, in turns. Which goes first alternates too."""
    work, answers, ratios = (tr.jobs.word_count(), tr.read_text(data.zipf(1))), set(), []
    with tr.Cluster(engines=2) as usual, cluster_without_a_ring() as bare:

        def seconds(cluster):
            start, run = time.perf_counter(), cluster.submit(*work, backups=2 * (cluster is usual))
            answer, end = run.result(), time.perf_counter()
            answers.add((len(answer), *answer.top(3)))
            assert cluster is usual or not (events(run, "checkpoint") or events(run, "ring"))
            return end - start

        for pair in range(-2, pairs):  # two to warm up
            times = {cluster: seconds(cluster) for cluster in [usual, bare][:: 1 if pair % 2 else -1]}
            ratios += [times[usual] / times[bare] - 1] * (pair >= 0)
    assert len(answers) == 1
    mean, error = statistics.mean(ratios), 2 * statistics.stdev(ratios) / pairs**0.5
    print(
        f"\nCheckpoints and Pastry add {mean:+.1%} ± {error:.1%} to the word count of 256 MB ({pairs} pairs)."
    )


if __name__ == "__main__":
    failovers()
    readiness(int([*sys.argv, 60][1]))

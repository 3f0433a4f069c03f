"""What treereduce costs before and around the work: start-up, a tiny job, and its bookkeeping."""

import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import treereduce as tr
from tests.benchmarks.speed import data
from tests.benchmarks.speed.contestants import words
from tests.benchmarks.speed.race import megabytes


def timed(work):
    start = time.perf_counter()
    answer = work()
    return time.perf_counter() - start, answer


def python(source, *arguments):
    command = [sys.executable, "-c", source, *arguments]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


def start_up(repeats, scale):
    clock = "from time import perf_counter as t; t0 = t(); import treereduce as tr; {}; print(t() - t0)"
    for what, statement in {
        "`import treereduce`": "pass",
        "Import, and 8 engines ready": "cluster = tr.Cluster(engines=8)",
        "Import, and 40 engines ready": "cluster = tr.Cluster(engines=40)",
    }.items():
        yield (
            what,
            f"{statistics.median(float(python(clock.format(statement))) for _ in range(repeats)):.2f} s",
        )
    with tr.Cluster(engines=40) as cluster:
        assert cluster.submit(tr.Job(words, sum), ["a"] * 400).result() == {"a": 400}
        yield (
            "40 engines after a job, with controller and tracker",
            f"{megabytes(cluster._head.process):,.0f} MB",
        )


def command_line(repeats, scale):
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder) / "small.txt").write_text("to be or not to be\n" * 1000)
        command = "from treereduce.cli import main; main()", "run", "wordcount", str(path), "--top", "1"
        runs = [timed(lambda: python(*command)) for _ in range(repeats)]
    assert {answer for _, answer in runs} == {"be\t2000\n"}
    yield "`treereduce run wordcount` on a small file, cold", f"{statistics.median(s for s, _ in runs):.2f} s"


def tiny(repeats, scale):
    lines = ["to be or not to be"] * 100
    for engines in (2, 8):
        with tr.Cluster(engines=engines) as cluster:
            for what, job in {"word count": tr.jobs.word_count(), "Python job": tr.Job(words, sum)}.items():
                runs = [
                    timed(lambda job=job: cluster.submit(job, lines).result()) for _ in range(40 * repeats)
                ]
                assert all(answer == {"be": 200, "not": 100, "or": 100, "to": 200} for _, answer in runs)
                yield (
                    f"A tiny {what} on {engines} warm engines",
                    f"{1000 * statistics.median(s for s, _ in runs):.1f} ms",
                )


def bookkeeping(repeats, scale):
    """The trace cannot be switched off, so it is bounded by the share of the run outside any phase."""
    bare = {"copy_partials": False, "backups": 0, "backup_tasks": False}
    works = {
        "word count": (tr.jobs.word_count(), tr.read_text(data.zipf(scale))),
        "Python job": (tr.Job(words, sum), tr.read_text(data.small_zipf(scale))),
    }
    with tr.Cluster(engines=2) as usual, tr.Cluster(engines=2, detector=tr.Detector(period=60)) as quiet:
        for what, work in works.items():
            full, none, outside, answers = [], [], [], set()
            for _ in range(2 * repeats + 1):
                for cluster, options, seconds in ((quiet, bare, none), (usual, {}, full)):
                    start, run = time.perf_counter(), cluster.submit(*work, **options)
                    answer = run.result()
                    seconds.append(time.perf_counter() - start)
                    answers.add((len(answer), *answer.top(3)))
                outside.append(share_outside_phases(run.trace.to_pandas(), full[-1]))
            assert len(answers) == 1
            added = statistics.median(full[1:]) / statistics.median(none[1:]) - 1
            yield f"Gossip, checkpoints, copies and backup tasks, on the {what}", f"{added:+.1%}"
            yield (
                f"Time with no phase or transfer under way, on the {what}",
                f"{statistics.median(outside[1:]):.1%}",
            )


def share_outside_phases(bars, seconds):
    bars = bars[bars["phase"] != "wait"].sort_values("start")
    reached = bars["end"].cummax()
    covered = (reached - bars["start"].clip(lower=reached.shift(fill_value=0))).clip(lower=0).sum()
    return 1 - covered / seconds


OVERHEADS = {"start": start_up, "command": command_line, "tiny": tiny, "bookkeeping": bookkeeping}

"""Time and peak memory of each reader and job, at a usual size and at ten times that.

    python tests/benchmarks/scaling.py [--engines N] [--scale X] [CASE ...]

Every answer is checked. Each case has a new, warmed cluster. Time is the processor time of this process
and all its children, so that it shows the work and not the other users of the machine. Memory is how far
their resident sizes rise, added up. The exit status is 1 if ten times the input takes more
than twenty times the time or the memory. The last case is the refusal of a file with no line end.
"""

import argparse
import gc
import gzip
import math
import sys
import tempfile
import threading
import time
from contextlib import suppress
from functools import partial
from itertools import chain
from pathlib import Path

import numpy as np
import polars as pl
import psutil
import scipy.sparse
from scipy.cluster.vq import kmeans2

import treereduce as tr

MAX_GROWTH = 20
ENDLESS = "no-line-end"
# Below these, a measurement makes no fair base for a ratio: it is mostly noise, or memory that the
# engines had to spare after warming up.
FLOOR_SECONDS, FLOOR_MB = 0.05, 64


def sales(rows):
    random = np.random.default_rng(1)
    cities = pl.Series([f"city {number}" for number in range(1000)]).gather(random.integers(0, 1000, rows))
    return pl.DataFrame(
        {"row": np.arange(rows), "city": cities, "price": random.integers(0, 10**5, rows) / 4}
    )


def lines(count):
    words = np.random.default_rng(2).zipf(1.3, (count, 8)) % 50_000
    line = pl.concat_str([pl.lit("w") + pl.nth(i).cast(pl.String) for i in range(8)], separator=" ")
    return pl.DataFrame(words).select(line=line)["line"]


def counts_of(series):
    return dict(series.value_counts().iter_rows())


def save_lines(series, path, encoding="utf-8", end="\n"):
    data = (end.join(series) + end).encode(encoding)
    path.write_bytes(gzip.compress(data, 1) if path.suffix == ".gz" else data)


def one_job(job, data, expected, summary=dict):
    """A case: the work to time, given a cluster, and the check of what it returns."""
    return (
        lambda cluster: cluster.submit(job, data() if callable(data) else data).result(),
        lambda result: summary(result) == expected,
    )


def text(count, folder, name="a.txt", **how):
    series = lines(count)
    save_lines(series, folder / name, **how)
    expected = counts_of(series.str.split(" ").explode())
    return one_job(tr.jobs.word_count(), partial(tr.read_text, folder), expected)


def small_files(count, folder):
    series = lines(20 * count)
    for number in range(count):
        save_lines(series[20 * number : 20 * number + 20], folder / f"{number}.txt")
    expected = counts_of(series.str.split(" ").explode())
    return one_job(tr.jobs.word_count(), partial(tr.read_text, folder), expected)


def table_as(form, frame, folder):
    """The table as a reader of a file in this form, or as data in memory."""
    path = folder / "table"
    if form == "csv":
        frame.write_csv(path)
    elif form == "quoted":
        frame.with_columns(note=pl.lit('two\n"lines"')).write_csv(path, quote_style="always")
    elif form == "jsonl":
        frame.write_ndjson(path)
    elif form == "parquet":
        frame.write_parquet(path)
    else:
        return {"frame": lambda: frame, "generator": lambda: frame.iter_rows(named=True)}[form]
    return partial({"jsonl": tr.read_jsonl, "parquet": tr.read_parquet}.get(form, tr.read_csv), path)


def records(rows, folder, form):
    frame = sales(rows)
    job = tr.Job(lambda row: [(row["city"], 1)], sum)
    return one_job(job, table_as(form, frame, folder), counts_of(frame["city"]))


def group_by(rows, folder, form, by="city"):
    frame = sales(rows)
    expected = dict(frame.group_by(by).agg(pl.col("price").sum()).iter_rows())  # quarters add exactly

    def sums(result):
        return {key: statistics["sum"] for key, statistics in result.items()}

    return one_job(tr.jobs.group_by(by, "price"), table_as(form, frame, folder), expected, sums)


def numbers(count, folder, make):
    job = tr.Job(map_batch=lambda batch: (batch % 10, 1), reduce=sum)
    return one_job(job, make(count // 10 * 10), dict.fromkeys(range(10), count // 10))


def index(count, folder):
    series, expected = lines(count), {}
    for number in range(10):
        part, path = series.gather_every(10, number), folder / f"{number}.txt"
        save_lines(part, path)
        for word in part.str.split(" ").explode().unique():
            expected.setdefault(word, []).append(str(path))
    return one_job(tr.jobs.inverted_index(), tr.read_text(folder), expected)


def flattened(result):
    return list(chain.from_iterable(result.values()))


def grep(count, folder):
    save_lines(series := lines(count), folder / "a.txt")
    expected = series.filter(series.str.contains(r"w12\d\b")).to_list()
    return one_job(tr.jobs.grep(r"w12\d\b"), tr.read_text(folder), expected, flattened)


def sort(count, folder):
    save_lines(series := lines(count), folder / "a.txt")
    return one_job(tr.jobs.sort(), tr.read_text(folder), series.sort().to_list(), flattened)


def join(rows, folder):
    left = sales(rows)
    right = left.select(pl.col("city").unique()).with_columns(size=pl.col("city").str.len_bytes())
    expected = left.join(right, "city").sort("city", "row").to_dicts()
    return one_job(tr.jobs.join(right, "city"), table_as("parquet", left, folder), expected, flattened)


def pagerank(count, folder):
    vertices, edges = np.unique(
        np.random.default_rng(3).integers(0, count // 10, 2 * count), return_inverse=True
    )
    edges, size = edges.reshape(-1, 2), len(vertices)
    links = scipy.sparse.csr_array((np.ones(count), edges.T), shape=(size, size)).sign()
    degrees, ranks = links.sum(1), np.full(size, 1 / size)
    for _ in range(10):
        ranks = 0.15 / size + 0.85 * (
            ranks / np.maximum(degrees, 1) @ links + ranks[degrees == 0].sum() / size
        )
    return (
        lambda cluster: tr.jobs.pagerank(cluster, edges, rounds=10),
        lambda result: np.allclose(list(result.values()), ranks, rtol=1e-9, atol=0),
    )


def kmeans(count, folder):
    points = np.random.default_rng(4).normal(size=(count, 8))
    centres, _ = kmeans2(points, points[:10], iter=10, minit="matrix")
    return (
        lambda cluster: tr.jobs.kmeans(cluster, points, points[:10], rounds=10),
        lambda found: np.allclose(found.centres, centres),
    )


def pi(count, folder):
    return one_job(
        tr.jobs.monte_carlo_pi(), range(count), True, lambda result: abs(result["pi"] - math.pi) < 0.01
    )


CASES = {
    "text": (text, 500_000),
    "text-gzip": (partial(text, name="a.gz"), 200_000),
    "text-utf16": (partial(text, encoding="utf-16"), 200_000),
    "text-one-line": (partial(text, end=" "), 700_000),
    "small-files": (small_files, 1000),
    **{
        f"records-{form}": (partial(records, form=form), 200_000)
        for form in ("csv", "quoted", "jsonl", "parquet", "frame", "generator")
    },
    **{
        f"group-by-{form}": (partial(group_by, form=form), 1_000_000)
        for form in ("csv", "quoted", "parquet", "frame")
    },
    "group-by-many-keys": (partial(group_by, form="parquet", by="row"), 100_000),
    "range": (partial(numbers, make=range), 2_000_000),
    "array": (partial(numbers, make=np.arange), 2_000_000),
    "index": (index, 200_000),
    "grep": (grep, 500_000),
    "sort": (sort, 100_000),
    "join": (join, 50_000),
    "pagerank": (pagerank, 100_000),
    "kmeans": (kmeans, 200_000),
    "pi": (pi, 10),
}


def each(processes, read):
    """A figure for each process, or 0 for one that has ended."""
    figures = np.zeros(len(processes))
    for index, process in enumerate(processes):
        with suppress(psutil.NoSuchProcess):
            figures[index] = read(process)
    return figures


def resident_mb(processes):
    return each(processes, lambda process: process.memory_info().rss / 2**20)


def processor_s(processes):
    return each(processes, lambda process: sum(process.cpu_times()[:2]))


def family():
    return [psutil.Process(), *psutil.Process().children(recursive=True)]


def measure(work, cluster, processes, idle_mb):
    """The work's outcome, its processor seconds, and the sum of the megabytes that each process rose by.

    An engine reuses what earlier runs freed, so its rise counts from `idle_mb`, its size before them.
    """
    samples, watching_s, over = [resident_mb(processes)], [], threading.Event()

    def watch():
        while not over.wait(0.02):
            samples.append(resident_mb(processes))
        watching_s.append(time.thread_time())

    watcher, before_s = threading.Thread(target=watch), processor_s(processes)
    watcher.start()
    try:
        outcome = work(cluster)
    finally:
        over.set()
        watcher.join()
    seconds = (processor_s(processes) - before_s).clip(0).sum() - watching_s[0]
    rises = np.max([*samples, resident_mb(processes)], 0) - [samples[0][0], *idle_mb[1:]]
    return outcome, seconds, rises.clip(0).sum()


def load_kernels(cluster):
    lines = [f"{n} " * 1000 for n in range(2500 * len(cluster.engines.alive))]
    cluster.submit(tr.jobs.word_count(), lines).result()


def run_case(name, usual, engines):
    """The seconds and megabytes at the usual size and at ten times that."""
    figures = []
    with tr.Cluster(engines=engines) as cluster:
        load_kernels(cluster)  # and the first size pays for the case's own imports
        idle_mb = resident_mb(processes := family())
        for size in max(10, usual // 4), usual, 10 * usual:
            with tempfile.TemporaryDirectory() as folder:
                work, is_right = CASES[name][0](size, Path(folder))
                gc.collect()
                outcome, *cost = measure(work, cluster, processes, idle_mb)
            if size >= usual and not is_right(outcome):
                sys.exit(f"{name} gave a wrong answer at size {size:,}.")
            figures.append(cost)
            del work, is_right, outcome
    return figures[1:]


def endless_line(engines):
    """A 2 GB file with no line end, while no process of the cluster may have over 1 GB. For Linux."""
    with tempfile.TemporaryDirectory() as folder, tr.Cluster(engines=engines) as cluster:
        with (path := Path(folder, "endless.txt")).open("wb") as file:
            file.writelines([b"word " * 200_000] * 2148)
        load_kernels(cluster)
        idle_mb = resident_mb(processes := family())
        for process in processes[1:]:
            process.rlimit(psutil.RLIMIT_DATA, (1 << 30, 1 << 30))
        for job in tr.jobs.word_count(), tr.Job(lambda line: [(len(line), 1)], sum, name="a Python mapper"):

            def refusal(cluster, job=job):
                try:
                    cluster.submit(job, tr.read_text(path)).result()
                except tr.TreeReduceError as error:
                    return str(error)

            start = time.perf_counter()
            message, seconds, megabytes = measure(refusal, cluster, processes, idle_mb)
            if "longer than the limit" not in str(message) or len(cluster.engines.alive) < engines:
                sys.exit(f"The file with no line end was not refused properly: {message}")
            waited = f"{time.perf_counter() - start:.1f} s by the clock"
            print(f"{ENDLESS}, {job.name}: refused in {seconds:.2f} s ({waited}) and {megabytes:.0f} MB")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("cases", nargs="*", metavar="CASE", help=", ".join([*CASES, ENDLESS]))
    parser.add_argument("--engines", type=int, default=2)
    parser.add_argument("--scale", type=float, default=1, help="multiplies every size")
    arguments = parser.parse_args()
    if unknown := set(arguments.cases) - {*CASES, ENDLESS}:
        parser.error(f"no such case: {', '.join(sorted(unknown))}")
    print(f"{'case':20}{'size':>11}{'s':>8}{'s at 10x':>10}{'MB':>7}{'MB at 10x':>11}")
    too_steep = []
    chosen = arguments.cases or [*CASES, ENDLESS]
    for name in filter(CASES.get, chosen):
        size = max(10, int(CASES[name][1] * arguments.scale))
        (s1, mb1), (s10, mb10) = run_case(name, size, arguments.engines)
        print(f"{name:20}{size:>11,}{s1:>8.2f}{s10:>10.2f}{mb1:>7.0f}{mb10:>11.0f}", flush=True)
        if max(s10 / max(s1, FLOOR_SECONDS), mb10 / max(mb1, FLOOR_MB)) > MAX_GROWTH:
            too_steep.append(name)
    if ENDLESS in chosen:
        endless_line(arguments.engines)
    if too_steep:
        sys.exit(f"Growing faster than their input: {', '.join(too_steep)}")


if __name__ == "__main__":
    main()

"""Time and peak memory of each reader and job, at a usual size and at ten times that.

    python tests/benchmarks/scaling.py [--engines N] [--scale X] [CASE ...]

Every answer is checked. Each measurement has a new, warmed cluster. Memory is how far the resident
sizes of this process and all its children together rise above their level before the run. The exit
status is 1 if ten times the input takes more than twenty times the time or the memory.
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
# Below these, a measurement is mostly noise and makes no fair base for a ratio.
FLOOR_SECONDS, FLOOR_MB = 0.05, 20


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


def resident_mb(processes):
    total = 0
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            total += process.memory_info().rss
    return total / 2**20


def measure(work, cluster):
    """The work's outcome, its seconds, and the most megabytes that it added."""
    processes = [psutil.Process(), *psutil.Process().children(recursive=True)]
    samples, over = [resident_mb(processes)], threading.Event()

    def watch():
        while not over.wait(0.01):
            samples.append(resident_mb(processes))

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        start = time.perf_counter()
        outcome = work(cluster)
        seconds = time.perf_counter() - start
    finally:
        over.set()
        watcher.join()
    return outcome, seconds, max(*samples, resident_mb(processes)) - samples[0]


def run_case(name, size, usual, engines):
    build = CASES[name][0]
    with (
        tempfile.TemporaryDirectory() as small,
        tempfile.TemporaryDirectory() as large,
        tr.Cluster(engines=engines) as cluster,
    ):
        # Two runs pay for the kernels' compilation and for the case's own imports.
        cluster.submit(tr.jobs.word_count(), [f"{n} " * 1000 for n in range(2500 * engines)]).result()
        build(max(10, usual // 4), Path(small))[0](cluster)
        work, is_right = build(size, Path(large))
        gc.collect()
        outcome, seconds, megabytes = measure(work, cluster)
    if not is_right(outcome):
        sys.exit(f"{name} gave a wrong answer at size {size:,}.")
    return seconds, megabytes


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("cases", nargs="*", metavar="CASE", help=", ".join(CASES))
    parser.add_argument("--engines", type=int, default=2)
    parser.add_argument("--scale", type=float, default=1, help="multiplies every size")
    arguments = parser.parse_args()
    if unknown := set(arguments.cases) - set(CASES):
        parser.error(f"no such case: {', '.join(sorted(unknown))}")
    print(f"{'case':20}{'size':>11}{'s':>8}{'s at 10x':>10}{'MB':>7}{'MB at 10x':>11}")
    too_steep = []
    for name in arguments.cases or CASES:
        size = max(10, int(CASES[name][1] * arguments.scale))
        (s1, mb1), (s10, mb10) = (run_case(name, n, size, arguments.engines) for n in (size, 10 * size))
        print(f"{name:20}{size:>11,}{s1:>8.2f}{s10:>10.2f}{mb1:>7.0f}{mb10:>11.0f}", flush=True)
        if max(s10 / max(s1, FLOOR_SECONDS), mb10 / max(mb1, FLOOR_MB)) > MAX_GROWTH:
            too_steep.append(name)
    if too_steep:
        sys.exit(f"Growing faster than their input: {', '.join(too_steep)}")


if __name__ == "__main__":
    main()

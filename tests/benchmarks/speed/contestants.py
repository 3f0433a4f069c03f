"""Each system doing each kind of work, written as its documentation advises, on two workers.

A method returns the whole answer at the driver, in the system's own form.
"""

import multiprocessing
import os
from collections import Counter
from functools import reduce
from operator import add

import numpy as np

WORKERS = 2
ROUNDS = 10
CENTRES = 16


def words(line):
    for word in line.split():
        yield word, 1


def positions(line):
    for place, word in enumerate(line.split()):
        yield word, place


def initials(line):
    parts = line.split()
    for place, word in enumerate(parts):
        yield (word[:2], place), len(word)


def modular_sum(values):
    return sum(values) % 1_000_003


def median(values):
    return sorted(values)[len(values) // 2]


def count_lines(lines):
    counts = Counter()
    for line in lines:
        counts.update(line.split())
    return counts


def add_counts(left, right):
    left.update(right)
    return left


def nearest_sums(points, centres):
    nearest = ((centres**2).sum(1) / 2 - points @ centres.T).argmin(1)
    return np.column_stack([np.bincount(nearest, each, len(centres)) for each in (*points.T, None)])


def lloyd(first_centres, sums_for):
    centres = first_centres
    for _ in range(ROUNDS):
        totals = sums_for(centres)
        centres = totals[:, :-1] / totals[:, -1:]
    return centres


class Treereduce:
    topology = "tree"

    def __init__(self):
        import treereduce

        self.tr, self.cluster = treereduce, treereduce.Cluster(engines=WORKERS)

    def close(self):
        self.cluster.close()

    def _run(self, job, data):
        return self.cluster.submit(job, data, topology=self.topology).result()

    def count(self, path, pattern=None, lower=False):
        return self._run(self.tr.jobs.word_count(pattern, lower), self.tr.read_text(path))

    count_files = count

    def summed(self, path, mapper):
        return self._run(self.tr.Job(mapper, sum), self.tr.read_text(path))

    def associative(self, path):
        reducer = self.tr.associative(lambda key, values: modular_sum(values))
        return self._run(self.tr.Job(positions, reducer), self.tr.read_text(path))

    def holistic(self, path):
        return self._run(self.tr.Job(positions, lambda key, values: median(values)), self.tr.read_text(path))

    def group_by(self, path):
        read = self.tr.read_csv if path.suffix == ".csv" else self.tr.read_parquet
        groups = self._run(self.tr.jobs.group_by("city", "price"), read(path))
        return {city: [row[name] for name in ("count", "mean", "min", "max")] for city, row in groups.items()}

    def pagerank(self, path):
        return self.tr.jobs.pagerank(self.cluster, self.tr.read_text(path), rounds=ROUNDS)

    def kmeans(self, path):
        points = np.load(path)
        return self.tr.jobs.kmeans(self.cluster, points, points[:CENTRES], rounds=ROUNDS).centres


class Forest(Treereduce):
    topology = "forest"


class Polars:
    def __init__(self):
        os.environ["POLARS_MAX_THREADS"] = str(WORKERS)
        import polars

        self.pl = polars

    def count(self, path, pattern=None, lower=False):
        pl = self.pl
        line = pl.col("line").str.to_lowercase() if lower else pl.col("line")
        parts = line.str.extract_all(pattern) if pattern else line.str.split(" ")  # the inputs have no tabs
        found = pl.scan_lines(path).select(word=parts).explode("word").filter(pl.col("word") != "")
        return found.group_by("word").len().collect(engine="streaming")

    def group_by(self, path):
        pl, price = self.pl, self.pl.col("price")
        table = pl.scan_csv(path) if path.suffix == ".csv" else pl.scan_parquet(path)
        groups = table.group_by("city").agg(n=pl.len(), mean=price.mean(), low=price.min(), high=price.max())
        return {city: row for city, *row in groups.collect(engine="streaming").iter_rows()}


class DuckDB:
    def __init__(self):
        import duckdb

        settings = {
            "threads": WORKERS,
            "preserve_insertion_order": False,
            "autoinstall_known_extensions": False,
        }
        self.connection = duckdb.connect(config=settings)

    def count(self, path, pattern=None, lower=False):
        line = "lower(line)" if lower else "line"
        parts = f"regexp_extract_all({line}, '{pattern}')" if pattern else f"string_split({line}, ' ')"
        lines = """read_csv($path, columns={'line': 'varchar'}, delim=chr(1), quote='', escape='',
            header=false, auto_detect=false)"""
        if "one_line" in path.name:  # longer than its CSV reader's limit
            lines = "(select content as line from read_text($path))"
        query = f"select w, count(*) from (select unnest({parts}) w from {lines}) where w <> '' group by w"
        return self.connection.execute(query, {"path": str(path)}).to_arrow_table()


def _count_span(path, start, stop):
    with open(path, "rb") as file:
        file.seek(max(0, start - 1))
        start and file.readline()
        counts = Counter()
        while file.tell() < stop and (block := file.read(min(1 << 20, stop - file.tell()))):
            counts.update((block if block.endswith(b"\n") else block + file.readline()).decode().split())
        return counts


class Multiprocessing:
    def __init__(self):
        self.pool = multiprocessing.get_context("spawn").Pool(WORKERS)

    def close(self):
        self.pool.terminate()

    def count(self, path):
        cuts = [path.stat().st_size * worker // WORKERS for worker in range(WORKERS + 1)]
        return reduce(
            add_counts, self.pool.starmap(_count_span, zip([path] * WORKERS, cuts, cuts[1:], strict=False))
        )


class PySpark:
    def __init__(self, workers=WORKERS, failures=1):
        import sys

        os.environ |= {"SPARK_LOCAL_IP": "127.0.0.1", "PYSPARK_PYTHON": sys.executable}
        os.environ["PYTHONPATH"] = os.pathsep.join(map(os.path.abspath, sys.path))
        from pyspark.sql import SparkSession

        settings = {
            "spark.driver.host": "127.0.0.1",
            "spark.driver.bindAddress": "127.0.0.1",
            "spark.driver.memory": "4g",
            "spark.ui.enabled": "false",
            "spark.ui.showConsoleProgress": "false",
            "spark.log.level": "OFF",
            "spark.sql.shuffle.partitions": workers,
        }
        self.spark = (
            SparkSession.builder.master(f"local[{workers},{failures}]").config(map=settings).getOrCreate()
        )
        self.context = self.spark.sparkContext

    def close(self):
        self.spark.stop()

    def _lines(self, path):
        return self.context.textFile(str(path), WORKERS)

    def count(self, path):
        return self._lines(path).mapPartitions(lambda lines: [count_lines(lines)]).treeReduce(add_counts)

    def count_files(self, folder):
        texts = self.context.wholeTextFiles(str(folder), WORKERS).values()
        return texts.mapPartitions(lambda lines: [count_lines(lines)]).treeReduce(add_counts)

    def summed(self, path, mapper):
        return self._lines(path).flatMap(mapper).reduceByKey(add).collectAsMap()

    def associative(self, path):
        return (
            self._lines(path).flatMap(positions).reduceByKey(lambda a, b: (a + b) % 1_000_003).collectAsMap()
        )

    def holistic(self, path):
        return self._lines(path).flatMap(positions).groupByKey().mapValues(median).collectAsMap()

    def group_by(self, path):
        from pyspark.sql import functions as f

        read = self.spark.read
        is_csv, schema = path.suffix == ".csv", "id long, city string, price double"
        table = read.csv(str(path), header=True, schema=schema) if is_csv else read.parquet(str(path))
        groups = table.groupBy("city").agg(f.count("price"), f.mean("price"), f.min("price"), f.max("price"))
        return {city: row for city, *row in groups.collect()}

    def pagerank(self, path):
        links = self._lines(path).map(str.split).groupByKey(WORKERS).mapValues(list).cache()
        count = links.count()
        ranks = links.mapValues(lambda _: 1 / count)
        for _ in range(ROUNDS):
            shares = (
                links.join(ranks, WORKERS).values().flatMap(lambda v: [(t, v[1] / len(v[0])) for t in v[0]])
            )
            ranks = shares.reduceByKey(add, WORKERS).mapValues(lambda total: 0.15 / count + 0.85 * total)
        answer = ranks.collectAsMap()
        links.unpersist()
        return answer

    def kmeans(self, path):
        points = np.load(path)
        blocks = self.context.parallelize(np.array_split(points, 32), WORKERS).cache()
        centres = lloyd(
            points[:CENTRES], lambda c: blocks.map(lambda block: nearest_sums(block, c)).reduce(add)
        )
        blocks.unpersist()
        return centres


def _fold_values(pairs, fold):
    totals = {}
    for key, value in pairs:
        totals[key] = fold(totals[key], value) if key in totals else value
    return totals


def _gather_values(pairs):
    lists = {}
    for key, value in pairs:
        lists.setdefault(key, []).append(value)
    return lists


def _pass_on(links, ranks):
    return _fold_values(((t, ranks[v] / len(ts)) for v, ts in links.items() for t in ts), add)


class Dask:
    """Bags on a local cluster. Each partition is folded into a dict, which is quicker than `foldby`."""

    def __init__(self, workers=WORKERS):
        import dask.bag
        from distributed import Client, LocalCluster

        self.bag = dask.bag
        options = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": 50}
        self.cluster = LocalCluster(n_workers=workers, threads_per_worker=1, **options)
        self.client = Client(self.cluster)

    def close(self):
        self.client.close()
        self.cluster.close()

    def _lines(self, path):
        return self.bag.read_text(str(path), blocksize=min(64 << 20, path.stat().st_size // WORKERS + 1))

    def _folded(self, pairs, fold):
        def merge(tables):
            return _fold_values((pair for table in tables for pair in table.items()), fold)

        return pairs.reduction(lambda part: _fold_values(part, fold), merge).compute()

    def count(self, path):
        return self._lines(path).reduction(count_lines, lambda parts: reduce(add_counts, parts)).compute()

    def count_files(self, folder):
        lines = self.bag.read_text(str(folder / "*"), files_per_partition=1000)
        return lines.reduction(count_lines, lambda parts: reduce(add_counts, parts)).compute()

    def summed(self, path, mapper):
        return self._folded(self._lines(path).map(mapper).flatten(), add)

    def associative(self, path):
        return self._folded(self._lines(path).map(positions).flatten(), lambda a, b: (a + b) % 1_000_003)

    def holistic(self, path):
        def finish(tables):
            lists = _fold_values((pair for table in tables for pair in table.items()), add)
            return {key: median(values) for key, values in lists.items()}

        pairs = self._lines(path).map(positions).flatten()
        return pairs.reduction(_gather_values, finish, split_every=False).compute()

    def pagerank(self, path):
        links = (
            self._lines(path)
            .map(str.split)
            .reduction(
                _gather_values,
                lambda tables: _fold_values((p for table in tables for p in table.items()), add),
            )
            .compute()
        )
        items, count = list(links.items()), len(links)
        parts = self.client.scatter([dict(items[worker::WORKERS]) for worker in range(WORKERS)])
        ranks = dict.fromkeys(links, 1 / count)
        for _ in range(ROUNDS):
            (shared,) = self.client.scatter([Opaque(ranks)], broadcast=True, hash=False)
            futures = [
                self.client.submit(lambda p, s: Opaque(_pass_on(p, s.value)), part, shared) for part in parts
            ]
            totals = _fold_values((p for got in self.client.gather(futures) for p in got.value.items()), add)
            ranks = {vertex: 0.15 / count + 0.85 * total for vertex, total in totals.items()}
        return ranks

    def kmeans(self, path):
        points = np.load(path)
        blocks = self.client.scatter(np.array_split(points, 2 * WORKERS), hash=False)

        def sums_for(centres):
            return sum(self.client.gather(self.client.map(nearest_sums, blocks, centres=centres, pure=False)))

        return lloyd(points[:CENTRES], sums_for)


class Opaque:
    """Keeps Dask from searching a large dict for futures."""

    def __init__(self, value):
        self.value = value


CONTESTANTS = {
    "treereduce": Treereduce,
    "treereduce, forest": Forest,
    "Polars": Polars,
    "DuckDB": DuckDB,
    "multiprocessing": Multiprocessing,
    "PySpark": PySpark,
    "Dask": Dask,
}

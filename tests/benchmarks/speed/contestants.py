"""Each system doing each kind of work, written as its documentation advises, on two workers.

A method returns the whole answer at the driver, in the system's own form.
"""

import multiprocessing
import os
from collections import Counter
from functools import partial, reduce
from itertools import chain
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
    halves, parts = (centres**2).sum(1) / 2, np.array_split(points, len(points) // 2000 + 1)  # in cache
    nearest = np.concatenate([(halves - part @ centres.T).argmin(1) for part in parts])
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
        self.connection.execute("set enable_progress_bar = false")

    def count(self, path, pattern=None, lower=False):
        line = "lower(line)" if lower else "line"
        parts = f"regexp_extract_all({line}, '{pattern}')" if pattern else f"string_split({line}, ' ')"
        lines = """read_csv($path, columns={'line': 'varchar'}, delim=chr(1), quote='', escape='',
            header=false, auto_detect=false)"""
        query = f"select w, count(*) from (select unnest({parts}) w from {lines}) where w <> '' group by w"
        return self.connection.sql(query, params={"path": str(path)}).to_arrow_table()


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
        # wholeTextFiles takes minutes, since without its native library Hadoop runs `ls` on each file.
        paths = self.context.parallelize(list(folder.iterdir()), WORKERS)
        texts = paths.map(lambda path: path.read_text())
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


def _fold_tables(tables, fold):
    return _fold_values(chain.from_iterable(table.items() for table in tables), fold)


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

        dask.config.set({"distributed.worker.profile.enabled": False})  # it costs time in others' turns too
        self.bag = dask.bag
        options = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": 50}
        self.cluster = LocalCluster(n_workers=workers, threads_per_worker=1, **options)
        self.client = Client(self.cluster)

    def close(self):
        self.client.close()
        self.cluster.close()

    def _lines(self, path):
        return self.bag.read_text(str(path), blocksize=min(64 << 20, path.stat().st_size // WORKERS + 1))

    def _reduced(self, lines, table_of, merge):
        def merged(tables):
            return Opaque(merge([table.value for table in tables]))

        return lines.reduction(lambda part: Opaque(table_of(part)), merged, split_every=False).compute().value

    def _folded(self, path, mapper, fold):
        def table_of(lines):
            return _fold_values(chain.from_iterable(map(mapper, lines)), fold)

        return self._reduced(self._lines(path), table_of, partial(_fold_tables, fold=fold))

    def count(self, path):
        return self._reduced(self._lines(path), count_lines, partial(reduce, add_counts))

    def count_files(self, folder):
        lines = self.bag.read_text(str(folder / "*"), files_per_partition=1000)
        return self._reduced(lines, count_lines, partial(reduce, add_counts))

    def summed(self, path, mapper):
        return self._folded(path, mapper, add)

    def associative(self, path):
        return self._folded(path, positions, lambda a, b: (a + b) % 1_000_003)

    def holistic(self, path):
        return self._reduced(
            self._lines(path),
            lambda lines: _gather_values(chain.from_iterable(map(positions, lines))),
            lambda tables: {key: median(values) for key, values in _fold_tables(tables, add).items()},
        )

    def pagerank(self, path):
        edges = self._lines(path).map(str.split)
        links = self._reduced(edges, _gather_values, partial(_fold_tables, fold=add))
        items, count = list(links.items()), len(links)
        parts = self.client.scatter([Opaque(dict(items[worker::WORKERS])) for worker in range(WORKERS)])
        ranks = dict.fromkeys(links, 1 / count)
        for _ in range(ROUNDS):
            (shared,) = self.client.scatter([Opaque(ranks)], broadcast=True, hash=False)
            futures = [
                self.client.submit(lambda p, s: Opaque(_pass_on(p.value, s.value)), part, shared)
                for part in parts
            ]
            totals = _fold_tables([got.value for got in self.client.gather(futures)], add)
            ranks = {vertex: 0.15 / count + 0.85 * total for vertex, total in totals.items()}
        return ranks

    def kmeans(self, path):
        points = np.load(path)
        blocks = self.client.scatter(np.array_split(points, 2 * WORKERS), hash=False)

        def sums_for(centres):
            return sum(self.client.gather(self.client.map(nearest_sums, blocks, centres=centres, pure=False)))

        return lloyd(points[:CENTRES], sums_for)


class Opaque:
    """Keeps Dask from searching a large dict for futures, which takes longer than the work."""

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

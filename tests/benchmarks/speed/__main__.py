"""treereduce beside its peers: two workers each, in turns within one run, every answer checked.

    python -m tests.benchmarks.speed [--repeats N] [--scale X] [--alone] [ROW ...]

It prints Markdown: the median of the warm runs, then in brackets the first run and the peak memory.
"""

import argparse
from collections.abc import Callable
from typing import NamedTuple

from tests.benchmarks.speed import data
from tests.benchmarks.speed.contestants import initials, words
from tests.benchmarks.speed.overheads import OVERHEADS
from tests.benchmarks.speed.race import race

COLUMNAR, PYTHON = ("Polars", "DuckDB"), ("PySpark", "Dask")


class Row(NamedTuple):
    title: str
    input: Callable
    peers: tuple[str, ...] = COLUMNAR
    method: str = "count"
    arguments: tuple = ()
    ours: tuple[str, ...] = ("treereduce",)


ROWS = {
    "zipf": Row("Word count, 256 MB of Zipf text", data.zipf),
    # The peers that count in Python take ten times as long as the others, so they run on this row alone.
    "gcide": Row("Word count, dict-gcide", data.gcide, (*COLUMNAR, "multiprocessing", *PYTHON)),
    "distinct": Row(
        "Word count, 8 M distinct keys", data.distinct, ours=("treereduce", "treereduce, forest")
    ),
    "urls": Row("Word count, 256 MB of URLs", data.urls),
    "cjk": Row("Word count, 128 MB of CJK", data.cjk),
    # The line is past the limit of DuckDB's CSV reader, and by way of read_text it takes minutes.
    "line": Row("Word count, one 200 MB line", data.one_line, ("Polars",)),
    "pattern": Row('Word count, gcide, `pattern="[A-Za-z]+"`', data.gcide, arguments=("[A-Za-z]+",)),
    "lower": Row("Word count, gcide, `lower=True`", data.gcide, arguments=(None, True)),
    "python": Row("Python mapper, `reduce=sum`, 32 MB", data.small_zipf, PYTHON, "summed", (words,)),
    "associative": Row("Own associative reducer, 32 MB", data.small_zipf, PYTHON, "associative"),
    "holistic": Row("Own undeclared reducer (median), 32 MB", data.small_zipf, PYTHON, "holistic"),
    "tuples": Row("Tuple keys, 32 MB", data.small_zipf, PYTHON, "summed", (initials,)),
    "csv": Row("Group-by, 10 M rows of CSV", data.sales_csv, ("Polars", "PySpark"), "group_by"),
    "parquet": Row("Group-by, 10 M rows of Parquet", data.sales_parquet, ("Polars", "PySpark"), "group_by"),
    "files": Row("Word count, 10,000 small files", data.small_files, PYTHON, "count_files"),
    "pagerank": Row("PageRank, 0.5 M edges, 10 rounds", data.edges, PYTHON, "pagerank"),
    "kmeans": Row("k-means, 1 M points, 10 rounds", data.points, PYTHON, "kmeans"),
}


def report(row, scale, repeats, alone):
    peers = () if alone else row.peers
    scores = race([*row.ours, *peers], row.method, (row.input(scale), *row.arguments), repeats)
    cells = {
        name: f"{s.median_s:.2f} s ({s.first_s:.2f} s, {s.peak_mb:,.0f} MB)" for name, s in scores.items()
    }
    fastest = min((scores[peer].median_s for peer in peers), default=None)
    others = "<br>".join(f"{peer} {cells[peer]}" for peer in peers)
    for name in row.ours:
        title = row.title + name.removeprefix("treereduce")
        ratio = f"{fastest / scores[name].median_s:.2f}×" if fastest else ""
        print(f"| {title} | {cells[name]} | {others} | {ratio} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("rows", nargs="*", metavar="ROW", help=", ".join([*ROWS, *OVERHEADS]))
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--scale", type=float, default=1, help="times the usual size of each input")
    parser.add_argument("--alone", action="store_true", help="without the peers")
    options = parser.parse_args()
    chosen = options.rows or [*ROWS, *OVERHEADS]
    if unknown := set(chosen) - {*ROWS, *OVERHEADS}:
        parser.error(f"unknown row: {unknown.pop()}")
    if rows := [ROWS[name] for name in chosen if name in ROWS]:
        print("| Work | treereduce | Peers | Against the fastest |\n|---|---|---|---|")
    for row in rows:
        report(row, options.scale, options.repeats, options.alone)
    if overheads := [OVERHEADS[name] for name in chosen if name in OVERHEADS]:
        print("\n| Overhead | Measured |\n|---|---|")
    for measure in overheads:
        for what, figure in measure(options.repeats, options.scale):
            print(f"| {what} | {figure} |", flush=True)


if __name__ == "__main__":
    main()

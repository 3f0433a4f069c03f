"""Jobs: how to write one, how engines evaluate it, and those that are built in."""

from treereduce.jobs import reducers
from treereduce.jobs.checking import check
from treereduce.jobs.inline import run_inline
from treereduce.jobs.job import Job, associative
from treereduce.jobs.library import (
    Clusters,
    grep,
    group_by,
    inverted_index,
    join,
    kmeans,
    monte_carlo_pi,
    pagerank,
    sort,
)
from treereduce.jobs.words import word_count

__all__ = [
    "Clusters",
    "Job",
    "associative",
    "check",
    "grep",
    "group_by",
    "inverted_index",
    "join",
    "kmeans",
    "monte_carlo_pi",
    "pagerank",
    "reducers",
    "run_inline",
    "sort",
    "word_count",
]

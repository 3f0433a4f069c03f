"""Ready-made jobs, each short enough to read as an example."""

from treereduce.jobs.library.clustering import Clusters, kmeans
from treereduce.jobs.library.graphs import pagerank
from treereduce.jobs.library.pi import monte_carlo_pi
from treereduce.jobs.library.relational import join, sort
from treereduce.jobs.library.search import grep, inverted_index
from treereduce.jobs.library.statistics import group_by

__all__ = [
    "Clusters",
    "grep",
    "group_by",
    "inverted_index",
    "join",
    "kmeans",
    "monte_carlo_pi",
    "pagerank",
    "sort",
]

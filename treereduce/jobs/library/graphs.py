"""PageRank: the same job over and over, on input that stays on the engines."""

from collections.abc import Iterator
from itertools import chain
from typing import Any

import numpy as np

from treereduce.errors import real_number, whole_number
from treereduce.jobs import reducers
from treereduce.jobs.job import Job
from treereduce.jobs.library.cluster import Cluster
from treereduce.tables import Result, Table

SETTLED = 1e-10


def pagerank(cluster: Cluster, edges: Any, rounds: int = 100, damping: float = 0.85) -> Result:
    """Each vertex → its PageRank after `rounds` rounds, or fewer if the ranks no longer change.

    `edges` holds (source, target) pairs, rows of two columns, or lines of two words, where # starts a
    comment line. A repeated edge counts once. Vertices without links spread their rank evenly.
    """
    rounds, damping = whole_number("rounds", rounds, least=0), real_number("damping", damping, most=1)
    links = cluster.submit(Job(_links, reducers.union, name="links"), edges).result()
    if not links:
        return links
    vertices, count = list(links), len(links)
    numbered = _numbered(vertices, list(links.values()))
    degrees = np.bincount(numbered[:, 0], minlength=count)
    stored = cluster.store(numbered)

    ranks = np.full(count, 1 / count)
    for number in range(1, rounds + 1):
        shares = ranks / np.maximum(degrees, 1)
        job = Job(map_batch=_pass_on, reduce=sum, side=shares, name=f"PageRank, round {number}")
        received = cluster.submit(job, stored).result().to_arrow()
        previous, ranks = ranks, np.full(count, (1 - damping + damping * ranks[degrees == 0].sum()) / count)
        ranks[received["key"].to_numpy()] += damping * received["value"].to_numpy()
        if np.abs(ranks - previous).sum() < SETTLED:
            break
    return Result([Table(vertices, ranks)])


def _links(edge: Any) -> Iterator[tuple[Any, tuple[Any, ...]]]:
    if isinstance(edge, str):
        if not edge.strip() or edge.startswith("#"):
            return
        edge = edge.split()
    elif isinstance(edge, dict):
        edge = edge.values()
    elif isinstance(edge, np.ndarray):
        edge = edge.tolist()
    if not hasattr(edge, "__len__") or len(edge) != 2:
        raise ValueError(f"An edge is a source and a target, not {edge!r}")
    source, target = edge
    yield source, (target,)
    yield target, ()  # so that a vertex without links is a key too


def _numbered(vertices: list[Any], targets: list[set[Any]]) -> Any:
    """The edges as pairs of numbers, ordered by target so that each chunk feeds few vertices."""
    number = {vertex: index for index, vertex in enumerate(vertices)}
    sources = np.repeat(np.arange(len(vertices)), list(map(len, targets)))
    ends = np.fromiter(map(number.__getitem__, chain.from_iterable(targets)), np.int64, len(sources))
    return np.column_stack([sources, ends])[np.argsort(ends, kind="stable")]


def _pass_on(edges: Any, side: Any) -> tuple[Any, Any]:
    """Each edge carries its source's share to its target."""
    return edges[:, 1], side[edges[:, 0]]

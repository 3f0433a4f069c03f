"""PageRank: the same job over and over, on input that stays on the engines."""

from typing import Any

import numpy as np

from treereduce.errors import real_number, whole_number
from treereduce.jobs.job import Job
from treereduce.jobs.library.cluster import Cluster
from treereduce.tables import Result, Table
from treereduce.tables.gathering import KeyIndex
from treereduce.tables.keys import sort_order
from treereduce.tables.packed import key_list

SETTLED = 1e-10


def pagerank(cluster: Cluster, edges: Any, rounds: int = 100, damping: float = 0.85) -> Result:
    """Each vertex → its PageRank after `rounds` rounds, or fewer if the ranks no longer change.

    `edges` holds (source, target) pairs, rows of two columns, or lines of two words, where # starts a
    comment line. A repeated edge counts once. Vertices without links spread their rank evenly.
    """
    rounds, damping = whole_number("rounds", rounds, least=0), real_number("damping", damping, most=1)
    # Keys are (target, source), so edges come back without repeats and a chunk of them feeds few vertices.
    links = cluster.submit(Job(map_batch=_links, reduce=sum, name="links"), edges).result()
    if not links:
        return links
    index = KeyIndex(expected=2 * len(links))
    numbered = np.column_stack([index.number(ends) for ends in links.key_fields()])
    vertices, count = key_list(index.keys()), len(index)
    degrees = np.bincount(numbered[:, 1], minlength=count)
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
    order = sort_order(vertices)
    return Result([Table([vertices[index] for index in order], ranks[order])])


def _links(batch: Any) -> tuple[tuple[Any, Any], int]:
    """A batch of edges, in any of their forms, as a column of targets and a column of sources."""
    if isinstance(batch, np.ndarray):
        columns = list(batch.T) if batch.ndim == 2 else _unzipped(batch.tolist())
    else:
        columns = _unzipped(batch["line"].to_pylist()) if batch.column_names == ["line"] else batch.columns
    if len(columns) != 2:
        raise ValueError(f"An edge is a source and a target, and these have {len(columns)} columns")
    return (columns[1], columns[0]), 1


def _unzipped(edges: list[Any]) -> list[list[Any]]:
    sources, targets = [], []
    for edge in edges:
        if isinstance(edge, str) and (not edge.strip() or edge.startswith("#")):
            continue
        try:
            source, target = edge.split() if isinstance(edge, str) else edge
        except (TypeError, ValueError):
            raise ValueError(f"An edge is a source and a target, not {edge!r}") from None
        sources.append(source)
        targets.append(target)
    return [sources, targets]


def _pass_on(edges: Any, side: Any) -> tuple[Any, Any]:
    """Each edge carries its source's share to its target."""
    targets, sources = edges.T
    return targets, side[sources]

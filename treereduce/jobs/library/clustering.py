"""k-means: each round maps points to their nearest centre, and reduces them to the next centres."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from treereduce.errors import UsageError, whole_number
from treereduce.jobs.job import Job, associative
from treereduce.jobs.library.cluster import Cluster
from treereduce.tables.columns import Array

SAMPLE_POINTS = 500
DISTANCES_AT_ONCE = 1 << 18


@dataclass(frozen=True)
class Clusters:
    """What k-means found: a row of `centres` for each cluster, and the `sizes` in the last of `rounds`."""

    centres: Array
    sizes: Array
    rounds: int


def kmeans(
    cluster: Cluster,
    points: Any,
    k: Any,
    rounds: int = 100,
    seed: int = 0,
    columns: Sequence[str] | None = None,
) -> Clusters:
    """Lloyd's algorithm, for `rounds` rounds or until the centres stay where they are.

    `points` holds rows of numbers: an array, a list, or a table's `columns` (by default all of them).
    `k` is the first centres, or how many to pick by k-means++. A centre with no points stays put.
    """
    rounds, seed = whole_number("rounds", rounds), whole_number("seed", seed, least=0)
    wanted = whole_number("k", k) if np.ndim(k) == 0 else len(k)
    stored = cluster.store(points)
    size = max(SAMPLE_POINTS, 2 * wanted) if np.ndim(k) == 0 else 0  # with no need of one, it only checks
    columns, sample = _sample(cluster, stored, size, seed, columns)
    centres = _spread_out(sample, wanted, seed) if np.ndim(k) == 0 else _finite(np.asarray(k))
    if not wanted or centres.shape[1] != sample.shape[1]:
        raise UsageError(f"k= must be a number, or centres with the points' {sample.shape[1]} coordinates.")

    for number in range(1, rounds + 1):
        name = f"k-means, round {number}"
        job = Job(map_batch=_assign, reduce=sum, side=centres, columns=_numbers(columns), name=name)
        totals = np.array(list(cluster.submit(job, stored).result().values()))
        sums, sizes = totals[:, :-1], totals[:, -1:]
        previous, centres = centres, np.where(sizes > 0, sums / np.maximum(sizes, 1), centres)
        if np.array_equal(centres, previous):
            break
    return Clusters(centres, sizes[:, 0].astype(np.int64), number)


def _assign(batch: Any, side: Array) -> tuple[Array, Array]:
    """For each centre, the sum of the points that are nearest to it, followed by their number."""
    points, k = _matrix(batch), len(side)
    # The nearest c has the largest p·c - |c|²/2. Measuring c from among the centres keeps both terms
    # small, where their difference is accurate.
    centres = side - side[0]
    halves = (centres * (centres / 2 + side[0])).sum(1, keepdims=True)
    parts = np.array_split(points, len(points) * k // DISTANCES_AT_ONCE + 1)
    nearest = np.concatenate([_first_largest(centres @ part.T, halves) for part in parts])
    sums = np.zeros((points.shape[1], k))
    # np.bincount would copy each column. The view drops an unpickled dtype, which slows np.add.at tenfold.
    for total, coordinates in zip(sums, points.view(np.float64).T, strict=True):
        np.add.at(total, nearest, coordinates)
    return np.arange(k), np.column_stack([*sums, np.bincount(nearest, minlength=k)])


def _first_largest(products: Array, halves: Array) -> Array:
    """`(products - halves).argmax(0)`, which numpy would work out one short column at a time."""
    products -= halves
    k = len(products)
    countdown = np.arange(k, 0, -1, dtype=np.min_scalar_type(k))[:, None]
    left: Array = ((products == products.max(0)) * countdown).max(0)
    return k - left.astype(np.intp)


def _sample(
    cluster: Cluster, stored: Any, size: int, seed: int, columns: Sequence[str] | None
) -> tuple[Sequence[str], Array]:
    """The names of the columns, and the points with the largest hashes, which no chunking can change."""

    def draw(batch: Any) -> tuple[list[Any], list[Any]]:
        points = _finite(batch)
        shape = points.shape[1], tuple(getattr(batch, "column_names", ()))
        return [shape], [largest(shape, [points + 0.0 if size else points[:0]])]  # adding makes -0.0 0.0

    @associative
    def largest(shape: Any, samples: list[Array]) -> Any:
        points = np.concatenate(samples)
        hashes = np.full(len(points), seed, np.uint64)
        for coordinate in points.T:
            hashes ^= coordinate.view(np.uint64)
            for _ in range(2):
                hashes = (hashes ^ (hashes >> 32)) * 0x9E3779B97F4A7C15
        return points[np.unique(hashes, return_index=True)[1][-size:]]

    job = Job(map_batch=draw, reduce=largest, columns=_numbers(columns), name="k-means, sample")
    samples = cluster.submit(job, stored).result()
    if len(samples) != 1:
        raise UsageError(f"k-means needs points that all have the same columns, and found {list(samples)}.")
    (((_, names), sample),) = samples.items()
    return names, sample


def _spread_out(sample: Array, k: int, seed: int) -> Array:
    """k-means++: each next centre is a point drawn in proportion to its squared distance from the rest."""
    if len(sample) < k:
        raise UsageError(f"k is {k}, but there are only {len(sample)} different points.")
    random = np.random.default_rng(seed)
    chosen, distances = [sample[0]], np.full(len(sample), np.inf)
    while len(chosen) < k:
        distances = np.minimum(distances, ((sample - chosen[-1]) ** 2).sum(1))
        chosen.append(random.choice(sample, p=distances / distances.sum()))
    return np.array(chosen)


def _numbers(columns: Sequence[str] | None) -> dict[str, type] | None:
    return dict.fromkeys(columns, float) if columns else None


def _matrix(batch: Any) -> Array:
    """A row of floats for each point."""
    rows = batch if isinstance(batch, np.ndarray) else np.column_stack(batch.columns)
    return rows.astype(np.float64, copy=False).reshape(len(rows), -1)


def _finite(batch: Any) -> Array:
    points = _matrix(batch)
    if not np.isfinite(points).all():
        raise ValueError("k-means needs a number for every coordinate, and one is missing or infinite")
    return points

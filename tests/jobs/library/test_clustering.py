import numpy as np
import polars as pl
import pytest
from scipy.cluster.vq import kmeans2

from treereduce.errors import JobError, UsageError
from treereduce.inputs import read_csv
from treereduce.jobs.library import kmeans

MIDDLES = np.array([[0.0, 0, 0], [20, 0, 5], [40, 30, -5]])
POINTS = np.random.default_rng(4).normal(np.tile(MIDDLES, (400, 1)))


@pytest.mark.parametrize("rounds", [1, 4])
def test_it_matches_scipy(local, rounds):
    centres, labels = kmeans2(POINTS, POINTS[:7], iter=rounds, minit="matrix")
    found = kmeans(local, POINTS, POINTS[:7], rounds=rounds)
    assert found.centres == pytest.approx(centres)
    assert (found.sizes.tolist(), found.rounds) == (np.bincount(labels).tolist(), rounds)


def test_it_picks_its_own_start_and_stops_when_settled(local):
    found = kmeans(local, POINTS, 3)
    assert np.array(sorted(found.centres.tolist())) == pytest.approx(MIDDLES, abs=0.2)
    assert found.rounds < 10


def test_the_start_depends_on_the_seed_and_not_on_the_chunks(local):
    first = kmeans(local, POINTS, 9, rounds=1).centres
    local.chunks = 4
    assert kmeans(local, POINTS[::-1], 9, rounds=1).centres == pytest.approx(first)
    assert kmeans(local, POINTS, 9, rounds=1, seed=1).centres != pytest.approx(first)


def test_tables_and_lists(local, tmp_path):
    frame = pl.DataFrame(POINTS, schema=["x", "y", "z"])
    frame.write_csv(tmp_path / "points.csv")
    expected = pytest.approx(kmeans(local, POINTS, 3).centres)
    for data in frame, read_csv(tmp_path / "points.csv"), POINTS.tolist():
        assert kmeans(local, data, 3).centres == expected
    assert kmeans(local, frame.with_columns(name=pl.lit("a")), 3, columns=["x", "y", "z"]).centres == expected


def test_points_far_from_the_origin_and_an_empty_cluster(local):
    found = kmeans(local, [1e9, 1e9 + 1, 1e9 + 4, 1e9 + 5], [1e9, 1e9 + 3, 2e9])
    assert (found.centres[:, 0] - 1e9).tolist() == [0.5, 4.5, 1e9]
    assert found.sizes.tolist() == [2, 2, 0]


def test_what_cannot_be_clustered(local):
    with pytest.raises(UsageError, match="only 2 different points"):
        kmeans(local, [1, 1, 2], 3)
    with pytest.raises(UsageError, match="3 coordinates"):
        kmeans(local, POINTS, [[0, 0]])
    with pytest.raises(UsageError, match="needs points"):
        kmeans(local, [], 1)
    with pytest.raises(JobError, match="missing or infinite"):
        kmeans(local, [1, np.nan], 1)

import networkx as nx
import numpy as np
import pytest

from treereduce.errors import JobError, UsageError
from treereduce.inputs import read_csv, read_text
from treereduce.jobs.library import pagerank

# Random enough to have repeated edges, loops, and vertices with no links in or out.
EDGES = np.random.default_rng(2).integers(0, 60, (130, 2)).tolist()


def reference(edges, damping=0.85):
    return pytest.approx(nx.pagerank(nx.DiGraph(edges), damping, max_iter=1000, tol=1e-13), abs=1e-8)


@pytest.mark.parametrize("damping", [0.85, 0.5])
def test_it_matches_networkx(local, damping):
    edges = [tuple(edge) for edge in EDGES * 2]
    assert dict(pagerank(local, edges, damping=damping)) == reference(edges, damping)
    assert dict(pagerank(local, np.array(edges), damping=damping)) == reference(edges, damping)


def test_edges_from_files_and_vertices_of_any_kind(local, tmp_path):
    edges = [(f"v{a}", f"v{b}") for a, b in EDGES]
    (tmp_path / "a.txt").write_text("# a comment\n\n" + "".join(f"{a}\t{b}\n" for a, b in edges))
    (tmp_path / "a.csv").write_text("from,to\n" + "".join(f"{a},{b}\n" for a, b in edges))
    for data in read_text(tmp_path / "a.txt"), read_csv(tmp_path / "a.csv"):
        assert dict(pagerank(local, data)) == reference(edges)
    mixed = [(1, "a"), ("a", (2, 3)), ((2, 3), 1), (1, 2.5)]
    assert dict(pagerank(local, mixed)) == reference(mixed)


def test_one_round_by_hand(local):
    assert dict(pagerank(local, [("a", "b")], rounds=1, damping=1)) == {"a": 0.25, "b": 0.75}


def test_every_round_uses_the_same_stored_input(local):
    pagerank(local, EDGES, rounds=3)
    _, first, *later = local.submitted
    assert [data is first for data in later] == [True, True]


def test_no_edges_and_bad_edges(local):
    assert dict(pagerank(local, [])) == {}
    with pytest.raises(JobError, match="a source and a target"):
        pagerank(local, [(1, 2, 0.5)])
    with pytest.raises(UsageError, match="damping"):
        pagerank(local, EDGES, damping=85)

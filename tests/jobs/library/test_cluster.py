"""The jobs of several rounds, on real engines."""

import networkx as nx
import numpy as np
import pytest
from scipy.cluster.vq import kmeans2

from treereduce.jobs.library import kmeans, pagerank


def test_pagerank_of_stored_edges(cluster):
    graph = nx.scale_free_graph(80, seed=1)
    expected = nx.pagerank(nx.DiGraph(graph), 0.6, tol=1e-13)
    ranks = pagerank(cluster, cluster.store(graph.edges()), damping=0.6)
    assert dict(ranks) == pytest.approx(expected, abs=1e-8)


def test_kmeans(cluster):
    points = np.random.default_rng(1).normal(size=(500, 3))
    centres, _ = kmeans2(points, points[:4], iter=5, minit="matrix")
    assert kmeans(cluster, points, points[:4], rounds=5).centres == pytest.approx(centres)

"""One cluster for a notebook, however often and in whatever order its cells are run."""

from contextlib import suppress
from typing import Any

from treereduce.errors import ClusterError
from treereduce.runtime.cluster import Cluster, attach

_latest: tuple[Cluster, dict[str, Any]] | None = None


def fresh_cluster(engines: int, **options: Any) -> Cluster:
    """An idle cluster at full strength, as `tr.Cluster(engines, **options)` would start it.

    The cluster of the last call is used again if it fits, with its runs cancelled and its dead engines
    restarted. If it does not fit, it is closed, and so is one that an earlier kernel left under `name`.
    """
    global _latest
    if _latest:
        cluster, its_options = _latest
        if (cluster.state, len(cluster.engines), its_options) == ("running", engines, options):
            for run in cluster.runs:
                run.cancel()
            cluster.reset()
            return cluster
        cluster.close()
    if "name" in options:
        with suppress(ClusterError):
            attach(options["name"]).close()
    _latest = Cluster(engines, **options), options
    return _latest[0]

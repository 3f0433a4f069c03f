"""MapReduce that you can watch, break and trust.

>>> import treereduce as tr
>>> with tr.Cluster(engines=2) as cluster:
...     cluster.submit(tr.jobs.word_count(), ["to be or not to be"]).result().top(1)
[('be', 2)]
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from treereduce.errors import (
    ClusterError,
    InputError,
    JobError,
    RunCancelled,
    RunTimeout,
    TraceError,
    TreeReduceError,
    UsageError,
)

if TYPE_CHECKING:
    from treereduce import jobs, sim
    from treereduce.inputs import read_csv, read_jsonl, read_parquet, read_text
    from treereduce.jobs import Job, associative, check, reducers, run_inline
    from treereduce.plan import Topology, schedule
    from treereduce.protocol import faults, presets
    from treereduce.protocol.gossip import Detector
    from treereduce.runtime.cluster import Cluster, attach
    from treereduce.runtime.run import Run
    from treereduce.sim.simulation import simulate
    from treereduce.sim.sweeps import sweep
    from treereduce.tables import Result
    from treereduce.trace.trace import Trace, load_trace
    from treereduce.trace.view import compare

__all__ = [
    "Cluster",
    "ClusterError",
    "Detector",
    "InputError",
    "Job",
    "JobError",
    "Result",
    "Run",
    "RunCancelled",
    "RunTimeout",
    "Topology",
    "Trace",
    "TraceError",
    "TreeReduceError",
    "UsageError",
    "associative",
    "attach",
    "check",
    "compare",
    "faults",
    "jobs",
    "load_trace",
    "presets",
    "read_csv",
    "read_jsonl",
    "read_parquet",
    "read_text",
    "reducers",
    "run_inline",
    "schedule",
    "sim",
    "simulate",
    "sweep",
]

# Names are imported on first use, so that each process loads only what its role needs.
_MODULES = {
    "jobs": "jobs",
    "sim": "sim",
    "faults": "protocol.faults",
    "presets": "protocol.presets",
    "reducers": "jobs.reducers",
}
_NAMES = {
    "inputs": ("read_csv", "read_jsonl", "read_parquet", "read_text"),
    "jobs": ("Job", "associative", "check", "run_inline"),
    "plan": ("Topology", "schedule"),
    "protocol.gossip": ("Detector",),
    "runtime.cluster": ("Cluster", "attach"),
    "runtime.run": ("Run",),
    "sim.simulation": ("simulate",),
    "sim.sweeps": ("sweep",),
    "tables": ("Result",),
    "trace.trace": ("Trace", "load_trace"),
    "trace.view": ("compare",),
}


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return import_module(f"treereduce.{_MODULES[name]}")
    for module, names in _NAMES.items():
        if name in names:
            return getattr(import_module(f"treereduce.{module}"), name)
    raise AttributeError(f"module 'treereduce' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__

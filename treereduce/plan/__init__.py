"""The merge expression of a run: fixed before it starts, whatever fails later. Pure."""

from treereduce.plan.expression import ALL_KEYS, Plan, Span, Step, make_plan
from treereduce.plan.parity import parent, schedule
from treereduce.plan.topology import Shape, Topology, TopologyLike, shape_of

__all__ = [
    "ALL_KEYS",
    "Plan",
    "Shape",
    "Span",
    "Step",
    "Topology",
    "TopologyLike",
    "make_plan",
    "parent",
    "schedule",
    "shape_of",
]

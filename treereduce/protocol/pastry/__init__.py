"""Pastry (Rowstron and Druschel 2001) and the file-locating layer above it (Ren and Lee 2009).

Read in this order: `ids`, `tables` (the routing rule), `router`, `membership` (joins and repair),
`store`. `PastryNode` joins them into one state machine.
"""

from treereduce.protocol.pastry.ids import key_of, node_id
from treereduce.protocol.pastry.messages import (
    Arrived,
    Delivered,
    Found,
    Joined,
    LeafSetChanged,
    Message,
    Record,
    Stored,
    Upcall,
)
from treereduce.protocol.pastry.node import PastryNode
from treereduce.protocol.pastry.settings import Settings

__all__ = [
    "Arrived",
    "Delivered",
    "Found",
    "Joined",
    "LeafSetChanged",
    "Message",
    "PastryNode",
    "Record",
    "Settings",
    "Stored",
    "Upcall",
    "key_of",
    "node_id",
]

"""The events of a trace. Each is a JSON object with `epoch`, `seq`, `t` and `kind`, and the fields below.

`t` is seconds since the run was submitted, on the tracker's clock. Events are ordered by
(epoch, seq), the order in which the master heard of them, so `t` can step back a little. After a
change of master an engine may report a `begin`, `end`, `send` or `arrive` again; its `id` shows that.

Engines are numbered from 0. A negative number is a node that is no engine: see `Timeline.name`.
Values are numbered too: the chunks first, from 0, and then the partials.
"""

from typing import Any, Final

Event = dict[str, Any]

PHASES: Final = ("map", "sort", "merge", "reduce")

FIELDS: Final[dict[str, dict[str, str]]] = {
    "run": {
        "id": "the run's name",
        "job": "the job's name",
        "input": "a description of the input",
        "associative": "whether the reducer runs at every node of the tree",
        "started": "Unix time of submission",
        "simulated": "whether the clock is virtual",
        "ranks": "how many ranks",
        "chunks": "the size of each chunk in bytes",
        "in_place": "whether engines that see the files read them without a transfer",
        "topology": "the topology's name",
        "parents": "the rank that each rank sends to (for key partition 0); null for a root",
        "steps": "the plan, as [kind, rank, round, inputs, outputs]; kind is map, combine or split; "
        "round is 0 inside a rank and counts from 1 between ranks",
        "values": "what each value covers, as [first chunk, last chunk + 1, key partition or -1 for all]",
        "options": "pace, replicas, redundancy, steal, backup_tasks, copy_partials, backups, master",
    },
    "engine": {
        "engine": "which engine",
        "state": "alive (at the start, on joining, or cleared of suspicion), suspected or dead",
        "life": "its incarnation number",
        "host": "its host's name",
        "cause": "for dead: exit (its process was seen to end) or silence (gossip, then a ping)",
        "by": "for suspected: the engine that first said so, or null",
    },
    "fault": {
        "fault": "kill, power_cut, freeze, thaw, slow, isolate, heal, partition or lose_messages",
        "engines": "the engines that it touches; empty for the whole network",
        "amount": "the factor of slow or the share of lose_messages, or null",
    },
    "belief": {
        "engine": "whose belief",
        "suspects": "the engines whose heartbeat it has not seen rise within the time-out",
        "silence": "[engine, seconds since its heartbeat last rose] for the engines longest unheard",
    },
    "role": {
        "engine": "which node",
        "role": "user, tracker, master, backup, slave or idle; master and backup are added to the others",
        "was": "for master: the master that it replaces, or null",
    },
    "checkpoint": {"engine": "the master", "backups": "the engines that it was sent to"},
    "route": {
        "engine": "the node that used the Pastry ring",
        "action": "carry (a message), put or get (a record)",
        "name": "the record's name, or what the message is",
        "key": "the first 8 hexadecimal digits of the key that it was routed to",
        "hops": "the engines that it visited; null if the ring did not answer in time",
        "answer": "the message's addressee, the holders of a put, or the nodes that the record found names",
        "seconds": "how long it took; `t` is its end",
    },
    "ring": {
        "engine": "whose Pastry tables",
        "b": "bits in a digit",
        "ids": "[engine, the first 8 hexadecimal digits of its id] for itself and all in its tables",
        "leaves": "its leaf set, clockwise from itself",
        "rows": "its routing table: for each row, the filled places as [digit, engine]",
        "neighbours": "its neighbourhood set, as [engine, seconds of a round trip], the nearest first",
        "records": "the names of the latest records that it has a copy of",
    },
    "rank": {"rank": "which rank", "engine": "who holds it from now", "was": "who held it before, or null"},
    "assign": {
        "step": "which step of the plan",
        "engine": "who is to evaluate it",
        "why": "plan, redo (an attempt or its result was lost), adopt (never started, its engine died), "
        "steal, backup or redundant",
        "cause": "the engine whose death or slowness led to this, or null",
    },
    "begin": {"id": "the bar's name", "engine": "where", "step": "which step", "phase": "one of PHASES"},
    "end": {
        "id": "the bar's name",
        "busy": "seconds of real work; the rest of the bar is added delay or a pause",
        "count": "records or keys that came out (optional)",
        "bytes": "their size (optional)",
        "before": "a few records or [key, value] pairs that went in, as short texts (optional)",
        "after": "a few [key, value] pairs that came out, as short texts (optional)",
        "abandoned": "true if the step was withdrawn or failed during this phase (optional)",
    },
    "done": {"step": "which step", "engine": "who now holds its outputs", "keys": "rows", "bytes": "size"},
    "send": {
        "id": "the transfer's name",
        "value": "which chunk or partial",
        "source": "from whom",
        "target": "to whom",
        "bytes": "its size",
        "why": "chunk (to be mapped), replica, pair (up the tree), gather (inside a rank), copy or result",
    },
    "arrive": {
        "id": "the transfer's name",
        "value": "which chunk or partial",
        "engine": "who now holds it",
        "carried": "for a chunk on disk, the bytes that crossed the link; 0 if its host had it (optional)",
    },
    "lost": {"engine": "the dead engine", "steps": "the steps, finished or not, that must be done again"},
    "delay": {"what": "suspicion, verdict, adoption or election", "engine": "about whom", "seconds": "added"},
    "control": {"paused": "whether the run is paused", "pace": "seconds a phase", "why": "a text, or null"},
    "waiting": {"reason": "what the run waits for, as a sentence; null once it goes on"},
    "output": {"engine": "where", "step": "during which step", "text": "what the job printed"},
    "finish": {"state": "done, failed or cancelled", "error": "the message, or null"},
}

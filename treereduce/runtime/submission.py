"""Turns the arguments of `submit` into what the protocols need."""

import hashlib
import pickle
import time
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Literal

from treereduce.errors import UsageError, real_number, whole_number
from treereduce.inputs import Chunk, Input, Payload
from treereduce.protocol.faults import Fault
from treereduce.protocol.orders import Blob
from treereduce.protocol.presets import Preset
from treereduce.protocol.spec import EVERY_ENGINE, ChunkSpec, Policy, RunSpec
from treereduce.runtime.links import Frames
from treereduce.runtime.run import name_of
from treereduce.trace.events import Event

STREAMED_BYTES = 1 << 20  # a smaller input travels whole and stays in memory

Replicas = int | Literal["all"] | None
Faults = Fault | Iterable[Fault | Iterable[Fault]]


@dataclass
class Stored:
    """Data that has been cut once, and whose chunks the engines keep between runs. See `Cluster.store`."""

    input: Input
    keys: dict[int, bytes]

    def __repr__(self) -> str:
        return f"<Stored {self.input.description}, in {len(self.input.chunks):,} chunks>"


def policy_of(
    pace: float,
    replicas: Replicas,
    redundancy: int,
    switches: tuple[bool | None, bool | None, bool | None],
    backups: int,
    master: str,
    patience: float,
    preset: Preset,
) -> Policy:
    """A paced run defaults to the paper's plain algorithm, and any other to every optimisation."""
    if master not in ("notebook", "engine"):
        raise UsageError(f"master must be 'notebook' or 'engine', not {master!r}.")
    if replicas is None:
        replicas = "all" if pace and preset.replicas is None else preset.replicas
    copies = 3 if replicas is None else EVERY_ENGINE if replicas == "all" else replicas
    steal, backup_tasks, copy_partials = (
        bool(next(choice for choice in (given, default, not pace) if choice is not None))
        for given, default in zip(
            switches, (preset.steal, preset.backup_tasks, preset.copy_partials), strict=True
        )
    )
    return Policy(
        replicas=whole_number("replicas, unless it is 'all',", copies),
        in_place=replicas is None,
        redundancy=whole_number("redundancy", redundancy),
        steal=steal,
        backup_tasks=backup_tasks,
        copy_partials=copy_partials,
        backups=whole_number("backups", backups, least=0),
        master="engine" if master == "engine" else "notebook",
        patience_s=real_number("patience", patience),
        delivery=preset.delivery,
        redo_finished=preset.redo_finished,
        failover=preset.failover,
        max_deaths=preset.max_deaths,
    )


def script_of(faults: Faults, engines: Iterable[int]) -> tuple[Fault, ...]:
    """The faults as one flat tuple."""
    if isinstance(faults, Fault):
        named = [faults.victim, *(engine for group in faults.groups for engine in group)]
        if strangers := {engine for engine in named if isinstance(engine, int)} - set(engines):
            raise UsageError(f"A fault names engine {min(strangers)}, which this cluster does not have.")
        return (faults,)
    if isinstance(faults, str) or not isinstance(faults, Iterable):
        raise UsageError(f"faults= takes a list such as [tr.faults.kill(3, phase='sort')], not {faults!r}.")
    return tuple(fault for item in faults for fault in script_of(item, engines))


def content_key(chunk: Chunk, payload: Payload) -> bytes:
    digest = hashlib.sha256(pickle.dumps(chunk))
    for frame in payload:
        digest.update(frame)
    return digest.digest()


def chunk_specs(chunks: list[Chunk], keys: dict[int, bytes], far: bool) -> tuple[ChunkSpec, ...]:
    """A file chunk's descriptor has its files' identity, size and time of change, so it serves as a key:
    every desk of a cluster is on one host, where those prove a file the same.

    `far` says that some engine is on another site. If none is, what is in memory stays in memory.
    """
    specs, large = [], sum(chunk.nbytes for chunk in chunks) >= STREAMED_BYTES
    for number, chunk in enumerate(chunks):
        descriptor = pickle.dumps(chunk)
        key = hashlib.sha256(descriptor).digest() if chunk.in_place and chunk.nbytes else keys.get(number)
        streamed = large and (far or chunk.in_place)
        specs.append(ChunkSpec(chunk.nbytes, chunk.in_place, chunk.describe(), descriptor, key, streamed))
    return tuple(specs)


def blobs_of(payloads: dict[int, Payload]) -> dict[int, Blob]:
    frames = {number: Frames(payload) for number, payload in payloads.items()}
    return {number: Blob(content.nbytes, content) for number, content in frames.items()}


def header_of(spec: RunSpec, job: str, associative: bool, data: str, simulated: bool = False) -> Event:
    """The `run` event, which starts the trace."""
    plan, policy = spec.plan, spec.policy
    options: dict[str, Any] = {"pace": spec.controls.pace, **policy._asdict()}
    options["replicas"] = "all" if policy.replicas == EVERY_ENGINE else policy.replicas
    return {
        "kind": "run",
        "id": name_of(spec.id),
        "job": job,
        "input": data,
        "associative": associative,
        "simulated": simulated,
        "ranks": plan.ranks,
        "chunks": [chunk.nbytes for chunk in spec.chunks],
        "in_place": options.pop("in_place"),
        "topology": plan.shape.name,
        "parents": plan.parents,
        "steps": [[s.kind, s.rank, s.round, list(s.inputs), list(s.outputs)] for s in plan.steps],
        "values": [list(span) for span in plan.values],
        "options": options,
        "started": time.time(),  # last, so that it is the moment from which the run's events count
        "epoch": 0,
        "seq": 0,
        "t": 0.0,
    }

"""`Cluster`: engines to run jobs on, and to break."""

from __future__ import annotations

import dataclasses
import os
import secrets
import shutil
import weakref
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any, Literal, Self

from treereduce.errors import ClusterError, UsageError, real_number, whole_number
from treereduce.plan import TopologyLike
from treereduce.protocol import faults as fault
from treereduce.protocol.desk import Submission
from treereduce.protocol.gossip import Detector
from treereduce.protocol.members import HEAD, TRACKER
from treereduce.protocol.orders import Controls
from treereduce.protocol.pastry import Settings as RingSettings
from treereduce.protocol.presets import PresetLike, preset_of
from treereduce.protocol.spec import RunSpec
from treereduce.runtime import upkeep
from treereduce.runtime.folder import connection_info
from treereduce.runtime.guests import Guests
from treereduce.runtime.handles import Engines
from treereduce.runtime.head import Head
from treereduce.runtime.head_host import Settings
from treereduce.runtime.hosts import MAX_ENGINES, Hosts
from treereduce.runtime.links import Site
from treereduce.runtime.resources import Resources
from treereduce.runtime.run import LONGEST_PACE_S, Run
from treereduce.runtime.session import Session
from treereduce.runtime.sources import Sources, lab_of
from treereduce.runtime.submission import (
    Faults,
    Replicas,
    Stored,
    blobs_of,
    chunk_specs,
    content_key,
    header_of,
    policy_of,
    script_of,
)
from treereduce.runtime.ticket import Ticket
from treereduce.trace.view import widgets

if TYPE_CHECKING:
    from treereduce.jobs import Job

MAX_RANKS = 10_000
STORED_CHUNK_BYTES = 16 << 20
SENT_CHUNK_BYTES = 64 << 20  # a chunk that is sent is in memory at the desk, and again while it is mapped


class Cluster:
    """An ipyparallel controller and engines, started for you and always cleaned up.

    >>> with tr.Cluster(engines=4) as cluster:
    ...     counts = cluster.submit(tr.jobs.word_count(), ["to be or not to be"]).result()

    engines: how many to start on this machine, or with hosts= on each of those; by default one a processor.
    hosts: PCs to start engines on over SSH: names, a mapping of names to engines, or a hosts file.
    ssh, python: the command that logs in to them, and the path of Python there if it is not found.
    listen: True, or an address of this machine, lets PCs join by `ticket`. hosts= implies it.
    ports: the range that every machine listens on, in place of 27100-27163.
    launcher: an ipyparallel engine launcher, or its name, such as "slurm" or "mpi", to start the engines.
    client: an ipyparallel Client whose engines to use instead. Its cluster is left running.
    name, detach: a detached cluster outlives this process, and `tr.attach(name)` finds it again.
    lease: seconds that a detached cluster lives with no user attached and no run going.
    detector: the settings of the failure detector.
    b, leaf_set: Pastry's bits a digit and leaves. `b=1, leaf_set=2` gives a dozen engines several hops.
    """

    def __init__(
        self,
        engines: int | None = None,
        *,
        hosts: Hosts | None = None,
        ssh: str | Sequence[str] = "ssh",
        python: str | None = None,
        listen: bool | str = False,
        ports: range | None = None,
        launcher: Any = None,
        client: Any = None,
        name: str | None = None,
        detach: bool = False,
        lease: float = 3600,
        detector: Detector | None = None,
        b: int = 4,
        leaf_set: int = 16,
    ) -> None:
        if client is not None and (engines is not None or detach):
            raise UsageError("With client=, the engines are that client's: leave out engines= and detach=.")
        if detach and name is None:
            raise UsageError("A detached cluster needs a name= to be found by.")
        if not isinstance(detector, Detector | None):
            raise UsageError(f"detector= takes a tr.Detector, not {detector!r}.")
        ring = RingSettings(b, leaf_set)
        owner, lease_s = None if detach else os.getpid(), real_number("lease", lease, least=1)
        sources = Sources(engines, hosts, ssh, python, listen, ports, launcher, client)
        site, guests, detector = sources.site, sources.guests, detector or sources.detector
        settings = Settings(site, sources.here, not guests, sources.door, detector, ring, owner, lease_s)
        head = Head.start(settings, name)
        try:
            self._join(head, guests, site._replace(folder=str(head.folder)), owns=not detach)
            self._gather(sources)
        except BaseException:
            self.close() if hasattr(self, "_resources") else head.end()
            raise

    def _join(self, head: Head, guests: Guests | None, site: Site, owns: bool) -> None:
        self.name = head.name
        self._head, self._guests, self._owns = head, guests, owns
        self._resources = Resources(head, guests)
        self._finalizer = weakref.finalize(self, self._resources.release, end=owns)
        self._runs: weakref.WeakValueDictionary[int, Run] = weakref.WeakValueDictionary()
        self._skipped: dict[str, str] = {}
        self._session = self._resources.session = Session(head.await_credentials(), site, head.is_up)
        self._desk = self._session.id if owns else HEAD
        self.engines = Engines(self._session)
        if not self._session.wait_until(lambda: {self._session.id, HEAD} <= self._session.members.keys(), 20):
            raise ClusterError(
                "The cluster's tracker does not answer. Close the cluster and start a new one."
            )
        if guests:
            guests.start(self._session, str(head.folder))

    def _gather(self, sources: Sources) -> None:
        def is_ready() -> bool:
            self._head.check_start()
            if sources.launcher:
                sources.launcher.check_start()
                if refused := self._head.refused():
                    raise ClusterError("\n".join(refused.values()))
            return len(self.engines) >= sources.awaited

        if sources.door:
            ticket = self._head.await_ticket()
            if sources.launcher:
                self._resources.launcher = sources.launcher
                sources.launcher.start(ticket, sources.awaited)
        if sources.lab:
            self._skipped |= sources.lab.start(self._head, self._session, stacklevel=3)
        if not self._session.wait_until(is_ready, sources.patience_s):
            raise ClusterError(
                f"The engines were not ready within {sources.patience_s:g} s. Try fewer of them."
            )
        if sources.launcher:
            sources.launcher.tidy()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """End every process of the cluster, detached or not, and delete its files. Unfinished runs fail."""
        self._finalizer.detach()
        self._resources.release(end=True)

    def __repr__(self) -> str:
        return f"<Cluster of {len(self.engines.alive)} live engines: {self.state}>"

    def _ipython_display_(self) -> None:
        widgets().show_cluster(self)

    @property
    def state(self) -> str:
        """One of "running", "controller lost" (runs go on, but no engine can join), "tracker lost"
        (runs under way finish, but no new one can start) and "closed"."""
        if self._session.ended:
            return "closed"
        if self._session.reactor.node.post.tracker_silent:
            return "tracker lost"
        return "running" if self._guests or self._head.controller_is_up() else "controller lost"

    @property
    def client(self) -> Any:
        """The ordinary ipyparallel Client of these engines."""
        if self._guests:
            return self._guests.client
        if self._session.ended or not self._head.controller_is_up():
            raise ClusterError(
                self._session.ended or "The ipyparallel controller is gone. Start a new cluster."
            )
        if self._resources.client is None:
            import ipyparallel

            info, profiles = connection_info(self._head.folder, "client"), str(self._head.folder / "ipython")
            self._resources.client = ipyparallel.Client(info, ipython_dir=profiles)
        ids, client = {engine.id for engine in self.engines.alive if not engine.fault}, self._resources.client
        self._session.wait_until(lambda: ids <= set(client.ids), 10)
        return client

    # Runs

    def submit(
        self,
        job: Job,
        data: Any,
        *,
        chunks: int | None = None,
        chunk_bytes: int | None = None,
        ranks: int | None = None,
        replicas: Replicas = None,
        redundancy: int = 1,
        topology: TopologyLike | None = None,
        preset: PresetLike = None,
        pace: float | None = None,
        paused: bool = False,
        faults: Faults = (),
        master: Literal["notebook", "engine"] = "notebook",
        backups: int = 2,
        steal: bool | None = None,
        backup_tasks: bool | None = None,
        copy_partials: bool | None = None,
        patience: float = 30,
    ) -> Run:
        """Start `job` on `data`, which is a reader or any iterable of records, and return at once.

        chunks, chunk_bytes: how many chunks to cut, or of what size.
        ranks: places in the tree; by default one for each live engine. Engines beyond them are spares.
        replicas: engines to send each chunk to, or "all". By default engines on this machine read
            files in place and other machines get 3 replicas; a paced run broadcasts.
        redundancy: engines that evaluate each rank.
        topology: "tree" (the default), "star", "shuffle", "forest", a `tr.Topology` or a function
            parent(rank, ranks).
        preset: a whole design, such as "hadoop", "bitdew" or "paper". See `tr.presets`.
        pace: the least seconds that a phase takes. paused: start paused, ready for `run.step()`.
        faults: a list from `tr.faults`.
        master, backups: where the master starts, and how many engines keep its checkpoints.
        steal, backup_tasks, copy_partials: optimisations, on by default unless the run is paced.
        patience: seconds to wait for an engine when none is left.
        """
        from treereduce.inputs import cut, empty_chunk
        from treereduce.jobs import Job
        from treereduce.jobs.shipping import pack_job

        if not isinstance(job, Job):
            raise UsageError(f"submit() takes a tr.Job first, as in tr.Job(map=f, reduce=sum), not {job!r}.")
        pace = real_number("pace", pace or 0, most=LONGEST_PACE_S)
        switches, design = (steal, backup_tasks, copy_partials), preset_of(preset)
        policy = policy_of(pace, replicas, redundancy, switches, backups, master, patience, design)
        script = script_of(faults, [engine.id for engine in self.engines])
        shape = design.shape(topology, self._ranks(ranks))
        packed, number, ranks = pack_job(job), secrets.randbits(47) + 1, len(shape.order)
        spool = self._head.folder / f"spool-{number}"
        stored = data if isinstance(data, Stored) else None
        if stored and (chunks or chunk_bytes):
            raise UsageError("Stored data is already cut. Give chunks= or chunk_bytes= to cluster.store().")
        far = len({m.address.folder for m in self._session.members.values() if m.state != "dead"}) > 1
        usual = job.usual_bytes if policy.in_place and not far else min(job.usual_bytes, SENT_CHUNK_BYTES)
        try:
            sizing = {"usual_bytes": usual, "per_rank": 1 if pace else job.per_rank}
            source = stored.input if stored else data
            source = cut(source, ranks=ranks, chunks=chunks, chunk_bytes=chunk_bytes, spool=spool, **sizing)
            padding = [empty_chunk()] * (ranks - len(source.chunks))
            source = dataclasses.replace(source, chunks=[*source.chunks, *padding])
            specs = chunk_specs(source.chunks, stored.keys if stored else {}, far)
            controls = Controls(pace, paused)
            spec = RunSpec(number, packed, specs, shape, policy, controls, self._session.id, self._desk)
            blobs = blobs_of(source.payloads)
            header = header_of(spec, job.name, job.is_associative, source.description)
            submission = Submission(spec, blobs, script, header, self._session.clock)
        except BaseException:
            shutil.rmtree(spool, ignore_errors=True)
            raise
        run = self._runs[number] = Run(self, self._session, number, self._desk)
        run.job, run.input, run.plan = job, source, spec.plan
        run.trace.extend([header])
        if spool.exists():
            run.on_end = lambda: shutil.rmtree(spool, ignore_errors=True)
        if self._owns:
            self._session.soon(lambda node: node.submit(submission, lambda _: None))
        else:  # wait until the run no longer depends on this process
            self._session.ask(lambda node, answer: node.submit(submission, answer))
        return run

    def _ranks(self, asked: int | None) -> int:
        if self._session.ended or self._session.reactor.node.post.tracker_silent:
            raise ClusterError(self._session.ended or "The cluster's tracker is gone. Start a new cluster.")
        if asked is not None:
            return whole_number("ranks", asked, most=MAX_RANKS)
        if not (live := len(self.engines.alive)):
            raise ClusterError("No engine is alive. Call cluster.reset() or cluster.add_engines(n).")
        return live

    def store(self, data: Any, *, chunks: int | None = None, chunk_bytes: int | None = None) -> Stored:
        """Cut `data` once, for many runs. Engines keep its chunks, so only the first run sends them."""
        from treereduce.inputs import cut

        if isinstance(data, Stored):
            return data
        spool = self._head.folder / f"spool-{secrets.token_hex(6)}"
        sizing = {"ranks": self._ranks(None), "usual_bytes": STORED_CHUNK_BYTES, "per_rank": 1}
        source = cut(data, chunks=chunks, chunk_bytes=chunk_bytes, spool=spool, **sizing)
        keys = {
            number: content_key(source.chunks[number], payload) for number, payload in source.payloads.items()
        }
        stored = Stored(source, keys)
        weakref.finalize(stored.input.chunks[0], shutil.rmtree, spool, ignore_errors=True).atexit = self._owns
        return stored

    @property
    def runs(self) -> list[Run]:
        """The runs that are going or still referred to; on a detached cluster, also the last 20 to end."""
        if self._owns:
            return list(self._runs.values())
        known = dict(self._runs)
        desks = self._session.ask(lambda node, answer: node.catalogue.find_runs(known, answer))
        runs = [known.get(number) or self._follow(number, desk) for number, desk in desks.items()]
        self._session.wait_until(lambda: all(run.trace.events or run.done() for run in runs), 10)
        return [run for run in runs if run.trace.events]

    def _follow(self, number: int, desk: int) -> Run:
        run = self._runs[number] = Run(self, self._session, number, desk)
        self._session.soon(lambda node: node.follow(number, desk))
        return run

    # Engines and the network

    @property
    def listens(self) -> str | None:
        """The address and port at which PCs can join, or None if they cannot."""
        ticket = self._head.ticket()
        return ticket.place if ticket else None

    @property
    def ticket(self) -> Ticket:
        """What a PC needs for `treereduce join`. As a cell's value it shows the line to hand out."""
        if self._session.ended:
            raise ClusterError(self._session.ended)
        if (ticket := self._head.ticket()) is None:
            raise UsageError(
                "No PC can join this cluster. Start one with listen=True, "
                "or with listen='127.0.0.1' to rehearse on this machine."
            )
        return dataclasses.replace(ticket, show=lambda: widgets().show_cluster(self, ticket=True))

    @property
    def skipped(self) -> dict[str, str]:
        """The PCs that could not be reached or were refused, each with the reason and the fix."""
        joined = {engine.host for engine in self.engines}
        return {pc: why for pc, why in self._skipped.items() if pc not in joined} | self._head.refused()

    def add_hosts(
        self,
        hosts: Hosts,
        engines: int | None = None,
        *,
        ssh: str | Sequence[str] = "ssh",
        python: str | None = None,
    ) -> None:
        """Start engines on more PCs over SSH, such as those that were switched off at first."""
        self.ticket  # noqa: B018 (it raises if the cluster has no door)
        self._skipped |= lab_of(hosts, engines, ssh, python).start(self._head, self._session, stacklevel=2)

    def add_engines(self, count: int = 1, host: str | None = None) -> None:
        """Start more engines, on this machine or the PC named `host`. They take work from runs under way."""
        if self._guests:
            raise UsageError("Start more engines through the ipyparallel cluster; they join by themselves.")
        ids = (None,) * whole_number("count", count, most=MAX_ENGINES)
        upkeep.launch(self._session, {upkeep.host_named(self._session, host): ids})

    def reset(self) -> None:
        """Return to full strength: end every injected fault, and restart dead engines under their ids."""
        upkeep.reset(self._session)

    def partition(self, *groups: Iterable[int]) -> None:
        """Let engines talk only within their group, until `heal`. See `tr.faults.partition`."""
        self._session.call(TRACKER, fault.partition(*groups))

    def lose_messages(self, share: float) -> None:
        """Drop this share of all messages at random, until `heal`."""
        self._session.call(TRACKER, fault.lose_messages(share))

    def heal(self) -> None:
        """End every partition, isolation and loss of messages."""
        self._session.call(TRACKER, fault.heal())


def attach(name: str) -> Cluster:
    """The detached cluster of that name. Its `runs` have their dashboards, traces and results."""
    head, cluster = Head.named(name), Cluster.__new__(Cluster)
    cluster._join(head, None, head.site(), owns=False)
    return cluster

"""A run of an order-sensitive job in a simulated world, with the invariants checked after every event."""

from collections import Counter
from random import Random

from tests.protocol.checkers import Checker
from treereduce.plan import shape_of
from treereduce.protocol.desk import Drive, Submission
from treereduce.protocol.effects import Compute, Fetch, Serve
from treereduce.protocol.gossip import Detector
from treereduce.protocol.members import HEAD, TRACKER, Exit
from treereduce.protocol.orders import Blob, Controls
from treereduce.protocol.pastry import Settings
from treereduce.protocol.spec import ChunkSpec, Policy, RunSpec
from treereduce.sim.world import HEAD_HOST, USER, Evaluated, World

RUN = 1
RING = Settings()
PLAIN = Policy(steal=False, backup_tasks=False, copy_partials=False)


class Concatenation:
    """A chunk maps to its number and the attempt, and partials concatenate. The network can misbehave."""

    def __init__(self, random, map_s, nbytes):
        self.random, self.map_s, self.nbytes = random, map_s, nbytes
        self.loss = self.repeats = self.jitter_s = 0.0
        self.groups = {}
        self.cuts = set()  # pairs of nodes, each a frozenset, with no link between them
        self.damage = 0.0  # the chance that a streamed chunk is spoilt, on its way and again on disk
        self.deterministic = True
        self.maps = []  # (chunk, engine), as each starts

    def arrivals(self, source, target, packet, now):
        if self.groups.get(source.id, 0) != self.groups.get(target.id, 0):
            return []
        if self.cuts and frozenset((source.id, target.id)) in self.cuts:
            return []
        if not (self.loss or self.repeats or self.jitter_s):
            return [now + 0.0005]
        copies = (self.random.random() >= self.loss) + (self.random.random() < self.repeats)
        return [now + 0.0005 + self.jitter_s * self.random.random() ** 4 for _ in range(copies)]

    def load(self, load):
        return Blob(self.nbytes, load.chunk, load.streamed)

    def evaluate(self, engine, compute):
        step, contents = compute.order.step, [blob.content for blob in compute.inputs]
        phases = [("sort", 0.002), ("merge", 0.002), ("reduce", 0.002)]
        if step.kind == "map":
            chunk = contents[0] if contents else compute.order.chunk
            self.maps.append((chunk, engine.id))
            content = ((chunk, 0 if self.deterministic else len(self.maps)),)
            phases.insert(0, ("map", self.map_s(chunk) if callable(self.map_s) else self.map_s))
        else:
            content = tuple(item for content in contents for item in content)
        outputs = [Blob(self.nbytes, content)] * len(step.outputs)
        return Evaluated(phases[:1] if step.kind == "split" else phases, outputs, len(content), hash(content))


class Streaming(World):
    """Fetches a streamed chunk as one slice, to a disk that each host's engines share."""

    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.on_disk = set()  # (host, chunk)
        self.spoilt = Counter()

    def _spoils(self, chunk):
        # At most twice for each chunk, since a run rightly gives up on one that never arrives.
        damage = self._model.damage
        spoils = damage and self.spoilt[chunk] < 2 and self._model.random.random() < damage
        self.spoilt[chunk] += bool(spoils)
        return spoils

    def _reads(self, host, chunk):
        return (host, chunk) in self.on_disk and not self._spoils(chunk)

    def _carry_out(self, process, effect):
        node, host = process.node, process.me.host

        def answered(data, sound, carried):
            if worker := node.fetching(data):
                if sound is True:
                    self.on_disk.add((host, data.value))
                    worker.fetched(data, carried)
                else:
                    worker.fetch_failed(data)

        match effect:
            case Fetch(_, data) if (host, data.value) in self.on_disk:
                answered(data, True, 0)
            case Fetch(source, data):
                request = "slice", data.run, data.value
                node.post.call(source, request, lambda sound: answered(data, sound, data.blob.nbytes))
            case Serve(("slice", run, chunk), reply):
                desk = node.desks.get(run)
                has = chunk in desk.lent if desk else (host, chunk) in self.on_disk
                reply(has and not self._spoils(chunk))
            case Compute(run, task, inputs=[Blob(_, chunk, True)]) if not self._reads(host, chunk):
                self.on_disk.discard((host, chunk))
                if working := node.working_on(run, task):
                    working[0].chunk_spoilt(working[1])
            case _:
                super()._carry_out(process, effect)


class Scenario:
    def __init__(self, engines, *, hosts=None, map_s=0.5, nbytes=100_000, seed=0, detector=None, ring=RING):
        self.model = Concatenation(Random(seed), map_s, nbytes)
        self.world = Streaming(self.model, detector or Detector(), seed, ring)
        self.hosts, self.events, self.outcome = hosts, [], None
        self.world.on_update = self._update
        self.world.after_turn = Checker()
        for engine in range(engines):
            self.start_engine(engine)
        self.wait(0.1)

    def start_engine(self, engine):
        self.world.start_engine(engine, f"pc-{engine % self.hosts}" if self.hosts else HEAD_HOST)

    def submit(
        self,
        ranks,
        chunks=None,
        policy=None,
        *,
        topology="tree",
        controls=None,
        faults=(),
        detach=False,
        stored=False,
        streamed=False,
        run=RUN,
    ):
        chunks = chunks or ranks
        keys = [b"%d" % n if stored else None for n in range(chunks)]
        specs = tuple(
            ChunkSpec(self.model.nbytes, True, f"chunk {n}", n, keys[n], streamed) for n in range(chunks)
        )
        self.events, self.outcome = [], None
        shape, desk = shape_of(topology, ranks), HEAD if detach else USER
        self.spec = RunSpec(run, None, specs, shape, policy or Policy(), controls or Controls(), USER, desk)
        submission = Submission(self.spec, {}, tuple(faults), {"kind": "run"}, self.world.now)
        self.world.act(USER, lambda node: node.submit(submission, lambda _: None))
        return self

    def _update(self, update):
        assert update.start == len(self.events)
        self.events += update.events
        self.outcome = update.outcome

    def wait(self, seconds):
        self.world.run(self.world.now + seconds)

    def until(self, kind, **fields):
        assert self.world.run(self.world.now + 600, lambda: bool(self.find(kind, **fields))), (kind, fields)
        return self

    def find(self, kind, **fields):
        return [e for e in self.events if e["kind"] == kind and fields.items() <= e.items()]

    def kill(self, engine, code=-9):
        self.world.kill(engine, Exit(code))

    def inject(self, fault):
        self.world.act(USER, lambda node: node.post.call(TRACKER, fault._replace(run=RUN), lambda _: None))

    def drive(self, action, value=None):
        self.world.act(USER, lambda node: node.post.send(self.spec.desk, Drive(RUN, action, value)))

    def end(self, within_s=600):
        assert self.world.run(self.world.now + within_s, lambda: self.outcome is not None), "the run hangs"
        return self.outcome

    def finish(self, within_s=600):
        """Wait for the end, and check the answer: every chunk once, in order, from one attempt."""
        outcome = self.end(within_s)
        assert isinstance(outcome, list), outcome
        assert len(outcome) == self.spec.shape.partitions
        assert [chunk for chunk, _ in outcome[0].content] == list(range(len(self.spec.chunks)))
        assert len({blob.content for blob in outcome}) == 1, "partitions mix two attempts"
        return self

    @property
    def seconds(self):
        return self.events[-1]["t"]

    @property
    def chunks_redone(self):
        mapped = [chunk for chunk, _ in self.model.maps]
        return sorted(chunk for chunk in set(mapped) if mapped.count(chunk) > 1)

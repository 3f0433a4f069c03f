"""A run of an order-sensitive job in a simulated world, with the invariants checked after every event."""

from random import Random

from tests.protocol.checkers import Checker
from treereduce.plan import shape_of
from treereduce.protocol.desk import Drive, Submission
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
        self.deterministic = True
        self.maps = []  # (chunk, engine), as each starts

    def arrivals(self, source, target, packet, now):
        if self.groups.get(source.id, 0) != self.groups.get(target.id, 0):
            return []
        if not (self.loss or self.repeats or self.jitter_s):
            return [now + 0.0005]
        copies = (self.random.random() >= self.loss) + (self.random.random() < self.repeats)
        return [now + 0.0005 + self.jitter_s * self.random.random() ** 4 for _ in range(copies)]

    def load(self, load):
        return Blob(self.nbytes, load.chunk)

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


class Scenario:
    def __init__(self, engines, *, hosts=None, map_s=0.5, nbytes=100_000, seed=0, detector=None, ring=RING):
        self.model = Concatenation(Random(seed), map_s, nbytes)
        self.world = World(self.model, detector or Detector(), seed, ring)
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
        run=RUN,
    ):
        chunks = chunks or ranks
        keys = [b"%d" % n if stored else None for n in range(chunks)]
        specs = tuple(ChunkSpec(self.model.nbytes, True, f"chunk {n}", n, keys[n]) for n in range(chunks))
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

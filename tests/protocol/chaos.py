"""One seed gives one random cluster, run and schedule of faults. Once they stop, the run must finish.

python -m tests.protocol.chaos MINUTES [FIRST_SEED]
"""

import sys
import time
from collections import Counter
from functools import partial
from random import Random
from typing import get_args

from tests.protocol.scenario import RUN, Scenario
from treereduce.errors import ClusterError
from treereduce.plan import Topology
from treereduce.protocol import faults, presets
from treereduce.protocol.gossip import Detector, Scheme
from treereduce.protocol.members import HEAD, TRACKER, Exit
from treereduce.protocol.orders import Controls
from treereduce.protocol.pastry import Settings
from treereduce.protocol.spec import EVERY_ENGINE, Policy
from treereduce.runtime.submission import policy_of
from treereduce.sim.world import USER

TOPOLOGIES = [
    *["tree"] * 5,
    "star",
    "shuffle",
    "forest",
    Topology(fan_in=3),
    Topology(fan_in=None, partitions=2),
    Topology(per_chunk=True),
    lambda rank, ranks: (rank - 1) // 2,
]


class Chaos:
    def __init__(self, seed):
        random = self.random = Random(seed)
        ranks = random.randint(9, 64) if random.random() < 0.02 else random.randint(1, 8)
        self.engines = max(1, ranks + random.choice([0, 0, 0, 2, -1]))
        durations = [random.choice([0.01, 0.2, 0.2, 0.6]) for _ in range(5 * ranks)]
        self.run = Scenario(
            self.engines,
            hosts=random.choice([None, 2, 64]),
            map_s=durations.__getitem__,
            nbytes=random.choice([100, 100_000, 20_000_000]),
            seed=seed,
            detector=Detector(random.choice(get_args(Scheme)), ping=random.choice([0.3, 1.5])),
            ring=random.choice([Settings(), Settings(b=1, leaf_set=2), Settings(b=2, leaf_set=4)]),
        )
        self.world, self.model = self.run.world, self.run.model
        self.model.deterministic = random.random() < 0.5
        policy = Policy(
            replicas=random.choice([1, 3, EVERY_ENGINE]),
            in_place=random.random() < 0.5,
            redundancy=random.choice([1, 1, 1, 2, 3]),
            steal=random.random() < 0.7,
            backup_tasks=random.random() < 0.7,
            copy_partials=random.random() < 0.7,
            backups=random.choice([0, 1, 2, 2]),
            master=random.choice(["notebook", "engine"]),
            patience_s=100,
        )
        topology = random.choice(TOPOLOGIES if ranks <= 16 else TOPOLOGIES[:6])
        if random.random() < 0.25:
            reducers = random.randint(1, 3)
            rival = random.choice([presets.hadoop(reducers), presets.bitdew(reducers), presets.paper()])
            topology = rival.topology
            policy = policy_of(0, None, 1, (None, None, None), policy.backups, policy.master, 100, rival)
        elif random.random() < 0.25:
            policy = policy._replace(
                delivery=random.choice(["push", "pull", "preload"]),
                redo_finished=random.random() < 0.5,
                failover=random.random() < 0.5,
            )
        self.run.submit(
            ranks,
            random.randint(ranks, (5 if ranks <= 8 else 2) * ranks),
            policy,
            topology=topology,
            controls=Controls(pace=random.choice([0, 0, 0, 0.05])),
            faults=[self.scripted() for _ in range(random.choice([0, 0, 1, 2]))],
            detach=random.random() < 0.2,
            stored=random.random() < 0.3,
            streamed=random.random() < 0.5,
        )
        self.tracker_failed = False
        self.struck = Counter()

    def scripted(self):
        kind = self.random.choice([faults.kill, faults.power_cut, faults.freeze, faults.isolate])
        phase = self.random.choice(["map", "sort", "merge", "reduce", "send"])
        return kind(self.random.choice([None, "master"]), phase=phase, round=self.random.randint(0, 2))

    def play(self):
        random, run = self.random, self.run
        strikes = [self.crash, self.crash, self.crash_master, self.freeze, self.partition, self.weather]
        strikes += [self.join, self.restart, self.control, self.injected, self.crash_tracker, self.cut]
        for _ in range(random.randint(0, 12)):
            self.world.run(self.world.now + random.expovariate(random.choice([1, 5, 50])), self.over)
            if not self.over():
                strike = random.choice(strikes)
                self.struck[strike.__name__] += 1
                strike()
        self.world.run(self.world.now + random.choice([0, 1, 8]), self.over)
        for _ in range(30):  # a scripted fault may strike late, so heal more than once
            if not self.over():
                self.heal()
                self.world.run(self.world.now + 10, self.over)
        if self.tracker_failed and isinstance(run.outcome, ClusterError):
            self.struck["ended in a clear error, with tracker and master both lost"] += 1
        else:
            run.finish(within_s=0)

    def over(self):
        return self.run.outcome is not None

    def any_engine(self):
        return self.random.randrange(self.engines)

    def master(self):
        office = self.world.processes[TRACKER].node.tracker.offices.get(RUN)
        return office.master.id if office and office.master else self.any_engine()

    def crash(self, engine=None):
        engine = self.any_engine() if engine is None else engine
        self.world.kill(engine, self.random.choice([None, Exit(-9, 0)]))

    def crash_master(self):
        self.crash(self.master()) if self.master() >= 0 else self.run.inject(faults.kill("master"))

    def crash_tracker(self):
        if self.random.random() < 0.3:
            self.tracker_failed = True
            self.world.kill(TRACKER, None)

    def freeze(self):
        peer = self.random.choice([self.any_engine(), self.any_engine(), self.master(), USER, TRACKER])
        self.tracker_failed |= peer == TRACKER
        self.world.freeze(peer)
        self.world.at(self.world.now + self.random.choice([0.2, 2, 10]), partial(self.world.thaw, peer))

    def partition(self):
        peers = [*range(self.engines), *self.random.choice([[], [], [USER, HEAD], [TRACKER]])]
        self.model.groups = {peer: self.random.randrange(2) for peer in peers}
        self.tracker_failed |= any(group for peer, group in self.model.groups.items() if peer < 0)
        self.world.at(self.world.now + self.random.choice([0.2, 2, 10]), self.model.groups.clear)

    def cut(self):
        """Two nodes lose each other for good, while both still reach the tracker."""
        self.model.cuts.add(frozenset(self.random.sample([*range(self.engines), USER, HEAD], 2)))

    def weather(self):
        self.model.damage = self.random.choice([0, 0.3])
        self.model.loss = self.random.choice([0, 0.05, 0.3])
        self.model.repeats = self.random.choice([0, 0.2])
        self.model.jitter_s = self.random.choice([0, 0.01, 1])

    def join(self):
        self.run.start_engine(self.engines)
        self.engines += 1

    def restart(self):
        engine = self.any_engine()
        self.crash(engine)
        self.run.start_engine(engine)

    def control(self):
        self.run.drive(self.random.choice(["pause", "step", "resume"]))

    def injected(self):
        kind = self.random.choice([faults.slow, faults.isolate, faults.heal, faults.freeze, faults.thaw])
        self.run.inject(kind(self.any_engine()))

    def heal(self):
        self.model.loss = self.model.repeats = self.model.jitter_s = 0.0
        self.model.groups.clear()
        if self.tracker_failed:
            self.model.cuts.clear()
        for peer in list(self.world.processes):
            self.world.thaw(peer)
        self.run.inject(faults.heal())
        self.run.drive("resume")
        if all(self.world.processes[engine].dead for engine in range(self.engines)):
            self.join()


def play(seed):
    chaos = Chaos(seed)
    try:
        chaos.play()
    except Exception as error:
        error.add_note(f"Replay it with tests.protocol.chaos.play({seed}).")
        raise
    return chaos.struck


if __name__ == "__main__":
    deadline, first = time.monotonic() + 60 * float(sys.argv[1]), int([*sys.argv, "0"][2])
    seed, struck = first, Counter()
    while time.monotonic() < deadline:
        struck += play(seed)
        seed += 1
    print(f"{seed - first:,} schedules from seed {first}, none wrong and none hung: {dict(struck)}")

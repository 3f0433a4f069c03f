"""A simulated cluster: PCs of different speeds on a network, which come and go."""

from dataclasses import dataclass
from functools import partial
from random import Random

from treereduce.protocol import faults
from treereduce.protocol.channel import Packet
from treereduce.protocol.effects import Compute, Load
from treereduce.protocol.gossip import Detector
from treereduce.protocol.members import TRACKER, Exit, Member
from treereduce.protocol.node import Node
from treereduce.protocol.orders import Blob, Data, Peer
from treereduce.protocol.pastry import Settings
from treereduce.sim.lean import LeanNode, LeanRoster, Watch
from treereduce.sim.networks import Lan
from treereduce.sim.traffic import Traffic
from treereduce.sim.workload import Cover, Workload
from treereduce.sim.world import USER, Evaluated, Process, World


@dataclass
class Machines:
    """The `Model` of a testbed. A chunk's descriptor is its size."""

    workload: Workload
    network: Lan
    spread: float
    seed: int

    def __post_init__(self) -> None:
        self._chance = Random(f"{self.seed} steps")

    def arrivals(self, source: Member, target: Member, packet: Packet | None, now: float) -> list[float]:
        return [now + self.network.delay_s(source.id, target.id)]

    def evaluate(self, engine: Member, compute: Compute) -> Evaluated:
        inputs = [blob.content for blob in compute.inputs] or [Cover(compute.order.chunk)]
        luck = self._chance.lognormvariate(0, self.workload.jitter)
        return self.workload.evaluate(compute.order.step, inputs, self.speed(engine.id) * luck)

    def load(self, load: Load) -> Blob:
        return Blob(load.descriptor, Cover(load.descriptor))

    def speed(self, engine: Peer) -> float:
        """Log-normal with a median of 1. It depends on no other draw, so that designs meet the same PCs."""
        return Random(f"{self.seed} {engine}").lognormvariate(0, self.spread) if self.spread else 1.0


class Testbed(World):
    """Every message of the production protocols is simulated."""

    __test__ = False

    def __init__(self, machines: Machines, detector: Detector, ring: Settings | None) -> None:
        self.engines = 0  # ever started
        self._machines = machines
        self._traffic = Traffic(self, machines.network)
        super().__init__(machines, detector, machines.seed, ring)
        self.after_turn = _gauge_load

    def add_engine(self) -> Peer:
        self.engines += 1
        self.restart(self.engines - 1)
        return self.engines - 1

    def restart(self, engine: Peer) -> None:
        self.start_engine(engine, self._machines.network.host(engine))

    def populate(self, engines: int) -> None:
        """Start engines, and let time pass until the notebook knows of them."""
        known = self.processes[USER].node.post.members
        for engine in [self.add_engine() for _ in range(engines)]:
            while not (engine in known and self.processes[engine].me.life):
                self.run(self.now + 0.1)

    def churn(self, departures: float, arrivals: float) -> None:
        """From now on each engine departs, unannounced, at the rate `departures`. New ones come at the
        rate `arrivals` for each that there is now. Both are Poisson processes."""
        random, influx = Random(f"{self._machines.seed} churn"), arrivals * self.engines

        def doom(engine: Peer) -> None:
            if departures:
                self.at(self.now + random.expovariate(departures), partial(self._depart, engine))

        def await_arrival() -> None:
            self.at(self.now + random.expovariate(influx), arrive)

        def arrive() -> None:
            doom(self.add_engine())
            await_arrival()

        for engine in range(self.engines):
            doom(engine)
        if influx:
            await_arrival()

    def _depart(self, engine: Peer) -> None:
        def cut_power(node: Node) -> None:  # through the tracker, so that the trace has the fault
            assert node.tracker is not None
            node.tracker.inject(faults.power_cut(engine), lambda _: self.kill(engine, None))

        self.act(TRACKER, cut_power)

    def _transmit(self, source: Process, target: Process, packet: Packet) -> None:
        nbytes = sum(message.blob.nbytes for message in packet.messages if type(message) is Data)
        self._traffic.send(source, target, nbytes, partial(self._deliver, target, packet))


class LeanTestbed(Testbed):
    """A testbed that takes the shortcuts of `lean`."""

    def __init__(self, machines: Machines, detector: Detector, engines: int) -> None:
        self._stormy = 0  # the version of the weather that was last looked at
        super().__init__(machines, detector, None)
        self._watch = Watch(self, self._roster, detector, engines, machines.seed)
        self.after_turn = self._check_weather

    def populate(self, engines: int) -> None:
        super().populate(engines)
        self._watch.warm_up()

    def kill(self, peer: Peer, exit: Exit | None) -> None:
        super().kill(peer, exit)
        if peer in self._roster.members:
            self._watch.look_at(peer)

    def freeze(self, peer: Peer) -> None:
        super().freeze(peer)
        self._watch.look_at(peer)

    def thaw(self, peer: Peer) -> None:
        super().thaw(peer)
        self._watch.look_at(peer)

    def _make_node(self, me: Member, seed: int) -> Node:
        node = LeanNode(me, self._tracker, self.now, seed, self._detector)
        if tracker := node.tracker:
            node.post.alarms.close()
            self._roster = LeanRoster(node.post, node.pinger, self._detector, tracker.roster.changed)
            tracker.roster = self._roster
        node.roster, node.post.probes = self._roster, bool(self._stormy)
        return node

    def _check_weather(self, process: Process) -> None:
        if self._stormy == self._roster.weather.version:
            return
        self._stormy = self._roster.weather.version
        for peer, other in self.processes.items():  # packets can be lost from now on
            other.node.post.probes = True
            self.act(peer, lambda node: None)
        self._watch.look_at(*(peer for peer in self._roster.members if peer >= 0))


def _gauge_load(process: Process) -> None:
    process.node.presence.load = float(bool(process.tasks))

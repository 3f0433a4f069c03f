"""Networks to simulate. Each says where a node is, how far apart two are, and which links they share.

The notebook, which has the input, and the tracker are on one machine of their own.
"""

from dataclasses import dataclass

from treereduce.errors import real_number, whole_number
from treereduce.protocol.orders import Peer
from treereduce.sim.world import HEAD_HOST

Link = tuple[str, int, float]  # what it is, whose it is, and its bytes a second


def _bytes_per_s(mbps: float) -> float:
    return mbps * 1e6 / 8


def _machine(node: Peer) -> int:
    return max(node, -1)


@dataclass(frozen=True)
class Lan:
    """PCs on one switch, each with a full-duplex link. The defaults are the first paper's lab.

    mbps: megabits a second of each link, shared equally among the transfers on it.
    latency: seconds that a message takes one way.
    overhead: seconds of its links' time that a transfer takes besides its bytes, as a shuffle's many do.
    """

    mbps: float = 100
    latency: float = 0.0002
    overhead: float = 0.0002

    def __post_init__(self) -> None:
        real_number("mbps", self.mbps, least=0.001)
        real_number("latency", self.latency, most=0.5)
        real_number("overhead", self.overhead, most=0.5)

    def host(self, engine: Peer) -> str:
        """The name of an engine's machine."""
        return f"pc-{engine}"

    def delay_s(self, one: Peer, other: Peer) -> float:
        """How long a short message takes."""
        return self.latency

    def links(self, source: Peer, target: Peer) -> list[Link]:
        """The links that a transfer has to share."""
        rate = _bytes_per_s(self.mbps)
        return [("up", _machine(source), rate), ("down", _machine(target), rate)]


@dataclass(frozen=True)
class OneMachine(Lan):
    """Engines beside the notebook, as in `tr.Cluster(engines=n)`. They read files in place.

    Each is taken to have a processor to itself.
    """

    mbps: float = 8000
    latency: float = 0.0005

    def host(self, engine: Peer) -> str:
        """The notebook's machine."""
        return HEAD_HOST


@dataclass(frozen=True)
class TransitStub(Lan):
    """An internet in the style of GT-ITM. The domains and delays default to the second paper's.

    Engines are dealt out over the stub domains, and those over the routers of the transit domains. The
    routers of a domain are all linked, and its first router is linked to that of every other domain.

    mbps, stub_mbps: each PC's link, and the link to its router that a whole stub domain shares.
    latency: seconds across a stub domain. stub_latency: from it to its router.
    transit_latency, backbone_latency: between two routers of one transit domain, and of two.
    """

    latency: float = 0.02
    stub_latency: float = 0.05
    transit_latency: float = 0.1
    backbone_latency: float = 0.15
    transit_domains: int = 2
    routers: int = 4
    stub_domains: int = 20
    stub_mbps: float = 1000

    def __post_init__(self) -> None:
        super().__post_init__()
        real_number("stub_mbps", self.stub_mbps, least=0.001)
        for name in ("stub_latency", "transit_latency", "backbone_latency"):
            real_number(name, getattr(self, name), most=0.5)
        for name in ("transit_domains", "routers", "stub_domains"):
            whole_number(name, getattr(self, name))

    def delay_s(self, one: Peer, other: Peer) -> float:
        """The sum of the delays along the shortest path."""
        if _machine(one) == _machine(other):
            return 0.0
        stubs = self._stub(one), self._stub(other)
        if stubs[0] == stubs[1]:
            return self.latency
        (router, domain), (far_router, far_domain) = (divmod(stub, self.transit_domains) for stub in stubs)
        router, far_router = router % self.routers, far_router % self.routers
        if domain == far_domain:
            core_s = self.transit_latency * (router != far_router)
        else:
            core_s = self.backbone_latency + self.transit_latency * (bool(router) + bool(far_router))
        return 2 * (self.latency + self.stub_latency) + core_s

    def links(self, source: Peer, target: Peer) -> list[Link]:
        """The two PCs' links and, between stub domains, theirs."""
        near, far, rate = self._stub(source), self._stub(target), _bytes_per_s(self.stub_mbps)
        between = [("stub up", near, rate), ("stub down", far, rate)] if near != far else []
        return super().links(source, target) + between

    def _stub(self, node: Peer) -> int:
        return _machine(node) % self.stub_domains

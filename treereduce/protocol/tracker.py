"""The tracker (T in Ren and Lee): it names each run's masters, elects new ones, and injects faults."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from treereduce.errors import UsageError
from treereduce.protocol.faults import Fault, Weather
from treereduce.protocol.gossip import Detector, Pinger
from treereduce.protocol.locator import Locator
from treereduce.protocol.members import Exit, Member
from treereduce.protocol.orders import Close, Peer, RunId
from treereduce.protocol.post import Life, Post
from treereduce.protocol.roster import Exited, Join, Roster, Status
from treereduce.protocol.spec import EVERY_ENGINE, RunSpec
from treereduce.trace.events import Event

SignalName = Literal["kill", "stop", "continue"]
SIGNALS: dict[str, SignalName] = {"kill": "kill", "power_cut": "kill", "freeze": "stop", "thaw": "continue"}
CURES = {"thaw": "freeze", "heal": "isolate"}


class Signal(NamedTuple):
    """A request to an engine's warden, which signals only processes of its own."""

    engine: Peer
    name: SignalName


class Lead(NamedTuple):
    """Be this run's master."""

    spec: RunSpec
    epoch: int
    backups: tuple[Peer, ...]
    slaves: tuple[Peer, ...]  # every live engine: the least loaded at submission first, newcomers last
    places: int  # how many of them to put to work
    was: Member | None
    dead: tuple[Member, ...]  # the engines that have died during the run


class Backups(NamedTuple):
    """To a master whose backups have changed."""

    run: RunId
    backups: tuple[Peer, ...]


class Depose(NamedTuple):
    """Killing a master that is a thread in the user's kernel ends the role, not the kernel."""

    run: RunId


class Injected(NamedTuple):
    """To a run's desk."""

    run: RunId
    event: Event


@dataclass
class Office:
    spec: RunSpec
    slaves: dict[Peer, None]
    places: int
    dead: dict[Life, Member] = field(default_factory=dict)
    epoch: int = 0
    master: Member | None = None
    vacant: bool = True
    backups: tuple[Peer, ...] = ()


class Tracker:
    def __init__(self, post: Post, pinger: Pinger, detector: Detector, locator: Locator) -> None:
        self._post, self._locator = post, locator
        self.roster = Roster(post, pinger, detector, self._member_changed, locator.settings)
        self.offices: dict[RunId, Office] = {}

    def handle(self, source: Peer, message: Any) -> None:
        match message:
            case Status():
                self.roster.status(source, message)
            case RunSpec():
                self._submit(message)
            case Join():
                self._join(message)
            case Exited():
                self.roster.exited(message)

    def _join(self, join: Join) -> None:
        if self.roster.join(join):  # a desk's last life may have ended a run without being heard
            for run, office in list(self.offices.items()):
                if office.spec.desk == join.member.id and run not in join.runs:
                    for peer in self._post.members:
                        self._post.send(peer, Close(run))

    def _submit(self, spec: RunSpec) -> None:
        if spec.id not in self.offices:
            engines, needed = self._by_workload(), spec.plan.ranks * spec.policy.redundancy
            # A run that leaves no engine idle takes newcomers on too.
            places = needed if needed < len(engines) else EVERY_ENGINE
            self.offices[spec.id] = Office(spec, dict.fromkeys(engines), places)
            self._fill(self.offices[spec.id])

    # Masters

    def _by_workload(self) -> list[Peer]:
        """The workload index: processor load in quarters, plus a little for each office already held."""
        duties = Counter(office.master.id for office in self.offices.values() if office.master)
        engines = [member for member in self._post.members.values() if member.works]

        def index(member: Member) -> tuple[bool, int, Peer]:
            load = round(4 * self.roster.loads.get(member.id, 0.0))
            return member.state != "alive", load + duties[member.id], member.id

        return [member.id for member in sorted(engines, key=index)]

    def _fill(self, office: Office) -> None:
        """Steps 1, 4 and 5: name a master if the run has none, and bring its backups up to k."""
        spec, members = office.spec, self._post.members
        backups = [backup for backup in office.backups if members[backup].works]
        if not office.vacant and len(backups) == spec.policy.backups:
            return
        engines = self._by_workload()
        if electing := office.vacant:
            user = [spec.user] if members[spec.user].state != "dead" else []
            preferred = user if spec.policy.master == "notebook" and not office.epoch else []
            candidates = [*preferred, *(peer for peer in engines if peer in backups), *engines, *user]
            if not candidates:
                return
            was, office.master = office.master, members[candidates[0]]
            office.epoch, office.vacant = office.epoch + 1, False
        assert office.master is not None
        others = [peer for peer in dict.fromkeys(backups + engines) if peer != office.master.id]
        old, office.backups = office.backups, tuple(others[: spec.policy.backups])
        if electing:
            self._appoint(office, office.master.id, was)
        elif office.backups != old:
            self._post.send(office.master.id, Backups(spec.id, office.backups))

    def _appoint(self, office: Office, master: Peer, was: Member | None) -> None:
        """In the paper every query goes by the ring. Here a healthy run that is not paced saves the time."""
        spec, dead = office.spec, tuple(office.dead.values())
        lead = Lead(spec, office.epoch, office.backups, tuple(office.slaves), office.places, was, dead)
        if was or spec.controls.pace:
            self._locator.carry(master, lead, "election" if was else "appointment", spec)
        else:
            self._post.send(master, lead)

    def _member_changed(self, member: Member) -> None:
        for office in self.offices.values():
            if member.works:
                office.slaves.setdefault(member.id)
            elif member.id in office.slaves or (member.id, member.life) in office.dead:
                office.slaves.pop(member.id, None)
                office.dead[member.id, member.life] = member
            if office.master and (member.id, member.life) == (office.master.id, office.master.life):
                office.master, office.vacant = member, office.vacant or member.state == "dead"
            self._fill(office)

    # Faults

    def inject(self, fault: Fault, reply: Callable[[Any], None]) -> None:
        """Carry out a fault, and reply once it has taken effect."""
        victim = fault.victim
        if victim == "master":
            office = self.offices.get(fault.run)
            if office is None or office.master is None or office.vacant:
                return reply(UsageError("This run has no master just now."))
            if office.master.kind != "engine":
                return self._depose(office, fault, reply)
            victim = office.master.id
        engines = [victim] if victim is not None else [peer for group in fault.groups for peer in group]
        if unknown := [peer for peer in engines if peer < 0 or peer not in self._post.members]:
            return reply(UsageError(f"This cluster has no engine {unknown[0]}."))
        if victim is not None and self._post.members[victim].exit:
            return reply(None)
        self._announce(fault, engines)
        self._change_weather(fault, engines)
        if victim is None:
            return reply(None)
        member = self._post.members[victim]
        self._mark(member, fault)

        def signalled(error: Any) -> None:
            now = self._post.members[member.id]
            if fault.kind == "kill" and error is None and now.address == member.address and not now.exit:
                self.roster.publish(now._replace(state="dead", exit=Exit()))
            reply(error)

        if fault.kind in SIGNALS and member.warden is not None:
            return self._post.call(member.warden, Signal(victim, SIGNALS[fault.kind]), signalled)
        return reply(None)

    def _depose(self, office: Office, fault: Fault, reply: Callable[[Any], None]) -> None:
        assert office.master is not None
        if fault.kind not in ("kill", "power_cut"):
            return reply(UsageError(f"To {fault.kind} a master, submit the run with master='engine'."))
        event = {
            "kind": "fault",
            "t": self._post.now,
            "fault": "kill",
            "engines": [office.master.id],
            "amount": None,
        }
        self._post.send(office.spec.desk, Injected(fault.run, event))
        self._post.send(office.master.id, Depose(fault.run))
        office.vacant = True
        self._fill(office)
        return reply(None)

    def _announce(self, fault: Fault, engines: list[Peer]) -> None:
        event = {
            "kind": "fault",
            "t": self._post.now,
            "fault": fault.kind,
            "engines": engines,
            "amount": fault.amount,
        }
        for run, office in self.offices.items():
            self._post.send(office.spec.desk, Injected(run, event))

    def _mark(self, member: Member, fault: Fault) -> None:
        """Note the fault on the member, so that its death is not held against a chunk."""
        if member.fault in ("kill", "power_cut"):
            return
        slowdown = fault.amount if fault.kind == "slow" and fault.amount else member.slowdown
        mark: str | None = "freeze" if (member.fault, fault.kind) == ("freeze", "isolate") else fault.kind
        if fault.kind in CURES or fault.kind == "slow":
            lasting = member.fault not in (CURES.get(fault.kind), "slow", None)
            mark = member.fault if lasting else "slow" if slowdown > 1 else None
        self.roster.publish(member._replace(fault=mark, slowdown=slowdown))

    def _change_weather(self, fault: Fault, engines: list[Peer]) -> None:
        version, groups, loss = self.roster.weather
        match fault.kind:
            case "isolate":
                groups = {**groups, engines[0]: -1 - engines[0]}
            case "heal" if engines:
                groups = {peer: group for peer, group in groups.items() if peer != engines[0]}
            case "heal":
                for peer in groups:
                    self._mark(self._post.members[peer], fault)
                groups, loss = {}, 0.0
            case "partition":
                some_left = any(m.works and m.id not in engines for m in self._post.members.values())
                groups = {peer: n for n, group in enumerate(fault.groups, start=some_left) for peer in group}
            case "lose_messages":
                loss = fault.amount or 0.0
            case _:
                return
        self.roster.weather = Weather(version + 1, groups, loss)
        for peer in self._post.members:
            self._post.tell(peer, self.roster.weather)

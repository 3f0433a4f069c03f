"""What nodes say to one another, and what a node tells the program around it."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from treereduce.protocol.pastry.ids import Contact

Hops = tuple[int, ...]  # the peers that a message has visited, its origin first
Version = tuple[int, ...]


class Record(NamedTuple):
    """A small named value. A deletion is a record too, so that an old copy cannot undo it."""

    name: str
    version: Version
    deleted: bool
    value: Any

    @property
    def rank(self) -> tuple[Version, bool]:
        """Of two records of one name, the higher rank wins."""
        return self.version, self.deleted


# Membership. `sender` is None from a node that has no place on the ring yet, and so must not be routed to.


class Hello(NamedTuple):
    """I think that we are each other's leaves. These are my others; who are yours?"""

    sender: Contact | None
    leaves: tuple[Contact, ...]
    sent_s: float


class Welcome(NamedTuple):
    """The reply to `Hello`."""

    sender: Contact | None
    leaves: tuple[Contact, ...]
    echo_s: float


class Displaced(NamedTuple):
    """You are my leaf no longer: these are closer."""

    leaves: tuple[Contact, ...]


class Ping(NamedTuple):
    """Are you there, and how far away?"""

    sent_s: float


class Pong(NamedTuple):
    """The reply to `Ping`."""

    sender: Contact
    echo_s: float


class Announce(NamedTuple):
    """I have measured the delay between us: you may want me in your tables."""

    sender: Contact
    delay_s: float


class Seek(NamedTuple):
    """Whom do you know that shares `digits` digits with `key`?"""

    key: int
    digits: int


class Suggest(NamedTuple):
    """The reply to `Seek`."""

    contacts: tuple[Contact, ...]


# Routing. `ticket` is chosen by the sender of each hop.


class Route(NamedTuple):
    """One hop of `body` towards the node closest to `key`. `hops` ends with the receiver."""

    ticket: int
    key: int
    body: Any
    hops: Hops


class Answer(NamedTuple):
    """One hop of the way back from a delivery. `hops` is the whole way there."""

    ticket: int
    result: Any
    hops: Hops


class Join(NamedTuple):
    """The body that a newcomer routes to its own id. It gathers table entries on the way."""

    contacts: tuple[Contact, ...]


class Offer(NamedTuple):
    """The body that takes a record to its root: a new one, or a copy that no root looks after."""

    record: Record
    orphan: bool


class Get(NamedTuple):
    """The body that looks for a record."""

    name: str


# File locating, between a record's root and its leaves.


class Copy(NamedTuple):
    """Hold this for me."""

    record: Record


class Held(NamedTuple):
    """The reply to `Copy`: what the holder now has, which may be newer."""

    record: Record


class Release(NamedTuple):
    """I no longer look after your copy."""

    name: str


class Disown(NamedTuple):
    """I was told that you died, and have forgotten which copies we hold for each other."""


class Fetch(NamedTuple):
    """I am this record's root but lack it. Do you have it?"""

    name: str


class Fetched(NamedTuple):
    """The reply to `Fetch`."""

    name: str
    record: Record | None


MembershipMessage = Hello | Welcome | Displaced | Ping | Pong | Announce | Seek | Suggest
RouterMessage = Route | Answer
StoreMessage = Copy | Held | Release | Disown | Fetch | Fetched
Message = MembershipMessage | RouterMessage | StoreMessage


@dataclass(frozen=True)
class Joined:
    """This node has found its leaves. Comes once."""


@dataclass(frozen=True)
class LeafSetChanged:
    """The leaf set has settled on other peers than before."""

    entered: tuple[int, ...]
    left: tuple[int, ...]


@dataclass(frozen=True)
class Delivered:
    """A routed message ended here. It can come twice if a node on its way died."""

    key: int
    body: Any
    hops: Hops


@dataclass(frozen=True)
class Arrived:
    """A message that was routed from here has been delivered, at `hops[-1]`."""

    ticket: int
    hops: Hops


@dataclass(frozen=True)
class Stored:
    """A put or delete is over: all the `holders` have that version of the record, or a newer one."""

    ticket: int
    name: str
    holders: tuple[int, ...]
    hops: Hops


@dataclass(frozen=True)
class Found:
    """A get is over, answered by `hops[-1]`. `record` is None if there is none, or it was deleted."""

    ticket: int
    name: str
    record: Record | None
    hops: Hops


Upcall = Joined | LeafSetChanged | Delivered | Arrived | Stored | Found


@dataclass
class Outbox:
    """What a node wants done. The caller drains it after every call, and keeps the order."""

    sends: list[tuple[int, Message]] = field(default_factory=list)
    upcalls: list[Upcall] = field(default_factory=list)

    def send(self, peer: int, message: Message) -> None:
        """Ask for `message` to be sent to `peer`."""
        self.sends.append((peer, message))

    def drain(self) -> tuple[list[tuple[int, Message]], list[Upcall]]:
        """Take the (peer, message) pairs to send, and the upcalls."""
        drained = self.sends, self.upcalls
        self.sends, self.upcalls = [], []
        return drained

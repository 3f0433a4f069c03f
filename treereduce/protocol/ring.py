"""An engine's place on the Pastry ring, for one life: its `PastryNode`, on the cluster's own channels.

The channels and the tracker's verdicts keep the promises that `PastryNode` asks for. The list of members
serves only to find a sponsor and to turn a peer's number into an address: routes go by Pastry's tables.
"""

from collections import defaultdict
from typing import Any, NamedTuple

from treereduce.protocol.locator import Errand, ErrandDone, Parcel, short_id
from treereduce.protocol.members import Member
from treereduce.protocol.orders import Aside, Peer, RunId
from treereduce.protocol.pastry import (
    Arrived,
    Delivered,
    Found,
    Message,
    PastryNode,
    Settings,
    Stored,
    Upcall,
)
from treereduce.protocol.post import Alarms, Life, Post

TABLES_PER_S = 16  # that all engines together put into a trace, after the first of each
SHORTEST_SHOW_S = 0.25
RECORDS_SHOWN = 12


class RingMail(NamedTuple):
    messages: list[Message]


class Watch(NamedTuple):
    """From a run's desk: put your tables into its trace, now and whenever they change."""

    run: RunId


class Ring:
    def __init__(self, post: Post, settings: Settings) -> None:
        self.pastry = PastryNode(post.me.id, post.me.host, settings)
        self._post = post
        self._alarms = Alarms(post)
        self._clients: dict[int, tuple[Life, int]] = {}  # by ticket: who asked, and under which serial
        self._unlisted: defaultdict[Peer, list[Message]] = defaultdict(list)  # for peers too new to address
        self._watchers: dict[
            RunId, tuple[Peer, dict[str, Any] | None]
        ] = {}  # each desk, and what it has seen
        self._showing = False
        engines = [member for member in post.members.values() if member.works]
        engines.sort(key=lambda member: member.host != post.me.host)  # a sponsor should be near
        self.pastry.join([member.id for member in engines], post.now)
        self._drain()

    def close(self) -> None:
        self._alarms.close()

    def handle(self, source: Life, message: RingMail | Errand | Watch) -> None:
        match message:
            case RingMail(messages):
                for inner in messages:
                    self.pastry.receive(source[0], inner, self._post.now)
            case Errand():
                self._clients[self._start(message)] = source, message.serial
            case Watch(run) if run not in self._watchers:
                self._watchers[run] = source[0], None
                self._show(only=run)
        self._drain()

    def run_closed(self, run: RunId) -> None:
        self._watchers.pop(run, None)

    def member_changed(self, member: Member) -> None:
        if member.kind == "engine":
            for message in self._unlisted.pop(member.id, ()):
                self.pastry.outbox.send(member.id, message)
            if member.state == "dead":
                self.pastry.peer_died(member.id, self._post.now)
            self._drain()

    def _start(self, errand: Errand) -> int:
        pastry, now = self.pastry, self._post.now
        match errand.action:
            case "carry":
                return pastry.route(errand.key, errand.value, now)
            case "put":
                return pastry.put(errand.name, errand.value, errand.version, now)
            case "get":
                return pastry.get(errand.name, now)
            case "delete":
                return pastry.delete(errand.name, errand.version, now)

    def _drain(self) -> None:
        post, outbox = self._post, self.pastry.outbox
        while outbox.sends or outbox.upcalls:
            sends, upcalls = outbox.drain()
            mail: defaultdict[Peer, list[Message]] = defaultdict(list)
            for peer, message in sends:
                mail[peer].append(message)
            for peer, messages in mail.items():
                if peer not in post.members:
                    self._unlisted[peer] += messages
                elif post.is_over(peer, post.life_of(peer)):
                    self.pastry.peer_died(peer, post.now)
                else:
                    post.send(peer, RingMail(messages))
            for upcall in upcalls:
                self._hear(upcall)
        if self._watchers and not self._showing:
            self._showing = True
            self._alarms.after(max(SHORTEST_SHOW_S, len(post.members) / TABLES_PER_S), self._show_changes)

    def _hear(self, upcall: Upcall) -> None:
        match upcall:
            case Delivered(body=Parcel() as parcel):
                self._post.tell(parcel.target, parcel)
            case Arrived(ticket, hops):
                self._answer(ticket, hops)
            case Stored(ticket, _, holders, hops):
                self._answer(ticket, hops, holders)
            case Found(ticket, _, record, hops):
                self._answer(ticket, hops, (), record)

    def _answer(self, ticket: int, *facts: Any) -> None:
        if client := self._clients.pop(ticket, None):
            (peer, life), serial = client
            self._post.tell(peer, ErrandDone(serial, *facts), life)

    # The trace

    def _show_changes(self) -> None:
        self._showing = False
        self._show(only=None)

    def _show(self, only: RunId | None) -> None:
        event = self._tables_event()
        for run, (desk, seen) in self._watchers.items():
            if only in (None, run) and event != seen:
                self._watchers[run] = desk, event
                self._post.send(desk, Aside(run, {**event, "t": self._post.clock}))

    def _tables_event(self) -> dict[str, Any]:
        tables = self.pastry.tables
        return {
            "kind": "ring",
            "engine": tables.me.peer,
            "b": tables.settings.b,
            "ids": [[contact.peer, short_id(contact.id)] for contact in [tables.me, *tables.known()]],
            "leaves": [leaf.peer for leaf in tables.leaves.members],
            "rows": [[[digit, row[digit].peer] for digit in sorted(row)] for row in tables.rows],
            "neighbours": [[contact.peer, round(delay_s, 6)] for delay_s, contact in tables.neighbours],
            "records": self.pastry.record_names()[-RECORDS_SHOWN:],
        }

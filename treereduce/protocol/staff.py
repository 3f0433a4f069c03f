"""Who works for a master: its slaves, the idle engines that it keeps as spares, and the run's desk.

It turns the tracker's news into arrivals and departures, slowly enough for a class if the run is paced.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Protocol

from treereduce.protocol.gossip import Pinger
from treereduce.protocol.journal import Journal
from treereduce.protocol.members import Member
from treereduce.protocol.orders import Peer
from treereduce.protocol.pacer import Pacer
from treereduce.protocol.post import Post
from treereduce.protocol.roster import RollCall

Then = Callable[[], None]


class Employer(Protocol):
    def member_arrived(self, member: Member) -> None: ...

    def member_departed(self, member: Member) -> None: ...

    def slave_doubted(self, member: Member) -> None:
        """It has fallen under suspicion, or been cleared."""


class Staff:
    """Spares are called up in a fixed order. So whichever of them a dead master had put to work since
    its last checkpoint, its successor puts to work too."""

    def __init__(
        self, post: Post, pinger: Pinger, pacer: Pacer, journal: Journal, desk: Peer, employer: Employer
    ) -> None:
        self.seated: dict[Peer, Member] = {}  # the slaves and the desk
        self.spares: dict[Peer, Member] = {}
        self.latecomers: list[Peer] = []
        self._post, self._pinger, self._pacer, self._journal = post, pinger, pacer, journal
        self._desk, self._employer = desk, employer
        self._places = 0
        self._leaving: dict[Peer, Then] = {}  # dead, but the class has yet to see it
        self._unreachable: dict[Peer, Member] = {}  # given up on without the tracker's verdict

    @property
    def order(self) -> tuple[Peer, ...]:
        """The slaves, and then the spares as they will be called up."""
        return tuple(peer for peer in [*self.seated, *self.spares] if peer != self._desk)

    @property
    def engines(self) -> int:
        """How many `order` has, without listing them."""
        return len(self.seated) - (self._desk in self.seated) + len(self.spares)

    def hire(self, order: Sequence[Peer], places: int) -> None:
        """Step 3: the first `places` of the live engines are slaves. Those that `order` omits come last."""
        members, self._places = self._post.members, places
        live = [peer for peer in dict.fromkeys([*order, *members]) if peer in members and members[peer].works]
        self.spares = {engine: members[engine] for engine in live[places:]}
        for engine in sorted(live):
            self._journal.log_engine(members[engine])
            self._journal.log("role", engine=engine, role="idle" if engine in self.spares else "slave")
            if engine not in self.spares:
                self.seated[engine] = members[engine]
        if members[self._desk].state != "dead":
            self.seated[self._desk] = members[self._desk]

    def member_changed(self, member: Member) -> None:
        if member.kind != "engine" and member.id != self._desk:
            return
        self._unreachable.pop(member.id, None)
        if member.state != "dead" and member.id in self._leaving:
            self._leaving[member.id]()
        known = self.seated.get(member.id) or self.spares.get(member.id)
        if known is None:
            if member.state != "dead":
                self._welcome(member)
        elif member.state == "dead":
            self._bury(member)
        elif member.state != known.state and member.kind == "engine":
            self._journal.log_engine(member)
            (self.seated if member.id in self.seated else self.spares)[member.id] = member
            if member.id in self.seated:
                self._employer.slave_doubted(member)

    def judge_alone(self) -> None:
        """With no tracker to give verdicts, the master pings its engines itself."""

        def checked(member: Member, answers: bool) -> None:
            if answers and member.id in self._unreachable:
                self.member_changed(self._post.members[member.id])
            elif not answers and self._post.tracker_silent and self.seated.get(member.id) == member:
                self._bury(member._replace(state="dead"))
                self._unreachable[member.id] = member
            elif answers:  # its process does, but the tracker may have died before it gave it this life
                self._post.tell(member.id, RollCall(member, self._post.me.address), member.life)

        slaves = list(self.seated.values()) if self._post.tracker_silent else []
        for member in [*slaves, *self._unreachable.values()]:
            if member.kind == "engine" and member.id != self._post.me.id:
                self._pinger.check(member.id, partial(checked, member))

    def mourn(self, dead: Member, then: Then) -> None:
        """Log a death. A paced run dwells on the suspicion and on the verdict."""

        def verdict() -> None:
            if self._post.members[dead.id].life == dead.life:
                self._journal.log_engine(dead)
                self.linger("verdict", dead.id, then)
            else:
                then()

        if self._pacer.controls.pace:
            self._journal.log_engine(dead._replace(state="suspected"))
        self.linger("suspicion", dead.id, verdict)

    def linger(self, what: str, engine: Peer, then: Then) -> None:
        """Call `then` after one pace, which the trace labels as added delay."""

        def begin() -> None:
            if pace := self._pacer.controls.pace:
                self._journal.log("delay", what=what, engine=engine, seconds=pace)
            self._pacer.pad(self._post.now, then)

        self._pacer.gate(begin)

    def _welcome(self, member: Member) -> None:
        if member.kind != "engine":
            self._seat(member)
            return
        self._journal.log_engine(member)
        self.spares[member.id] = member
        self._call_up()
        if member.id in self.spares:
            self._journal.log("role", engine=member.id, role="idle")

    def _call_up(self) -> None:
        while self.spares and len(self.seated) - (self._desk in self.seated) < self._places:
            member = self.spares.pop(next(iter(self.spares)))
            self._journal.log("role", engine=member.id, role="slave")
            self.latecomers.append(member.id)
            self._seat(member)

    def _seat(self, member: Member) -> None:
        self.seated[member.id] = member
        self._employer.member_arrived(member)

    def _bury(self, member: Member) -> None:
        def lose() -> None:
            if self._leaving.get(member.id) is lose:
                del self._leaving[member.id]
                self._journal.log_engine(member)
                self._unseat(member)

        if member.kind != "engine":
            self._unseat(member)
        elif member.id in self.spares:
            del self.spares[member.id]
            self._journal.log_engine(member)
        elif member.id not in self._leaving:
            self._leaving[member.id] = lose
            self.mourn(member, lose)

    def _unseat(self, member: Member) -> None:
        del self.seated[member.id]
        self._employer.member_departed(member)
        self._call_up()

"""Checkpoints (Ren and Lee, steps 2 and 5): written to the backup masters, and found again by a successor."""

from collections.abc import Callable
from typing import NamedTuple

from treereduce.protocol.catalogue import checkpoint_name, listing_delay_s
from treereduce.protocol.journal import Journal
from treereduce.protocol.locator import RING_PATIENCE_S, Locator
from treereduce.protocol.orders import Controls, Peer, RunId
from treereduce.protocol.pastry import Record
from treereduce.protocol.post import Alarms, Life, Post
from treereduce.protocol.scheduler import Snapshot
from treereduce.protocol.spec import RunSpec

CHECKPOINT_S = 0.25  # or longer, in a paced run or a large plan
STEPS_PER_S = 2000  # a checkpoint grows with the plan, so a larger plan gets them more rarely


class Checkpoint(NamedTuple):
    run: RunId
    epoch: int
    snapshot: Snapshot
    engines: tuple[Peer, ...]  # the slaves, then the spares
    heard: dict[Life, int]  # how many of each engine's trace events have reached the master
    controls: Controls


class FetchCheckpoint(NamedTuple):
    """A request to a backup."""

    run: RunId


class Checkpointer:
    """The primary's side. The ring is told where the checkpoints are only when that changes."""

    def __init__(
        self,
        post: Post,
        alarms: Alarms,
        locator: Locator,
        journal: Journal,
        spec: RunSpec,
        state: Callable[[], Checkpoint],
    ) -> None:
        self._post, self._alarms, self._locator, self._journal = post, alarms, locator, journal
        self._spec, self._state = spec, state
        self._period_s = max(CHECKPOINT_S, spec.policy.tick_s, len(spec.plan.steps) / STEPS_PER_S)
        self._backups: tuple[Peer, ...] = ()
        self._listed: tuple[Peer, ...] = ()
        self._lists_from = 0.0
        self._events_covered = 0

    def start(self, backups: tuple[Peer, ...], succeeding: bool) -> None:
        """`backups` are those of the appointment, which the tracker may have changed since."""
        self.set_backups(self._backups or backups)
        self._lists_from = self._post.now + (0.0 if succeeding else listing_delay_s(self._spec))
        # Most runs under a master in the notebook are over before they would need a checkpoint.
        urgent = succeeding or self._post.me.kind == "engine" or self._spec.controls.pace
        self._alarms.after(0.0 if urgent else self._spec.policy.tick_s, self._write)

    def set_backups(self, backups: tuple[Peer, ...]) -> None:
        for backup in backups:
            self._journal.log("role", engine=backup, role="backup")
        self._backups = backups

    def _write(self) -> None:
        checkpoint = self._state()
        self._alarms.after(max(self._period_s, checkpoint.controls.pace), self._write)
        if not self._backups or self._events_covered == len(self._journal.events):
            return
        for backup in self._backups:
            self._post.send(backup, checkpoint)
        self._journal.log("checkpoint", engine=self._post.me.id, backups=list(self._backups))
        self._events_covered = len(self._journal.events)
        if self._listed != self._backups and self._post.now >= self._lists_from:
            self._listed, version = self._backups, (checkpoint.epoch, self._events_covered)
            self._locator.put(checkpoint_name(checkpoint.run), self._backups, version, self._spec)


def recover(
    post: Post,
    alarms: Alarms,
    locator: Locator,
    spec: RunSpec,
    own: Checkpoint | None,
    then: Callable[[Checkpoint | None], None],
) -> None:
    """Find the latest checkpoint, which a backup that was named only just now does not have itself.

    If the ring or the holders are slow, `own` has to do. The engines can tell a master all that it must know.
    """
    waiting = [then]

    def settle(checkpoint: Checkpoint | None) -> None:
        if waiting:
            waiting.pop()(checkpoint)

    def fetched(answer: object) -> None:
        if isinstance(answer, Checkpoint) and (own is None or own.epoch < answer.epoch):
            settle(answer)

    def located(record: Record | None) -> None:
        named = record.value if record and (own is None or own.epoch < record.version[0]) else ()
        holders = [
            peer for peer in named if peer != post.me.id and not post.is_over(peer, post.life_of(peer))
        ]
        for holder in holders:
            post.call(holder, FetchCheckpoint(spec.id), fetched)
        if not holders:
            settle(own)

    alarms.after(RING_PATIENCE_S, lambda: settle(own))
    locator.get(checkpoint_name(spec.id), located, spec)

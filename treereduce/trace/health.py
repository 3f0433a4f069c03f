"""The part of the fold that follows engines: faults, suspicions, verdicts, recovery and roles."""

from bisect import bisect_left
from typing import Final

from treereduce.trace.events import Event
from treereduce.trace.timeline import Mark, Outage, Timeline
from treereduce.trace.wording import numbered, seconds
from treereduce.trace.work import Work

# The faults that silence an engine, and the word for each.
SILENCING: Final = {"kill": "killed", "power_cut": "power cut", "freeze": "frozen", "isolate": "cut off"}
FATAL: Final = ("kill", "power_cut")
CURES: Final = {"thaw": "freeze", "heal": "isolate"}


class Health:
    """Keeps the truth (what was done to an engine) apart from the verdict (what the cluster knows)."""

    def __init__(self, timeline: Timeline, work: Work) -> None:
        self.timeline = timeline
        self.work = work
        self.latest: dict[int, Outage] = {}
        self.lives: dict[int, int] = {}
        self.split_at: float | None = None
        self.tracker: int | None = None
        self.checkpointed_at = 0.0
        self.repairs: dict[tuple[int, str], tuple[list[int], list[int]]] = {}

    def on_fault(self, event: Event) -> None:
        fault, engines, amount, t = event["fault"], event["engines"], event["amount"], event["t"]
        if fault in SILENCING:
            for engine in engines:
                self._silence(engine, fault, t)
        elif fault in CURES:
            for engine in engines or list(self.latest):
                self._cure(engine, CURES[fault], t)
        elif fault == "slow":
            for engine in engines:
                self.timeline.set(t, "slow", engine, None if amount == 1 else amount)
                self.timeline.marks.add(Mark("fault", t, engine, [], f"slowed {amount:g}×"))
        if fault == "partition":
            self.split_at = t
            self.timeline.marks.add(Mark("fault", t, None, engines, "network split"))
        elif fault == "lose_messages":
            self.timeline.marks.add(Mark("fault", t, None, [], f"{amount:.0%} of messages lost"))
        elif fault == "heal" and not engines:
            self.split_at = None
            self.timeline.marks.add(Mark("fault", t, None, [], "network healed"))

    def on_engine(self, event: Event) -> None:
        timeline, engine, state, t = self.timeline, event["engine"], event["state"], event["t"]
        was = timeline.get("verdict", engine)
        if was is None and state == "dead":
            return  # it died before this run began
        timeline.lanes.amend(timeline.lane(engine, t), host=str(event.get("host") or ""))
        timeline.set(t, "verdict", engine, state)
        life = event.get("life", 0)
        reborn = self.lives.get(engine, life) != life
        self.lives[engine] = life
        if state == "alive":
            if reborn and (outage := self._open(engine)):
                self.work.stop(engine, outage.start, t)
            if reborn or was == "dead":
                timeline.set(t, "truth", engine, None)
            self._end_outage(engine, t)
        elif state != was:
            self._accuse(engine, state, t)
        change = (state != "dead") - (was not in (None, "dead"))
        timeline.set(t, "alive", 0, (timeline.get("alive") or 0) + change)

    def on_belief(self, event: Event) -> None:
        belief = {"suspects": event["suspects"], "silence": event["silence"]}
        self.timeline.set(event["t"], "belief", event["engine"], belief)

    def on_delay(self, event: Event) -> None:
        about = self.timeline.get("master") if event["what"] == "election" else event["engine"]
        if outage := self._open(about):
            outage.added += event["seconds"]
            self._tell(outage, "added", event["t"], f"{seconds(outage.added)} of added delay")

    def on_rank(self, event: Event) -> None:
        if outage := self.latest.get(event["was"]):
            ranks, by = self._repair(outage, "adopted", event["rank"], event["engine"])
            self._tell(outage, "adopted", event["t"], f"{numbered('rank', ranks)} adopted by {by}")

    def on_assign(self, event: Event) -> None:
        if event["why"] == "redo" and (outage := self.latest.get(event["cause"])):
            steps, by = self._repair(outage, "redone", event["step"], event["engine"])
            self._tell(
                outage, "redone", event["t"], f"{self.timeline.outline.name_work(steps)} redone by {by}"
            )

    def on_role(self, event: Event) -> None:
        timeline, engine, role, t = self.timeline, event["engine"], event["role"], event["t"]
        if role == "backup":
            timeline.set(t, "backups", 0, sorted({engine, *(timeline.get("backups") or [])}))
        elif role != "master":
            timeline.set(t, "role", engine, role)
            self.tracker = engine if role == "tracker" else self.tracker
        elif engine != timeline.get("master"):
            timeline.lane(engine, t)
            timeline.set(t, "master", 0, engine)
            timeline.set(t, "backups", 0, [b for b in timeline.get("backups") or [] if b != engine])
            if (was := event.get("was")) is not None:
                self._elected(engine, was, t)

    def on_checkpoint(self, event: Event) -> None:
        self.checkpointed_at = event["t"]
        self.timeline.marks.add(Mark("checkpoint", event["t"], event["engine"], event["backups"], ""))
        self.timeline.set(event["t"], "backups", 0, sorted(event["backups"]))

    def _repair(self, outage: Outage, part: str, number: int, engine: int) -> tuple[list[int], str]:
        """Note that an engine took over a rank or a step. Gives all those so far, and who took them."""
        numbers, engines = self.repairs.setdefault((outage.id, part), ([], []))
        for ordered, new in (numbers, number), (engines, engine):
            place = bisect_left(ordered, new)
            if ordered[place : place + 1] != [new]:
                ordered.insert(place, new)
        return numbers, numbered("engine", engines)

    def _elected(self, engine: int, was: int, t: float) -> None:
        timeline, outage = self.timeline, self._open(was)
        if outage is None and was < 0:  # its kernel ended, and nobody saw when
            outage = self._begin_outage(was, None, "silent", self.checkpointed_at)
            self._tell(outage, "silent", t, f"silent since about {seconds(outage.start)}")
        since = (outage.dead or outage.start) if outage else t
        if self.tracker is not None:  # it has a lane only once it has something to show
            timeline.lane(self.tracker, t)
        label = f"elects {timeline.name(engine)}"
        timeline.marks.add(Mark("election", t, self.tracker, [engine], label, min(since, t)))
        self.work.drop_transfers(t)
        if outage:
            self._tell(outage, "elected", t, f"{timeline.name(engine)} elected master at {seconds(t)}")
            if was < 0:  # the notebook itself was never down
                outage.end = t
                timeline.set(t, "truth", was, None)

    def _open(self, engine: int) -> Outage | None:
        outage = self.latest.get(engine)
        return outage if outage and outage.end is None else None

    def _begin_outage(self, engine: int, fault: str | None, label: str, t: float) -> Outage:
        self.timeline.lane(engine, t)
        self.latest[engine] = self.timeline.outages.add(Outage(engine, fault, label, t))
        return self.latest[engine]

    def _end_outage(self, engine: int, t: float) -> None:
        """An outage is over once the engine is well and the cluster knows it."""
        well = self.timeline.get("truth", engine) is None and self.timeline.get("verdict", engine) == "alive"
        if well and (outage := self._open(engine)):
            outage.end = t
            self._tell(outage, "back", t, f"back at {seconds(t)}")
            self.work.revive(engine)

    def _silence(self, engine: int, fault: str, t: float) -> None:
        if self.timeline.get("truth", engine) in FATAL:
            return
        self.timeline.set(t, "truth", engine, fault)
        outage = self._open(engine) or self._begin_outage(engine, fault, SILENCING[fault], t)
        self._tell(outage, fault, t, f"{SILENCING[fault]} at {seconds(t)}")
        # On the notebook, the fault strikes only the master's thread: the notebook still sends and receives.
        if fault in FATAL and engine >= 0:
            self.work.stop(engine, outage.start, t)

    def _cure(self, engine: int, fault: str, t: float) -> None:
        if self.timeline.get("truth", engine) == fault:
            self.timeline.set(t, "truth", engine, None)
            self._end_outage(engine, t)

    def _accuse(self, engine: int, state: str, t: float) -> None:
        outage = self._open(engine)
        if outage is None and self.split_at is not None:
            outage = self._begin_outage(engine, "partition", "cut off", self.split_at)
            self._tell(outage, "partition", outage.start, f"cut off at {seconds(outage.start)}")
        outage = outage or self._begin_outage(engine, None, "silent", t)
        if state == "suspected":
            outage.suspected = t
            self._tell(outage, "suspected", t, f"suspected at {seconds(t)}")
        else:
            outage.dead = t
            self._tell(outage, "dead", t, f"declared dead at {seconds(t)}")
            self.work.stop(engine, outage.start, t)

    def _tell(self, outage: Outage, part: str, t: float, words: str) -> None:
        """Add a part to the story, or reword one. The note on added delay stays last."""
        since = outage.story[part][0] if part in outage.story else t
        parts = sorted((outage.story | {part: (since, words)}).items(), key=lambda item: item[0] == "added")
        self.timeline.outages.amend(outage, story=dict(parts))

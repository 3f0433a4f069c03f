"""The part of the fold that speaks: one plain sentence, with its cause, for each event that matters."""

from collections import Counter
from typing import Final

from treereduce.trace.events import Event
from treereduce.trace.timeline import Line, Timeline
from treereduce.trace.wording import capital, counted, listed, numbered, seconds, size

# After this many sentences of one sort, more of them would only bury the faults.
MOST_OF_A_SORT: Final = 4
MOST_ROUNDS: Final = 16
MOST_PRINTS: Final = 500
LONGEST_PRINT: Final = 2000

FAULTS: Final = {
    "kill": "{who} {was} killed, and all that {it} held is gone.",
    "power_cut": "{who} lost power. Nobody is told: gossip has to find out.",
    "freeze": "{who} {was} frozen, which from outside looks just like death.",
    "thaw": "{who} {was} thawed.",
    "slow": "{who} {was} slowed down {amount:g} times.",
    "isolate": "{who} {was} cut off from the network.",
    "heal": "{who} {was} healed: messages get through again.",
    "partition": "The network was split: no message crosses between the groups.",
    "lose_messages": "The network now loses {amount:.0%} of its messages.",
}

ASSIGNMENTS: Final = {
    "redo": "{who} redoes {work}, lost with {cause}.",
    "adopt": "{who} takes on {work}, which {cause} never started.",
    "steal": "{who} is idle, so it takes {work} from {cause}.",
    "backup": "{who} starts a second copy of {work}, because {cause} is slow.",
}

PHASES: Final = {
    "map": "Map: each rank turns its records into (key, value) pairs.",
    "sort": "Sort: each rank puts its pairs in the order of their keys.",
    "merge": "Merge: the values of equal keys are gathered into one list.",
    "reduce": "Reduce: each key's list becomes a single value.",
}


class Narrator:
    """Hears each event before the other parts of the fold do, so it can tell news from repetition."""

    def __init__(self, timeline: Timeline) -> None:
        self.timeline = timeline
        self.outline = timeline.outline
        self.said: Counter[object] = Counter()
        self.under_way = False

    def say(self, event: Event, text: str, tone: str = "plain") -> None:
        """Add a sentence at the time of its event."""
        self.timeline.lines.add(Line(event["t"], capital(text), tone))

    def may(self, sort: object, times: int = MOST_OF_A_SORT) -> bool:
        """Whether a sentence of this sort is still wanted."""
        self.said[sort] += 1
        return self.said[sort] <= times

    def on_run(self, event: Event) -> None:
        chunks, ranks = counted(self.outline.chunks, "chunk"), counted(self.outline.ranks, "rank")
        self.say(event, f"The input is cut into {chunks} for {ranks}.")

    def on_begin(self, event: Event) -> None:
        phase = event["phase"]
        if phase in PHASES and self.outline.steps[event["step"]].kind == "map" and self.may(phase, 1):
            held_back = phase == "reduce" and not self.timeline.run["associative"]
            waits = "Reduce has to wait for the root: this reducer needs all of a key's values at once."
            self.say(event, waits if held_back else PHASES[phase])

    def on_send(self, event: Event) -> None:
        outline, value, name = self.outline, event["value"], self.timeline.name
        if event["why"] == "result" and self.may("result", 1):
            what = "the result" if outline.values[value][2] < 0 else "the first part of the result"
            self.say(event, f"{name(event['source'])} sends {what} ({size(event['bytes'])}) home.")
        if event["why"] != "pair" or value not in outline.consumer or not self.may(("sent", event["id"]), 1):
            return
        number = outline.steps[outline.consumer[value]].round
        if not self.may(("value", value), 1):
            if self.may(("again", event["target"])):
                what = f"its partial of {outline.name_value(value)} again, to {name(event['target'])}"
                self.say(event, f"{name(event['source'])} sends {what}.", "recovery")
        elif self.may(("round", number), 1) and self.may("rounds", MOST_ROUNDS):
            pairs = dict.fromkeys(
                f"{source.rank}→{step.rank}"
                for step in outline.steps
                if step.round == number
                for source in (outline.steps[outline.producer[v]] for v in step.inputs)
                if source.rank != step.rank
            )
            self.say(event, f"Round {number}: partials go from rank to rank, {listed(list(pairs))}.")

    def on_done(self, event: Event) -> None:
        step = self.outline.steps[event["step"]]
        if len(step.outputs) == 1 and step.outputs[0] in self.outline.consumer:
            after = self.outline.steps[self.outline.consumer[step.outputs[0]]]
            if after.rank != step.rank and after.round > step.round + 1 and self.may("no partner"):
                idle = f"Rank {step.rank} has no partner in round {step.round + 1}"
                self.say(event, f"{idle}, so it waits for rank {after.rank}.")

    def on_fault(self, event: Event) -> None:
        engines = event["engines"]
        who = numbered("engine", engines) if engines else "the network"
        if engines and min(engines) < 0:
            self.say(event, "The master in the notebook was killed. A backup has to take over.", "fault")
            return
        was, it = ("were", "they") if len(engines) > 1 else ("was", "it")
        text = FAULTS[event["fault"]].format(who=who, was=was, it=it, amount=event["amount"])
        if event["fault"] == "slow" and event["amount"] == 1:
            text = f"{who} {was} put back to full speed."
        self.say(event, text, "recovery" if event["fault"] in ("thaw", "heal") else "fault")

    def on_engine(self, event: Event) -> None:
        state, was = event["state"], self.timeline.get("verdict", event["engine"])
        who = self.timeline.name(event["engine"])
        if state == was or (was is None and not (state == "alive" and self.under_way)):
            return
        if state == "suspected":
            if event.get("by") is None:
                self.say(event, f"{who} is suspected. Nothing is repaired before the verdict.", "fault")
            else:
                by = self.timeline.name(event["by"])
                self.say(event, f"{who} is suspected by {by}: its heartbeat has stopped rising.", "fault")
        elif state == "dead":
            why = "its process has ended" if event.get("cause") == "exit" else "it did not answer a last ping"
            self.say(event, f"{who} is declared dead: {why}.", "fault")
        else:
            news = {
                None: "has joined",
                "suspected": "answered, so it is cleared",
                "dead": "is back, empty-handed",
            }
            self.say(event, f"{who} {news[was]}.", "recovery")

    def on_lost(self, event: Event) -> None:
        if event["steps"]:
            work, who = self.outline.name_work(sorted(event["steps"])), self.timeline.name(event["engine"])
            self.say(event, f"Lost with {who}: the work on {work}.", "fault")

    def on_rank(self, event: Event) -> None:
        self.under_way = True
        was, name = event["was"], self.timeline.name
        if was is not None and self.may(("rank", was)):
            self.say(
                event, f"{name(event['engine'])} adopts rank {event['rank']} from {name(was)}.", "recovery"
            )

    def on_assign(self, event: Event) -> None:
        why, cause, name = event["why"], event["cause"], self.timeline.name
        if why == "redo" and cause is None:  # no death is to blame, and nothing need have been lost
            return
        if why in ASSIGNMENTS and self.may((why, None if why == "steal" else cause)):
            text = ASSIGNMENTS[why].format(
                who=name(event["engine"]),
                work=self.outline.name_work([event["step"]]),
                cause="another engine" if cause is None else name(cause),
            )
            self.say(event, text, "plain" if why == "steal" else "recovery")

    def on_delay(self, event: Event) -> None:
        if event["what"] == "election":
            who = self.timeline.name(event["engine"])
            self.say(event, f"The run has no master, so the tracker calls on {who}.", "recovery")

    def on_role(self, event: Event) -> None:
        if event["role"] == "master" and event.get("was") is not None:
            new, old = self.timeline.name(event["engine"]), self.timeline.name(event["was"])
            self.say(
                event, f"{new} is elected master after {old}, and resumes from its checkpoint.", "recovery"
            )

    def on_control(self, event: Event) -> None:
        if event["paused"] and event.get("why"):
            self.say(event, f"Paused: {event['why'].rstrip('.')}.")

    def on_waiting(self, event: Event) -> None:
        if event["reason"]:
            self.say(event, event["reason"], "fault")

    def on_output(self, event: Event) -> None:
        prints = self.timeline.prints
        if len(prints) < MOST_PRINTS:
            step = "" if event["step"] is None else f", {self.outline.name_step(event['step'])}"
            label = f"[{self.timeline.name(event['engine'])}{step}]"
            lines = event["text"][:LONGEST_PRINT].splitlines()
            text = "\n".join(f"{label} {line}" for line in lines)
            prints.add(Line(event["t"], text, engine=event["engine"]))
        elif len(prints) == MOST_PRINTS:
            prints.add(Line(event["t"], "Later output is left out."))

    def on_finish(self, event: Event) -> None:
        took = seconds(event["t"])
        if event["state"] == "done":
            deaths = sum(outage.dead is not None for outage in self.timeline.outages)
            despite = f", in spite of {counted(deaths, 'death')}" if deaths else ""
            self.say(event, f"Done after {took}{despite}.", "done")
        elif event["state"] == "cancelled":
            self.say(event, f"Cancelled after {took}.", "fault")
        else:
            reason = (event["error"] or "").partition("\n")[0]
            self.say(event, f"Failed after {took}. {reason}", "fault")

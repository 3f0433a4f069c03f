"""Traces written out event by event, so that a test knows what their fold must be."""

import itertools

from treereduce.plan import make_plan, shape_of
from treereduce.runtime.submission import header_of
from treereduce.trace.events import PHASES
from treereduce.trace.trace import Trace

HOSTILE = '</script><img src=x onerror="window.hacked=1"><!-- $x$ &amp;'


class Script:
    """Rank r starts on engine r, or wraps round. Every phase and every transfer takes one second."""

    def __init__(self, ranks=2, chunks=None, engines=None, topology="tree", host="pc", **facts):
        self.plan = plan = make_plan(shape_of(topology, ranks), chunks or ranks)
        self.trace = Trace()
        self.engines = engines or ranks
        self.ids = map(str, itertools.count())
        header = {
            "id": "run-1",
            "job": "count",
            "input": "some lines",
            "associative": True,
            "started": 0.0,
            "simulated": False,
            "ranks": ranks,
            "chunks": [100] * plan.chunks,
            "in_place": False,
            "topology": str(topology),
            "parents": plan.parents,
            "steps": [[s.kind, s.rank, s.round, list(s.inputs), list(s.outputs)] for s in plan.steps],
            "values": [list(span) for span in plan.values],
            "options": {"pace": 1.0},
        }
        self.add(0, "run", **header | facts)
        self.add(0, "role", engine=-1, role="user")
        self.add(0, "role", engine=-1, role="master", was=None)
        for engine in range(self.engines):
            self.state(0, engine, "alive", host=host)
        for rank in range(ranks):
            self.add(0, "rank", rank=rank, engine=rank % self.engines, was=None)

    def add(self, t, kind, **fields):
        self.trace.extend([{"epoch": 0, "seq": len(self.trace.events), "t": t, "kind": kind, **fields}])
        return self

    def state(self, t, engine, state, life=0, host="pc", cause=None):
        return self.add(t, "engine", engine=engine, state=state, life=life, host=host, cause=cause, by=None)

    def fault(self, t, fault, *engines, amount=None):
        return self.add(t, "fault", fault=fault, engines=list(engines), amount=amount)

    def begin(self, t, step, engine, phase):
        name = next(self.ids)
        self.add(t, "begin", id=name, engine=engine, step=step, phase=phase)
        return name

    def evaluate(self, t, step, engine, key="the"):
        """Gives the time at which the step is done."""
        phases = {"map": PHASES, "combine": PHASES[1:], "split": ["sort"]}[self.plan.steps[step].kind]
        for t_begin, phase in enumerate(phases, start=t):
            name = self.begin(t_begin, step, engine, phase)
            self.add(t_begin + 1, "end", id=name, busy=0.01, count=3, bytes=30, after=[[key, str(step)]])
        self.add(t + len(phases), "done", step=step, engine=engine, keys=3, bytes=30)
        return t + len(phases)

    def send(self, t, value, source, target, why="pair", arrives=True):
        name = next(self.ids)
        self.add(t, "send", id=name, value=value, source=source, target=target, bytes=30, why=why)
        if arrives:
            self.add(t + 1, "arrive", id=name, value=value, engine=target)
        return t + 1

    def finish(self, t, state="done", error=None):
        return self.add(t, "finish", state=state, error=error)

    def play(self, key="the"):
        """The whole plan without a fault. A partial is sent only when its receiver is ready for it."""
        free, made = [0] * self.engines, {}
        for number, step in enumerate(self.plan.steps):
            engine = step.rank % self.engines
            inputs = {value: made[value] for value in step.inputs if value in made}
            t = max([free[engine], *(when for _, when in inputs.values())])
            arrivals = [self.send(t, v, at, engine) for v, (at, _) in inputs.items() if at != engine]
            free[engine] = self.evaluate(max([t, *arrivals]), number, engine, key)
            made.update(dict.fromkeys(step.outputs, (engine, free[engine])))
        self.trace.events.sort(key=lambda event: event["t"])
        return self.finish(max(free))


def recovery(**facts):
    """Of two engines, 1 maps chunk 1 and is killed before it sends. Engine 0 does that work again."""
    script = Script(**facts)
    script.send(0, 1, -1, 1, "chunk")
    script.send(0, 1, -1, 0, "replica")
    script.evaluate(1, 1, 1)
    script.evaluate(1, 0, 0)
    script.fault(6, "kill", 1).state(7, 1, "suspected")
    script.add(7, "delay", what="suspicion", engine=1, seconds=1.0)
    script.state(8, 1, "dead", cause="exit").add(8, "lost", engine=1, steps=[1])
    script.add(8, "rank", rank=1, engine=0, was=1).add(9, "assign", step=1, engine=0, why="redo", cause=1)
    return script.finish(script.evaluate(script.evaluate(9, 1, 0), 2, 0))


def election(script=None):
    """The master in the notebook is killed, and the first of its two backups takes over."""
    script = (script or Script(3)).add(0, "role", engine=-3, role="tracker")
    script.add(1, "checkpoint", engine=-1, backups=[1, 2]).fault(2, "kill", -1)
    return script.add(3, "role", engine=1, role="master", was=-1)


def trace_of(scenario):
    """What the real protocols reported in a simulated world."""
    first, *events = scenario.events
    return Trace([header_of(scenario.spec, "job", True, "input") | first, *events])


def hostile():
    """Markup in every text that a user controls."""
    script = Script(job=HOSTILE, input=HOSTILE, host=HOSTILE)
    script.evaluate(0, 0, 0, key=HOSTILE)
    script.add(4, "output", engine=0, step=0, text=HOSTILE + "\x00\udc80")
    script.add(4, "waiting", reason=HOSTILE)
    return script.finish(5, "failed", HOSTILE)

"""Invariants of the production state machines, worked out afresh and not from their own bookkeeping."""


class Checker:
    """Called after each turn of each node."""

    def __init__(self):
        self.obeyed = {}
        self.terms = {}
        self.checked = {}

    def __call__(self, process):
        node = process.node
        for run, holder in [*node.workers.items(), *node.desks.items()]:
            if holder.master is not None:
                master = self.obeyed.setdefault((run, holder.term.epoch), holder.master)
                assert master == holder.master, "two masters were obeyed in one epoch"
            assert holder.term >= self.terms.get(holder, holder.term), "a node went back to an older master"
            self.terms[holder] = holder.term
        for master in node.masters.values():
            version = master.scheduler, len(master.journal.events)
            if self.checked.get(master) != version and master._leading and not master._awaited:
                self.checked[master] = version
                check_scheduler(master.scheduler)


def check_scheduler(scheduler):
    plan, stock, demand, seats = scheduler.plan, scheduler.stock, scheduler.demand, scheduler.crew.seats
    present = {*seats, stock.desk}
    for value, holders in stock.holders.items():
        assert {*holders, *stock.wishes[value], *stock.moving[value]} <= present, "a dead node is relied on"

    def exists(value):
        return value < plan.chunks or bool(stock.holders.get(value))

    wanted, missing = set(), [root for root in plan.roots if not exists(root)]
    while missing:
        step = plan.producer[missing.pop()]
        if step not in wanted:
            wanted.add(step)
            missing += [value for value in plan.steps[step].inputs if not exists(value)]
    assert wanted == {step for step, wants in enumerate(demand.wanted) if wants}

    given = [
        (step, s.id) for s in seats.values() for step in [*s.maps, *s.merges, s.running] if step is not None
    ]
    assert sorted(given) == sorted((step, e) for step, engines in scheduler.attempts.items() for e in engines)
    if not seats or scheduler.holds or scheduler.preloading or scheduler.error:
        return
    assert all(engine in seats for engine in scheduler.rank_engine), "a rank has no engine"
    for step in wanted:
        if all(map(exists, plan.steps[step].inputs)):
            assert scheduler.attempts.get(step), f"step {step} is ready, and nobody has it"
    for seat in seats.values():
        assert seat.running is not None or not (seat.maps or seat.merges), "an engine idles beside its work"

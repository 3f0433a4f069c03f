"""How many copies of each value a run keeps: replicas of chunks, copies of partials, and when to let go."""

from collections.abc import Callable
from itertools import chain

from treereduce.plan import Plan
from treereduce.protocol.crew import Crew, Seat
from treereduce.protocol.orders import Peer
from treereduce.protocol.spec import Policy
from treereduce.protocol.stock import Stock

# A partial is copied if redoing it would take COPY_MARGIN times as long as the copy is guessed to take.
# The margin is there because every run pays for its copies, and only an unlucky one for a redo.
COPY_MARGIN = 4
COPY_LATENCY_S = 0.005
SAME_HOST_BYTES_PER_S = 500e6
NETWORK_BYTES_PER_S = 12e6  # the paper's 100 Mbps

WORTH_DROPPING_BYTES = 64 << 10


class Safety:
    def __init__(
        self, plan: Plan, policy: Policy, crew: Crew, stock: Stock, drop: Callable[[int, Peer], None]
    ) -> None:
        self._plan, self._policy, self._crew, self._stock = plan, policy, crew, stock
        self._drop = drop
        self._at_risk_s: dict[int, float] = {}  # the work that is lost with a partial's only holder
        self._released: set[int] = set()

    def replicate(self, chunk: int) -> None:
        """Bring a chunk that has reached an engine up to its number of replicas, on distinct hosts."""
        stock, crew, replicas = self._stock, self._crew, self._policy.replicas
        first = next((crew.seats[peer] for peer in stock.holders[chunk]), None)
        if first is None or stock.copies(chunk) >= len(crew) or (self._policy.in_place and first.local):
            return
        lacking = min(replicas, len(crew)) - stock.copies(chunk)
        keepers = chain(stock.holders[chunk], stock.wishes[chunk], stock.moving[chunk])
        hosts = {crew.seats[peer].host for peer in keepers}
        # The desk feeds the seats in turn, so a replica on a neighbour would compete with its next chunk.
        for seat in crew.partners(first, nearest=max(1, len(crew) // 2)):
            hosts_lacking = min(replicas, crew.hosts) - len(hosts)
            if lacking <= 0 and hosts_lacking <= 0:
                break
            if (seat.host not in hosts or lacking > hosts_lacking) and not stock.expected(chunk, seat.id):
                stock.wish(chunk, seat.id, "replica")
                hosts.add(seat.host)
                lacking -= 1

    def made(self, number: int, engine: Peer, seconds: float) -> None:
        """A step has ended. Its inputs on the same engine protect nothing, since they share its fate."""
        step = self._plan.steps[number]
        alone = [value for value in step.inputs if list(self._stock.holders[value]) == [engine]]
        seconds += sum(self._at_risk_s.get(value, 0.0) for value in alone)
        for value in step.outputs:
            self._at_risk_s[value] = seconds / len(step.outputs)
            self._released.discard(value)
        for value in self._droppable_inputs(number):
            self._let_go(value, engine)

    def protect(self, value: int, destination: Seat) -> None:
        """Copy a partial that has to wait, if that is cheap. The best place is where it goes next."""
        stock = self._stock
        if not self._policy.copy_partials or stock.copies(value) != 1 or not stock.holders[value]:
            return
        holder = self._crew.seats[next(iter(stock.holders[value]))]
        onward = self._crew.apart(holder, destination)
        target = destination if onward else next(self._crew.partners(holder), None)
        if target is None:
            return
        rate = SAME_HOST_BYTES_PER_S if target.host == holder.host else NETWORK_BYTES_PER_S
        if self._at_risk_s.get(value, 0.0) > COPY_MARGIN * (COPY_LATENCY_S + stock.size[value] / rate):
            between_ranks = self._plan.steps[self._plan.consumer[value]].round > 0
            stock.wish(value, target.id, "pair" if onward and between_ranks else "copy")

    def secured(self, value: int) -> None:
        """A partial is on two nodes, so the senders below it need no longer keep what they sent."""
        stack = [value]
        while stack:
            for below in self._droppable_inputs(self._plan.producer[stack.pop()]):
                if below not in self._released:
                    self._released.add(below)
                    stack.append(below)
                    for holder in list(self._stock.holders[below]):
                        self._let_go(below, holder)

    def _droppable_inputs(self, number: int) -> tuple[int, ...]:
        # Chunks stay, as replicas. A rank's whole partial stays, in case it has to be split again.
        step = self._plan.steps[number]
        return step.inputs if step.kind == "combine" else ()

    def _let_go(self, value: int, holder: Peer) -> None:
        if holder in self._stock.holders[value] and self._stock.size[value] >= WORTH_DROPPING_BYTES:
            self._drop(value, holder)

"""A network that keeps only the promises that `PastryNode` asks for, and no others."""

import random
from collections import defaultdict, deque

from treereduce.protocol.pastry import PastryNode, Settings, key_of
from treereduce.protocol.pastry.ids import distance

VERDICT = "verdict"


class Network:
    """Each link is first in, first out. Links take turns at random, and verdicts come at any time."""

    def __init__(self, seed=0, hosts=None, **settings):
        self.random = random.Random(seed)
        self.settings = Settings(seed=seed, **settings)
        self.hosts = hosts
        self.nodes = {}
        self.upcalls = defaultdict(list)
        self.log = []
        self.now = 0.0
        self._links = {}
        self._busy = []
        self._told = defaultdict(set)

    def start(self, peers):
        """Start these peers at once. Each knows them all, and those that are already there."""
        peers = list(peers)
        for peer in peers:
            self.nodes[peer] = PastryNode(peer, f"pc{peer % (self.hosts or 10**9)}", self.settings)
        for peer in peers:
            self.call(peer, "join", sorted(self.nodes))
        return self

    def kill(self, peer):
        """Some of what `peer` has sent still arrives. What is on its way to it may reach its next life."""
        del self.nodes[peer]
        self._told.pop(peer, None)
        self.upcalls.pop(peer, None)
        for (source, target, kind), queue in self._links.items():
            if target == peer and (kind == VERDICT or self.random.random() < 0.5):
                queue.clear()
            elif source == peer and kind != VERDICT:
                for _ in range(self.random.randint(0, len(queue))):
                    queue.pop()
                for letter in queue:
                    letter[1] = True
        for other in self.nodes:
            self._post((peer, other, VERDICT), None)

    def call(self, peer, method, *arguments):
        self.now += 1e-4
        node = self.nodes[peer]
        result = getattr(node, method)(*arguments, self.now)
        sends, upcalls = node.outbox.drain()
        self.upcalls[peer] += upcalls
        for target, message in sends:
            assert target != peer
            self.log.append((peer, target, message))
            if target in self.nodes:
                self._post((peer, target, "mail"), message)
            elif target not in self._told[peer]:
                self._post((target, peer, VERDICT), None)
        return result

    def step(self, steps):
        for _ in range(steps):
            if not self._busy:
                break
            place = self.random.randrange(len(self._busy))
            source, target, kind = link = self._busy[place]
            queue = self._links[link]
            if not queue:
                self._busy[place] = self._busy[-1]
                self._busy.pop()
                del self._links[link]
            elif kind == VERDICT:
                queue.popleft()
                self._give_verdict(source, target)
            elif target in self.nodes:
                message, posthumous = queue.popleft()
                self.call(target, "receive", source, message)
                if posthumous:  # the target may have started since the death, and not be due a verdict
                    self._post((source, target, VERDICT), None)
            else:
                queue.clear()

    def settle(self):
        self.step(500_000)
        assert not self._busy, "the overlay never falls silent"
        return self

    def outcome(self, peer, ticket):
        (upcall,) = [upcall for upcall in self.upcalls[peer] if getattr(upcall, "ticket", None) == ticket]
        return upcall

    def ask(self, peer, method, *arguments):
        ticket = self.call(peer, method, *arguments)
        return self.settle().outcome(peer, ticket)

    def by_closeness(self, key):
        return sorted(self.nodes, key=lambda peer: distance(self.nodes[peer].id, key))

    def holders(self, name):
        return [peer for peer in self.by_closeness(key_of(name)) if self.nodes[peer].copy_of(name)]

    def ring(self):
        return sorted(self.nodes, key=lambda peer: self.nodes[peer].id)

    def assert_converged(self):
        ring, half = self.ring(), self.settings.leaf_set // 2
        for place, peer in enumerate(ring):
            node, others = self.nodes[peer], ring[place + 1 :] + ring[:place]
            expected = others if len(others) <= 2 * half else others[:half] + others[-half:]
            assert node.joined
            assert [leaf.peer for leaf in node.tables.leaves.members] == expected
            assert {contact.peer for contact in node.tables.known()} <= set(ring)

    def _give_verdict(self, dead, peer):
        mail = self._links.get((dead, peer, "mail"), ())
        while mail and mail[0][1]:
            mail.popleft()
        self._told[peer].add(dead)
        self.call(peer, "peer_died", dead)

    def _post(self, link, message):
        if link not in self._links:
            self._links[link] = deque()
            self._busy.append(link)
        self._links[link].append([message, False])  # the flag: its sender has died since

"""A quick slice of the seeded fault schedules, and proof that they can find a bug."""

import pytest

from tests.protocol.chaos import play
from treereduce.protocol.channel import Channel
from treereduce.protocol.demand import Demand
from treereduce.protocol.detours import Detours
from treereduce.protocol.holder import Holder
from treereduce.protocol.scheduler import Scheduler
from treereduce.protocol.stock import Stock
from treereduce.protocol.worker import Worker


@pytest.mark.parametrize("first", range(0, 400, 100))
def test_random_faults_never_change_the_answer(first):
    struck = [play(seed) for seed in range(first, first + 100)]
    assert sum(sum(faults.values()) for faults in struck) > 100


@pytest.mark.parametrize(
    ("seed", "strike"),
    [
        pytest.param(20307, "crash_tracker", id="the tracker dies as it admits an engine"),
        pytest.param(14874, "freeze", id="a part of the result overtakes the term of a desk that rejoins"),
    ],
)
def test_rare_schedules_finish(seed, strike):
    assert play(seed)[strike]


def forgets_to_redo(original):
    return lambda self, value, exists: original(self, value, True)


def trusts_every_split(original):
    return lambda self, engine, done: original(self, engine, done._replace(digest=0))


def abandons_transfers(original):
    def lose(self, value, peer):
        moving, self.moving[value] = self.moving[value], {}
        original(self, value, peer)
        self.moving[value].update(moving)

    return lose


def combines_in_order_of_arrival(original):
    def start(self):
        if self.task and not self.task.lacking and self.task.order.step.kind == "combine":
            inputs = tuple(value for value in self.held if value in self.task.order.step.inputs)
            self.task.order = self.task.order._replace(step=self.task.order.step._replace(inputs=inputs))
        original(self)

    return start


def obeys_any_master(original):
    def obey(self, master, orders):
        original(self, master, orders._replace(term=orders.term._replace(epoch=1)))

    return obey


def never_sends_again(original):
    return lambda self, ack: original(self, ack._replace(missing=[]))


def does_nothing(original):
    return lambda self, *arguments: None


@pytest.mark.parametrize(
    ("machine", "method", "bug"),
    [
        (Demand, "set", forgets_to_redo),
        (Scheduler, "step_done", trusts_every_split),
        (Stock, "lose", abandons_transfers),
        (Worker, "_start_if_supplied", combines_in_order_of_arrival),
        (Holder, "obey", obeys_any_master),
        (Channel, "acked", never_sends_again),
        (Detours, "doubt", does_nothing),
        (Scheduler, "chunk_spoilt", does_nothing),
    ],
)
def test_a_planted_bug_is_found(monkeypatch, machine, method, bug):
    monkeypatch.setattr(machine, method, bug(getattr(machine, method)))
    with pytest.raises(AssertionError) as caught:
        for seed in range(2000):
            play(seed)
    assert "Replay it" in caught.value.__notes__[0]

from hypothesis import given, settings
from hypothesis import strategies as st

from treereduce.protocol.channel import Channel


@settings(derandomize=True, database=None, deadline=None)
@given(st.randoms(use_true_random=False), st.integers(1, 20))
def test_messages_come_once_and_in_order_through_loss_repeats_and_reordering(random, count):
    sender, receiver, delivered = Channel(), Channel(), []
    packets = [(sender.send([message]), [message]) for message in range(count)]
    for attempt in range(5):
        rough = attempt < 3
        for packet in random.choices(packets, k=len(packets)) if rough and packets else packets:
            delivered += receiver.receive(*packet)
        packets = sender.acked(receiver.answer(sender.probe()))
    assert delivered == list(range(count))
    assert sender.settled


def test_a_backlog_of_probes_causes_one_resend():
    sender, receiver = Channel(), Channel()
    sender.send(["lost"])
    probes = [sender.probe() for _ in range(5)]
    assert [sender.acked(receiver.answer(probe)) for probe in probes] == [[(0, ["lost"])], [], [], [], []]

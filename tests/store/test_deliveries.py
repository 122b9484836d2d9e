from collections import deque

from hypothesis import given, settings
from hypothesis import strategies as st

from streamattn.store.deliveries import KEPT, Deliveries, mark_of

# Each life of the service: how many messages it is sent, commits and gets acknowledged before it dies.
lives = st.lists(st.lists(st.integers(0, 12), min_size=3, max_size=3).map(sorted), max_size=12)


@settings(max_examples=500)
@given(lives)
def test_identical_messages_are_each_committed_once_through_any_crashes(crashes):
    stored, committed = deque(maxlen=KEPT), []
    acknowledged = delivered = 0
    for acks, commits, sent in [*crashes, (200, 200, 200)]:
        deliveries = Deliveries(stored)
        deliveries.connected(session_present=True)
        for number in range(acknowledged, acknowledged + commits):
            if not deliveries.is_repeat(mark_of(number + 1, b"topic", b"same"), dup=number < delivered):
                committed.append(number)
                deliveries.take_change().apply(stored)
        delivered, acknowledged = max(delivered, acknowledged + sent), acknowledged + acks
    assert committed == list(range(acknowledged))


def test_a_new_session_may_use_old_packet_ids():
    deliveries = Deliveries([mark_of(1, b"topic", b"on")])
    deliveries.connected(session_present=False)
    assert deliveries.take_change() == ([], True)
    assert not deliveries.is_repeat(mark_of(1, b"topic", b"on"), dup=True)


def test_skipping_ends_at_the_first_new_message():
    deliveries = Deliveries([1, 2, 3])
    deliveries.connected(session_present=True)
    assert [deliveries.is_repeat(mark, dup=True) for mark in (3, 4, 1)] == [True, False, False]
    assert deliveries.take_change() == ([3, 4, 1], True)

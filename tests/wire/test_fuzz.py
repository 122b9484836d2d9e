"""A short form of scripts/fuzz_wire.py, without coverage guidance."""

import random

from fuzz_wire import Subject, restructure, seeds
from hypothesis import given
from hypothesis import strategies as st

SEEDS = seeds()


def test_twisted_messages_break_no_promise():
    subject, rng = Subject(), random.Random(0)
    for data in rng.choices(SEEDS, k=3_000):
        subject.take(restructure(data, rng) or data)
    assert min(subject.counts[name] for name in ("steps", "Command", "Rejected", "Skipped")) > 100


@given(st.sampled_from(SEEDS), st.integers(0, 200), st.integers(0, 9), st.binary(max_size=9))
def test_damaged_bytes_break_no_promise(data, place, removed, added):
    Subject().take(data[:place] + added + data[place + removed :])

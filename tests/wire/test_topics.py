from itertools import product
from urllib.parse import unquote

import pytest
from hypothesis import given
from hypothesis import strategies as st
from paho.mqtt.client import topic_matches_sub

from streamattn.mistakes import UserError
from streamattn.wire.patterns import TopicPatterns
from streamattn.wire.topics import check_filter, escape, matches, merge_filters, name_fault

TOPICS = ["/".join(levels) for n in range(1, 5) for levels in product(["a", "b", "", "$c"], repeat=n)]
filters = st.builds(
    lambda levels, rest: "/".join(levels + rest),
    st.lists(st.sampled_from(["a", "b", "", "$c", "+"]), max_size=3),
    st.sampled_from([[], ["#"]]),
).filter(bool)


@given(filters)
def test_matching_agrees_with_paho(topic_filter):
    for topic in filter(bool, TOPICS):
        assert matches(topic_filter, topic) == topic_matches_sub(topic_filter, topic), topic


@given(filters)
def test_a_rules_topic_matches_as_the_same_filter_would(topic_filter):
    patterns = TopicPatterns([topic_filter])
    for topic in TOPICS:
        assert topic.startswith("$") or patterns.match(topic) == matches(topic_filter, topic), topic


@given(st.lists(filters, max_size=5))
def test_merged_filters_deliver_every_wanted_topic_exactly_once(wanted):
    merged = [check_filter(each) for each in merge_filters(wanted)]
    for topic in TOPICS:
        deliveries = sum(matches(each, topic) for each in merged)
        assert any(matches(each, topic) for each in wanted) <= deliveries <= 1, topic


def test_filters_that_do_not_overlap_are_not_widened():
    assert merge_filters(["b/+", "a/#", "$SYS/#", "b/+/c"]) == ["$SYS/#", "a/#", "b/+", "b/+/c"]


@pytest.mark.parametrize("bad", ["", "a/#/b", "a#", "a/b+", "a\0", "a\ud800", "é" * 40_000])
def test_a_filter_that_a_broker_would_refuse_is_a_user_error(bad):
    with pytest.raises(UserError, match="topic filter"):
        check_filter(bad)


@given(
    st.text(st.characters() | st.sampled_from("%/+#.\0\x85\ufdd0\uffff\U0001fffe"), min_size=1, max_size=20)
)
def test_an_escaped_part_is_one_publishable_level_and_loses_nothing(part):
    escaped = escape(part)
    assert name_fault(escaped) is None
    assert not set(escaped) & set("/.")
    assert unquote(escaped, errors="surrogatepass") == part


@pytest.mark.parametrize(
    "bad", ["", "a+", "#", "a\n", "\x9f", "\ufdef", "\U0010ffff", "\udc80", "a" * 513, "/" * 128]
)
def test_a_name_that_could_not_be_published_has_a_fault(bad):
    assert name_fault(bad)

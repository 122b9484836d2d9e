"""Our framing against the specification's bytes. The other service tests check it against real brokers."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamattn import limits
from streamattn.service import packets
from streamattn.service.packets import Delivery, Splitter


@pytest.mark.parametrize(
    ("first", "body", "v5", "delivery"),
    [
        (0x31, b"\0\3a/bhi", False, Delivery(b"a/b", b"hi", 0, False, True)),
        (0x3A, b"\0\3a/b\1\2hi", False, Delivery(b"a/b", b"hi", 258, True, False)),
        (0x32, b"\0\1a\0\7\0", True, Delivery(b"a", b"", 7, False, False)),
        (0x32, b"\0\1a\0\7\x80\1" + bytes(128) + b"hi", True, Delivery(b"a", b"hi", 7, False, False)),
    ],
)
def test_a_publish_is_read_past_its_properties(first, body, v5, delivery):
    assert packets.read_publish(first, body, v5) == delivery


@given(
    st.lists(st.sampled_from([0, 1, 120, 121, 122, 123, 16_378, 20_000]), max_size=6),
    st.integers(1, 300),
    st.booleans(),
)
def test_packets_come_back_whole_however_the_bytes_are_cut(sizes, step, v5):
    sent = [Delivery("ü".encode(), bytes([size % 251]) * size, 65_535 - size, False, False) for size in sizes]
    data = b"".join(packets.write_publish("ü", each.payload, each.packet_id, False, v5) for each in sent)
    splitter = Splitter()
    split = [
        packet for start in range(0, len(data), step) for packet in splitter.feed(data[start : start + step])
    ]
    assert [packets.read_publish(*packet, v5) for packet in split] == sent


def test_a_huge_packet_is_cut_short_and_the_next_is_whole():
    data, splitter = packets.frame(0x30, bytes(3 * limits.IMAGE_BYTES)) + packets.write_puback(9), Splitter()
    huge, last = (
        packet for start in range(0, len(data), 1 << 20) for packet in splitter.feed(data[start:][: 1 << 20])
    )
    assert len(huge[1]) == 2 * limits.IMAGE_BYTES
    assert packets.read_puback(last[1]) == (9, 0)

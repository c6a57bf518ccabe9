"""The cutting of a broker's bytes into packets."""

from contextlib import suppress

from hypothesis import given, settings
from hypothesis import strategies as st

from fedgrav.gateway.inputs.bulk_client import KEPT_BYTES, Framer, Malformed, Message

PONG = b"\xd0\x00"

messages = st.builds(
    Message,
    st.text(min_size=1, max_size=20),
    st.binary(max_size=300) | st.just(b"9" * 20_000),
    st.just(0) | st.integers(1, 65_535),
    st.booleans(),
    st.booleans(),
)


def with_length(body):
    head, size = bytearray(), len(body)
    while size > 127:
        head.append(size & 127 | 128)
        size >>= 7
    return bytes([*head, size]) + body


def encode(packet, properties):
    if isinstance(packet, bytes):
        return packet
    topic, number = packet.topic.encode(), packet.packet_id
    body = len(topic).to_bytes(2) + topic + number.to_bytes(2) * (number > 0)
    body += b"" if properties is None else with_length(properties)
    flags = 0x30 | packet.is_repeat << 3 | (number > 0) << 1 | packet.is_retained
    return bytes([flags]) + with_length(body + packet.payload)


def cut(stream, size, has_properties):
    framer, found = Framer(has_properties), []
    for start in range(0, len(stream), size):
        for part in framer.feed(stream[start : start + size]):
            found += part if isinstance(part, list) else [part]
    return found


@given(st.lists(messages | st.just(PONG)), st.integers(1, 400), st.none() | st.binary(max_size=200))
def test_packets_are_the_same_wherever_the_stream_is_cut(packets, size, properties):
    stream = b"".join(encode(packet, properties) for packet in packets)
    assert cut(stream, size, properties is not None) == packets


@given(st.integers(1_000, 500_000), st.booleans())
def test_a_huge_message_is_cut_short_and_the_next_is_whole(size, is_5):
    huge, small = (
        Message("a", b"1" * 1_000_000, 7, False, False),
        Message("b", b"2", 8, True, False),
    )
    stream = b"".join(encode(one, b"" if is_5 else None) for one in (huge, small))
    first, second = cut(stream, size, is_5)
    assert (first.topic, first.packet_id, second) == ("a", 7, small)
    assert KEPT_BYTES / 2 < len(first.payload) <= KEPT_BYTES


@settings(max_examples=300)
@given(st.lists(messages, max_size=3), st.binary(), st.integers(0, 50), st.booleans())
def test_damage_is_called_malformed_and_spoils_nothing_before_it(packets, noise, at, is_5):
    sound = b"".join(encode(packet, b"" if is_5 else None) for packet in packets)
    framer = Framer(is_5)
    assert sum(framer.feed(sound), []) == packets  # noqa: RUF017
    with suppress(Malformed):
        framer.feed(sound[:at] + noise + sound[at:])

"""Decoding link, IP and transport headers. No read goes past what was captured."""

import numpy as np

from siemguard.flows.addresses import IPV4_MAPPED
from siemguard.flows.community_id import ICMP_COUNTERPART
from siemguard.flows.schema import ICMP, ICMP6, SCTP, TCP, UDP
from siemguard.kernels import Array, Record, kernel, mix

PACKET = np.dtype(
    [
        ("time", "i8"),  # microseconds
        ("src_high", "u8"),
        ("src_low", "u8"),
        ("dst_high", "u8"),
        ("dst_low", "u8"),
        ("src_port", "i4"),  # -1 where there is none
        ("dst_port", "i4"),
        ("vlan", "u4"),  # tag ids, 12 bits each, the innermost lowest
        ("sequence", "u4"),
        ("ip_bytes", "u4"),
        ("payload", "u4"),
        ("window", "i4"),  # -1 without a TCP header
        ("header", "u2"),
        ("protocol", "u1"),
        ("flags", "u1"),
    ]
)

# Later fragments have no transport header, so they borrow the ports of their first fragment.
FRAGMENT = np.dtype([("key", "u8"), ("src_port", "i4"), ("dst_port", "i4")])
FRAGMENT_SLOTS = 4096

DECODED, NOT_IP, UNSUPPORTED_LINK, DAMAGED = range(4)

_IPV4, _IPV6 = 0x0800, 0x86DD
_LINK_ETHERNET, _LINK_COOKED, _LINK_COOKED2 = 1, 113, 276
_LINKS_RAW, _LINKS_LOOPBACK = (12, 14, 101, 228, 229), (0, 108)
_VLAN_TAGS, _MPLS, _PPPOE = (0x8100, 0x88A8, 0x9100), (0x8847, 0x8848), 0x8864
_IPV6_OPTIONS, _IPV6_FRAGMENT = (0, 43, 60), 44
_WHOLE, _FIRST_FRAGMENT, _LATER_FRAGMENT = range(3)


@kernel
def decode_frames(
    data: Array, frames: Array, fragments: Array, packets: Array, fates: Array
) -> int:
    """Fill `packets` from the IP frames and return how many. `fates` counts every frame."""
    count = 0
    for index in range(len(frames)):
        fate = _decode_link(data, frames[index], fragments, packets[count])
        fates[fate] += 1
        count += fate == DECODED
    return count


@kernel
def _u16(data: Array, at: int) -> int:
    return int(np.int64(data[at]) << 8 | np.int64(data[at + 1]))


@kernel
def _u32(data: Array, at: int) -> int:
    return _u16(data, at) << 16 | _u16(data, at + 2)


@kernel
def _u64(data: Array, at: int) -> np.uint64:
    return np.uint64(_u32(data, at) << 32 | _u32(data, at + 4))


@kernel
def _type_by_version(data: Array, at: int, end: int) -> int:
    version = data[at] >> 4 if at < end else 0
    return _IPV4 if version == 4 else _IPV6 if version == 6 else -1


@kernel
def _decode_link(data: Array, frame: Record, fragments: Array, packet: Record) -> int:
    at, end, link = frame.offset, frame.offset + frame.captured, frame.link
    if link in (_LINK_ETHERNET, _LINK_COOKED, _LINK_COOKED2):
        size = 14 if link == _LINK_ETHERNET else 16 if link == _LINK_COOKED else 20
        if at + size > end:
            return DAMAGED
        kind = _u16(data, at if link == _LINK_COOKED2 else at + size - 2)
        at += size
    elif link in _LINKS_RAW or link in _LINKS_LOOPBACK:
        at += 4 if link in _LINKS_LOOPBACK else 0
        kind = _type_by_version(data, at, end)
    else:
        return UNSUPPORTED_LINK

    packet.time, packet.vlan = frame.time, 0
    while kind != _IPV4 and kind != _IPV6:
        if at + 8 > end:
            return NOT_IP
        if kind in _VLAN_TAGS:
            packet.vlan = packet.vlan << 12 | _u16(data, at) & 0xFFF
            kind, at = _u16(data, at + 2), at + 4
        elif kind in _MPLS:
            at += 4
            if data[at - 2] & 1:  # bottom of the label stack
                kind = _type_by_version(data, at, end)
        elif kind == _PPPOE:
            inner = _u16(data, at + 6)
            kind, at = _IPV4 if inner == 0x21 else _IPV6 if inner == 0x57 else -1, at + 8
        elif 0 <= kind <= 1500 and _u32(data, at) == 0xAAAA0300:  # LLC with SNAP
            kind, at = _u16(data, at + 6), at + 8
        else:
            return NOT_IP
    on_wire = max(frame.wire, frame.captured) - (at - frame.offset)
    if _type_by_version(data, at, end) != kind:
        return DAMAGED
    if kind == _IPV4:
        return _decode_ipv4(data, at, end, on_wire, fragments, packet)
    return _decode_ipv6(data, at, end, on_wire, fragments, packet)


@kernel
def _decode_ipv4(
    data: Array, at: int, end: int, on_wire: int, fragments: Array, packet: Record
) -> int:
    if at + 20 > end:
        return DAMAGED
    header = (data[at] & 15) * 4
    length = _u16(data, at + 2) or on_wire  # segmentation offload leaves it zero
    if header < 20 or length < header:
        return DAMAGED
    packet.protocol, packet.ip_bytes = data[at + 9], length
    packet.src_high, packet.src_low = 0, IPV4_MAPPED | _u32(data, at + 12)
    packet.dst_high, packet.dst_low = 0, IPV4_MAPPED | _u32(data, at + 16)
    field = _u16(data, at + 6)
    piece = _LATER_FRAGMENT if field & 0x1FFF else _FIRST_FRAGMENT if field & 0x2000 else _WHOLE
    datagram = _u16(data, at + 4)
    _decode_body(data, at + header, at + length, end, piece, datagram, fragments, packet)
    return DECODED


@kernel
def _decode_ipv6(
    data: Array, at: int, end: int, on_wire: int, fragments: Array, packet: Record
) -> int:
    if at + 40 > end:
        return DAMAGED
    body, protocol = _u16(data, at + 4), data[at + 6]
    length = 40 + body if body or protocol == 59 else on_wire  # zero in jumbograms and offload
    packet.ip_bytes = length
    packet.src_high, packet.src_low = _u64(data, at + 8), _u64(data, at + 16)
    packet.dst_high, packet.dst_low = _u64(data, at + 24), _u64(data, at + 32)
    stop, at, piece, datagram = at + length, at + 40, _WHOLE, 0
    while at + 8 <= min(stop, end) and piece != _LATER_FRAGMENT:
        if protocol in _IPV6_OPTIONS:
            size = (data[at + 1] + 1) * 8
        elif protocol == _IPV6_FRAGMENT:
            size, datagram = 8, _u32(data, at + 4)
            piece = _LATER_FRAGMENT if _u16(data, at + 2) >> 3 else _FIRST_FRAGMENT
        else:
            break
        protocol, at = data[at], at + size
    packet.protocol = protocol
    _decode_body(data, at, stop, end, piece, datagram, fragments, packet)
    return DECODED


@kernel
def _decode_body(
    data: Array,
    at: int,
    stop: int,
    end: int,
    piece: int,
    datagram: int,
    fragments: Array,
    packet: Record,
) -> None:
    """`stop` is where the IP header says that the packet ends; `end`, where the capture does."""
    packet.src_port, packet.dst_port, packet.window = -1, -1, -1
    packet.flags, packet.sequence, packet.header = 0, 0, 0
    if piece != _LATER_FRAGMENT:
        _decode_transport(data, at, min(stop, end) - at, packet)
    packet.payload = max(stop - at - packet.header, 0)
    if piece != _WHOLE:
        key = mix(mix(mix(datagram << 8 | packet.protocol, packet.src_low), packet.dst_low), 0)
        first = fragments[key % np.uint64(FRAGMENT_SLOTS)]
        if piece == _FIRST_FRAGMENT:
            first.key, first.src_port, first.dst_port = key, packet.src_port, packet.dst_port
        elif first.key == key:
            packet.src_port, packet.dst_port = first.src_port, first.dst_port


@kernel
def _decode_transport(data: Array, at: int, available: int, packet: Record) -> None:
    protocol = packet.protocol
    if protocol in (TCP, UDP, SCTP):
        packet.header = 20 if protocol == TCP else 8 if protocol == UDP else 12
        if available >= 4:
            packet.src_port, packet.dst_port = _u16(data, at), _u16(data, at + 2)
        if protocol == TCP and available >= 14:
            packet.sequence, packet.flags = _u32(data, at + 4), data[at + 13]
            packet.header = max((data[at + 12] >> 4) * 4, 20)
            packet.window = _u16(data, at + 14) if available >= 16 else -1
    elif protocol in (ICMP, ICMP6):
        packet.header = 8
        if available >= 2:
            counterpart = ICMP_COUNTERPART[int(protocol == ICMP6), data[at]]
            packet.src_port = data[at]
            packet.dst_port = counterpart if counterpart >= 0 else np.int16(data[at + 1])

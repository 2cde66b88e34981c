import json
import struct

import numpy as np
import pytest

from siemguard.flows.schema import ACK, FIN, PSH, RST, SYN, URG
from siemguard.sources.capture import headers
from siemguard.sources.capture.containers import Container
from siemguard.sources.capture.meter import Meter
from siemguard.sources.capture.statistics import to_flows
from tests.needs import data
from tests.sources.packets import (
    CLIENT,
    SERVER,
    client,
    conversation,
    ethernet,
    ip,
    pcap,
    ping,
    server,
    timed,
    udp,
)
from tests.sources.reading import COUNTS, ENDS, read

HANDSHAKE = [client(SYN), server(SYN | ACK), client(ACK)]


def packets_of(timed_frames):
    content = np.frombuffer(pcap(timed_frames), np.uint8).copy()
    frames, _ = Container(content.tobytes()).split(content)
    return headers.decode(content, frames, Meter(1).fragments)[0]


def test_a_conversation_is_one_flow_in_ip_bytes(load):
    result = load(pcap(timed(conversation())))
    assert result.rows(*ENDS, *COUNTS, "duration") == [
        (CLIENT, 40000, SERVER, 80, 6, 4, 3, 260, 1120, 0.06)
    ]


def test_community_ids_equal_the_published_baseline():
    folder = data("pcaps/community-id")
    baseline = json.loads((folder / "baseline_deflt.json").read_text())
    flows = read(folder / "combined.pcap.gz").flows
    assert set(flows["community_id"]) == {entry["communityid"] for entry in baseline}


@pytest.mark.parametrize(
    ("frames", "state"),
    [
        ([client(SYN), client(SYN)], "unanswered"),
        ([client(SYN), server(RST | ACK)], "rejected"),
        ([client(SYN), server(SYN | ACK), client(RST)], "half_open"),
        (HANDSHAKE, "established"),
        ([*HANDSHAKE, server(RST), client(ACK)], "reset"),
        (
            [*HANDSHAKE, server(FIN | ACK), client(PSH | ACK, 9), client(PSH | ACK, 9)],
            "half_closed",
        ),
        ([*conversation(), client(ACK), server(ACK), server(FIN | ACK)], "closed"),
        ([client(PSH | ACK, 9), server(ACK)], "no_handshake"),
    ],
)
def test_each_tcp_ending_is_one_flow_with_its_state(load, frames, state):
    assert load(pcap(timed(frames, step=1))).rows("packets", "tcp_state") == [(len(frames), state)]


def test_a_reused_port_begins_another_flow(load):
    assert load(pcap(timed(conversation() * 2))).rows("packets") == [(7,), (7,)]
    unclosed = [*HANDSHAKE, client(SYN, sequence=99)]
    assert load(pcap(timed(unclosed))).rows("packets") == [(3,), (1,)]


def test_the_client_is_the_source_when_the_server_is_seen_first(load):
    for frames in (conversation()[1:], conversation()[3:]):
        assert load(pcap(timed(frames))).rows("src_ip", "dst_port") == [(CLIENT, 80)]


@pytest.mark.parametrize(
    ("frames", "timeout"),
    [([ethernet(ip(udp(), 17))], 60), (HANDSHAKE, 300), (conversation(), 5), ([client(SYN)], 4)],
)
def test_silence_longer_than_the_timeout_splits_a_flow(load, frames, timeout):
    for gap, count in ((timeout - 0.1, 1), (timeout + 0.1, 2)):
        assert len(load(pcap([*timed(frames, step=0), (gap, frames[-1])])).flows) == count


def test_a_long_flow_is_reported_every_half_hour(load):
    frames = timed([ethernet(ip(udp(), 17))] * 150, step=30)
    assert load(pcap(frames)).rows("packets") == [(60,), (60,), (30,)]


@pytest.mark.parametrize(("frame", "seconds"), [(ping(), 61), (client(SYN), 5)])
def test_a_lone_packet_expires_on_a_timer(frame, seconds):
    meter = Meter(8)
    assert len(meter.add(packets_of([(0, frame)]))) == 0
    assert len(meter.wait(seconds - 1)) == 0
    assert len(meter.wait(seconds)) == 1
    assert meter.open_flows == 0


def test_timers_are_on_time_after_a_long_silence():
    meter = Meter(8)
    late = [(5000, client(SYN)), (5000, client(SYN, port=2))]
    assert len(meter.add(packets_of([(0, ping()), *late]))) == 1
    assert len(meter.wait(5)) == 2


def test_one_wild_timestamp_ends_no_other_flow(load):
    frames = timed(conversation())
    frames.insert(3, (4e8, ping()))
    assert load(pcap(frames)).rows("packets") == [(7,), (1,)]


def test_padding_is_not_payload(load):
    padded = client(ACK).ljust(60, b"\0")
    assert load(pcap([(0, padded)])).rows("src_payload_bytes", "src_bytes") == [(0, 40)]


def test_a_short_snap_length_changes_nothing(load):
    frames = timed(conversation())
    assert load(pcap(frames, snap=54)).flows.equals(load(pcap(frames)).flows)


def test_flags_and_subflows_are_counted_for_each_side(load):
    frames = [
        (0.0, client(ACK)),
        (0.1, server(ACK)),
        (0.9, client(PSH | ACK, 1)),
        (1.2, server(URG | ACK, 1)),
        (1.8, client(PSH | ACK, 1)),
    ]
    names = [
        f"{side}_{n}" for n in ("psh_packets", "urg_packets", "subflows") for side in ("src", "dst")
    ]
    assert load(pcap(frames)).rows(*names) == [(2, 0, 0, 1, 1, 2)]


def test_statistics_equal_numpys(load):
    random = np.random.default_rng(1)
    times = np.cumsum(random.exponential(2, 200).round(3))
    sizes, from_client = random.integers(0, 1400, 200), np.r_[True, random.random(199) < 0.6]
    frames = [
        (client if c else server)(ACK, int(s)) for c, s in zip(from_client, sizes, strict=True)
    ]
    flow = load(pcap(zip(times, frames, strict=True))).flows.row(0, named=True)

    gaps = np.diff(times)
    bursts = np.split(times, np.flatnonzero(gaps > 5) + 1)
    series = {"payload": sizes, "gap": gaps, "idle_time": gaps[gaps > 5]}
    series["active_time"] = np.array([np.ptp(burst) for burst in bursts])
    for side, rows in (("src", from_client), ("dst", ~from_client)):
        series |= {f"{side}_payload": sizes[rows], f"{side}_gap": np.diff(times[rows])}
    for name, values in series.items():
        for moment in ("min", "max", "mean", "std"):
            assert flow[f"{name}_{moment}"] == pytest.approx(getattr(values, moment)(), abs=1e-6)


def test_a_bulk_is_four_data_packets_in_a_row(load):
    frames = [*[client(ACK, 100)] * 5, *[server(ACK, 10)] * 3, client(ACK, 100)]
    names = ("src_bulks", "src_bulk_packets", "src_bulk_bytes", "src_bulk_duration", "dst_bulks")
    assert load(pcap(timed(frames))).rows(*names) == [(1, 5, 500, 0.04, 0)]


def test_what_was_not_seen_is_null(load):
    names = ("gap_mean", "dst_payload_max", "src_tcp_flags", "src_syn_packets", "tcp_state")
    assert load(pcap([(0, ping())])).rows(*names) == [(None,) * 5]


def test_equal_tuples_on_different_vlans_stay_apart(load):
    def tagged(vlan):
        return ethernet(struct.pack("!HH", vlan, 0x0800) + ip(udp(), 17), 0x8100)

    result = load(pcap(timed([tagged(10), tagged(20), tagged(10)])))
    assert result.rows("vlan", "packets") == [(10, 2), (20, 1)]


def test_a_million_sources_are_all_counted_in_a_table_of_fixed_size():
    meter, flows, packets = Meter(4096), 0, 0
    batch = packets_of([(0, client(SYN))]).repeat(20_000)
    for number in range(50):
        batch["src_low"] = (0xFFFF0B << 24) + number * len(batch) + np.arange(len(batch))
        finished = to_flows(meter.add(batch), False)
        flows, packets = flows + len(finished), packets + finished["packets"].sum()
        assert meter.open_flows == 4096
    assert flows == packets == meter.evicted == 1_000_000 - len(meter.flush())


def test_days_of_churn_reuse_the_same_few_rows():
    meter = Meter()
    batch = packets_of([(0, client(SYN))]).repeat(100_000)
    batch["time"] += np.arange(len(batch)) * 2_000_000
    batch["src_port"] = np.arange(len(batch)) % 60_000
    assert len(meter.add(batch)) + meter.open_flows == len(batch)
    assert len(meter.snapshot()["flows"]) < 10

import json
import random
import re
import select
import socket
import struct
import subprocess
from contextlib import ExitStack, closing
from ipaddress import ip_address, ip_network

import pytest

from siemguard.errors import SiemguardError
from siemguard.flows.files import present
from siemguard.sources.netflow import collector as collecting
from siemguard.sources.netflow import datagrams, inbox
from siemguard.sources.netflow.collector import NetflowCollector
from siemguard.sources.tally import DROPPED
from tests.needs import data, program
from tests.servers import eventually
from tests.sources.packets import CLIENT, EPOCH, SERVER, conversation, pcap, ping, timed
from tests.sources.reading import COUNTS, ENDS, left_out, read, wait_for

# Addresses, ports, protocol, flags, packets, bytes, and uptime at the first and last packet.
FIELDS = [(8, 4), (12, 4), (7, 2), (11, 2), (4, 1), (6, 1), (2, 4), (1, 4), (22, 4), (21, 4)]


def record(src, dst, *numbers):
    return ip_address(src).packed + ip_address(dst).packed + struct.pack("!HHBB4I", *numbers)


REQUEST = record(CLIENT, SERVER, 40000, 80, 6, 0x1B, 4, 260, 1000, 1060)
REPLY = record(SERVER, CLIENT, 80, 40000, 6, 0x1B, 3, 1120, 1010, 1050)
PAIRED = [(CLIENT, 4, 3, 260, 1120)]


def flow_set(kind, body):
    return struct.pack("!HH", kind, 4 + len(body)) + body


def template(fields=FIELDS, number=256):
    specifiers = b"".join(struct.pack("!HH", *field) for field in fields)
    return flow_set(0, struct.pack("!HH", number, len(fields)) + specifiers)


def v9(*sets, uptime=5000):
    return struct.pack("!HH4I", 9, len(sets), uptime, EPOCH, 0, 0) + b"".join(sets)


@pytest.fixture
def listen():
    with ExitStack() as stack:
        yield lambda **options: stack.enter_context(closing(NetflowCollector(port=0, **options)))


def send(collector, *payloads, source="127.0.0.1"):
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as exporter:
        exporter.bind((source, 0))
        for payload in payloads:
            exporter.sendto(payload, ("127.0.0.1", collector.port))


def counts(flows):
    return present(flows).select("src_ip", *COUNTS).rows()


def test_two_records_in_separate_datagrams_make_one_flow(listen):
    collector = listen(pairing_seconds=3600)
    assert collector.read() is None
    send(collector, v9(template(), flow_set(256, REPLY)))
    assert collector.read() is None
    send(collector, v9(flow_set(256, REQUEST)))
    flows = wait_for(collector.read)
    assert counts(flows) == PAIRED
    assert (flows["start"][0].timestamp(), flows["duration"][0]) == (EPOCH - 4, 0.06)


def test_a_lone_record_leaves_on_a_timer_even_after_a_restart(listen):
    first, second = listen(), listen(pairing_seconds=0.05)
    send(first, v9(template(), flow_set(256, REQUEST)))
    assert first.read() is None
    second.restore(first.snapshot())
    assert counts(wait_for(second.read)) == [(CLIENT, 4, 0, 260, 0)]


def test_data_waits_for_its_own_exporters_template(listen):
    collector = listen()
    send(collector, v9(flow_set(256, REQUEST + REPLY)))
    send(collector, v9(flow_set(256, REQUEST + REPLY)), source="127.0.0.2")
    send(collector, v9(template()))
    assert counts(collector.finish()) == PAIRED
    assert collector.tally.rejected == {"data without a template": 1}


def test_counts_are_scaled_by_the_sampling_rate(listen):
    collector = listen()
    options = flow_set(1, struct.pack("!7H", 300, 4, 4, 1, 4, 34, 4))
    rate = flow_set(300, struct.pack("!II", 0, 100))
    send(collector, v9(options, rate, template(), flow_set(256, REQUEST + REPLY)))
    send(collector, v9(template(), flow_set(256, REQUEST + REPLY)), source="127.0.0.2")
    assert counts(collector.finish()) == [(CLIENT, 400, 300, 26000, 112000), *PAIRED]


def test_an_uptime_that_wrapped_gives_the_right_time(listen):
    collector = listen()
    wrapped = record(CLIENT, SERVER, 1, 2, 17, 0, 1, 99, 2**32 - 1000, 500)
    send(collector, v9(template(), flow_set(256, wrapped), uptime=1000))
    flows = collector.finish()
    assert (flows["start"][0].timestamp(), flows["duration"][0]) == (EPOCH - 2, 1.5)


def test_only_listed_exporters_are_heard(listen):
    collector = listen(exporters=[ip_network("127.0.0.2/32")])
    for source in ("127.0.0.1", "127.0.0.2"):
        send(collector, v9(template(), flow_set(256, REQUEST + REPLY)), source=source)
    assert counts(collector.finish()) == PAIRED
    assert collector.tally.rejected == {"exporter not allowed": 1}


def test_it_will_not_listen_to_everyone_or_on_a_port_in_use(listen):
    with pytest.raises(SiemguardError, match="exporters"):
        listen(host="0.0.0.0")
    with pytest.raises(SiemguardError, match="already in use"):
        NetflowCollector(port=listen().port)


def test_limits_are_counted(listen, monkeypatch):
    monkeypatch.setattr(datagrams, "MAX_TEMPLATES", 2)
    monkeypatch.setattr(datagrams, "MAX_EARLY_BYTES", 1000)
    collector = listen()
    send(collector, v9(*(template(number=number) for number in (300, 301, 302))))
    send(collector, v9(template([(1, 1)] * 513)), v9(*[flow_set(999, REQUEST)] * 5))
    send(collector, b"hello", b"\0\0\0\5", v9(flow_set(302, REQUEST))[:-3])
    assert collector.read() is None
    assert collector.tally.rejected == {
        "template evicted beyond 2": 1,
        "template of over 512 fields": 1,
        "data without a template": 2,
        "not NetFlow v5, v9 or IPFIX": 1,
        "sFlow datagram": 1,
        "datagram cut off": 1,
    }


def test_datagrams_that_the_kernel_drops_are_counted(listen):
    collector = listen()
    send(collector, *[bytes(60_000)] * 2000)
    assert collector.finish().is_empty()
    assert 0 < collector.tally.rejected[DROPPED] < collector.tally.records == 2000


def test_more_than_the_kernel_holds_is_kept_while_the_daemon_is_busy(listen, monkeypatch):
    monkeypatch.setattr(inbox, "_RECEIVE_BUFFER", 100_000)
    collector = listen()
    send(collector, v9(template()))
    for _ in range(40):
        send(collector, v9(flow_set(256, (REQUEST + REPLY) * 500)))
        eventually(lambda: not select.select([collector._inbox._socket], [], [], 0)[0])
    assert collector.finish()["packets"].sum() == 40 * 500 * 7
    assert not collector.tally.rejected


def test_data_that_a_template_releases_comes_in_batches(listen, monkeypatch):
    monkeypatch.setattr(collecting, "BATCH_FLOWS", 2)
    collector = listen()
    send(collector, *[v9(flow_set(256, REQUEST + REPLY))] * 3, v9(template()))
    assert [counts(collector.read()) for _ in range(3)] == [PAIRED] * 3


def test_fields_of_variable_length_and_of_the_unused_ip_version_are_passed_over(listen):
    collector, fields = listen(), [(82, 0xFFFF), *FIELDS, (27, 16), (28, 16)]
    body = b"\4eth0" + REQUEST + bytes(32) + b"\xff\1\0" + bytes(256) + REPLY + bytes(32)
    send(collector, v9(template(fields), flow_set(256, body)))
    assert counts(collector.finish()) == PAIRED


def test_each_record_is_scaled_by_its_own_sampler(listen):
    collector = listen()
    options = flow_set(1, struct.pack("!9H", 300, 4, 8, 1, 4, 48, 1, 50, 4))
    rates = flow_set(300, struct.pack("!IBIIBI", 0, 1, 10, 0, 2, 100))
    records = flow_set(256, REQUEST + b"\1" + REPLY + b"\2")
    send(collector, v9(options, rates, template([*FIELDS, (48, 1)]), records))
    assert counts(collector.finish()) == [(CLIENT, 40, 300, 2600, 112000)]


def real_cases():
    folder = data("formats/netflow/logstash")
    for case in json.loads((folder / "expected.json").read_text()):
        yield case, [(folder / name).read_bytes() for name in case["files"]]


def test_real_routers_datagrams_give_the_published_addresses_and_bytes(listen):
    compared = 0
    for case, payloads in real_cases():
        collector = listen()
        send(collector, *payloads)
        flows = present(collector.finish())
        assert set(collector.tally.rejected) <= {"data without a template"}, case["name"]
        sent = {}
        for near, far in (("src", "dst"), ("dst", "src")):
            for *ends, size in flows.select(f"{near}_ip", f"{far}_ip", f"{near}_bytes").rows():
                sent.setdefault(tuple(ends), []).append(size)
        for event in case.get("events", []):
            fields = event.get("netflow", {})
            src = fields.get("ipv4_src_addr", fields.get("sourceIPv4Address"))
            dst = fields.get("ipv4_dst_addr", fields.get("destinationIPv4Address"))
            size = fields.get("in_bytes", fields.get("octetDeltaCount"))
            if src and dst and size:
                rate = fields.get("sampling_interval") or 1
                assert size * rate in sent[src, dst], case["name"]
                compared += 1
    assert compared >= 30


def test_telegrafs_datagrams_give_the_published_totals(listen):
    for name in ("netflow_v5_example", "netflow_v9_example", "ipfix_example"):
        folder, collector = data("formats/netflow/telegraf") / name, listen()
        send(collector, *(path.read_bytes() for path in sorted(folder.glob("*.bin"))))
        published = (folder / "expected.out").read_text()
        sizes = re.findall(r'(?:in_bytes=|in_total_bytes=|type_29305_85=")(\w+?)[u"]', published)
        assert collector.finish()["bytes"].sum() == sum(int(size, 0) for size in sizes) > 0


def test_damaged_datagrams_never_stop_the_collector(listen):
    chance, collector = random.Random(0), listen(pairing_seconds=0)
    originals = [payload for _, payloads in real_cases() for payload in payloads]
    flows = 0
    for _ in range(40):
        for original in chance.sample(originals, 40):
            damaged = bytearray(original)
            for _ in range(chance.randrange(8)):
                damaged[chance.randrange(len(damaged))] = chance.choice(
                    [0, 4, 16, 255, chance.randrange(256)]
                )
            send(collector, damaged[: chance.choice([None, chance.randrange(len(damaged))])])
        flows += 0 if (batch := collector.read()) is None else len(batch)
    assert 0 < flows <= collector.tally.records - left_out(collector.tally)


@pytest.mark.parametrize("options", ["-v 5", "-v 9", "-v 10", "-v 10 -A milli", "-v 10 -b"])
def test_softflowd_gives_the_flows_that_the_capture_does(listen, write, options):
    frames = [*conversation(), *conversation(40001), ping()]
    capture, collector = write(pcap(timed(frames))), listen()
    command = [program("softflowd"), "-d", "-r", capture.name, "-n", f"127.0.0.1:{collector.port}"]
    command += ["-c", "none", "-p", "pid", *options.split()]
    subprocess.run(command, cwd=capture.parent, check=True, capture_output=True, timeout=60)
    flows, metered = (
        present(collector.finish()).sort("src_port"),
        read(capture).flows.sort("src_port"),
    )
    same = (*ENDS, *COUNTS, "tcp_state", "community_id")
    assert flows.select(same).rows() == metered.select(same).rows()
    assert flows["duration"].to_list() == pytest.approx(metered["duration"].to_list(), abs=0.002)
    assert not collector.tally.rejected

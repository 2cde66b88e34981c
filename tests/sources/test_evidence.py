from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest

from siemguard.errors import SiemguardError
from siemguard.flows.schema import ACK
from siemguard.sources.capture.evidence import Conversation, find_evidence
from tests.needs import data, program
from tests.sources.packets import (
    CLIENT,
    EPOCH,
    SERVER,
    client,
    conversation,
    ethernet,
    ip,
    pcap,
    segment,
    timed,
    udp,
)
from tests.sources.reading import read

START = datetime.fromtimestamp(EPOCH, UTC)
HOSTS = Conversation(START, START + timedelta(seconds=1), CLIENT, SERVER)


def sized(body, width=2):
    return len(body).to_bytes(width) + body


def client_hello(name):
    extension = bytes(2) + sized(sized(b"\0" + sized(name)))
    hello = b"\3\3" + bytes(33) + sized(b"\x13\1") + b"\1\0" + sized(extension)
    return b"\x16\3\1" + sized(b"\1" + sized(hello, 3))


def test_names_come_from_the_conversations_packets_only(write):
    program("tshark")
    query = b"\0\1\1\0\0\1" + bytes(6) + b"\3dns\7example\0\0\1\0\1"
    get = b"GET / HTTP/1.1\r\nHost: %b.example\r\n\r\n"
    frames = [
        ethernet(ip(udp(query, dst_port=53), 17)),
        ethernet(ip(segment(ACK, dst_port=443) + client_hello(b"tls.example"), 6)),
        ethernet(ip(segment(ACK) + get % b"web", 6)),
        ethernet(ip(segment(ACK) + get % b"other", 6, src="10.0.0.3")),
    ]
    found = find_evidence([write(pcap(timed(frames)))], HOSTS)
    assert (found.packets, found.faults) == (3, [])
    assert found.dns_names == ["dns.example"]
    assert found.tls_server_names == ["tls.example"]
    assert found.http_hosts == ["web.example"]


@pytest.mark.parametrize("name", ["vxlan__vxlan-encapsulated-http.pcap", "nflog__nflog-http.pcap"])
def test_the_packets_written_out_give_the_same_flow(tmp_path, name):
    program("tshark")
    path, output = data("pcaps") / name, tmp_path / "out.pcapng"
    flows = read(path, tshark=True).flows
    flow = flows.row(0, named=True)
    end = flow["start"] + timedelta(seconds=flow["duration"])
    found = find_evidence(
        [path],
        Conversation(flow["start"], end, flow["src_ip"], flow["dst_ip"], flow["dst_port"]),
        output,
    )
    assert found.http_hosts and found.packets == flow["packets"]
    assert read(output, tshark=True).flows.equals(flows.head(1))


def test_packets_are_written_without_tshark_and_past_a_bad_file(write, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", "")
    frames = [*timed(conversation() + conversation(40001)), (9, client(ACK))]
    captures, output = [write("no capture"), write(pcap(frames))], tmp_path / "out.pcapng"
    found = find_evidence(
        captures, replace(HOSTS, src_ip=SERVER, dst_ip=CLIENT, dst_port=40000), output
    )
    assert read(output).rows("src_port", "packets") == [(40000, 7)]
    assert "not a pcap" in found.faults[0] and "install tshark" in found.faults[1]
    with pytest.raises(SiemguardError, match="overwrite"):
        find_evidence(captures, HOSTS, captures[1])

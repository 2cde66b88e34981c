"""The daemon on inputs that arrive steadily. `python -m benchmarks.streams [INPUT...]`.

A simulated office's flows are sent in real time, a hundred times a second, from the other core.
"""

import socket
import struct
import sys
import tempfile
import time
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import confluent_kafka
import numpy as np
import polars as pl

from benchmarks import inputs
from benchmarks.faults import cpu_seconds
from siemguard.lab.traffic.exporters import in_order_of_ending
from siemguard.lab.traffic.scenarios import office
from siemguard.lab.traffic.story import NOON
from tests import servers
from tests.product import Sensor

RATES, SECONDS, WARM_UP = (100, 2000, 40_000), 20, 3
_STEPS = 100  # a second
_IPFIX = {8: "src_low", 12: "dst_low", 7: "src_port", 11: "dst_port", 4: "protocol"}
_IPFIX |= {6: "src_tcp_flags", 2: "src_packets", 1: "src_bytes", 152: "start", 153: "end"}
_RECORD = np.dtype(">u4,>u4,>u2,>u2,u1,u1,>u4,>u8,>u8,>u8")
_FLOWS_IN_DATAGRAM = 16


def _json_lines(flows):
    with inputs.logged(flows) as log:
        return inputs.zeek_table(log).write_ndjson().encode().splitlines(keepends=True)


@contextmanager
def log(flows, directory):
    lines = _json_lines(flows)
    with (directory / "conn.log").open("wb", buffering=0) as file:
        yield {"type": "file", "path": "conn.log"}, lambda rows: file.write(b"".join(lines[rows]))


@contextmanager
def kafka(flows, _):
    cluster, lines = servers.Kafka(), _json_lines(flows)
    entry = cluster.input()
    settings = {
        "bootstrap.servers": entry["brokers"][0],
        "compression.type": "zstd",
        "log_level": 0,
    }
    producer = confluent_kafka.Producer(settings)

    def send(rows):
        for line in lines[rows]:
            producer.produce(entry["topic"], line)
        producer.poll(0)

    yield entry, send
    producer.flush()


@contextmanager
def ipfix(flows, _):
    """A record for each direction."""
    start = pl.col("start").dt.epoch("ms")
    there = flows.with_columns(start, end=start + (pl.col("duration") * 1000).cast(pl.Int64))
    back = there.rename(
        lambda name: {"src": "dst", "dst": "src"}.get(name[:3], name[:3]) + name[3:]
    )
    records = np.zeros((len(flows), 2), _RECORD)
    for side, table in enumerate((there, back)):
        for field, column in zip(_RECORD.names, _IPFIX.values(), strict=True):
            records[field][:, side] = table[column].fill_null(0).to_numpy()
    is_sent = np.column_stack([np.ones(len(flows), bool), flows["dst_packets"].to_numpy() > 0])
    fields = (struct.pack("!HH", each, _RECORD[at].itemsize) for at, each in enumerate(_IPFIX))
    template = struct.pack("!HH", 256, len(_IPFIX)) + b"".join(fields)

    def message(exporter, kind, body):
        exporter.send(struct.pack("!HH12xHH", 10, 20 + len(body), kind, 4 + len(body)) + body)

    def send(exporter, rows):
        if not rows.start:
            message(exporter, 2, template)
        for first in range(rows.start, rows.stop, _FLOWS_IN_DATAGRAM):
            part = slice(first, min(first + _FLOWS_IN_DATAGRAM, rows.stop))
            message(exporter, 256, records[part][is_sent[part]].tobytes())

    with socket.socket(type=socket.SOCK_DGRAM) as exporter:
        exporter.connect(("127.0.0.1", port := servers.free_port()))
        yield {"type": "netflow", "port": port}, partial(send, exporter)


def measure(stream, flows, rate, directory):
    with stream(flows.head(rate * (WARM_UP + SECONDS)), directory) as (entry, send):
        sensor = Sensor(directory, inputs=[entry])
        with sensor.daemon() as daemon:
            sensor.started()
            time.sleep(5)  # to join a consumer group
            began, each = time.monotonic(), rate // _STEPS
            for step in range((WARM_UP + SECONDS) * _STEPS):
                if step == WARM_UP * _STEPS:
                    before = cpu_seconds(daemon)
                time.sleep(max(began + step / _STEPS - time.monotonic(), 0))
                send(slice(step * each, (step + 1) * each))
            busy = (cpu_seconds(daemon) - before) / SECONDS
            time.sleep(1)
    (health,) = sensor.status()["inputs"].values()
    print(
        f"{stream.__name__}, {rate:,} flows a second: {busy:.0%} of a core; "
        f"{health['flows'] / (rate * (WARM_UP + SECONDS)):.1%} scored a second after the last",
        flush=True,
    )


if __name__ == "__main__":
    streams = {each.__name__: each for each in (log, kafka, ipfix)}
    traffic = in_order_of_ending(office(41, 3600, 2000, NOON).flows())
    assert len(traffic) >= max(RATES) * (WARM_UP + SECONDS), len(traffic)
    for name in sys.argv[1:] or streams:
        for flows_a_second in RATES:
            with tempfile.TemporaryDirectory() as scratch:
                measure(streams[name], traffic, flows_a_second, Path(scratch))

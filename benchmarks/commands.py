"""Every other command, small and large. `python -m benchmarks.commands [--inputs DIR]`."""

import argparse
import socket
import struct
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks import inputs
from benchmarks.speed import SIEMGUARD, SMALL, cost
from siemguard.sources.needs import Needs
from siemguard.sources.netflow.collector import NetflowCollector
from tests.product import alerts, siemguard, table


def timed(title, *words):
    took = cost([*SIEMGUARD, *words], 1)
    print(f"  {title}: {took.cpu:.1f} s of CPU, {took.mebibytes:,.0f} MiB", flush=True)


def on_a_log(log, scratch):
    home, queue = ("--home-net", inputs.HOME), scratch / "queue.csv"
    for suffix in ("csv", "parquet"):
        timed(f"flows to {suffix}", "flows", log, "--output", scratch / f"flows.{suffix}")
    timed("scan of that Parquet", "scan", scratch / "flows.parquet", *home)
    extras = "--scores", scratch / "scores.csv", "--report", scratch / "report.html"
    timed("scan --scores --report", "scan", log, *home, *extras)
    timed("drift", "drift", log, *home)
    timed("review", "review", log, *home, "--output", queue)
    pl.read_csv(queue).with_columns(label=pl.lit("benign")).write_csv(queue)
    timed("adapt", "adapt", log, *home, "--labels", queue, "--output", scratch / "m", "--no-gate")
    if found := alerts(siemguard("scan", log, *home).events):
        timed("explain", "explain", found[0]["event"]["id"], log, *home)


def on_a_table(rows, scratch):
    path = table(scratch / "table.csv", 0, rows=rows)
    timed("train", "train", path, "--output", scratch / "t")
    timed("scan, a quarter of the rows alerting", "scan", path, "--model", scratch / "t")
    once = "--seeds", 1, "--protocol", "static", "--baseline", "xgboost"
    timed("evaluate, one seed and baseline", "evaluate", path, "--output", scratch / "e", *once)


def netflow(datagrams=20_000):
    """Version 5, thirty records to a datagram, over loopback."""
    collector, rng = NetflowCollector(Needs(statistics=False), port=0), np.random.default_rng(0)
    header = struct.pack("!HHIIIIBBH", 5, 30, 10**6, int(time.time()), 0, 0, 0, 0, 0)
    spent = 0.0
    with socket.socket(type=socket.SOCK_DGRAM) as exporter:
        for number in range(datagrams):
            rest = struct.pack("!8xIIIIHHxBB9x", 3, 180, 9000, 9500, 40000, 443, 2, 6)
            records = b"".join(rng.bytes(8) + rest for _ in range(30))
            exporter.sendto(header + records, ("127.0.0.1", collector.port))
            if number % 80 == 79:
                began = time.process_time()
                collector.read()
                spent += (time.process_time() - began) * (number > 80)
    print(f"NetFlow collector: {collector.tally.records / spent:,.0f} records a CPU-second")
    collector.close()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--inputs", type=Path)
    with tempfile.TemporaryDirectory() as directory:
        kept = parser.parse_args().inputs or Path(directory)
        for count in (SMALL, 1_000_000):
            print(f"a Zeek log of {count:,} flows")
            on_a_log(inputs.made(kept, inputs.zeek, count), Path(directory))
        for count in (2000, 200_000):
            print(f"a table of {count:,} rows")
            on_a_table(count, Path(directory))
    netflow()

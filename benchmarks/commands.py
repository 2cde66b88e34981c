"""Every other command, small and large. `python -m benchmarks.commands [--inputs DIR]`."""

import argparse
import tempfile
from pathlib import Path

import polars as pl

from benchmarks import inputs
from benchmarks.speed import SIEMGUARD, SMALL, cost
from tests.product import alerts, siemguard, table


def timed(title, *words):
    took = cost([*SIEMGUARD, *words], 1)
    print(f"  {title}: {took.cpu:.1f} s of CPU, {took.mebibytes:,.0f} MiB", flush=True)


def on_a_log(log, scratch):
    queue = scratch / "queue.csv"
    for suffix in ("csv", "parquet"):
        timed(f"flows to {suffix}", "flows", log, "--output", scratch / f"flows.{suffix}")
    timed("scan of that Parquet", "scan", scratch / "flows.parquet")
    extras = "--scores", scratch / "scores.csv", "--report", scratch / "report.html"
    timed("scan --scores --report", "scan", log, *extras)
    timed("drift", "drift", log)
    timed("review", "review", log, "--output", queue)
    pl.read_csv(queue).with_columns(label=pl.lit("benign")).write_csv(queue)
    timed("adapt", "adapt", log, "--labels", queue, "--output", scratch / "m", "--no-gate")
    if found := alerts(siemguard("scan", log).events):
        timed("explain", "explain", found[0]["event"]["id"], log)


def on_a_table(rows, scratch):
    path = table(scratch / "table.csv", 0, rows=rows)
    timed("train", "train", path, "--output", scratch / "t")
    timed("scan, a quarter of the rows alerting", "scan", path, "--model", scratch / "t")
    once = "--seeds", 1, "--protocol", "static", "--baseline", "xgboost"
    timed("evaluate, one seed and baseline", "evaluate", path, "--output", scratch / "e", *once)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--inputs", type=Path)
    with tempfile.TemporaryDirectory() as directory:
        kept = parser.parse_args().inputs or Path(directory)
        for count in (SMALL, 1_000_000):
            print(f"a Zeek log of {count:,} flows")
            on_a_log(inputs.made(kept, inputs.campus, count), Path(directory))
        for count in (2000, 200_000):
            print(f"a table of {count:,} rows")
            on_a_table(count, Path(directory))

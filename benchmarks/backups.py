"""Teaching the starter model a site's backup job. `python -m benchmarks.backups`.

The office is simulated, and so are its labels. The attack captures are public ones.
"""

import argparse
import tempfile
from collections import Counter
from pathlib import Path

import polars as pl

from benchmarks.inputs import logged
from siemguard.lab.traffic import story
from tests.needs import DATA
from tests.product import alerts, behaviours, siemguard

DAYS, TAUGHT_DAYS = 6, 3  # the job first runs in the third night


def alerting_captures(*options):
    captures = [
        path for kind in ("scan", "flood") for path in (DATA / "traffic/attack" / kind).iterdir()
    ]
    return {path.name for path in captures if alerts(siemguard("scan", path, *options).events)}


def show(title, model, week, caught):
    with logged(pl.concat(week)) as log:
        events = alerts(siemguard("scan", log, "--model", model).events)
    since = week[TAUGHT_DAYS]["start"].min().strftime("%F")
    later = Counter(behaviours(event for event in events if event["@timestamp"] >= since))
    lost = caught - alerting_captures("--model", model)
    print(
        f"  {title}: later days' alerts {dict(later)}; of {len(caught)} scans and floods "
        f"that the starter model catches, lost {sorted(lost)}",
        flush=True,
    )


def measure(scratch, seed, caught, updates):
    week, labels, model = story.week(DAYS, seed), scratch / "labels.csv", scratch / "model"
    with logged(pl.concat(week[:TAUGHT_DAYS])) as log:
        events = alerts(siemguard("scan", log).events)
        false = [event["event"]["id"] for event in events if event["rule"]["id"] == "exfiltration"]
        print(f"seed {seed}: {len(false)} false alerts in the job's first night")
        pl.DataFrame({"id": false[:10], "label": "fp"}).write_csv(labels)
        siemguard("adapt", log, "--labels", labels, "--output", model, "--seed", seed)
        show("ten labels", model, week, caught)

        truth = pl.concat(week[:TAUGHT_DAYS])["label"]
        for number in range(updates):
            options = log, "--model", model, "--seed", updates * seed + number
            siemguard("review", *options, "--count", 10, "--output", queue := scratch / "queue.csv")
            rows = pl.read_csv(queue)
            rows.select("id", truth[rows["row"]]).write_csv(labels)
            queue.unlink()
            model = scratch / f"model{number}"
            siemguard("adapt", *options, "--labels", labels, "--output", model, "--no-gate")
        if updates:
            show(f"{updates} more updates, with no gate", model, week, caught)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--updates", type=int, default=20)
    arguments, caught = parser.parse_args(), alerting_captures()
    for seed in range(arguments.seeds):
        with tempfile.TemporaryDirectory() as directory:
            measure(Path(directory), seed, caught, arguments.updates)

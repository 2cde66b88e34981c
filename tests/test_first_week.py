"""An operator's first week, on a simulated office."""

import gzip
import json

import polars as pl

from tests.product import FILE_OUTPUT, alerts, behaviours, ids, siemguard, starter, week
from tests.servers import eventually


def test_the_demo_tells_the_whole_story():
    said = siemguard("demo").out
    promoted = said[said.index("6. Promote") :]
    for part in (
        "Port scan",
        "Traffic has drifted",
        "is in shadow",
        "Lost by the model in shadow: 1",
    ):
        assert part in said
    assert ("Brute force" in promoted, "Bulk upload" in promoted) == (True, False)


def test_the_first_week(sensor, opensearch, rsyslog):
    days, search, muted = week(7), opensearch.output(), sensor.directory / "muted.yaml"
    muted.write_text("")
    rsyslog.clear()
    sensor.configure(outputs=[FILE_OUTPUT, search, rsyslog.output()], suppressions=muted.name)

    sensor.log(days[0])
    sensor.command("check")
    sensor.command("setup")
    assert alerts(sensor.run()) == []

    (scan,) = alerts(sensor.run(days[1]))
    assert "Port scan" in sensor.command("explain", scan["event"]["id"]).out

    # The backup agent arrives: traffic drifts, and its uploads alert.
    events = sensor.run(days[2])
    uploads = alerts(events)
    assert set(behaviours(uploads)) == {"exfiltration"}
    assert "drifted" in [event["siemguard"]["drift"]["state"] for event in events]
    assert any("labels are wanted" in advice for advice in sensor.status()["advice"])
    assert len(pl.read_csv(sensor.state / "review.csv")) == 30
    noisy = uploads[0]["source"]["ip"]
    muted.write_text(f"- {{reason: backup, expires: 2026-01-08, src: {noisy}}}")

    rows = [f"{alert['event']['id']};False Positive" for alert in uploads]
    rows += [f"{scan['event']['id']};bengin", f"{scan['event']['id']};fp"]
    rows += [f"{scan['siemguard']['incident']['id']};TP"]
    sensor.labels.write_text("\r\n".join(["\ufeffID;Label", *rows]))
    sensor.run()
    receipts = sensor.command("label", "--receipts").out.splitlines()
    assert len(receipts) == len(rows)
    assert ("did you mean 'benign'" in receipts[-3], "overruled" in receipts[-2]) == (True, True)

    assert noisy not in [alert["source"]["ip"] for alert in alerts(sensor.run(days[3]))]
    compared = json.loads(sensor.command("models", "compare", "--json").out)
    assert (len(compared["lost"]) >= 9, compared["gained"], compared["shared"]) == (True, [], 1)
    sensor.command("models", "promote")
    (guessing,) = alerts(sensor.run(days[4]))
    assert guessing["siemguard"]["model"]["version"] == compared["shadow"]
    sensor.command("models", "rollback")

    # The SIEM is down, the log is archived with unread rows in it, and the daemon is killed.
    log = sensor.directory / "conn.log"
    with rsyslog.stopped(), sensor.start() as daemon:
        try:
            before = len(alerts(sensor.events()))
            sensor.log(days[5])
            eventually(lambda: len(alerts(sensor.events())) > before, 120)
        finally:
            daemon.kill()
    sensor.log(days[6][:1000])
    log.with_suffix(".1.gz").write_bytes(gzip.compress(log.read_bytes(), 1))
    log.unlink()
    assert (
        alerts(sensor.run(days[6][1000:]))[0]["siemguard"]["model"]["version"] == starter().version
    )

    assert sensor.status()["inputs"].popitem()[1]["flows"] == sum(map(len, days))
    written = ids(alerts(sensor.events()))
    assert len(set(written)) == len(written)
    assert ids(alerts(opensearch.events(search))) == written
    eventually(lambda: ids(alerts(rsyslog.events())) == written)

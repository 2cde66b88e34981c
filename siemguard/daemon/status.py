"""What a daemon's state says about it. It imports little, so that it answers at once."""

import time
from typing import Any

from siemguard.config import Config
from siemguard.daemon import lock
from siemguard.sinks.outbox import Outbox
from siemguard.storage import Storage

STALE_SECONDS = 120.0
REVIEW_QUEUE = "review.csv"


def new_verdicts(storage: Storage) -> int:
    since = storage.fact("last_update", 0)
    return int(storage.one("SELECT count(*) FROM verdicts WHERE given > ?", since))


def gather(storage: Storage, config: Config) -> dict[str, Any]:
    health, rollout = storage.fact("health", {}), storage.fact("rollout", {})
    errors = health.get("output_errors", {})
    refusal = storage.run(
        "SELECT action, detail FROM audit WHERE action LIKE 'model-%' OR action = 'update-refused' "
        "ORDER BY seq DESC LIMIT 1"
    )
    status = {
        "running": lock.is_held(config.state_dir),
        "updated": health.get("time"),
        "model": {
            "live": rollout.get("live"),
            "shadow": rollout.get("shadow"),
            "probation_until": rollout.get("probation_until"),
            "mode": config.update.mode,
            "refused": next((why for action, why in refusal if action == "update-refused"), None),
            **rollout.get("facts", {}),
        },
        "inputs": health.get("inputs", {}),
        "outputs": {
            name: counts | {"error": errors.get(name) or None}
            for name, counts in Outbox(storage).counts().items()
        },
        "labels": {
            "verdicts": storage.one("SELECT count(label) FROM verdicts"),
            "new": new_verdicts(storage),
            "bad_rows": storage.one("SELECT count(*) FROM receipts WHERE NOT accepted"),
            "fault": storage.fact("label_fault"),
            "errors_rose": storage.fact("errors_rose", False),
        },
        "shed": storage.fact("shed", 0),
        "paused": health.get("paused") or None,
    }
    return status | {"problems": _problems(status), "advice": _advice(status, config)}


def _problems(status: dict[str, Any]) -> list[str]:
    found = [fault for each in status["inputs"].values() for fault in each["faults"]]
    found += [
        f"{name}: {each['error']}" for name, each in status["outputs"].items() if each["error"]
    ]
    found += filter(None, [status["paused"], status["labels"]["fault"]])
    if status["running"] and time.time() - (status["updated"] or time.time()) > STALE_SECONDS:
        found.append("the daemon has not reported for over two minutes")
    return found


def _advice(status: dict[str, Any], config: Config) -> list[str]:
    model, labels, inputs = status["model"], status["labels"], status["inputs"].values()
    is_drifting = labels["errors_rose"] or any(each["drift"] == "drifted" for each in inputs)
    rejected = sum(each["rejected"] for each in status["outputs"].values())
    cases = (
        (
            any(each["lacks_home"] for each in inputs),
            "most flows have no home endpoint; set home_networks",
        ),
        (
            is_drifting and not labels["new"],
            f"labels are wanted: fill in {config.state_dir / REVIEW_QUEUE}, "
            "then `siemguard label --from` it",
        ),
        (
            labels["bad_rows"],
            f"{labels['bad_rows']} label rows cannot be used; see `siemguard label --receipts`",
        ),
        (
            model["shadow"] and not model["probation_until"],
            "a candidate is in shadow; see `siemguard models compare`",
        ),
        (model["refused"], f"the last update was refused: {model['refused']}"),
        (
            model.get("bound_binds"),
            "the last update reached its bound; `siemguard train` on this site's labelled flows",
        ),
        (rejected, f"outputs rejected {rejected} events; see `siemguard rejected`"),
        (status["shed"], f"{status['shed']} events were dropped when the outbox was full"),
    )
    return [text for holds, text in cases if holds]

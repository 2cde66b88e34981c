"""`siemguard status`, for people."""

import time
from collections.abc import Iterator
from typing import Any

from siemguard.cli.state import printable


def moment(seconds: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S UTC", time.gmtime(seconds))


def status_lines(status: dict[str, Any]) -> Iterator[str]:
    return (printable(f"{title:<9}{text}") for title, text in _rows(status))


def _rows(status: dict[str, Any]) -> Iterator[tuple[str, str]]:
    model, labels = status["model"], status["labels"]
    as_of = f", as of {moment(status['updated'])}" if status["updated"] else ""
    yield "Daemon", ("running" if status["running"] else "not running") + as_of
    yield "Model", f"{model['live']} ({model.get('calibration')} calibration); mode {model['mode']}"
    if model["probation_until"]:
        yield "", f"on probation until {moment(model['probation_until'])}, beside {model['shadow']}"
    elif model["shadow"]:
        yield "", f"{model['shadow']} is in shadow"
    yield (
        "Labels",
        f"{labels['verdicts']:,} verdicts, {labels['new']:,} since an update was last tried",
    )
    for name, each in status["inputs"].items():
        yield "Input", name
        yield "", f"{each['flows']:,} flows in all; since the start: {each['account'] or 'nothing'}"
        yield "", f"no record for {each['last_record_age']:,.0f} s"
        novelty = f"; novelty {each['novelty_warm_up']:.0%} warmed up" * (
            each["novelty_warm_up"] < 1
        )
        yield "", f"drift {each['drift']}; {each['open_incidents']:,} open incidents{novelty}"
        for reason, hits in each["suppressed"].items():
            if hits:
                yield "", f"{hits:,} flows suppressed: {reason}"
    for name, each in status["outputs"].items():
        yield "Output", name
        yield "", ", ".join(f"{each[key]:,} {key}" for key in ("delivered", "pending", "rejected"))
    yield from (("Problem", text) for text in status["problems"])
    yield from (("Advice", text) for text in status["advice"])

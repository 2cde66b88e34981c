"""The daemon's update, in a process of its own. Only its last step changes any state."""

import sys
from pathlib import Path

from siemguard.adapt.evidence import Evidence
from siemguard.adapt.lesson import Lesson
from siemguard.adapt.rollout import DAEMON, Rollout
from siemguard.adapt.update import update
from siemguard.config import Update
from siemguard.storage import Storage


def update_from_state(storage: Storage, settings: Update) -> None:
    rollout = Rollout(storage)
    live = rollout.load()
    verdicts = dict(storage.run("SELECT target, label FROM verdicts ORDER BY given, rowid"))
    lesson = Evidence(storage).lesson(live, verdicts)
    if lesson.labels == Lesson.learned_by(live).labels:
        return
    outcome = update(live, lesson, settings.method)
    with storage.transaction():
        if rollout.pointers.live != live.version:
            outcome.refusals.append("the live model changed while it was being fitted")
        if outcome.refusals:
            reason = "; ".join(outcome.refusals)
            storage.audit(DAEMON, "update-refused", outcome.candidate.version, reason)
        else:
            rollout.offer(outcome.candidate, DAEMON, outcome.summary, settings.probation)


if __name__ == "__main__":
    update_from_state(Storage(Path(sys.argv[1])), Update.model_validate_json(sys.argv[2]))

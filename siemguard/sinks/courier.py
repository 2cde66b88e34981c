"""One thread that drains the outbox into one output, so that a dead output holds up nothing."""

import sqlite3
import threading
from pathlib import Path

import structlog

from siemguard.sinks.outbox import Outbox
from siemguard.sinks.sink import Sink, SinkError
from siemguard.storage import Storage

_FIRST_WAIT, _LONGEST_WAIT, _IDLE_WAIT = 0.5, 30.0, 2.0

log = structlog.get_logger()


class Courier(threading.Thread):
    def __init__(self, name: str, sink: Sink, state_dir: Path) -> None:
        super().__init__(name=name, daemon=True)
        self.error = ""
        self.failures = 0  # in a row
        self._sink, self._state_dir = sink, state_dir
        self._woken, self._stopping = threading.Event(), threading.Event()

    def wake(self) -> None:
        self._woken.set()

    def stop(self) -> None:
        self._stopping.set()
        self._woken.set()

    def run(self) -> None:
        storage = Storage(self._state_dir)
        while not self._stopping.is_set():
            self._woken.clear()
            try:
                sent = self._deliver(Outbox(storage))
            except Exception as error:  # whatever it is, the events are still in the outbox
                if str(error) != self.error:
                    is_expected = isinstance(error, SinkError | OSError | sqlite3.Error)
                    log.warning(
                        "output failed",
                        output=self.name,
                        error=str(error),
                        exc_info=not is_expected,
                    )
                self.error, self.failures = str(error), self.failures + 1
                self._stopping.wait(
                    min(_FIRST_WAIT * 2 ** min(self.failures - 1, 10), _LONGEST_WAIT)
                )
                continue
            if self.failures:
                log.info("output recovered", output=self.name)
                self.error, self.failures = "", 0
            if not sent:
                self._woken.wait(_IDLE_WAIT)
        storage.close()

    def _deliver(self, outbox: Outbox) -> int:
        if batch := outbox.pending(self.name):
            refused = self._sink.send([each.body for each in batch])
            outbox.settle(self.name, batch, refused)
            if refused:
                log.error(
                    "events rejected",
                    output=self.name,
                    count=len(refused),
                    reason=min(refused.values()),
                )
        return len(batch)

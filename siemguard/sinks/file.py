"""A file of JSON lines, in which each event appears exactly once."""

import os
from collections.abc import Sequence

from siemguard.config import FileOutput
from siemguard.sinks.sink import SinkError


class FileSink:
    def __init__(self, output: FileOutput) -> None:
        self._path = output.path

    def check(self) -> str:
        nearest = next(path for path in (self._path, *self._path.parents) if path.exists())
        if self._path.is_dir() or not os.access(nearest, os.W_OK):
            raise SinkError(f"{nearest} cannot be written to")
        return "writable"

    def send(self, events: Sequence[str]) -> dict[int, str]:
        lines = "".join(f"{event}\n" for event in events).encode()
        self._path.parent.mkdir(parents=True, exist_ok=True)
        # It is opened anew each time, so that it can be rotated without a signal.
        with open(
            self._path, "a+b", opener=lambda path, flags: os.open(path, flags, 0o640)
        ) as file:
            size = os.fstat(file.fileno()).st_size
            tail = os.pread(file.fileno(), len(lines), max(size - len(lines), 0))
            written = _already_written(tail, lines)
            if not written and tail and not tail.endswith(b"\n"):
                file.write(b"\n")
            file.write(lines[written:])
            file.flush()
            os.fsync(file.fileno())
        return {}


def _already_written(tail: bytes, lines: bytes) -> int:
    """How much of the lines the file ends with, after a crash or a full disk cut a try short."""
    first = lines[: lines.index(b"\n") + 1]
    start = tail.rfind(first)
    if start < 0:
        start = tail.rfind(b"\n") + 1
    return len(tail) - start if lines.startswith(tail[start:]) else 0

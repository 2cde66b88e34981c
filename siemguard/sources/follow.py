"""Following the files that match a pattern as they grow, rotate and are archived.

A file is known by how its unpacked content begins, so a renamed, copied or compressed log is read
on from where its original was left.
"""

import glob
import hashlib
import logging
import os
import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from io import BufferedReader
from pathlib import Path

import polars as pl

from siemguard.errors import FormatError
from siemguard.kernels import Snapshot
from siemguard.sources.archives import is_archive_name, relatives
from siemguard.sources.capture.meter import Meter
from siemguard.sources.capture.statistics import to_flows
from siemguard.sources.files import check_needs, describe_fault, open_source
from siemguard.sources.needs import Needs
from siemguard.sources.source import BATCH_FLOWS, FileSource
from siemguard.sources.tally import Tally
from siemguard.sources.window import Window

_HEAD_BYTES = 1 << 16
_SETTLED = 5.0  # seconds without a write, after which a rotated file is whole and a fault is real
_MAX_OPEN = 16
_REMEMBERED = 2 * 86400.0  # seconds for which a vanished file may come back as an archive
_LOOK_EVERY = 0.25


@dataclass
class _Known:
    path: str
    inode: str = ""  # none once the file is gone or holds something else
    size: int = -1  # when it was last read to its end
    modified: float = 0.0
    head_bytes: int = 0
    head_digest: str = ""
    position: Snapshot | None = None
    fault: str = ""
    last_seen: float = 0.0
    is_matched: bool = True  # by the pattern, and not found beside a file that was
    is_whole: bool = False  # it was read to its end after it had been rotated

    def has_head(self, head: bytes) -> bool:
        return _digest(head) == self.head_digest

    def began_with(self, head: bytes) -> bool:
        return self.has_head(head[: self.head_bytes])


@dataclass
class _Open:
    known: _Known
    file: BufferedReader
    source: FileSource
    is_plain: bool  # neither compressed nor Parquet, so it can be read on as it grows
    has_left: bool = False  # the pattern


def _digest(head: bytes) -> str:
    return hashlib.sha256(head).hexdigest()


def _head(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            window = Window(file)
            window.fill(_HEAD_BYTES - len(window.data))
            return window.data.tobytes()
    except (OSError, FormatError):
        return b""  # opening it reports the fault


def _inode(status: os.stat_result) -> str:
    return f"{status.st_dev}:{status.st_ino}"


def _status(path: Path) -> os.stat_result | None:
    try:
        return path.stat() if path.is_file() else None
    except OSError:
        return None


def matching(pattern: Path) -> list[Path]:
    if pattern.is_dir():
        return sorted(pattern.glob("[!.]*"))
    if pattern.exists():
        return [pattern]
    return sorted(map(Path, glob.glob(str(pattern), recursive=True)))  # noqa: PTH207


class Follower:
    def __init__(self, pattern: Path, needs: Needs) -> None:
        check_needs(needs)
        self._pattern, self._needs = pattern, needs
        self._meter = Meter()
        self._known: list[_Known] = []
        self._open: list[_Open] = []
        self._waiting: list[tuple[Path, _Known]] = []
        self._closed = Tally()
        self._next_look = 0.0
        self._last_read = time.monotonic()
        self._lost: list[_Known] = []  # renamed or emptied since the last look
        self._has_looked = False
        self.is_caught_up = True  # whenever `read` has nothing
        self.waits_for_packets = True  # let open flows expire by the wall clock

    @property
    def tally(self) -> Tally:
        total = Tally()
        for tally in (self._closed, *(each.source.tally for each in self._open)):
            total.add(tally)
        return total

    def faults(self, settled: bool = True) -> list[str]:
        present = [known for known in self._known if known.inode]
        if not present and self._has_looked:
            return [f"{self._pattern}: no such file"]
        latest = time.time() - _SETTLED * settled
        # An empty file beside others is a log that has just been rotated.
        faulty = [known for known in present if known.fault and (known.size or len(present) == 1)]
        return [known.fault for known in faulty if known.modified <= latest or not settled]

    def read(self) -> pl.DataFrame | None:
        for each in list(self._open):
            if (flows := self._read_on(each)) is not None:
                return flows
        if not self._waiting and time.monotonic() >= self._next_look:
            began = time.monotonic()
            self._look()
            self._next_look = began + max(
                _LOOK_EVERY, 100 * (time.monotonic() - began) * (not self._waiting)
            )
        while self._waiting:
            if (opened := self._start(*self._waiting.pop(0))) and (
                flows := self._read_on(opened)
            ) is not None:
                return flows
        if self._meter.open_flows and self.waits_for_packets:
            ended = self._meter.wait(time.monotonic() - self._last_read)
            return to_flows(ended, self._needs.statistics) if len(ended) else None
        return None

    def finish(self) -> Iterator[pl.DataFrame]:
        """Take every file as whole. A half-written last line is left for the next run."""
        for each in list(self._open):
            if (flows := self._finish(each)) is not None:
                yield flows
        while self._meter.open_flows:
            yield to_flows(self._meter.flush(BATCH_FLOWS), self._needs.statistics)

    def commit(self) -> None:
        """The snapshot holds every position."""

    def close(self) -> None:
        for each in list(self._open):
            self._close(each)

    def _look(self) -> None:
        now = time.time()
        found = {
            _inode(status): (path, status)
            for path in matching(self._pattern)
            if (status := _status(path))
        }
        being_read = {each.known.inode for each in self._open}
        for known in self._known:
            if known.inode in found or known.inode in being_read:
                known.last_seen = now
            elif known.inode:
                self._retire(known)
        for each in self._open:
            if each.known.is_matched and each.known.inode not in found and not each.has_left:
                each.has_left = True
                self._lost.append(each.known)
        self._known = [known for known in self._known if now - known.last_seen < _REMEMBERED]
        by_inode = {known.inode: known for known in self._known}
        for inode, (path, status) in found.items():
            before = by_inode.get(inode)
            is_unchanged = before and (before.size, before.modified) == (
                status.st_size,
                status.st_mtime,
            )
            if inode not in being_read and not is_unchanged:
                self._queue(path, status, before)
        for lost in self._lost:
            self._seek_archives(lost, {*found, *being_read})
        self._lost, self._has_looked = [], True
        if len(self._waiting) > 1:
            self._waiting.sort(key=lambda waiting: self._first_time(waiting[0]))

    def _retire(self, known: _Known) -> None:
        known.inode = ""
        if known.is_matched:
            self._lost.append(known)

    def _seek_archives(self, lost: _Known, taken: set[str]) -> None:
        """The end of a rotated log, and any log that came and went since, outside the pattern."""
        log, newer = Path(lost.path), dict[bytes, tuple[Path, os.stat_result]]()
        for path in relatives(log):
            status = _status(path)
            if status and _inode(status) not in taken and status.st_mtime >= lost.modified:
                newer.setdefault(_head(path), (path, status))  # one may be another's copy
        own = [head for head in newer if lost.position and lost.began_with(head)]
        since = min((self._first_time(newer[head][0]) for head in own), default=0)
        for head, (path, status) in newer.items():
            is_later = is_archive_name(path.name, log) and self._first_time(path) > since
            is_settled = any(
                known.has_head(head) and (known.is_whole or known.inode) for known in self._known
            )
            if (head in own or is_later) and not is_settled:
                self._queue(path, status, None, is_matched=False)
        is_followed = (
            own
            or lost.inode
            or lost.is_whole
            or any(lost.began_with(_head(p)) for p, _ in self._waiting)
        )
        if lost.position and not is_followed and log.exists():
            logging.getLogger(__name__).warning(
                "%s was replaced, and its archive was not found; rows at its end may be unread", log
            )

    def _queue(
        self, path: Path, status: os.stat_result, known: _Known | None, is_matched: bool = True
    ) -> None:
        head = _head(path)
        if known and known.position and not known.began_with(head):
            self._retire(known)
            known = None
        if not known:
            earlier = [each for each in self._known if each.position and each.began_with(head)]
            original = max(reversed(earlier), key=lambda each: each.head_bytes, default=_Known(""))
            known = replace(original, inode=_inode(status), size=-1, fault="", is_whole=False)
            self._known.append(known)
        known.path, known.is_matched, known.last_seen = str(path), is_matched, time.time()
        known.head_bytes, known.head_digest = len(head), _digest(head)
        self._waiting.append((path, known))

    def _first_time(self, path: Path) -> int:
        try:
            with path.open("rb") as file:
                needs = replace(self._needs, cicflowmeter=None, columns=())
                return open_source(path, file, needs, self._meter).first_time() or 0
        except (OSError, FormatError):
            return 0

    def _start(self, path: Path, known: _Known) -> _Open | None:
        status, file = _status(path), None
        if not status or _inode(status) != known.inode:
            return None  # it moved while it waited, and the next look will find it
        try:
            file = path.open("rb")
            raw = os.pread(file.fileno(), _HEAD_BYTES, 0)
            source = open_source(path, file, self._needs, self._meter)
            if known.position:
                source.restore(known.position)
        except (OSError, FormatError) as error:
            if file:
                file.close()
            known.fault, known.modified = describe_fault(path, error), status.st_mtime
            known.size = -1 if isinstance(error, PermissionError) else status.st_size
            return None
        known.fault, known.size, known.modified = "", -1, status.st_mtime
        is_plain = known.began_with(raw) and not raw.startswith(b"PAR1")
        self._open.append(_Open(known, file, source, is_plain and not self._needs.cicflowmeter))
        if len(self._open) > _MAX_OPEN:
            self._close(self._open[0])
        return self._open[-1]

    def _read_on(self, each: _Open) -> pl.DataFrame | None:
        known, descriptor = each.known, each.file.fileno()
        status = os.fstat(descriptor)
        if (known.size, known.modified) == (status.st_size, status.st_mtime):
            current = _status(Path(known.path))
            has_moved = not current or _inode(current) != known.inode
            known.is_whole = has_moved and time.time() - known.modified > _SETTLED
            return self._finish(each) if known.is_whole else None
        if each.is_plain and (
            status.st_size < each.file.tell()
            or not known.began_with(os.pread(descriptor, _HEAD_BYTES, 0))
        ):
            self._close(each)
            self._retire(known)
            self._next_look = 0
            return None
        try:
            flows = each.source.read()
        except (OSError, FormatError) as error:
            known.fault, flows = describe_fault(Path(known.path), error), None
        known.position = each.source.snapshot()
        if each.is_plain and known.head_bytes < _HEAD_BYTES:
            head = os.pread(descriptor, _HEAD_BYTES, 0)
            if known.began_with(head):
                known.head_bytes, known.head_digest = len(head), _digest(head)
        if flows is not None:
            self._last_read = time.monotonic()
            return flows
        known.size, known.modified = status.st_size, status.st_mtime
        if known.fault:
            self._close(each)
        elif not each.is_plain:
            return self._finish(each)
        return None

    def _finish(self, each: _Open) -> pl.DataFrame | None:
        try:
            flows = each.source.finish()
            each.known.position = each.source.snapshot()
            return flows
        except (OSError, FormatError) as error:
            each.known.fault = describe_fault(Path(each.known.path), error)
            tally = each.source.tally
            if tally.unit == "packets" and tally.rejected.total() >= tally.records > 0:
                each.known.position = None  # nothing came of it, so a remedy can start again
            return None
        finally:
            self._close(each)

    def _close(self, each: _Open) -> None:
        self._open.remove(each)
        each.file.close()
        self._closed.add(each.source.tally)

    def snapshot(self) -> Snapshot:
        # An open file may end in a line that waits for its line break, so it is opened again.
        reopened = {each.known.inode for each in self._open}
        known = [replace(k, size=-1) if k.inode in reopened else k for k in self._known]
        lost = [at for at, each in enumerate(self._known) if any(each is k for k in self._lost)]
        return {"known": list(map(vars, known)), "lost": lost, "meter": self._meter.snapshot()}

    def restore(self, snapshot: Snapshot) -> None:
        self._known = [_Known(**saved) for saved in snapshot["known"]]
        for known in self._known:
            known.last_seen = time.time() if known.inode else known.last_seen
            known.size = -1 if known.fault else known.size  # the settings may have been mended
        self._lost = [self._known[at] for at in snapshot.get("lost", ())]
        self._meter.restore(snapshot["meter"])

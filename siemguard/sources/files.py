"""Opening input files by their content, and reading a list of them to the end."""

from collections.abc import Iterator, Sequence
from io import BufferedReader
from pathlib import Path
from typing import NamedTuple

import polars as pl

from siemguard.errors import FormatError, SiemguardError
from siemguard.flows.schema import KNOWN
from siemguard.sources.capture.meter import Meter
from siemguard.sources.capture.statistics import to_flows
from siemguard.sources.exports.convert import TABLE
from siemguard.sources.exports.profile import profiles
from siemguard.sources.needs import Needs
from siemguard.sources.parquet import ParquetSource
from siemguard.sources.source import Source
from siemguard.sources.stream import CAPTURE, StreamSource
from siemguard.sources.tally import Tally

_UNREAD_COMPRESSION = {
    b"\x28\xb5\x2f\xfd": "zstd",
    b"\xfd7zX": "xz",
    b"BZh9": "bzip2",
    b"PK\x03\x04": "zip",
}


def check_format(name: str | None) -> None:
    known = [CAPTURE, *profiles(), TABLE]
    if name and name not in known:
        raise SiemguardError(f"unknown format {name!r}; choose from {', '.join(known)}")


def open_source(path: Path, file: BufferedReader, needs: Needs, meter: Meter) -> Source:
    magic = file.peek(4)[:4]
    if magic in _UNREAD_COMPRESSION:
        raise FormatError(f"it is compressed with {_UNREAD_COMPRESSION[magic]}; unpack it first")
    source: Source
    if magic == b"PAR1":
        source = ParquetSource(path, needs)
    else:
        source = StreamSource(file, magic[:2] == b"\x1f\x8b", needs, meter)
    if needs.addresses and not source.addressed:
        raise FormatError(
            "the model reads flows, and this table lacks src_ip, dst_ip or start; "
            "make a model for it with `siemguard train` and pass that with --model"
        )
    offered = {*source.columns, *(KNOWN if source.addressed else ())}
    if lacking := [name for name in needs.columns if name not in offered]:
        more = f" and {len(lacking) - 8} more" if len(lacking) > 8 else ""
        raise FormatError(f"it lacks columns that the model needs: {', '.join(lacking[:8])}{more}")
    return source


def describe_fault(path: Path, error: FormatError | OSError) -> str:
    return f"{path}: {error.strerror or error if isinstance(error, OSError) else error}"


class Account(NamedTuple):
    path: Path
    tally: Tally
    addressed: bool
    columns: list[str]


class FileSet:
    """Files read one after another. A fault in one is noted, and costs no other its flows."""

    def __init__(self, paths: Sequence[Path], needs: Needs) -> None:
        check_format(needs.format)
        self._paths, self._needs = paths, needs
        self.accounts: list[Account] = []
        self.faults: list[str] = []
        self.evicted = 0

    def __iter__(self) -> Iterator[pl.DataFrame]:
        meter = Meter()
        for path in self._paths:
            try:
                with path.open("rb") as file:
                    yield from self._read(path, open_source(path, file, self._needs, meter), meter)
            except (FormatError, OSError) as error:
                self.faults.append(describe_fault(path, error))
        yield from self._flush(meter)
        self.evicted = meter.evicted

    def _flush(self, meter: Meter) -> Iterator[pl.DataFrame]:
        if meter.open_flows:
            yield to_flows(meter.flush(), self._needs.statistics)

    def _read(self, path: Path, source: Source, meter: Meter) -> Iterator[pl.DataFrame]:
        self.accounts.append(Account(path, source.tally, source.addressed, source.columns))
        tally = source.tally
        if tally.unit == "rows":
            yield from self._flush(meter)
        while (flows := source.read()) is not None:
            yield flows
        yield source.finish()
        if tally.unit == "rows" and tally.records and tally.rejected.total() == tally.records:
            raise FormatError(f"no row can be read ({tally.examples[0]})")

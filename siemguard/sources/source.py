"""What every kind of input can do."""

from typing import Protocol

import polars as pl

from siemguard.errors import FormatError
from siemguard.kernels import Snapshot
from siemguard.sources.tally import Tally

BATCH_FLOWS = 1 << 15


class UnrecognisedError(FormatError):
    """The file holds no traffic in any known form, as opposed to traffic that is damaged."""


class Source(Protocol):
    tally: Tally
    addressed: bool  # it has addresses and times; otherwise it is a plain table
    columns: list[str]  # the file's own

    def read(self) -> pl.DataFrame | None:
        """The next batch, which may be empty, or None when the file has no more for now."""

    def finish(self) -> pl.DataFrame:
        """The last batch of a file that will not grow. Raises FormatError if it is cut off."""

    def snapshot(self) -> Snapshot:
        """The position after the last batch."""

    def restore(self, snapshot: Snapshot) -> None: ...


class FileSource(Source, Protocol):
    def first_time(self) -> int | None:
        """When the file's traffic begins, in microseconds, as far as its first records tell."""

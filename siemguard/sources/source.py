"""What every kind of input file can do."""

from typing import Protocol

import polars as pl

from siemguard.kernels import Snapshot
from siemguard.sources.tally import Tally

BATCH_FLOWS = 1 << 15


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

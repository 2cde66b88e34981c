"""Rows on their way through a conversion, and which of them are still good.

Cells are text. A source that has numbers may leave them so, where the profile reads a number.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import polars as pl

from siemguard.kernels import Array
from siemguard.sources.tally import Tally


def rows_where(holds: pl.Series) -> Array:
    return np.flatnonzero((holds.fill_null(False) if holds.has_nulls() else holds).to_numpy())


def stripped(cells: pl.Series, rows: Array) -> pl.Series:
    return cells.gather(rows).cast(pl.String).str.strip_chars()


def joined(cells: pl.DataFrame, columns: list[str]) -> pl.Series:
    """One column from its alternative spellings, of which there may be none."""
    if len(columns) == 1:
        return cells[columns[0]]
    blank = pl.repeat(None, len(cells), dtype=pl.String)
    return cells.select(pl.coalesce(*columns, blank)).to_series()


def looked_up(
    text: pl.Series, meaning: Callable[[str], float | None], dtype: type[pl.DataType]
) -> pl.Series:
    """For a column with few distinct cells, each of which is read once."""
    spellings = pl.Categories.random()  # its own, so that none outlasts the batch
    codes = text.cast(pl.String).cast(pl.Categorical(spellings))
    meanings = [meaning(each) for each in spellings if each is not None]
    return pl.Series(text.name, meanings, dtype).gather(codes.to_physical())


@dataclass
class Batch:
    cells: pl.DataFrame
    lines: Array
    tally: Tally
    good: Array

    def drop(self, rows: Array) -> Array:
        dropped = rows[self.good[rows]]
        self.good[dropped] = False
        return dropped

    def check(self, text: pl.Series, parsed: pl.Series, required: bool = False) -> None:
        """Reject the rows whose text did not parse."""
        if parsed.null_count() == (0 if required else text.null_count()):
            return
        rows = rows_where(parsed.is_null())
        if not required:
            is_blank = stripped(text, rows).is_in(["", "-"]).fill_null(True)
            rows = rows[~is_blank.to_numpy()]
        bad = self.drop(rows)
        if len(bad):
            cell = text[int(bad[0])]
            found = "is empty" if cell is None else f"is {str(cell)[:40]!r}"
            example = f"line {self.lines[bad[0]]:,}: {text.name} {found}"
            self.tally.reject(f"unreadable {text.name}", len(bad), example)

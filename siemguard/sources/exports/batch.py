"""Rows of text on their way through a conversion, and which of them are still good."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import polars as pl

from siemguard.kernels import Array
from siemguard.sources.tally import Tally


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
    distinct = text.drop_nulls().unique().to_list()
    codes = text.cast(pl.Enum(distinct)).to_physical()
    return pl.Series(text.name, list(map(meaning, distinct)), dtype).gather(codes)


@dataclass
class Batch:
    cells: pl.DataFrame
    lines: Array
    tally: Tally
    good: Array

    def drop(self, rows: pl.Series) -> Array:
        dropped = np.flatnonzero(rows.fill_null(False).to_numpy() & self.good)
        self.good[dropped] = False
        return dropped

    def check(self, text: pl.Series, parsed: pl.Series, required: bool = False) -> None:
        """Reject the rows whose text did not parse."""
        if parsed.null_count() == (0 if required else text.null_count()):
            return
        is_blank = text.str.strip_chars().is_in(["", "-"]).fill_null(True)
        bad = self.drop(parsed.is_null() & (~is_blank | required))
        if len(bad):
            cell = text[int(bad[0])]
            found = "is empty" if cell is None else f"is {cell[:40]!r}"
            example = f"line {self.lines[bad[0]]:,}: {text.name} {found}"
            self.tally.reject(f"unreadable {text.name}", len(bad), example)

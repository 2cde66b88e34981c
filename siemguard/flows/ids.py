"""Flow ids: the same row always gets the same id, whatever its label, file or batch."""

import hashlib

import numpy as np
import polars as pl

from siemguard.flows.schema import CORE
from siemguard.kernels import Array, hash_columns

ID_PATTERN = "^f[0-9a-f]{16}$"  # the letter keeps spreadsheets from reading it as a number


def flow_ids(flows: pl.DataFrame) -> pl.Series:
    """The ids that a table's rows came with, or else a hash of each flow's core columns."""
    if "id" in flows.columns:
        return flows["id"]
    core = flows.select(*CORE).with_columns((pl.col("duration") * 1e6).round())
    words = core.select(pl.all().to_physical().cast(pl.Int64, wrap_numerical=True).fill_null(-1))
    return _hash_rows([column.to_numpy().view(np.uint64) for column in words])


def row_ids(cells: pl.DataFrame) -> pl.Series:
    """Ids for rows of text. Column order, padding and a number's spelling do not count."""
    return _hash_rows([_cell_words(cells[name]) for name in sorted(cells.columns)])


def _cell_words(cells: pl.Series) -> Array:
    numbers = cells.cast(pl.Float64, strict=False).fill_nan(None)
    if numbers.null_count() > cells.null_count():
        cells = cells.str.strip_chars().replace("", None)
        numbers = cells.cast(pl.Float64, strict=False).fill_nan(None)
    words: Array = (numbers.fill_null(np.inf).to_numpy() + 0.0).view(np.uint64)
    is_text = numbers.is_null() & cells.is_not_null()
    if is_text.any():
        texts = cells.filter(is_text)
        digests = {
            text: int.from_bytes(hashlib.blake2b(text.encode(), digest_size=8).digest())
            for text in texts.unique()
        }
        words[is_text.to_numpy()] = texts.replace_strict(digests, return_dtype=pl.UInt64)
    return words


def _hash_rows(columns: list[Array]) -> pl.Series:
    hashes = hash_columns(columns)
    digits = np.frombuffer(hashes.astype(">u8").tobytes().hex().encode(), "S16")
    return ("f" + pl.Series(digits, dtype=pl.Binary).cast(pl.String)).alias("id")

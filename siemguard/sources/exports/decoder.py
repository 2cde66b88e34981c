"""One text file's bytes, as flows or as a plain table."""

import codecs
from dataclasses import asdict

import numpy as np
import polars as pl

from siemguard.errors import FormatError
from siemguard.kernels import Array, Snapshot
from siemguard.sources.exports.convert import Converter
from siemguard.sources.exports.layout import ZEEK_HEADER, Layout, detect_layout, zeek_layout
from siemguard.sources.exports.lines import parse_lines
from siemguard.sources.needs import Needs
from siemguard.sources.tally import Tally

MAX_LINE_BYTES = 1 << 20


class TextDecoder:
    chunk_bytes = 8 << 20

    def __init__(self, head: bytes, needs: Needs, tally: Tally) -> None:
        self._needs, self._tally = needs, tally
        self._line = 0
        self._batches: list[pl.DataFrame] = []
        layout = detect_layout(head)
        body = head.removeprefix(codecs.BOM_UTF8).split(b"\n", layout.header_lines)[-1]
        self._adopt(layout, body[: body.rfind(b"\n") + 1])
        self.addressed, self.columns = self._converter.addressed, self._converter.columns

    def _adopt(self, layout: Layout, sample: bytes = b"") -> None:
        self._converter = Converter(parse_lines(sample, layout).cells, self._needs, self._tally)
        self._layout = layout

    @property
    def ready(self) -> int:
        return sum(map(len, self._batches))

    def feed(self, data: Array) -> int:
        text = data.tobytes()
        end = text.rfind(b"\n") + 1
        if not end and len(text) > MAX_LINE_BYTES:
            raise FormatError(f"line {self._line + 1:,} is longer than {MAX_LINE_BYTES:,} bytes")
        at = len(codecs.BOM_UTF8) if end and text.startswith(codecs.BOM_UTF8) else 0
        while at < end and self._line < self._layout.header_lines:
            at = text.index(b"\n", at) + 1
            self._line += 1
        if self._layout.is_zeek_tsv and at < end:  # logs joined end to end can differ in columns
            if text.startswith(ZEEK_HEADER, at):
                self._adopt(zeek_layout(text[at : text.index(b"\n", at)].decode(errors="replace")))
            end = text.find(b"\n" + ZEEK_HEADER, at, end) + 1 or end
        if at < end:
            self._read(text[at:end])
        return end

    def _read(self, lines: bytes) -> None:
        rows = parse_lines(lines, self._layout, self._converter.wanted)
        first, self._line = self._line + 1, self._line + rows.line_count
        self._tally.records += len(rows.lines) + len(rows.bad_lines)
        if len(rows.bad_lines):
            fields = len(self._layout.spellings)
            reason = f"not {fields} fields" if self._layout.separator else "not a JSON object"
            example = f"line {first + rows.bad_lines[0]:,}: {reason}"
            self._tally.reject(reason, len(rows.bad_lines), example)
        cells, numbers = rows.cells, first + rows.lines
        spellings = dict(zip(self._converter.columns, self._layout.spellings, strict=True))
        is_header = pl.all_horizontal(
            pl.col(name).eq_missing(spellings[name] or None) for name in cells.columns[:3]
        )
        repeated = cells.select(is_header).to_series().to_numpy()
        if repeated.any():
            self._tally.skipped["repeated header"] += int(repeated.sum())
            cells, numbers = cells.filter(~repeated), numbers[~repeated]
        self._batches.append(self._converter.convert(cells, numbers))

    def finish(self, rest: Array) -> None:
        """A last line may lack its line break, but not its fields."""
        if rest.tobytes().strip():
            rejected = self._tally.rejected.total()
            self.feed(np.append(rest, np.uint8(ord("\n"))))
            if self._tally.rejected.total() > rejected:
                raise FormatError(f"the file is cut off in line {self._line:,}")

    def take(self) -> pl.DataFrame:
        if not self._batches:
            self._read(b"")
        batches, self._batches = self._batches, []
        return pl.concat(batches, how="diagonal")

    def snapshot(self) -> Snapshot:
        return {
            "line": self._line,
            "layout": asdict(self._layout) if self._layout.is_zeek_tsv else None,
        }

    def restore(self, snapshot: Snapshot) -> None:
        self._line = snapshot["line"]
        if snapshot["layout"]:
            self._adopt(Layout(**snapshot["layout"]))

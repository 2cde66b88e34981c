"""Sorting whole lines into good and bad, and parsing the good ones into columns of text."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from siemguard.kernels import Array, kernel
from siemguard.sources.exports.layout import NESTED, SPACED_LABELS, Layout
from siemguard.sources.exports.profile import column_names

_UNSET = ["-", "(empty)", ""]
_NEWLINE, _RETURN, _QUOTE, _HASH, _SPACE = b'\n\r"# '
_GOOD, _BLANK, _BAD = range(3)


@dataclass
class Rows:
    cells: pl.DataFrame
    lines: Array  # of each row, counted from 0
    bad_lines: Array
    line_count: int


def parse_lines(data: bytes, layout: Layout, wanted: list[str] | None = None) -> Rows:
    """The data must be empty or end with a line break."""
    names = column_names(layout.spellings)
    if layout.has_spaced_labels:
        data = data.replace(SPACED_LABELS.encode(), b"\t")
    parse = _parse_delimited if layout.separator else _parse_json
    cells, verdicts = parse(data, layout, names, wanted or names)
    good, bad = np.flatnonzero(verdicts == _GOOD), np.flatnonzero(verdicts == _BAD)
    return Rows(cells, good, bad, len(verdicts))


def _parse_delimited(
    data: bytes, layout: Layout, names: list[str], wanted: list[str]
) -> tuple[pl.DataFrame, Array]:
    codes = np.frombuffer(data, np.uint8)
    ends = np.flatnonzero(codes == _NEWLINE) + 1
    verdicts = np.empty(len(ends), np.uint8)
    _judge(codes, ends, ord(layout.separator), len(names), not layout.is_zeek_tsv, verdicts)
    if verdicts.any():
        data = codes[np.repeat(verdicts == _GOOD, np.diff(ends, prepend=0))].tobytes()
    if not data:
        return pl.DataFrame(schema=dict.fromkeys(wanted, pl.String)), verdicts
    cells = pl.scan_csv(
        b"\n" + data,  # polars would take a first row that looks like a magic number as compressed
        skip_lines=1,
        has_header=False,
        schema=dict.fromkeys(names, pl.String),
        separator=layout.separator,
        quote_char=None if layout.is_zeek_tsv else '"',
        null_values=_UNSET,
        encoding="utf8" if data.isascii() else "utf8-lossy",  # the same result, a third sooner
    ).select(wanted)
    if layout.separator == ";":  # spreadsheets that separate with it write decimal commas
        cells = cells.select(
            pl.all().str.replace(r"^([-+]?[\d/: T-]*),(\d+([eE][-+]?\d+|Z)?)$", "$1.$2")
        )
    return cells.collect().rechunk(), verdicts


@kernel
def _judge(
    codes: Array, ends: Array, separator: int, width: int, quoted: bool, verdicts: Array
) -> None:
    start = 0
    for number in range(len(ends)):
        line = codes[start : ends[number] - 1]
        start = ends[number]
        separators = quotes = filled = 0
        for at in range(len(line)):
            separators += line[at] == separator
            quotes += line[at] == _QUOTE
            filled += (line[at] > _SPACE) & (line[at] != separator)
        if quoted and quotes:
            separators = _unquoted_separators(line, separator)
        if filled == quotes or line[0] == _HASH:
            verdicts[number] = _BLANK
        else:
            verdicts[number] = _GOOD if separators == width - 1 else _BAD


@kernel
def _unquoted_separators(line: Array, separator: int) -> int:
    """-1 where a quote is left open or stands in the middle of a field."""
    count, inside, length = 0, False, len(line) - (line[-1] == _RETURN)
    for at in range(length):
        if line[at] == _QUOTE:
            beside = at + 1 if inside else at - 1
            at_edge = beside < 0 or beside == length
            if not (at_edge or line[beside] == separator or line[beside] == _QUOTE):
                return -1
            inside = not inside
        elif line[at] == separator and not inside:
            count += 1
    return -1 if inside else count


def _parse_json(
    data: bytes, layout: Layout, names: list[str], wanted: list[str]
) -> tuple[pl.DataFrame, Array]:
    paths = {
        name: key.partition(NESTED)[::2]
        for key, name in zip(layout.spellings, names, strict=True)
        if name in wanted
    }
    schema: dict[str, pl.DataType] = {}
    for key in dict.fromkeys(outer for outer, _ in paths.values()):
        fields = {inner: pl.String for outer, inner in paths.values() if outer == key and inner}
        schema[key] = pl.Struct(fields) if fields else pl.String()
    verdicts = np.zeros(data.count(b"\n"), np.uint8)
    try:
        cells = pl.read_ndjson(b"\n" + data, schema=schema)
    except pl.exceptions.PolarsError:
        cells = pl.DataFrame(schema=schema)
    if len(cells) != len(verdicts):  # one bad line fails the whole chunk, so find it
        lines = pl.Series([data.decode(errors="replace")]).str.split("\n")[0][:-1].str.strip_chars()
        is_object = lines.str.starts_with("{") & lines.str.json_path_match("$").is_not_null()
        verdicts[:] = np.where(is_object, _GOOD, np.where(lines == "", _BLANK, _BAD))
        if is_object.any():
            cells = pl.read_ndjson(
                lines.filter(is_object).str.join("\n")[0].encode(),
                schema=schema,
                ignore_errors=True,
            )
        else:
            cells = cells.clear()
    columns = (
        (cells[outer].struct.field(inner) if inner else cells[outer]).alias(name)
        for name, (outer, inner) in paths.items()
    )
    return pl.DataFrame(list(columns)).rechunk(), verdicts

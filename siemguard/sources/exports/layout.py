"""How a text file is laid out, told from its first lines."""

import csv
import json
import re
from collections import Counter
from dataclasses import dataclass

from siemguard.errors import FormatError
from siemguard.sources.exports.profile import column_name, column_names, profiles, recognise

ZEEK_HEADER = b"#fields"
SPACED_LABELS = "   "  # IoT-23 appends its labels to Zeek's tab-separated rows with three spaces

_SEPARATORS = "\t,;|"
_LINES_SEARCHED = 40
_UNRECOGNISED = "not a pcap or pcapng capture, a flow log or a table"


@dataclass(frozen=True)
class Layout:
    spellings: list[str]  # the header as written, or the keys of JSON objects
    separator: str = ""  # none for JSON lines
    header_lines: int = 0
    is_zeek_tsv: bool = False
    has_spaced_labels: bool = False


def detect_layout(head: bytes) -> Layout:
    lines = head.decode("utf-8-sig", "replace").split("\n")
    if len(lines) > 1:
        lines.pop()  # it may be cut short
    if "\0" in lines[0]:
        raise FormatError(f"{_UNRECOGNISED} in UTF-8")
    filled = {number: line.rstrip("\r") for number, line in enumerate(lines) if line.strip()}
    if not filled:
        raise FormatError("the file holds only blank lines")
    early = dict(list(filled.items())[:_LINES_SEARCHED])
    for number, line in early.items():
        if line.startswith(ZEEK_HEADER.decode()):
            return zeek_layout(line, number + 1)
    if 2 * sum(line.lstrip().startswith("{") for line in early.values()) >= len(early):
        return _json_layout(list(filled.values()))
    return _known_layout(early) or _table_layout(early)


def zeek_layout(line: str, header_lines: int = 0) -> Layout:
    return Layout(line.split()[1:], "\t", header_lines, True, SPACED_LABELS in line.strip())


def _json_layout(lines: list[str]) -> Layout:
    keys: dict[str, None] = {}
    for line in lines:
        try:
            record = json.loads(line)
        except (ValueError, RecursionError):
            continue  # counted when the rows are read
        if isinstance(record, dict):
            keys.update(dict.fromkeys(record))
    if not keys:
        raise FormatError("not one JSON object to a line")
    # Zeek leaves out unset fields, so the first rows may not show every key.
    seen = set(map(column_name, keys))
    if profile := recognise(list(seen)):
        keys.update(dict.fromkeys(name for name in profile.sparse_keys if name not in seen))
    return Layout(list(keys))


def _split(line: str, separator: str) -> list[str]:
    try:
        return next(csv.reader([line], delimiter=separator))
    except csv.Error as error:
        raise FormatError(_UNRECOGNISED) from error


def _known_layout(lines: dict[int, str]) -> Layout | None:
    for number, line in lines.items():
        separator = max(_SEPARATORS, key=line.count)
        cells = _split(line, separator)
        if recognise(column_names(cells)):
            return Layout(cells, separator, number + 1)
        for profile in profiles().values():
            for pattern, names in profile.headerless.items():
                if re.match(pattern, line):
                    return Layout((names + [""] * len(cells))[: len(cells)], separator, number)
    return None


def _table_layout(lines: dict[int, str]) -> Layout:
    """The header is the first well-filled line that is as wide as most lines; titles are not."""
    shapes = {}
    for separator in _SEPARATORS:
        widths = Counter(len(_split(line, separator)) for line in lines.values())
        width, count = max(widths.items(), key=lambda item: (item[1], item[0]))
        if width > 1 and 2 * count >= len(lines):
            shapes[separator] = width
    for number, line in lines.items():
        for separator, width in sorted(shapes.items(), key=lambda item: -item[1]):
            cells = _split(line, separator)
            if len(cells) == width and 2 * sum(bool(cell.strip()) for cell in cells) > width:
                return Layout(cells, separator, number + 1)
    raise FormatError(_UNRECOGNISED)

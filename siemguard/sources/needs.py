"""What a command wants from its inputs. Columns that nobody wants are never parsed."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Needs:
    format: str | None = None  # overrides recognition
    statistics: bool = True  # packet statistics
    further: bool = True  # the label, and an exporter's own columns
    addresses: bool = False  # refuse an input without addresses and times
    columns: tuple[str, ...] = ()  # refuse an input without these; any table with them will do
    numeric: tuple[str, ...] = ()  # reject rows where these hold something other than a number

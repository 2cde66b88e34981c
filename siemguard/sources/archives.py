"""Where rotation puts a log, and what it calls it."""

import glob
import re
from pathlib import Path

_DATED = "*[0-9][0-9]*[0-9][0-9]*[0-9][0-9]*"
_ADDED = re.compile(r"\.(gz|zst|xz|bz2)$|\d[TZ]|[\W\d_]")


def relatives(log: Path) -> list[Path]:
    """Files that begin with its name: beside it, below it, or in a dated directory, as Zeek's."""
    here, above = (glob.escape(str(each)) for each in (log.parent, log.absolute().parent.parent))
    name = glob.escape(log.name.split(".")[0]) + "*"
    places = here, f"{here}/*", f"{above}/{_DATED}"
    return [Path(path) for place in places for path in sorted(glob.glob(f"{place}/{name}"))]  # noqa: PTH207


def is_archive_name(name: str, log: Path) -> bool:
    """Whether it is the log's own, with only a number or a date and a compression added."""
    rest = name.removeprefix(log.stem)
    is_extended = rest not in (name, log.suffix) and not rest[:1].isalnum()
    return is_extended and _ADDED.sub("", rest) == _ADDED.sub("", log.suffix)

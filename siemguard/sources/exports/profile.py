"""An exporter's columns and units, declared in `profiles/*.yaml`."""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cache
from importlib.resources import files

import yaml

from siemguard.flows.schema import ADDRESS_WORDS, KNOWN


@dataclass(frozen=True)
class Profile:
    """Names are as `column_name` gives them. Expressions are polars SQL; absent means null."""

    name: str
    requires: list[str]  # the columns by which the format is recognised
    fields: dict[str, str]  # times, addresses, ports and protocol: flow column -> source column
    columns: dict[str, str]  # flow column -> expression; later ones may use earlier ones
    label: str = "label"
    text: list[str] = field(default_factory=list)  # expressions read other columns as numbers
    aliases: dict[str, list[str]] = field(default_factory=dict)  # other spellings of a column
    skip: dict[str, str] = field(default_factory=dict)  # reason -> rows that are not IP flows
    tcp_flags: dict[str, str] = field(default_factory=dict)  # notation -> source column
    time_formats: list[str] = field(default_factory=list)  # besides ISO 8601 and epoch seconds
    keep_all: bool = False  # carry the source columns along even where they are converted
    sparse_keys: list[str] = field(default_factory=list)  # JSON keys that rows may leave out
    headerless: dict[str, list[str]] = field(default_factory=dict)  # row pattern -> columns

    def locate(self, header: Iterable[str]) -> dict[str, list[str]]:
        """For each name that expressions may use, the header's columns that hold it."""
        primary = {other: name for name, others in self.aliases.items() for other in others}
        found: dict[str, list[str]] = {}
        for column in header:
            found.setdefault(primary.get(column, column), []).append(column)
        return found

    def lacking(self, header: Iterable[str]) -> list[str]:
        found = self.locate(header)
        return [name for name in self.requires if name not in found]


def column_name(spelling: str) -> str:
    """Letter case, spaces and punctuation differ between copies of the same table."""
    return re.sub(r"\W+", "_", spelling.lower()).strip("_")


def column_names(spellings: Iterable[str]) -> list[str]:
    seen: Counter[str] = Counter()
    names = []
    for position, spelling in enumerate(spellings):
        name = column_name(spelling) or f"unnamed_{position}"
        while name in seen:
            seen[name] += 1
            name = f"{name}_{seen[name] - 1}"
        seen[name] += 1
        names.append(name)
    return names


_OWN_FIELDS = ("start", "src_ip", "dst_ip", "protocol", "src_port", "dst_port")
OWN = Profile(
    name="siemguard",
    requires=list(_OWN_FIELDS[:4]),
    fields={name: name for name in _OWN_FIELDS},
    columns={name: name for name in KNOWN if name not in (*_OWN_FIELDS, *ADDRESS_WORDS, "label")},
)


@cache
def profiles() -> dict[str, Profile]:
    declared = sorted((files(__package__) / "profiles").iterdir(), key=lambda path: path.name)
    loaded = [Profile(**yaml.safe_load(path.read_text("utf-8"))) for path in declared]
    return {profile.name: profile for profile in [OWN, *loaded]}


def recognise(header: list[str]) -> Profile | None:
    return next((profile for profile in profiles().values() if not profile.lacking(header)), None)

"""Decoded records to the flow table."""

from importlib.resources import files

import numpy as np
import polars as pl
import yaml

from siemguard.sources.exports.convert import Converter
from siemguard.sources.exports.profile import Profile, column_name, expression, inputs_of
from siemguard.sources.needs import Needs
from siemguard.sources.netflow.datagrams import Message
from siemguard.sources.tally import Tally

_MILLISECONDS = {"ms": 1, "us": 1000, "ns": 1000, "s": 1000}  # netflume gives the rest in seconds
_UPTIME_WRAP = 2.0**32
_TIME_FIELDS = [
    *(f"flow_{edge}_{unit}" for edge in ("start", "end") for unit in _MILLISECONDS),
    *("first_switched", "last_switched", "observation_time_ms", "system_init_time_ms"),
    *("ie158", "ie159", "ie161"),  # microseconds from start and from end to the export; duration
]


class RecordConverter:
    def __init__(self, needs: Needs, tally: Tally) -> None:
        declared = (files(__package__) / "profile.yaml").read_text("utf-8")
        profile = Profile(**yaml.safe_load(declared))
        formulas = [*profile.fields.values(), *profile.columns.values(), *profile.icmp]
        names = set(inputs_of(map(expression, formulas))) - {"start", "end", *profile.columns}
        # An enterprise's fields are named like e29305.1.
        keys = [name.replace("e29305_", "e29305.") for name in sorted(names)]
        self._schema = {
            key: pl.String if key.endswith("_addr") else pl.Float64
            for key in [*keys, *_TIME_FIELDS]
        }
        self._tally = tally
        wishes = Needs(statistics=needs.statistics, further=False)
        self._converter = Converter(self._cells([]), wishes, tally, profile)

    def convert(self, messages: list[Message]) -> pl.DataFrame:
        cells = self._cells(messages)
        numbers = np.arange(len(cells)) + self._tally.records + 1
        self._tally.records += len(cells)
        return self._converter.convert(cells, numbers)

    def _cells(self, messages: list[Message]) -> pl.DataFrame:
        records = [record for message in messages for record in message.records]
        cells = pl.DataFrame(records, self._schema, strict=False).rename(column_name)
        clocks = np.array([message[1:] for message in messages], float).reshape(-1, 3)
        clocks = clocks.repeat([len(message.records) for message in messages], axis=0)
        numbers = cells.hstack(
            pl.from_numpy(clocks, list(Message._fields[1:]), orient="row").fill_nan(None)
        )
        start = _time("start", "first_switched", "ie158")
        end = _time("end", "last_switched", "ie159").fill_null(start + pl.col("ie161"))
        observed = pl.coalesce("observation_time_ms", end, pl.col("exported") * 1000)
        times = numbers.select(start=start.fill_null(observed), end=end)
        return cells.drop(_TIME_FIELDS).hstack(times).cast(pl.String)


def _time(edge: str, uptime_field: str, delta_field: str) -> pl.Expr:
    """Epoch milliseconds, from whichever of the ways to give a time the exporter chose."""
    absolute = (
        pl.col(f"flow_{edge}_{unit}").replace(0, None) * scale
        for unit, scale in _MILLISECONDS.items()
    )
    exported = pl.col("exported") * 1000
    uptime = pl.coalesce(
        "uptime",
        exported - pl.coalesce("system_init_time_ms", "booted"),
        "last_switched",  # with no clock to go by, the flow is taken to have just ended
    )
    # The uptime counter wraps after 49 days, and a flow can seem to end just after its export.
    age = (uptime - pl.col(uptime_field) + _UPTIME_WRAP / 2) % _UPTIME_WRAP - _UPTIME_WRAP / 2
    return pl.coalesce(*absolute, exported - pl.col(delta_field) / 1000, exported - age)

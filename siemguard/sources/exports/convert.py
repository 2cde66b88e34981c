"""Rows of text to the flow table, by a profile; or to a plain table, without one."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from siemguard.errors import FormatError
from siemguard.flows.addresses import parse_addresses
from siemguard.flows.community_id import icmp_counterparts
from siemguard.flows.files import FORMULA_START
from siemguard.flows.ids import ID_PATTERN, row_ids
from siemguard.flows.labels import normalise_label
from siemguard.flows.schema import CORE, ICMP, ICMP6, KNOWN, SIDES, STATISTICS, TCP, conform
from siemguard.kernels import Array
from siemguard.sources.exports import values
from siemguard.sources.exports.profile import OWN, Profile, profiles, recognise
from siemguard.sources.exports.tcp_flags import parse_flags
from siemguard.sources.needs import Needs
from siemguard.sources.tally import Tally

TABLE = "table"
_TABLE_TIMES = ("start", "timestamp", "ts", "time", "starttime", "start_time", "stime", "datetime")
_DERIVED = ("id", "community_id", "src_ip", "dst_ip")
_LARGEST_COUNT = 2.0**53


@dataclass
class _Batch:
    """Rows on their way through a conversion, and which of them are still good."""

    cells: pl.DataFrame
    lines: Array
    tally: Tally
    good: Array

    def text(self, columns: list[str]) -> pl.Series:
        if len(columns) == 1:
            return self.cells[columns[0]]
        blank = pl.repeat(None, len(self.cells), dtype=pl.String)
        return self.cells.select(pl.coalesce(*columns, blank)).to_series()

    def drop(self, rows: pl.Series) -> Array:
        dropped = np.flatnonzero(rows.fill_null(False).to_numpy() & self.good)
        self.good[dropped] = False
        return dropped

    def check(self, name: str, text: pl.Series, parsed: pl.Series, required: bool = False) -> None:
        if parsed.null_count() == (0 if required else text.null_count()):
            return
        is_blank = text.str.strip_chars().is_in(["", "-"]).fill_null(True)
        bad = self.drop(parsed.is_null() & (~is_blank | required))
        if len(bad):
            cell = text[int(bad[0])]
            found = "is empty" if cell is None else f"is {cell[:40]!r}"
            example = f"line {self.lines[bad[0]]:,}: {name} {found}"
            self.tally.reject(f"unreadable {name}", len(bad), example)

    def numbers(self, name: str, text: pl.Series) -> pl.Series:
        parsed = values.numbers(text)
        self.check(name, text, parsed)
        return parsed.alias(name)


def choose_profile(header: list[str], needs: Needs) -> Profile | None:
    """None stands for a plain table."""
    if needs.format and needs.format != TABLE:
        profile = profiles()[needs.format]
        if lacking := profile.lacking(header):
            raise FormatError(f"not in {profile.name} format: it lacks {', '.join(lacking)}")
        return profile
    return None if needs.format else recognise(header)


class Converter:
    def __init__(self, sample: pl.DataFrame, needs: Needs, tally: Tally) -> None:
        """The sample is the start of the file, as text under the header's names."""
        header = sample.columns
        self._needs, self._tally = needs, tally
        self._profile = profile = choose_profile(header, needs)
        if not (profile or "label" in header or needs.columns or needs.format):
            shown = ", ".join(header[:6]) + (", ..." if len(header) > 6 else "")
            raise FormatError(f"its columns ({shown}) match no known flow log, and none is a label")
        tally.format = profile.name if profile else TABLE
        self.columns = header
        self._found = profile.locate(header) if profile else {name: [name] for name in header}
        self.addressed = profile is not None and all(
            self._is_filled(sample, profile.fields[name]) for name in ("start", "src_ip", "dst_ip")
        )
        self._carries_further = needs.further or not self.addressed
        self.wanted = header  # the columns that must be parsed
        if profile:
            self._plan(profile)

    def _is_filled(self, sample: pl.DataFrame, name: str) -> bool:
        columns = self._found.get(name, [])
        return any(sample.is_empty() or sample[column].count() for column in columns)

    def _plan(self, profile: Profile) -> None:
        self._expressions = {
            name: pl.sql_expr(sql)
            for name, sql in profile.columns.items()
            if (profile is not OWN or name in self._found)
            and (self._needs.statistics or name not in STATISTICS or name.endswith("_bytes"))
        }
        self._skips = {reason: pl.sql_expr(sql) for reason, sql in profile.skip.items()}
        self._label = pl.sql_expr(profile.label)
        expressions = [*self._expressions.values(), *self._skips.values()]
        if self._carries_further:
            expressions.append(self._label)
        self._inputs = sorted({name for each in expressions for name in each.meta.root_names()})
        used = {*self._inputs, *profile.fields.values()}
        self._converted = {column for name in used for column in self._found.get(name, [])}
        if not self._carries_further:
            read = self._converted | set(profile.tcp_flags.values())
            self.wanted = [name for name in self.columns if name in read]

    def convert(self, cells: pl.DataFrame, lines: Array) -> pl.DataFrame:
        batch = _Batch(cells, lines, self._tally, np.ones(len(cells), bool))
        flows = self._flows(batch, self._profile) if self._profile else self._table(batch)
        for name in self._needs.numeric:
            if name in cells.columns:
                batch.numbers(name, cells[name])
        if self._carries_further:
            flows = flows.hstack(self._further(cells, flows))
        if not self.addressed:
            flows = flows.with_columns(self._row_ids(cells))
        return flows if batch.good.all() else flows.filter(batch.good)

    def _table(self, batch: _Batch) -> pl.DataFrame:
        label = batch.text(self._found.get("label", []))
        table = label.to_frame("label").select(label=normalise_label(pl.col("label")))
        for name in (name for name in _TABLE_TIMES if name in self._found):
            return table.with_columns(start=values.times(batch.cells[name]))
        return table

    def _further(self, cells: pl.DataFrame, flows: pl.DataFrame) -> pl.DataFrame:
        hidden = {*flows.columns, *_DERIVED, *self._found.get("label", [])}
        if self._profile:
            hidden |= set(KNOWN)
            if not self._profile.keep_all and self.addressed:
                hidden |= self._converted
        further = cells.select(name for name in cells.columns if name not in hidden)
        return further.select(_restore_formula(pl.all())) if self._profile is OWN else further

    def _row_ids(self, cells: pl.DataFrame) -> pl.Series:
        fields = cells.drop("id", *self._found.get("label", []), strict=False)
        hashed = row_ids(fields)
        if "id" not in cells.columns:
            return hashed
        return cells["id"].zip_with(cells["id"].str.contains(ID_PATTERN).fill_null(False), hashed)

    def _flows(self, batch: _Batch, profile: Profile) -> pl.DataFrame:
        def source(name: str) -> pl.Series:
            return batch.text(self._found.get(name, [])).alias(name)

        numeric = [name for name in self._inputs if name not in profile.text and name != "label"]
        inputs = pl.DataFrame(
            [
                values.numbers(source(name)) if name in numeric else source(name)
                for name in self._inputs
            ]
            or [source("label")]
        )
        for reason, rows in self._skips.items():
            self._tally.skipped[reason] += len(batch.drop(inputs.select(rows).to_series()))
        fields = self._fields(batch, {name: source(text) for name, text in profile.fields.items()})
        for name in numeric:
            batch.check(name, source(name), inputs[name])

        measured = inputs.lazy()
        for name, expression in self._expressions.items():
            measured = measured.with_columns(_plausible(expression, KNOWN[name]).alias(name))
        label = normalise_label(_restore_formula(self._label)).alias("label")
        outputs = [*map(pl.col, self._expressions), *([label] if self._carries_further else [])]
        flows = conform(fields.hstack(measured.select(outputs).collect()), CORE)

        if profile.tcp_flags:
            notations = [
                parse_flags(kind, source(name)) for kind, name in profile.tcp_flags.items()
            ]
            both = pl.when(pl.col("protocol") == TCP).then(pl.coalesce(map(pl.lit, notations)))
            flows = flows.with_columns(
                src_tcp_flags=(both // 256).cast(pl.UInt8),
                dst_tcp_flags=(both % 256).cast(pl.UInt8),
            )
        return flows.with_columns(
            pl.col(total).fill_null(pl.col(f"src_{total}") + pl.col(f"dst_{total}"))
            for total in ("packets", "bytes")
        )

    def _fields(self, batch: _Batch, text: dict[str, pl.Series]) -> pl.DataFrame:
        assert self._profile
        start = values.times(text["start"], self._profile.time_formats)
        batch.check(text["start"].name, text["start"], start, required=self.addressed)
        columns = {"start": start}
        for side in SIDES:
            address = text[f"{side}_ip"]
            columns[f"{side}_high"], columns[f"{side}_low"] = parse_addresses(address)
            batch.check(address.name, address, columns[f"{side}_low"], required=self.addressed)
        protocol = values.protocols(text["protocol"])
        if "protocol_number" in text:
            protocol = protocol.fill_null(values.protocols(text["protocol_number"]))
        for side in SIDES:
            port = text[f"{side}_port"]
            columns[f"{side}_port"] = values.numbers(port).cast(pl.UInt16, strict=False)
            batch.check(port.name, port, columns[f"{side}_port"])
        return _standard_icmp(pl.DataFrame({**columns, "protocol": protocol}), text["src_port"])


def _plausible(value: pl.Expr, dtype: pl.DataType) -> pl.Expr:
    """Exporters write infinity, NaN or -1 for what they could not measure."""
    value = pl.when(value.cast(pl.Float64).is_between(0, _LARGEST_COUNT)).then(value)
    return value if dtype.is_float() else value.round().cast(dtype, strict=False)


def _restore_formula(text: pl.Expr) -> pl.Expr:
    return text.str.replace(f"^'({FORMULA_START})", "$1")


def _standard_icmp(fields: pl.DataFrame, port_text: pl.Series) -> pl.DataFrame:
    """Zeek calls ICMPv6 icmp. Argus packs code and type into one hexadecimal port."""
    is_icmp = values.is_icmp(pl.col("protocol"))
    if not fields.select(is_icmp.any()).item():
        return fields
    over_ipv6 = (pl.col("src_high") != 0) | (pl.col("dst_high") != 0)
    packed = is_icmp & pl.lit(port_text).str.contains("0x", literal=True)
    port = pl.col("src_port")
    fields = fields.with_columns(
        protocol=pl.when((pl.col("protocol") == ICMP) & over_ipv6)
        .then(ICMP6)
        .otherwise("protocol"),
        src_port=pl.when(packed).then(port % 256).otherwise(port),
        dst_port=pl.when(packed).then(port // 256).otherwise("dst_port"),
    )
    types = fields["src_port"].fill_null(255).to_numpy()
    reply = pl.Series(icmp_counterparts(fields["protocol"].fill_null(0).to_numpy(), types))
    return fields.with_columns(dst_port=pl.when(reply >= 0).then(reply).otherwise("dst_port"))

"""Flows and scores as people see them: CSV or Parquet, with ids and addresses as text."""

import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import polars as pl

from siemguard.errors import SiemguardError
from siemguard.flows.addresses import format_addresses
from siemguard.flows.community_id import community_ids
from siemguard.flows.ids import flow_ids
from siemguard.flows.schema import ADDRESS_WORDS, CORE, SIDES
from siemguard.flows.tcp_state import tcp_state

_FORMULA_START = r"[=+\-@\t\r]"

_LEADING = (
    "id", "start", "duration", "src_ip", "src_port", "dst_ip", "dst_port", "protocol",
    "src_packets", "dst_packets", "src_bytes", "dst_bytes", "packets", "bytes", "community_id",
    "label", "tcp_state",
)  # fmt: skip


def present(flows: pl.DataFrame, with_community_id: bool = True) -> pl.DataFrame:
    """The public form of a batch. Its text columns cost too much to carry through scoring."""
    flows = flows.with_columns(flow_ids(flows))
    if set(CORE) <= set(flows.columns):
        addresses = [format_addresses(flows, side) for side in SIDES]
        community = [community_ids(flows)] if with_community_id else []
        flows = flows.with_columns(*addresses, *community, tcp_state()).drop(ADDRESS_WORDS)
        if "label" not in flows.columns:
            flows = flows.with_columns(label=pl.lit(None, pl.String))
    leading = [name for name in _LEADING if name in flows.columns]
    return flows.select(*leading, pl.exclude(leading))


@contextmanager
def table_writer(path: Path) -> Iterator[Callable[[pl.DataFrame], None]]:
    """Write batches, whose columns may differ, as one file that appears when it is whole."""
    suffix = path.suffix.lower()
    if suffix not in (".csv", ".parquet"):
        raise SiemguardError(f"{path}: the name must end in .csv or .parquet")
    if not path.parent.is_dir():
        raise SiemguardError(f"{path}: the directory {path.parent} does not exist")
    with tempfile.TemporaryDirectory(prefix=".siemguard-", dir=path.parent) as scratch:
        parts: list[Path] = []

        def write(batch: pl.DataFrame) -> None:
            parts.append(Path(scratch, f"{len(parts)}.arrow"))
            batch.write_ipc(parts[-1], compression="lz4")

        yield write
        if not parts:
            return
        table = pl.concat([pl.scan_ipc(part, glob=False) for part in parts], how="diagonal_relaxed")
        whole = Path(scratch, "whole")
        if suffix == ".csv":
            text = _defuse_formulas(pl.col(pl.String))
            table.with_columns(text).sink_csv(whole, datetime_format="%Y-%m-%dT%H:%M:%S%.6fZ")
        else:
            table.sink_parquet(whole)
        whole.replace(path)


def _defuse_formulas(text: pl.Expr) -> pl.Expr:
    is_number = text.cast(pl.Float64, strict=False).is_not_null()
    return pl.when(is_number).then(text).otherwise(text.str.replace(f"^({_FORMULA_START})", "'$1"))


def restore_formula(text: pl.Expr) -> pl.Expr:
    """Undo the quote that keeps a spreadsheet from running a cell."""
    return text.str.replace(f"^'({_FORMULA_START})", "$1")

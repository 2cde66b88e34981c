"""Columns of text to typed columns. A cell that cannot be read becomes null."""

from collections.abc import Callable, Sequence

import polars as pl

from siemguard.flows.schema import ICMP, ICMP6, PROTOCOL_NAMES, TIME, UDP

_ISO_FORMATS = (
    "%Y-%m-%dT%H:%M:%S%.f%#z",
    "%Y-%m-%d %H:%M:%S%.f",
    "%Y-%m-%dT%H:%M:%S%.f",
    "%Y-%m-%d %H:%M:%S%.f%#z",
    "%Y-%m-%d %H:%M",
)
_LATEST_SECOND = 1 << 33

_PROTOCOLS = {
    **{name: number for number, name in PROTOCOL_NAMES.items()},
    **{str(number): number for number in range(256)},
    **{f"{number}.0": number for number in range(256)},
    **dict.fromkeys(("rtp", "rtcp", "udt"), UDP),  # Argus names what it finds inside UDP
    "icmp6": ICMP6,
    "icmpv6": ICMP6,
    "ip": 0,
}


def _first_that_reads(
    text: pl.Series, parsers: Sequence[Callable[[pl.Series], pl.Series]]
) -> pl.Series:
    """Each parser sees only the cells that the ones before it could not read."""
    values = parsers[0](text)
    for parser in parsers[1:]:
        if values.null_count() == text.null_count():
            break
        unread = (values.is_null() & text.is_not_null()).arg_true()
        values.scatter(unread, parser(text.gather(unread).str.strip_chars()))
    return values


def _float(text: pl.Series) -> pl.Series:
    return text.cast(pl.Float64, strict=False)


def _hexadecimal(text: pl.Series) -> pl.Series:
    digits = text.str.extract("^0x([0-9a-fA-F]{1,8})$")
    return _float(digits.str.to_integer(base=16))


def numbers(text: pl.Series) -> pl.Series:
    """Infinity and NaN read as numbers here, since they do not make a row bad."""
    return _first_that_reads(text, [_float, _float, _hexadecimal])


def times(text: pl.Series, formats: Sequence[str] = ()) -> pl.Series:
    """Times without a zone are taken as UTC."""

    def epoch(cells: pl.Series) -> pl.Series:
        seconds = pl.lit(_float(cells))
        microseconds = pl.when(seconds.is_between(0, _LATEST_SECOND)).then(seconds * 1e6)
        return pl.select(microseconds.round().cast(pl.Int64)).to_series()

    def formatted(pattern: str) -> Callable[[pl.Series], pl.Series]:
        def parse(cells: pl.Series) -> pl.Series:
            parsed = cells.str.to_datetime(pattern, time_unit="us", strict=False, cache=False)
            microseconds = parsed.to_physical()
            # A two-digit year would otherwise be read as the first century.
            return microseconds.set(
                ~microseconds.is_between(-(10**11), _LATEST_SECOND * 10**6), None
            )

        return parse

    parsers = [*map(formatted, formats), epoch, *map(formatted, _ISO_FORMATS)]
    return _first_that_reads(text, parsers).cast(TIME)


def protocols(text: pl.Series) -> pl.Series:
    known = {name: _PROTOCOLS.get(name.strip().lower()) for name in text.drop_nulls().unique()}
    return text.replace_strict(known, default=None, return_dtype=pl.UInt8)


def is_icmp(protocol: pl.Expr) -> pl.Expr:
    return (protocol == ICMP) | (protocol == ICMP6)

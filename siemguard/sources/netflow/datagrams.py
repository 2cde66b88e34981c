"""Export datagrams to records, with each exporter's templates, sampling rate and clock."""

import struct
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from netflume.ie import IE
from netflume.parse import TemplateStore, parse_message
from netflume.sampling import sampling_rate

from siemguard.kernels import Array
from siemguard.sources.netflow.fields import COLUMN, SAMPLING, Layout
from siemguard.sources.tally import Tally

MAX_TEMPLATES = 4096
MAX_TEMPLATE_FIELDS = 512
MAX_EXPORTERS = 4096
MAX_EARLY_BYTES = 16 << 20  # of data whose template has not come yet

_HEADER_BYTES = {5: 24, 9: 20, 10: 16}
_FIRST_DATA_SET = 256
_MAX_SAMPLERS = 64  # of one exporter
_SET_OVERHEAD = 256  # roughly what Python spends on holding a set, however small
_CUT_OFF = "datagram cut off"
# Version 5's fixed record, as information elements and lengths. 0 stands for what is not read.
_V5_FIELDS = (
    (8, 4), (12, 4), (0, 8), (2, 4), (1, 4), (22, 4), (21, 4), (7, 2), (11, 2), (0, 1), (6, 1),
    (4, 1), (0, 9),
)  # fmt: skip
_V5 = Layout.of([(*IE.get(element, ("", "")), length) for element, length in _V5_FIELDS])


class Message(NamedTuple):
    records: Array
    exported: int  # epoch seconds
    uptime: int | None  # milliseconds, at that time
    booted: float | None  # epoch milliseconds


class _Header(NamedTuple):
    sender: str
    domain: int
    exported: int
    uptime: int | None

    @property
    def address(self) -> str:
        return self.sender.split()[0]


@dataclass
class _Exporter:
    """What an exporter has said about itself."""

    booted: float | None = None
    rates: dict[float | None, int] = field(default_factory=dict)  # by sampler; None for the latest


class _DataSet(NamedTuple):
    header: _Header
    template: int
    body: bytes
    is_cut: bool


class _Templates(TemplateStore):
    """Keeps the work that one datagram can cause in proportion to its size."""

    def __init__(self) -> None:
        super().__init__(MAX_TEMPLATES, max_pending=1)
        self.refused = 0

    def put(self, exporter: Any, domain: Any, tid: Any, fields: Any, options: Any = False) -> Any:
        if len(fields) > MAX_TEMPLATE_FIELDS:
            self.refused += 1
            return False
        return super().put(exporter, domain, tid, fields, options)

    def layout(self, data: _DataSet) -> Layout | None:
        fields, is_options = self.get(data.header.sender, data.header.domain, data.template)
        return _layout(tuple(fields), is_options) if fields else None


_layout = lru_cache(MAX_TEMPLATES)(Layout.of)


class DatagramDecoder:
    def __init__(self, tally: Tally) -> None:
        self._tally = tally
        self._templates = _Templates()
        self._exporters: dict[tuple[str, int], _Exporter] = {}
        self._early: deque[_DataSet] = deque()
        self._early_bytes = 0

    def decode(self, datagram: bytes, address: str, port: int) -> Iterator[Message]:
        """Lazily, since a template can release more records than fit a batch."""
        version = int.from_bytes(datagram[:2])
        if version not in _HEADER_BYTES:
            is_sflow = datagram.startswith(b"\0\0\0\5")
            self._refuse("sFlow datagram" if is_sflow else "not NetFlow v5, v9 or IPFIX", address)
        elif len(datagram) < _HEADER_BYTES[version]:
            self._refuse(_CUT_OFF, address)
        elif version == 5:
            yield self._fixed(datagram, address)
        elif version == 9:
            uptime, exported, domain = struct.unpack_from("!4xII4xI", datagram)
            header = _Header(f"{address} 9", domain, exported, uptime)
            yield from self._sets(header, datagram[:20], datagram[20:])
        else:  # IPFIX templates belong to a transport session, not to an address
            length, exported, domain = struct.unpack_from("!2xHI4xI", datagram)
            header = _Header(f"{address} 10 {port}", domain, exported, None)
            without_length = datagram[:2] + bytes(2) + datagram[4:16]
            yield from self._sets(header, without_length, datagram[16 : length or None])

    def give_up_waiting(self) -> None:
        self._forget_early(down_to=0)

    def _refuse(self, reason: str, address: str, count: int = 1) -> None:
        """What cannot be split into records counts as one."""
        self._tally.lose(reason, count, f"from {address}: {reason}")

    def _fixed(self, datagram: bytes, address: str) -> Message:
        count, uptime, exported, sampling = struct.unpack_from("!2xHII10xH", datagram)
        records = _V5.read(datagram[_HEADER_BYTES[5] :])[:count]
        if len(records) < count:
            self._refuse(_CUT_OFF, address)
        # Some routers give the interval without the mode bits.
        records[:, COLUMN["rate"]] = sampling & 0x3FFF or 1
        return Message(records, exported, uptime, None)

    def _sets(self, header: _Header, header_bytes: bytes, rest: bytes) -> Iterator[Message]:
        templates, messages, at = self._templates, [], 0
        learned = templates.learned
        while at + 4 <= len(rest):
            kind, length = struct.unpack_from("!HH", rest, at)
            if length < 4:  # padding
                break
            data = _DataSet(header, kind, rest[at + 4 : at + length], at + length > len(rest))
            if kind < _FIRST_DATA_SET:
                parse_message(header_bytes + rest[at : at + length], header.sender, templates)
                self._refuse(_CUT_OFF, header.address, data.is_cut)
                self._count_template_limits(header.address)
            else:
                messages += self._read_or_hold(data)
            at += length
        if templates.learned > learned:
            waiting, self._early, self._early_bytes = self._early, deque(), 0
            while waiting:
                yield from self._read_or_hold(waiting.popleft())
        yield from messages

    def _read_or_hold(self, data: _DataSet) -> list[Message]:
        header = data.header
        if not (layout := self._templates.layout(data)):
            self._early.append(data)
            self._early_bytes += len(data.body) + _SET_OVERHEAD
            self._forget_early(down_to=MAX_EARLY_BYTES)
            return []
        records, exporter = layout.read(data.body), self._exporter(header)
        if data.is_cut:
            self._refuse(_CUT_OFF, header.address)
        elif data.body and not len(records):
            self._refuse("data that does not fit its template", header.address)
        if layout.is_options:
            _take_note(exporter, records)
            return []
        records[:, COLUMN["rate"]] = _rates(exporter, records, layout.tells_sampling)
        return [Message(records, header.exported, header.uptime, exporter.booted)]

    def _exporter(self, header: _Header) -> _Exporter:
        key = header.sender, header.domain
        exporter = self._exporters[key] = self._exporters.pop(key, _Exporter())
        if len(self._exporters) > MAX_EXPORTERS:
            del self._exporters[next(iter(self._exporters))]  # silent for longest
        return exporter

    def _forget_early(self, down_to: int) -> None:
        while self._early_bytes > down_to:
            early = self._early.popleft()
            self._early_bytes -= len(early.body) + _SET_OVERHEAD
            self._refuse("data without a template", early.header.address)

    def _count_template_limits(self, address: str) -> None:
        templates = self._templates
        self._refuse(f"template of over {MAX_TEMPLATE_FIELDS} fields", address, templates.refused)
        self._refuse(f"template evicted beyond {MAX_TEMPLATES}", address, templates.evicted)
        templates.refused = templates.evicted = 0


def _statements(records: Array) -> list[bytes]:
    """What each record says about sampling."""
    cells = np.ascontiguousarray(records[:, : len(SAMPLING)])
    return list(cells.view(f"V{cells.itemsize * len(SAMPLING)}").ravel().tolist())


@lru_cache(1024)
def _sampler_and_rate(statement: bytes) -> tuple[float | None, int | None]:
    given = zip(SAMPLING, np.frombuffer(statement).tolist(), strict=True)
    fields = {name: value for name, value in given if not np.isnan(value)}
    return fields.get("sampler_id", fields.get("selector_id")), sampling_rate(fields)


def _take_note(exporter: _Exporter, options: Array) -> None:
    for booted in options[:, COLUMN["system_init_time_ms"]].tolist():
        exporter.booted = exporter.booted if np.isnan(booted) else booted
    for sampler, rate in map(_sampler_and_rate, _statements(options)):
        if rate:
            if len(exporter.rates) > _MAX_SAMPLERS:
                exporter.rates.clear()
            exporter.rates[None] = exporter.rates[sampler] = rate


def _rates(exporter: _Exporter, records: Array, tell_their_own: bool) -> int | list[int]:
    usual = exporter.rates.get(None, 1)
    if not tell_their_own:
        return usual
    stated = map(_sampler_and_rate, _statements(records))
    return [rate or exporter.rates.get(sampler, usual) for sampler, rate in stated]

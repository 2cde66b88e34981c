"""Export datagrams to records, with each exporter's templates, sampling rate and clock."""

import struct
from collections import Counter, deque
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeAlias

from netflume.parse import TemplateStore, parse_message
from netflume.sampling import sampling_rate

from siemguard.sources.tally import Tally

MAX_TEMPLATES = 4096
MAX_TEMPLATE_FIELDS = 512
MAX_EXPORTERS = 4096
MAX_EARLY_BYTES = 16 << 20  # of data whose template has not come yet

_HEADER_BYTES = {5: 24, 9: 20, 10: 16}
_ADDRESS_BYTES = {"ipv4": 4, "ipv6": 16}
_FIRST_DATA_SET = 256
_MAX_SAMPLERS = 64  # of one exporter
_SET_OVERHEAD = 256  # roughly what Python spends on holding a set, however small

Fields: TypeAlias = dict[str, Any]


class Message(NamedTuple):
    records: list[Fields]
    exported: int  # epoch seconds
    uptime: int | None  # milliseconds, at that time
    booted: int | None  # epoch milliseconds


@dataclass
class _Exporter:
    """What an exporter has said about itself."""

    booted: int | None = None
    rates: dict[object, int] = field(default_factory=dict)  # by sampler; None for the latest


class _EarlySet(NamedTuple):
    sender: str
    domain: int
    template: int
    datagram: bytes  # the header and this set alone


class _Templates(TemplateStore):
    """Keeps the work that one datagram can cause in proportion to its size."""

    def __init__(self) -> None:
        super().__init__(MAX_TEMPLATES, max_pending=1)
        self.refused = 0

    def put(self, exporter: Any, domain: Any, tid: Any, fields: Any, options: Any = False) -> Any:
        if len(fields) > MAX_TEMPLATE_FIELDS:
            self.refused += 1
            return False
        usable = [_usable(name, kind, length) for name, kind, length in fields if length]
        return super().put(exporter, domain, tid, usable, options)


class DatagramDecoder:
    def __init__(self, tally: Tally) -> None:
        self._tally = tally
        self._templates = _Templates()
        self._exporters: dict[tuple[str, int], _Exporter] = {}
        self._early: deque[_EarlySet] = deque()
        self._early_bytes = 0

    def decode(self, datagram: bytes, address: str, port: int) -> list[Message]:
        version = int.from_bytes(datagram[:2])
        if version not in _HEADER_BYTES:
            is_sflow = datagram.startswith(b"\0\0\0\5")
            self._refuse("sFlow datagram" if is_sflow else "not NetFlow v5, v9 or IPFIX", address)
            return []
        if len(datagram) < _HEADER_BYTES[version]:
            self._refuse("datagram cut off", address)
            return []
        # IPFIX templates belong to a transport session; those of version 9, to an address.
        sender = f"{address} {version} {port if version == 10 else ''}"
        if version == 5:
            return [self._parse(datagram, sender)]

        header, messages = datagram[: _HEADER_BYTES[version]], []
        if version == 10:  # each set is parsed alone, so the length must go
            datagram = datagram[: int.from_bytes(header[2:4]) or None]
            header = header[:2] + bytes(2) + header[4:]
        domain, learned = int.from_bytes(header[-4:]), self._templates.learned
        for kind, body in _sets(datagram, len(header)):
            if kind < _FIRST_DATA_SET or self._templates.get(sender, domain, kind)[0]:
                messages.append(self._parse(header + body, sender))
            else:
                self._hold(_EarlySet(sender, domain, kind, header + body))
        if self._templates.learned > learned:
            messages = self._retry(sender) + messages
        self._count_template_limits(address)
        return messages

    def _refuse(self, reason: str, address: str, count: int = 1) -> None:
        """What cannot be split into records counts as one."""
        self._tally.lose(reason, count, f"from {address}: {reason}")

    def give_up_waiting(self) -> None:
        self._forget_early(down_to=0)

    def _parse(self, datagram: bytes, sender: str) -> Message:
        header, records, options = self._unpack(datagram, sender)
        exporter = self._exporter(sender, header["domain"])
        if header["version"] == 5:  # some routers give the interval without the mode bits
            exporter.rates[None] = int.from_bytes(datagram[22:24]) & 0x3FFF or 1
        for option in options:
            exporter.booted = option.get("system_init_time_ms", exporter.booted)
            if rate := sampling_rate(option):
                if len(exporter.rates) > _MAX_SAMPLERS:
                    exporter.rates.clear()
                exporter.rates[None] = exporter.rates[_sampler(option)] = rate
        usual = exporter.rates.get(None, 1)
        states_rate = records and sampling_rate(records[0])  # they share a template
        if states_rate or exporter.rates:
            for record in records:
                own = states_rate and sampling_rate(record)
                record["rate"] = own or exporter.rates.get(_sampler(record), usual)
        return Message(records, header["unix_secs"], header["sys_uptime"], exporter.booted)

    def _unpack(self, datagram: bytes, sender: str) -> tuple[Fields, list[Fields], list[Fields]]:
        faults: Counter[str] = Counter()
        header, records, options = parse_message(datagram, sender, self._templates, faults)
        is_ipfix = header["version"] == 10
        body = datagram[_HEADER_BYTES[header["version"]] :]
        is_data = header["version"] != 5 and int.from_bytes(body[:2]) >= _FIRST_DATA_SET
        if is_data and not (is_ipfix or records or options):
            # Some routers use IPFIX's fields of variable length in version 9.
            as_ipfix = struct.pack("!H10xI", 10, header["domain"]) + body
            _, records, options = parse_message(as_ipfix, sender, self._templates)
        if faults["truncated"]:
            self._refuse("datagram cut off", sender.split()[0])
        elif is_data and len(body) > 4 and not (records or options):
            self._refuse("data that does not fit its template", sender.split()[0])
        return header, records, options

    def _exporter(self, sender: str, domain: int) -> _Exporter:
        exporter = self._exporters.pop((sender, domain), None) or _Exporter()
        self._exporters[sender, domain] = exporter
        if len(self._exporters) > MAX_EXPORTERS:
            del self._exporters[next(iter(self._exporters))]  # silent for longest
        return exporter

    def _hold(self, early: _EarlySet) -> None:
        self._early.append(early)
        self._early_bytes += len(early.datagram) + _SET_OVERHEAD
        self._forget_early(down_to=MAX_EARLY_BYTES)

    def _forget_early(self, down_to: int) -> None:
        while self._early_bytes > down_to:
            early = self._early.popleft()
            self._early_bytes -= len(early.datagram) + _SET_OVERHEAD
            self._refuse("data without a template", early.sender.split()[0])

    def _retry(self, sender: str) -> list[Message]:
        waiting, self._early, self._early_bytes = self._early, deque(), 0
        messages = []
        for early in waiting:
            if early.sender == sender and self._templates.get(*early[:3])[0]:
                messages.append(self._parse(early.datagram, sender))
            else:
                self._hold(early)
        return messages

    def _count_template_limits(self, address: str) -> None:
        templates = self._templates
        self._refuse(f"template of over {MAX_TEMPLATE_FIELDS} fields", address, templates.refused)
        self._refuse(f"template evicted beyond {MAX_TEMPLATES}", address, templates.evicted)
        templates.refused = templates.evicted = 0


def _sets(datagram: bytes, at: int) -> Iterator[tuple[int, bytes]]:
    while at + 4 <= len(datagram):
        kind, length = struct.unpack_from("!HH", datagram, at)
        if length < 4:  # padding
            return
        yield kind, datagram[at : at + length]
        at += length


def _usable(name: str, kind: str, length: int) -> tuple[str, str, int]:
    """A field of the wrong size for its type loses its name, so every value has the right type."""
    fits = length == _ADDRESS_BYTES[kind] if kind in _ADDRESS_BYTES else length <= 8
    return (name, kind, length) if fits else ("unused", "auto", length)


def _sampler(fields: Fields) -> object:
    return fields.get("sampler_id", fields.get("selector_id"))

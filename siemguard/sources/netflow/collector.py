"""The UDP socket that routers export to."""

import socket
import struct
import time
from collections import deque
from collections.abc import Sequence
from functools import lru_cache
from ipaddress import IPv6Address, ip_address, ip_network

import polars as pl

from siemguard.errors import SiemguardError
from siemguard.flows.addresses import Network
from siemguard.kernels import Snapshot
from siemguard.sources.needs import Needs
from siemguard.sources.netflow.datagrams import DatagramDecoder, Message
from siemguard.sources.netflow.records import RecordConverter
from siemguard.sources.pairing import Pairing
from siemguard.sources.source import BATCH_FLOWS
from siemguard.sources.tally import DROPPED, Tally

PAIRING_SECONDS = 10.0
_LOOPBACK = (ip_network("127.0.0.0/8"), ip_network("::1/128"))
_RECEIVE_BUFFER = 32 << 20  # the kernel caps it at net.core.rmem_max
_DATAGRAMS_PER_READ = 4096
_SO_MEMINFO, _MEMINFO = 55, struct.Struct("9I")  # the last number counts drops


class NetflowCollector:
    addressed = is_caught_up = True

    def __init__(
        self,
        needs: Needs,
        host: str = "127.0.0.1",
        port: int = 2055,
        exporters: Sequence[Network] = (),
        pairing_seconds: float = PAIRING_SECONDS,
    ) -> None:
        """Only `exporters` are heard. A record waits `pairing_seconds` for its other direction."""
        self.tally = Tally(unit="records")
        self._decoder = DatagramDecoder(self.tally)
        self._records = RecordConverter(needs, self.tally)
        self._pairing, self._pairing_seconds = Pairing(), pairing_seconds
        self._deadlines: deque[tuple[float, int]] = deque()  # and how many records have that one
        self._exporters = exporters or _LOOPBACK
        self._is_allowed = lru_cache(1024)(self._is_exporter)
        self._dropped = 0
        self.columns = self._pairing.add(self._records.convert([])).columns
        self._socket = _listen(host, port, bool(exporters))
        self.port: int = self._socket.getsockname()[1]

    def _is_exporter(self, text: str) -> bool:
        address = ip_address(text)
        if isinstance(address, IPv6Address):
            address = address.ipv4_mapped or address
        return any(address in network for network in self._exporters)

    def read(self) -> pl.DataFrame | None:
        batches, now = [], time.monotonic()
        if messages := self._receive():
            batches.append(self._pairing.add(self._records.convert(messages)))
            self._deadlines.append((now + self._pairing_seconds, self._pairing.arrived))
        overdue = 0
        while self._deadlines and self._deadlines[0][0] <= now:
            _, overdue = self._deadlines.popleft()
        if overdue:
            batches.append(self._pairing.release(overdue))
        flows = pl.concat(batches) if batches else None
        return flows if flows is not None and len(flows) else None

    def _receive(self) -> list[Message]:
        messages: list[Message] = []
        records = 0
        for _ in range(_DATAGRAMS_PER_READ):
            try:
                datagram, (address, port, *_) = self._socket.recvfrom(1 << 16)
            except BlockingIOError:
                break
            if not self._is_allowed(address):
                self.tally.lose("exporter not allowed", 1, f"{address} is not allowed")
                continue
            for message in self._decoder.decode(datagram, address, port):
                if message.records:
                    messages.append(message)
                    records += len(message.records)
            if records >= BATCH_FLOWS:
                break
        self._count_drops()
        return messages

    def _count_drops(self) -> None:
        counters = self._socket.getsockopt(socket.SOL_SOCKET, _SO_MEMINFO, _MEMINFO.size)
        before, self._dropped = self._dropped, _MEMINFO.unpack(counters)[-1]
        self.tally.lose(DROPPED, (self._dropped - before) % (1 << 32))

    def finish(self) -> pl.DataFrame:
        """All that has arrived, paired or not."""
        latest = self._pairing.add(self._records.convert(self._receive()))
        self._decoder.give_up_waiting()
        self._deadlines.clear()
        return pl.concat([latest, self._pairing.release(self._pairing.arrived)])

    def snapshot(self) -> Snapshot:
        """The records that wait for their other half. Exporters send their templates again."""
        return self._pairing.snapshot()

    def restore(self, snapshot: Snapshot) -> None:
        self._pairing.restore(snapshot)
        self._deadlines = deque([(time.monotonic() + self._pairing_seconds, self._pairing.arrived)])

    def faults(self, settled: bool = True) -> list[str]:
        return []  # bad datagrams are in the tally

    def commit(self) -> None:
        """Nothing is sent again."""

    def close(self) -> None:
        self._socket.close()


def _listen(host: str, port: int, has_allow_list: bool) -> socket.socket:
    try:
        address = ip_address(host)
    except ValueError as error:
        raise SiemguardError(
            f"the NetFlow collector's host {host!r} is not an IP address"
        ) from error
    if not (address.is_loopback or has_allow_list):
        raise SiemguardError(
            f"a NetFlow collector on {host} would take flows from anyone; "
            "list the routers' addresses under `exporters`"
        )
    family = socket.AF_INET if address.version == 4 else socket.AF_INET6
    listener = socket.socket(family, socket.SOCK_DGRAM | socket.SOCK_NONBLOCK)
    try:
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, _RECEIVE_BUFFER)
        listener.bind((host, port))
    except OSError as error:
        listener.close()
        raise SiemguardError(f"cannot listen on {host} port {port}: {error.strerror}") from error
    return listener

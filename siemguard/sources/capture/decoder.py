"""One capture file's bytes, through the meter."""

import numpy as np
import polars as pl

from siemguard.errors import FormatError
from siemguard.kernels import Array, Snapshot
from siemguard.sources.capture import headers
from siemguard.sources.capture.containers import Container
from siemguard.sources.capture.meter import Meter
from siemguard.sources.capture.statistics import FINISHED, to_flows
from siemguard.sources.tally import Tally


class CaptureDecoder:
    """The meter outlives the file, so that a flow can go on in the next of a rotated set."""

    chunk_bytes = 1 << 19  # small enough to be decoded while it is still in the CPU's cache
    addressed = True

    def __init__(self, head: bytes, meter: Meter, tally: Tally, with_statistics: bool) -> None:
        self._container = Container(head)
        self._fragments = np.zeros(headers.FRAGMENT_SLOTS, headers.FRAGMENT)
        self._meter = meter
        self._tally = tally
        self._with_statistics = with_statistics
        self._finished: list[Array] = []
        self._unsupported_link = 0
        self.ready = 0
        self.columns = self.take().columns
        tally.unit = "packets"

    def feed(self, data: Array) -> int:
        frames, used = self._container.split(data)
        if not len(frames):
            return used
        if not self._tally.records and not self._meter.continues_at(frames["time"][0]):
            self._keep(self._meter.flush())
        packets = np.empty(len(frames), headers.PACKET)
        fates = np.zeros(4, np.int64)
        count = headers.decode_frames(data, frames, self._fragments, packets, fates)
        self._keep(self._meter.add(packets[:count]))

        self._tally.records += len(frames)
        self._tally.skipped["not IP"] += int(fates[headers.NOT_IP])
        if fates[headers.DAMAGED]:
            self._tally.reject("damaged or short header", int(fates[headers.DAMAGED]))
        if fates[headers.UNSUPPORTED_LINK]:
            self._tally.reject("unsupported link type", int(fates[headers.UNSUPPORTED_LINK]))
            self._unsupported_link = int(frames["link"][0])
        return used

    def _keep(self, finished: Array) -> None:
        if len(finished):
            self._finished.append(finished.view(np.uint8))  # bytes join faster than nested records
            self.ready += len(finished)

    def finish(self, rest: Array) -> None:
        records = self._tally.records
        if len(rest):
            raise FormatError(f"the capture is cut off after {records:,} whole packets")
        if records and self._tally.rejected["unsupported link type"] == records:
            raise FormatError(f"link type {self._unsupported_link} is not supported")

    def take(self) -> pl.DataFrame:
        finished = np.concatenate([np.empty(0, np.uint8), *self._finished]).view(FINISHED)
        self._finished, self.ready = [], 0
        return to_flows(finished, self._with_statistics)

    def snapshot(self) -> Snapshot:
        return {"container": self._container.snapshot()}

    def restore(self, snapshot: Snapshot) -> None:
        self._container.restore(snapshot["container"])

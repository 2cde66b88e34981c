"""A capture or text file, possibly gzipped and possibly still growing, read in batches."""

import gzip
import zlib
from io import BufferedIOBase

import numpy as np
import polars as pl

from siemguard.errors import FormatError
from siemguard.kernels import Snapshot
from siemguard.sources.capture.containers import MAX_RECORD_BYTES, container_format
from siemguard.sources.capture.decoder import CaptureDecoder
from siemguard.sources.capture.meter import Meter
from siemguard.sources.exports.decoder import TextDecoder
from siemguard.sources.needs import Needs
from siemguard.sources.source import BATCH_FLOWS
from siemguard.sources.tally import Tally

CAPTURE = "pcap"
HEAD_BYTES = 1 << 17
_MAX_BYTES_PER_BATCH = 128 << 20  # keeps a long, quiet capture from holding up its caller


class StreamSource:
    def __init__(self, file: BufferedIOBase, is_gzip: bool, needs: Needs, meter: Meter) -> None:
        self._stream: BufferedIOBase = gzip.GzipFile(fileobj=file) if is_gzip else file
        self._buffer = np.empty(2 * MAX_RECORD_BYTES + TextDecoder.chunk_bytes, np.uint8)
        self._held = 0  # bytes at the start of the buffer that are read but not yet decoded
        self._offset = 0  # bytes decoded
        self._fault: FormatError | None = None
        self.tally = Tally()

        self._fill(HEAD_BYTES)
        head = self._buffer[: self._held].tobytes()
        if not head:
            raise self._fault or FormatError("the file is empty")
        self._decoder: CaptureDecoder | TextDecoder
        container = container_format(head)
        if needs.format and (needs.format == CAPTURE) != bool(container):
            raise FormatError(f"not in {needs.format} format")
        if container:
            self.tally.format = container
            self._decoder = CaptureDecoder(head, meter, self.tally, needs.statistics)
        else:
            self._decoder = TextDecoder(head, needs, self.tally)
        self.addressed, self.columns = self._decoder.addressed, self._decoder.columns

    def _fill(self, count: int) -> int:
        """Read in small steps, so that all that comes before any damage is kept."""
        before = self._held
        room = self._buffer.data[: before + count]
        try:
            while not self._fault and (got := self._stream.readinto1(room[self._held :])):
                self._held += got
        except EOFError:
            self._fault = FormatError("the gzip data is cut off")
        except (gzip.BadGzipFile, zlib.error) as error:
            self._fault = FormatError(f"the gzip data is damaged ({error})")
        return self._held - before

    def read(self) -> pl.DataFrame | None:
        began = self._offset
        while self._decoder.ready < BATCH_FLOWS and self._offset - began < _MAX_BYTES_PER_BATCH:
            got = self._fill(max(self._decoder.chunk_bytes - self._held, HEAD_BYTES))
            try:
                used = self._decoder.feed(self._buffer[: self._held]) if self._held else 0
            except FormatError:
                if self._offset == began:
                    raise
                break  # hand over what came first; the next call meets the fault again
            self._buffer[: self._held - used] = self._buffer[used : self._held]
            self._held -= used
            self._offset += used
            if not got and not used:
                break
        return self._decoder.take() if self._offset > began else None

    def finish(self) -> pl.DataFrame:
        if self._fault:
            raise self._fault
        rest, self._held = self._buffer[: self._held], 0
        self._decoder.finish(rest)
        self._offset += len(rest)
        return self._decoder.take()

    def snapshot(self) -> Snapshot:
        return {"offset": self._offset, "decoder": self._decoder.snapshot()}

    def restore(self, snapshot: Snapshot) -> None:
        self._offset, self._held, self._fault = snapshot["offset"], 0, None
        self._stream.seek(self._offset)
        self._decoder.restore(snapshot["decoder"])

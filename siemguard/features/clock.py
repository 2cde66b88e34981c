"""An input's own time: it only moves forward, and one wild timestamp does not move it."""

import numpy as np

from siemguard.kernels import Array, Snapshot, kernel

TICK = 600.0  # seconds between changes to baselines
DISORDER = 900.0  # flows may end this long before the watermark without being strays
DAY = 86400.0
_STRAYS_FOR_NEW_EPOCH = 32

_STATE = np.dtype([("watermark", "f8"), ("offset", "f8"), ("strays", "i8"), ("seen", "i8")])


class Clock:
    def __init__(self) -> None:
        self._state = np.zeros(1, _STATE)
        self._recent = np.zeros(5)

    @property
    def offset(self) -> float:
        """How far this clock is ahead of the flows' own times, after they have jumped back."""
        return float(self._state["offset"][0])

    def advance(self, starts: Array, durations: Array) -> tuple[Array, Array]:
        """Each flow's time on this clock, and the watermark once it has arrived, in seconds."""
        times, watermarks = np.empty(len(starts)), np.empty(len(starts))
        _advance(self._state, self._recent, starts, durations, times, watermarks)
        return times, watermarks

    def snapshot(self) -> Snapshot:
        return {"state": self._state, "recent": self._recent}

    def restore(self, snapshot: Snapshot) -> None:
        self._state[:], self._recent[:] = snapshot["state"], snapshot["recent"]


@kernel
def _advance(
    states: Array, recent: Array, starts: Array, durations: Array, times: Array, watermarks: Array
) -> None:
    state = states[0]
    for row in range(len(starts)):
        time = starts[row] + state.offset
        is_stray = time + durations[row] < state.watermark - DISORDER
        state.strays = state.strays + 1 if is_stray else 0
        if state.strays == _STRAYS_FOR_NEW_EPOCH:  # an older file, or a clock that was set back
            state.offset += state.watermark + TICK - time
            time, state.strays, state.seen = state.watermark + TICK, 0, 0
        if not state.seen:
            recent[:] = time
        recent[state.seen % 5] = time
        state.seen += 1
        state.watermark = max(state.watermark, _median_of_five(recent))
        times[row] = time if time < state.watermark + DAY else state.watermark
        watermarks[row] = state.watermark


@kernel
def _median_of_five(values: Array) -> float:
    low = max(min(values[0], values[1]), min(values[2], values[3]))
    high = min(max(values[0], values[1]), max(values[2], values[3]))
    return float(max(min(low, high), min(max(low, high), values[4])))

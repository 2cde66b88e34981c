from collections.abc import Sequence

import numpy as np

from siemguard.drift.detector import View
from siemguard.kernels import Array

_ATOMS = 12
_CONFIDENCE, _SMALL_WINDOW = 0.002, 100


class KullbackLeibler:
    """The divergence of an earlier window from this one (the adaptive-windowing paper).

    The paper leaves the event space open: ours is twelve ranges of the network's output, equally
    likely in the reference. Its threshold is garbled; we take its Hoeffding bound, for a small
    window, as the floor. The earlier window is the likest of the reference, and not the one just
    before, which would follow a slow change and never see it.
    """

    least_effect = float(np.sqrt(np.log(1 / _CONFIDENCE) / (2 * _SMALL_WINDOW)))

    def fit(self, reference: Sequence[View]) -> None:
        logits = np.concatenate([window.logits for window in reference])
        # Rounded, so that a common value does not straddle an edge by its last bit.
        self._edges = np.quantile(logits, np.arange(1, _ATOMS) / _ATOMS).round(2)

    def summarise(self, window: View) -> Array:
        counts = np.bincount(np.searchsorted(self._edges, window.logits), minlength=_ATOMS) + 0.5
        return np.asarray(counts / counts.sum())

    def distances(self, summary: Array, others: Array) -> Array:
        return np.asarray((others * np.log(others / summary)).sum(axis=1, keepdims=True))

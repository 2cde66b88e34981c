from collections.abc import Sequence

import numpy as np

from siemguard.drift.detector import View
from siemguard.kernels import Array
from siemguard.model.encoding import BINS

_LEAST_SHARE = 0.005  # an empty bin would make the index infinite


class Psi:
    """The population stability index of each feature, as in DC-GenAIS.

    The index that sampling alone would give is taken off, so that small windows are not louder.
    """

    least_effect = 0.22

    def fit(self, reference: Sequence[View]) -> None:
        self._steady = np.array([feature.steady for feature in reference[0].model.features])

    def summarise(self, window: View) -> Array:
        bins = window.model.encoder.bins(window.values)
        cells = bins + BINS * np.arange(bins.shape[1])
        counts = np.bincount(cells.ravel(), minlength=BINS * bins.shape[1]).reshape(-1, BINS)
        shares = np.maximum(counts / len(bins), _LEAST_SHARE)
        noise = (counts > 0) / len(bins)
        return np.stack([shares, np.log(shares), noise]).astype(np.float32)

    def distances(self, summary: Array, others: Array) -> Array:
        terms = (
            (others[:, 0] - summary[0]) * (others[:, 1] - summary[1]) - others[:, 2] - summary[2]
        )
        return np.asarray(terms.sum(axis=2).clip(0) * self._steady)

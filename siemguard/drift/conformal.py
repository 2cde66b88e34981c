from collections.abc import Sequence

import numpy as np

from siemguard.drift.detector import View
from siemguard.kernels import Array

_FOLDS = 5
_SIGNIFICANCE = 0.05


class ApproxCce:
    """Approximate cross-conformal evaluation (FADES): one model, and folds that only calibrate.

    A flow is nonconforming when the model is less sure of it than of reference flows that it put
    in the same class. The statistic is the rise in the share of flows with p under 0.05. The
    reference has no labels, so classes are the predicted ones.
    """

    least_effect = 0.15

    def fit(self, reference: Sequence[View]) -> None:
        logits = np.concatenate([window.logits for window in reference])
        self._folds = [
            [np.sort(np.abs(fold[(fold > 0) == is_attack])) for is_attack in (False, True)]
            for fold in (logits[first::_FOLDS] for first in range(_FOLDS))
        ]

    def p_values(self, logits: Array) -> Array:
        total = np.zeros(len(logits))
        for fold in self._folds:
            for is_attack, margins in enumerate(fold):
                rows = (logits > 0) == is_attack
                as_unsure = np.searchsorted(margins, np.abs(logits[rows]), side="right")
                total[rows] += (as_unsure + 1) / (len(margins) + 1)
        return total / _FOLDS

    def summarise(self, window: View) -> Array:
        return np.array([(self.p_values(window.logits) < _SIGNIFICANCE).mean()])

    def distances(self, summary: Array, others: Array) -> Array:
        return np.asarray((summary - others).clip(0))

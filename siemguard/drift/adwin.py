from collections.abc import Sequence

import numpy as np
from river.drift import ADWIN

from siemguard.drift.detector import View
from siemguard.kernels import Array


class Adwin:
    """Adaptive windowing (Bifet and Gavaldà 2007) on risk.

    ADWIN keeps the longest recent stretch whose mean has not changed. The statistic is how far
    that mean has moved. The adaptive-windowing paper gives no confidence, so it is River's 0.002.
    """

    least_effect = 0.15

    def fit(self, reference: Sequence[View]) -> None:
        self._stretch = ADWIN()

    def summarise(self, window: View) -> Array:
        for risk in (1 / (1 + np.exp(-window.logits.clip(-30, 30)))).tolist():
            self._stretch.update(risk)
        return np.array([self._stretch.estimation])

    def distances(self, summary: Array, others: Array) -> Array:
        return np.asarray(np.abs(summary - others))


def errors_rose(errors: Sequence[bool], least: float = Adwin.least_effect) -> bool:
    """Whether the model's errors on labelled flows, in the order of labelling, have just risen."""
    stretch = ADWIN(delta=0.05, clock=1)
    for error in errors:
        stretch.update(error)
    before = errors[: len(errors) - int(stretch.width)]
    return bool(before and stretch.estimation - np.mean(before) > least)

"""What ordinary traffic looks like: each detector's thresholds, and each feature's usual value.

A window is compared with the reference window most like it, so nights are held against nights.
Each statistic's threshold comes from how far the reference windows are from one another.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from siemguard.drift.detector import View, create, pooled, settled
from siemguard.drift.windows import Window
from siemguard.features.context import CONTEXT_FEATURES
from siemguard.features.extractor import COLUMN
from siemguard.kernels import Array
from siemguard.model.model import Model

LEAST_SAMPLE = 50
_MOST_SAMPLE = 512
_MARGIN, _CONTEXT_ROOM, _LEAST_BURST = 1.15, 2, 0.2
_DRAWS = np.random.default_rng(0).random(4096)


def view_of(model: Model, window: Window) -> View:
    """One web page opens hundreds of like flows, so only about one of each burst is looked at."""
    values = window.values
    keys, limit = np.resize(_DRAWS, len(values)), np.inf
    if model.kind == "flows":
        keys, limit = keys * values[:, COLUMN["sweep_flows_burst"]], window.stride
    count = min(max(int((keys < limit).sum()), LEAST_SAMPLE), _MOST_SAMPLE)
    values = values[np.sort(keys.argsort()[:count])]
    if model.kind == "flows":  # or they would reach the other detectors through the network
        values = np.where(settled(model), values, model.encoder.typical)
    return View(model, values)


class Judge:
    """One detector with its thresholds."""

    def __init__(self, name: str, reference: Sequence[View], accepted: int = 0) -> None:
        """The last windows, if they came with updates, set no threshold: they hold a drift."""
        self.detector = detector = create(name)
        detector.fit(reference)
        self._summaries = np.stack([detector.summarise(window) for window in reference])
        # Neighbours in time are alike for reasons that a later window cannot share.
        count = len(reference) - accepted
        reach = count // 12
        own = [
            detector.distances(summary, self._summaries[:count])[far].min(axis=0)
            for at, summary in enumerate(self._summaries[:count])
            if (far := np.abs(np.arange(count) - at) > reach).any()
        ]
        first = detector.distances(self._summaries[0], self._summaries[:1])
        variation = np.quantile(own or first, 0.99, axis=0)
        self.thresholds = np.maximum(_MARGIN * variation, detector.least_effect)

    def statistics(self, window: View) -> Array:
        summary = self.detector.summarise(window)
        return np.asarray(self.detector.distances(summary, self._summaries).min(axis=0))


class Reference:
    def __init__(self, model: Model, windows: Sequence[Window], names: Sequence[str]) -> None:
        views = [view_of(model, window) for window in windows]
        accepted = sum(window.is_accepted for window in windows)
        self.judges = {
            name: Judge(name, views, accepted) for name in dict.fromkeys(["psi", *names])
        }
        # Many of a window's flows repeat one host's counts, so those stray further by chance.
        is_context = [model.kind == "flows" and each in CONTEXT_FEATURES for each in model.features]
        self.judges["psi"].thresholds[is_context] *= _CONTEXT_ROOM
        usual = np.quantile([window.alerting / window.flows for window in windows], 0.9)
        self.burst_share = max(_LEAST_BURST, min(2 * usual, (1 + usual) / 2))  # of flows alerting
        self._model, self._values = model, pooled(views, 8000).values
        self._usual: dict[int, float | str | None] = {}

    def move(self, column: int, window: View, psi: float) -> dict[str, Any]:
        if column not in self._usual:
            self._usual[column] = self._typical(column, self._values)
        feature = self._model.features[column]
        return {
            "feature": feature.name,
            "unit": feature.unit,
            "psi": round(psi, 3),
            "from": self._usual[column],
            "to": self._typical(column, window.values),
        }

    def _typical(self, column: int, values: Array) -> float | str | None:
        known = values[np.isfinite(values[:, column]), column]
        if not len(known):
            return None
        if self._model.columns[self._model.features[column].name]:
            return self._model.in_real_units(column, float(np.bincount(known.astype(int)).argmax()))
        is_flag = ((known == 0) | (known == 1)).all()
        return self._model.in_real_units(
            column, float(known.mean() if is_flag else np.median(known))
        )

    @cached_property
    def _exported(self) -> tuple[Array, Array]:
        """The features that an exporter may give or lack, and how often each was known."""
        is_table = self._model.kind == "table"
        optional = settled(self._model) & [is_table or bool(f.group) for f in self._model.features]
        return optional, self._known_shares(self._values)[optional]

    def _known_shares(self, values: Array) -> Array:
        """TCP's features are known of TCP flows only, so a window without any says nothing."""
        known = np.isfinite(values[:, : len(self._model.features)])
        shares = known.mean(axis=0)
        if self._model.kind == "flows":
            is_tcp = values[:, COLUMN["tcp"]] > 0
            of_tcp = [feature.group == "tcp" for feature in self._model.features]
            shares[of_tcp] = known[is_tcp][:, of_tcp].mean(axis=0) if is_tcp.any() else np.nan
        return np.asarray(shares)

    def columns_changed(self, window: View) -> bool:
        """Whether any feature came or went as a whole."""
        optional, before = self._exported
        now = self._known_shares(window.values)[optional]
        return bool(((np.minimum(before, now) < 0.01) & (np.maximum(before, now) > 0.3)).any())

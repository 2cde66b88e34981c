"""Judging windows against the site's own earlier ones.

A window is compared with the reference window most like it, so nights are held against nights.
Each statistic's threshold comes from how far the reference windows are from one another.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, TypeAlias

import numpy as np

from siemguard.drift.detector import DEFAULT_PANEL, View, check_names, create
from siemguard.drift.windows import ENOUGH_FLOWS, Window
from siemguard.features.clock import DAY
from siemguard.kernels import Array, Snapshot
from siemguard.model import bundle
from siemguard.model.model import Model

State: TypeAlias = Literal["warming_up", "stable", "warning", "drifted"]
Cause: TypeAlias = Literal["attack_burst", "exporter_change", "traffic_change"]

PERSISTENCE = 3  # windows in a row, to enter `drifted` and to leave it
_LEAST_SAMPLE = 50
_WARM_UP_WINDOWS, _MAX_REFERENCE = 12, 128
_MARGIN = 1.5
_MOVED_SHOWN = 5


@dataclass
class Report:
    window: Window
    state: State
    cause: Cause | None = None
    lasted: float | None = None  # seconds for which the state has been `drifted`
    detectors: dict[str, dict[str, float]] = field(default_factory=dict)
    moved: list[dict[str, Any]] = field(default_factory=list)


class _Judge:
    """One detector with its reference and thresholds."""

    def __init__(self, name: str, reference: Sequence[View]) -> None:
        self._detector = detector = create(name)
        detector.fit(reference)
        self._summaries = np.stack([detector.summarise(window) for window in reference])
        # Neighbours in time are alike for reasons that a later window cannot share.
        count = len(reference)
        reach = count // 12
        own = [
            detector.distances(summary, self._summaries[far]).min(axis=0)
            for at, summary in enumerate(self._summaries)
            if (far := np.abs(np.arange(count) - at) > reach).any()
        ]
        variation = np.quantile(own, 0.99, axis=0) if own else 0.0
        self.thresholds = np.maximum(_MARGIN * variation, detector.least_effect)

    def statistics(self, window: View) -> Array:
        summary = self._detector.summarise(window)
        return np.asarray(self._detector.distances(summary, self._summaries).min(axis=0))


class Monitor:
    def __init__(self, model: Model, detectors: Sequence[str] = DEFAULT_PANEL) -> None:
        check_names(detectors)
        self.state: State = "warming_up"
        self._model, self._names = model, detectors
        self._reference: list[Window] = []
        self._recent: list[Window] = []
        self._judges: dict[str, _Judge] = {}
        self._seen, self._stride = 0, 1
        self._began: float | None = None
        self._shifted = self._calm = 0  # windows in a row
        if bundle.REFERENCE in model.samples:
            values = bundle.sample(model, bundle.REFERENCE).values
            cuts = np.arange(ENOUGH_FLOWS, len(values), ENOUGH_FLOWS)
            self.set_reference([Window(flows=len(v), values=v) for v in np.split(values, cuts)])

    def set_reference(self, windows: Iterable[Window]) -> None:
        self._reference, self._seen, self._stride = [], 0, 1
        for window in windows:
            if len(window.values) >= _LEAST_SAMPLE:
                self._add_reference(window)
        self._judges, self._shifted = {}, 0
        self.state = "stable" if self._reference else "warming_up"

    def accept_recent(self) -> None:
        """Take the latest windows as normal too, now that a model has been fitted to them."""
        if self.state != "warming_up":
            self.set_reference([*self._reference, *self._recent][-_MAX_REFERENCE:])

    def judge(self, window: Window) -> Report:
        if len(window.values) < _LEAST_SAMPLE:
            return Report(window, self.state, self._burst(window))
        if self.state == "warming_up":
            self._warm_up(window)
            return Report(window, "warming_up")
        if not self._judges:
            views = [View(self._model, each.values) for each in self._reference]
            self._judges = {
                name: _Judge(name, views) for name in dict.fromkeys(["psi", *self._names])
            }
        view = View(self._model, window.values)
        statistics = {name: judge.statistics(view) for name, judge in self._judges.items()}
        excess = {name: statistics[name] / self._judges[name].thresholds for name in statistics}
        is_shifted = any(excess[name].max() > 1 for name in self._names)
        self._recent = [*self._recent[-_WARM_UP_WINDOWS:], window]
        self._follow(is_shifted)

        report = Report(window, self.state, self._burst(window))
        self._began = (self._began or window.opened) if self.state == "drifted" else None
        if self._began and np.isfinite(self._began):
            report.lasted = round(window.closed - self._began, 1)
        for name in self._names:
            worst = float(statistics[name][excess[name].argmax()])
            threshold = worst / excess[name].max() if worst else self._judges[name].thresholds.min()
            report.detectors[name] = {
                "statistic": round(worst, 4),
                "threshold": round(float(threshold), 4),
            }
        if is_shifted:
            report.moved, exporter_changed = self._moved(window, statistics["psi"], excess["psi"])
            report.cause = (
                "exporter_change" if exporter_changed else report.cause or "traffic_change"
            )
        return report

    def _add_reference(self, window: Window) -> None:
        if self._seen % self._stride == 0:
            self._reference.append(window)
        self._seen += 1
        if len(self._reference) > _MAX_REFERENCE:
            self._reference, self._stride = self._reference[::2], 2 * self._stride

    def _warm_up(self, window: Window) -> None:
        self._add_reference(window)
        span = window.closed - self._reference[0].opened
        if self._seen >= _WARM_UP_WINDOWS and (span >= DAY or np.isnan(span)):
            self.set_reference(self._reference)

    def _follow(self, is_shifted: bool) -> None:
        self._shifted, self._calm = (self._shifted + 1, 0) if is_shifted else (0, self._calm + 1)
        if self._shifted >= PERSISTENCE or (self.state == "drifted" and self._calm < PERSISTENCE):
            self.state = "drifted"
        else:
            self.state = "warning" if is_shifted else "stable"

    def _burst(self, window: Window) -> Cause | None:
        usual = max((each.alerting / each.flows for each in self._reference), default=0)
        return "attack_burst" if window.alerting / window.flows > max(0.2, 2 * usual) else None

    def _moved(
        self, window: Window, psi: Array, excess: Array
    ) -> tuple[list[dict[str, Any]], bool]:
        """The features that moved most, and whether any of all came or went as a whole."""
        before = np.concatenate([each.values[::8] for each in self._reference])
        known = [np.isfinite(values).mean(axis=0) for values in (before, window.values)]
        steady = np.array([feature.steady for feature in self._model.features])
        came_or_went = (np.minimum(*known) < 0.01) & (np.maximum(*known) > 0.3)
        from_exporter = np.array(
            [self._model.kind == "table" or bool(f.group) for f in self._model.features]
        )
        order = np.argsort(-psi * (excess > 1), kind="stable")[:_MOVED_SHOWN]
        moved = [
            {
                "feature": self._model.features[column].name,
                "unit": self._model.features[column].unit,
                "psi": round(float(psi[column]), 3),
                "from": self._typical(column, before),
                "to": self._typical(column, window.values),
            }
            for column in order[excess[order] > 1]
        ]
        return moved, bool((came_or_went & steady & from_exporter).any())

    def _typical(self, column: int, values: Array) -> float | str | None:
        known = values[np.isfinite(values[:, column]), column]
        if not len(known):
            return None
        if self._model.columns[self._model.features[column].name]:
            return self._model.in_real_units(column, float(np.bincount(known.astype(int)).argmax()))
        is_flag = np.isin(known, (0, 1)).all()
        return self._model.in_real_units(
            column, float(known.mean() if is_flag else np.median(known))
        )

    def snapshot(self) -> Snapshot:
        return {
            "reference": [vars(window) for window in self._reference],
            "recent": [vars(window) for window in self._recent],
            "began": self._began,
            "progress": [self.state, self._seen, self._stride, self._shifted, self._calm],
        }

    def restore(self, snapshot: Snapshot) -> None:
        self._reference = [Window(**saved) for saved in snapshot["reference"]]
        self._recent = [Window(**saved) for saved in snapshot["recent"]]
        self.state, self._seen, self._stride, self._shifted, self._calm = snapshot["progress"]
        self._judges, self._began = {}, snapshot["began"]

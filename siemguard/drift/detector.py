"""What every drift detector can do, and the detectors by name."""

from collections.abc import Sequence
from functools import cached_property
from importlib import import_module
from typing import Protocol

import torch

from siemguard.errors import SiemguardError
from siemguard.kernels import Array
from siemguard.model import network
from siemguard.model.model import Model

DETECTORS = {
    "psi": "psi.Psi",
    "approx-cce": "conformal.ApproxCce",
    "latent": "latent.LatentOutliers",
    "adwin": "adwin.Adwin",
}
DEFAULT_PANEL = ("psi", "approx-cce", "latent", "adwin")


class View:
    """A sample as the base network sees it, so that an update does not look like drift."""

    def __init__(self, model: Model, values: Array) -> None:
        self.model, self.values = model, values

    @cached_property
    def latent(self) -> Array:
        return network.latent(self.model.base, self.model.inputs(self.values)).numpy()

    @cached_property
    def logits(self) -> Array:
        weight, bias = self.model.base[-1]
        return (torch.from_numpy(self.latent) @ weight[0] + bias).numpy()


class Detector(Protocol):
    least_effect: float  # a smaller distance never counts, however steady the site is

    def fit(self, reference: Sequence[View]) -> None: ...

    def summarise(self, window: View) -> Array: ...

    def distances(self, summary: Array, others: Array) -> Array:
        """From one summary to each of the others: a row for each, with a column per statistic."""


def check_names(names: Sequence[str]) -> None:
    for name in names:
        if name not in DETECTORS:
            raise SiemguardError(
                f"unknown drift detector {name!r}; choose from {', '.join(DETECTORS)}"
            )


def create(name: str) -> Detector:
    module, kind = DETECTORS[name].split(".")
    detector: Detector = getattr(import_module(f"{__package__}.{module}"), kind)()
    return detector

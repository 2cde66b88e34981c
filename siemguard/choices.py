"""Choices that the command line and the configuration share, without their imports."""

from typing import Literal, TypeAlias

DateOrder: TypeAlias = Literal["dmy", "mdy"]
TimeUnit: TypeAlias = Literal["s", "ms", "us", "ns"]
ModelType: TypeAlias = Literal["mlp", "mlp-gbdt"]
Calibration: TypeAlias = Literal["platt", "isotonic"]
Controller: TypeAlias = Literal["fixed", "adaptive"]  # of drift windows
StrategyName: TypeAlias = Literal["medoids", "random", "uncertain", "continual", "pseudo"]

DEFAULT_PANEL = ("psi", "approx-cce", "latent", "adwin")  # of drift detectors

"""What is known about each of a model's inputs."""

from dataclasses import dataclass

# Raised whenever a flow or context feature changes its meaning.
FEATURE_SET = 1


@dataclass(frozen=True)
class Feature:
    name: str
    unit: str = ""
    meaning: str = ""
    group: str = ""  # features that an exporter gives or lacks together
    steady: bool = True  # false where it grows with the sensor's uptime, and so always drifts

"""Small labelled tables whose truth is known."""

from functools import cache

import numpy as np
import polars as pl

from siemguard.features.table import table_values
from siemguard.model.dataset import split_table
from siemguard.model.examples import Examples
from siemguard.model.training import train

NAMES = [f"x{number}" for number in range(6)]
# Each family stands out in features of its own.
CENTRES = {
    "benign": [0, 0, 0, 0, 0, 0],
    "flood": [4, 4, 0, 0, 0, 0],
    "scan": [0, 0, 4, 0, 0, 0],
    "novel": [0, 0, 0, 4, 4, 0],
}


def table(count, seed=0, families=("flood", "scan"), attacks=0.3):
    rng = np.random.default_rng(seed)
    labels = np.where(rng.random(count) < attacks, rng.choice(families, count), "benign")
    values = 10 + rng.normal(size=(count, len(NAMES))) + [CENTRES[label] for label in labels]
    return pl.DataFrame(values, NAMES).with_columns(label=labels)


def examples(*arguments, **options):
    rows = table(*arguments, **options)
    return Examples.of(table_values(rows, dict.fromkeys(NAMES, ())), rows["label"].to_numpy())


@cache
def model(detector="mlp"):
    return train(split_table(table(4000), NAMES), seed=0, steps=300, detector=detector)

"""Learning from few labels, through the command line. `python -m benchmarks.learning`.

The queue's labels are looked up in the data set, so they are its authors' own.
"""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl

from siemguard.model.metrics import calibration_error, macro_f1
from tests.needs import DATA
from tests.product import siemguard


def scores(folder, name, model):
    output = model.with_suffix(".csv")
    siemguard(
        "scan", folder / f"{name}.csv.gz", "--model", model, "--scores", output, "--threshold", 1
    )
    return pl.read_csv(output, infer_schema_length=None)


def quality(folder, model):
    """Macro-F1 on old_test and new_test, then the calibration error on each."""
    tests = [scores(folder, name, model) for name in ("old_test", "new_test")]
    pairs = [((each["label"] != "benign").to_numpy(), each["risk"].to_numpy()) for each in tests]
    return [metric(*pair) for metric in (macro_f1, calibration_error) for pair in pairs]


def adapted(folder, base, seed, count, flipped=0.0, method="lora", gated=True):
    """The model that is live afterwards, and the CPU seconds of the update."""
    pool, queue = folder / "new_pool.csv.gz", base.with_name("queue.csv")
    truth = scores(folder, "new_pool", base)
    if count:
        siemguard(
            "review", pool, "--model", base, "--count", count, "--output", queue, "--seed", seed
        )
    rows = pl.read_csv(queue) if count else truth.select("id", row=pl.int_range(pl.len()))
    is_attack = (truth["label"][rows["row"]] != "benign").to_numpy(writable=True)
    is_attack[np.random.default_rng(seed).permutation(len(rows))[: int(flipped * len(rows))]] ^= (
        True
    )
    rows.with_columns(label=np.where(is_attack, "attack", "benign")).write_csv(queue)
    output, began = base.with_name(f"{base.name}+"), time.process_time()
    options = "--labels", queue, "--output", output, "--seed", seed, "--method", method
    result = siemguard(
        "adapt", pool, "--model", base, *options, *["--no-gate"] * (not gated), code=None
    )
    assert not result.code or "the gate refuses" in result.err, result.err
    return base if result.code else output, time.process_time() - began


def recalls(folder, model):
    rows = scores(folder, "old_test", model).filter(pl.col("label") != "benign")
    return dict(
        rows.group_by("label")
        .agg((pl.col("risk") >= 0.5).mean(), pl.len())
        .filter(pl.col("len") >= 30)
        .drop("len")
        .rows()
    )


def successive(folder, bases):
    """Twenty updates of ten labels each; then one more, with a fifth of its labels flipped."""
    for seed, base in enumerate(bases):
        model = base
        for number in range(20):
            model, _ = adapted(folder, model, 20 * seed + number, 10, gated=False)
        was, now = recalls(folder, base), recalls(folder, model)
        family = min(was, key=lambda name: now[name] - was[name])
        figures = np.array(quality(folder, model))
        careless = quality(folder, adapted(folder, model, seed, 30, 0.2)[0]) - figures
        print(
            f"  20 successive updates, with no gate: {figures.round(4)}; the old family "
            f"that loses most is {family}, from {was[family]:.3f} to {now[family]:.3f}; "
            f"then 30 labels, 20% flipped, change F1 by {careless[:2].min():+.4f} at worst",
            flush=True,
        )


def measure(folder, scratch, seeds, methods):
    bases = [scratch / f"base{seed}" for seed in range(seeds)]
    for seed, base in enumerate(bases):
        siemguard("train", folder / "old_train.csv.gz", "--output", base, "--seed", seed)
    before = np.array([quality(folder, base) for base in bases])
    print(f"{folder.name}: old F1, new F1, old calibration error, new calibration error")
    print(f"  no update: {before.mean(0).round(4)}", flush=True)
    cases = [(count, 0.0, method) for method in methods for count in (30, 100)]
    cases += [(None, 0.0, "lora"), (30, 0.2, "lora"), (100, 0.2, "lora")]
    for count, flipped, method in cases:
        after, seconds, passed = [], [], 0
        for seed, base in enumerate(bases):
            model, cost = adapted(folder, base, seed, count, flipped, method)
            after.append(quality(folder, model))
            seconds.append(cost)
            passed += model != base
        print(
            f"  {method}, {count or 'all'} labels, {flipped:.0%} flipped: "
            f"{np.mean(after, 0).round(4)}; {passed} of {seeds} pass the gate; "
            f"worst change in F1 {(after - before)[:, :2].min():+.4f}; {max(seconds):.0f} CPU s",
            flush=True,
        )
    successive(folder, bases)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", nargs="*", default=["cicids2017", "nsl-kdd"])
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--methods", nargs="+", default=["lora"])
    arguments = parser.parse_args()
    for task in arguments.tasks:
        with tempfile.TemporaryDirectory() as directory:
            measure(DATA / "drift" / task, Path(directory), arguments.seeds, arguments.methods)

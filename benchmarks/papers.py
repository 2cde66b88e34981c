"""Every figure in docs/evaluation.md but the drift monitor's. `python -m benchmarks.papers`.

Labels are looked up in the data sets, so they are their authors' own.
"""

import argparse
import tempfile
import time
from pathlib import Path

import polars as pl

from benchmarks import paper_methods
from benchmarks.drift import days
from tests.needs import DATA
from tests.product import siemguard

CICIDS = [
    DATA / "drift" / "cicids2017" / f"{name}.csv.gz"
    for name in ("old_train", "old_test", "new_pool", "new_test")
]
UNSW = [DATA / "drift" / "unsw-nb15" / f"{name}.csv.gz" for name in ("train", "test")]


def evaluate(output, seeds, inputs, *options):
    print(
        siemguard("evaluate", *inputs, "--output", output, "--seeds", seeds, *options).out,
        flush=True,
    )


def static(output, seeds):
    evaluate(output / "static", seeds, CICIDS[:1], "--protocol=static")


def ablations(output, seeds):
    """The first model learns from old_train, and the new attacks begin with new_pool."""
    sizes = [len(paper_methods.table("cicids2017", path.name.split(".")[0])) for path in CICIDS]
    history = f"--history={sizes[0] / sum(sizes)}"
    evaluate(output / "ablations", seeds, CICIDS, "--protocol=ablations", history)


def luflow(output, seeds):
    """A July day and then a December one: real times, and a real change between them."""
    onset = len(paper_methods.table("luflow", "2020-07-09"))
    options = "--history=0.5", f"--onset={onset}", "--baseline=xgboost"
    evaluate(output / "luflow", seeds, days(["2020-07-09", "2020-12-16"]), *options)


def families(output, seeds):
    """Old and new rows are mixed, so that each family is left out of a set with all the others."""
    mixed = output / "cicids2017.csv"
    parts = [pl.read_csv(path, infer_schema=False) for path in CICIDS]
    pl.concat(parts).sample(fraction=1, shuffle=True, seed=0).write_csv(mixed)
    for name, inputs in (("cicids2017", [mixed]), ("unsw-nb15", UNSW)):
        options = "--protocol=families", "--baseline=xgboost", "--baseline=autoencoder"
        evaluate(output / f"families-{name}", seeds, inputs, *options, "--steps=1500")
    mixed.unlink()


def redteam(output, seeds):
    """The starter model, since the tables have no packets to change."""
    for seed in range(seeds):
        options = "--output", output / f"redteam-{seed}", "--seed", seed
        print(siemguard("redteam", DATA / "traffic" / "attack", *options).out, flush=True)


# Each with its seeds.
PARTS = {
    paper_methods.align: 10,
    paper_methods.trees: 5,
    paper_methods.p_values: 3,
    paper_methods.detectors: 1,
    paper_methods.methods: 10,
    static: 10,
    ablations: 6,
    luflow: 3,
    families: 1,
    redteam: 3,
}

if __name__ == "__main__":
    names = {part.__name__: part for part in PARTS}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(names), help=", ".join(names))
    parser.add_argument("--seeds", type=int, help="in place of each part's own number")
    parser.add_argument("--output", type=Path, help="keep reports here, and reuse its models")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        (directory := arguments.output or Path(scratch)).mkdir(parents=True, exist_ok=True)
        for name in arguments.parts:
            print(f"== {name}, at {time.strftime('%H:%M')}", flush=True)
            names[name](directory, arguments.seeds or PARTS[names[name]])

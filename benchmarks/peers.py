"""What siemguard is compared with. `python -m benchmarks.peers NAME INPUT`."""

import sys


def nfstream(path):
    from nfstream import NFStreamer

    NFStreamer(path, statistical_analysis=True, n_dissections=0, n_meters=1).to_csv("/dev/null")


def lightgbm(path):
    """Four columns through 100 trees, with no context and no alerts."""
    import lightgbm
    import numpy as np
    import pandas as pd

    if "argus" in path:
        columns = pd.read_csv(path)[["Dur", "TotPkts", "TotBytes", "SrcBytes"]]
    else:
        with open(path) as file:  # noqa: PTH123
            names = next(line for line in file if line.startswith("#fields")).split()[1:]
        rows = pd.read_csv(path, sep="\t", names=names, comment="#", na_values="-")
        columns = rows[["duration", "orig_pkts", "orig_ip_bytes", "resp_ip_bytes"]]
    sample = columns.head(5000)
    labels = np.random.default_rng(0).random(len(sample)) < sample.iloc[:, 2].rank(pct=True)
    settings = {"objective": "binary", "num_threads": 1, "verbose": -1}
    lightgbm.train(settings, lightgbm.Dataset(sample, labels), 100).predict(columns, num_threads=1)


if __name__ == "__main__":
    {"nfstream": nfstream, "lightgbm": lightgbm}[sys.argv[1]](sys.argv[2])

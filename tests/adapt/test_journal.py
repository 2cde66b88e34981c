import numpy as np
import polars as pl

from siemguard.adapt.journal import Journal
from siemguard.adapt.records import records
from siemguard.alerts.policy import Policy
from siemguard.pipeline import Pipeline
from tests.product import attacked_office, starter


def test_flows_come_back_whole_and_their_features_nearly_so(tmp_path):
    written = records(Pipeline(starter(), Policy()).process(attacked_office()))
    journal = Journal(tmp_path)
    journal.add(starter(), written, "office")
    journal.flush(1 << 30)
    read = pl.concat(journal.read(starter()))
    assert read.drop("values").equals(written.drop("values"))
    np.testing.assert_allclose(
        *(each["values"].to_numpy() for each in (read, written)), 0.004, 1e-30
    )

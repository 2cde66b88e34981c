import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from siemguard.flows.schema import CORE, conform
from siemguard.sources.pairing import WINDOW_ROWS, Pairing
from tests.sources.logs import NFDUMP_HEADER, reply, request
from tests.sources.packets import CLIENT, SERVER
from tests.sources.reading import COUNTS

UDP = {"protocol": "UDP", "flags": "........"}
CLUES = {
    "a bare SYN": (
        request(1, 80, "......S.", service=5000),
        reply(0, 80, "...A.R..", service=5000),
    ),
    "the first SYN": (request(0, 20, service=5000), reply(0.01, 20, service=5000)),
    "a service's port": (request(1, service=53, **UDP), reply(0, service=53, **UDP)),
    "the first packet": (
        request(0, 2000, service=5000, **UDP),
        reply(1, 2000, service=5000, **UDP),
    ),
    "the lower port": (request(0, service=5000, **UDP), reply(0, service=5000, **UDP)),
    "an echo request": (
        request(1, 0, protocol="ICMP", service=2048),
        reply(0, 0, protocol="ICMP", service=0),
    ),
}


@pytest.mark.parametrize("clue", CLUES)
@pytest.mark.parametrize("order", [1, -1])
def test_the_client_is_found_in_either_order(load, clue, order):
    result = load(NFDUMP_HEADER + "".join(CLUES[clue][::order]))
    assert result.rows("src_ip", *COUNTS) == [(CLIENT, 4, 3, 260, 1120)]


def test_each_use_of_a_port_is_paired_with_its_own_reply(load):
    text = request(0) + request(3) + request(900) + reply(3.5) + reply(0.25)
    assert load(NFDUMP_HEADER + text).rows("dst_packets", "duration") == [
        (3, 0.29),
        (3, 0.54),
        (0, 0.06),
    ]


def test_a_record_without_its_other_half_is_kept(load):
    text = request(flags="......S.") + reply(port=40001) + reply(port=40002, **UDP)
    assert load(NFDUMP_HEADER + text).rows("src_ip", "src_packets", "dst_packets", "tcp_state") == [
        (CLIENT, 4, 0, "unanswered"),
        (CLIENT, 0, 3, "half_closed"),
        (SERVER, 3, 0, None),
    ]


def records(rows):
    table = pl.DataFrame(rows, ["start", "src_low", "dst_low"], orient="row")
    table = table.with_columns(pl.col("start") * 10**6, src_packets=1, src_high=0, dst_high=0)
    return conform(table, CORE)


def paired(table, size):
    pairing = Pairing()
    batches = [pairing.add(batch) for batch in table.iter_slices(size)]
    return pl.concat([*batches, pairing.release(pairing.arrived)])


@settings(max_examples=30)
@given(
    st.lists(
        st.tuples(st.integers(0, 20), st.integers(1, 3), st.integers(1, 3)), min_size=4, max_size=30
    ),
    st.integers(1, 9),
)
def test_any_batch_size_gives_the_same_pairs_and_loses_no_packet(rows, size):
    whole = paired(records(rows), len(rows))
    assert whole["packets"].sum() == len(rows)
    assert paired(records(rows), size).equals(whole)


def test_no_more_than_a_window_of_records_is_held():
    table = records([(0, 1, 2)] * (WINDOW_ROWS + 100))
    assert len(Pairing().add(table)) == 100

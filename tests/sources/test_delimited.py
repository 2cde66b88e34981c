import csv
import io

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from siemguard.sources.exports.delimited import BAD, BLANK, GOOD, split_cells

NAMES = ["a", "b", "c"]
cells = st.text('ab-,;" \té☃', max_size=90) | st.sampled_from(
    ["-", "(empty)", "(empty))", "x" * 13]
)


def unset(cell):
    return None if cell in ("", "-", "(empty)") else cell


@given(
    st.lists(st.lists(cells, min_size=1, max_size=5)),
    st.sampled_from(",;\t"),
    st.sampled_from([csv.QUOTE_ALL, csv.QUOTE_MINIMAL]),
    st.sampled_from(["\n", "\r\n"]),
)
def test_what_a_csv_writer_wrote_is_read_back(rows, separator, quoting, ending):
    rows, text = [[f"r{number}", *row] for number, row in enumerate(rows)], io.StringIO()
    csv.writer(text, delimiter=separator, quoting=quoting, lineterminator=ending).writerows(rows)
    found, verdicts = split_cells(text.getvalue().encode(), separator, True, NAMES, ["c", "b"])
    assert verdicts.tolist() == [GOOD if len(row) == 3 else BAD for row in rows]
    assert found.rows() == [(unset(row[2]), unset(row[1])) for row in rows if len(row) == 3]


@given(
    st.lists(st.sampled_from([b",", b'"', b"\n", b"\r", b"#", b"\xff", b"\0", b"\xc3", b"x" * 30]))
)
def test_any_bytes_give_one_verdict_a_line_and_valid_text(pieces):
    data = b"".join(pieces) + b"\n"
    found, verdicts = split_cells(data, ",", True, NAMES, NAMES)
    assert (len(verdicts), len(found)) == (data.count(b"\n"), np.sum(verdicts == GOOD))
    text = data.decode(errors="replace").replace('"', "")
    assert all(cell.replace('"', "") in text for row in found.rows() for cell in row if cell)


def test_comments_and_rows_of_empty_cells_are_blank():
    verdicts = split_cells(b'#a,b,c\n,,\n"","",""\r\n \n\na,"b,c\n', ",", True, NAMES, NAMES)[1]
    assert verdicts.tolist() == [BLANK] * 5 + [BAD]

import csv
import io

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from consumers.files.readers.scanner import Dialect, scan


def scanned(text, is_number):
    return scan(Dialect(","), np.array(is_number), ".", 10**6, text.encode(), 0, 1, True)


def test_a_number_is_exactly_what_float_reads_or_is_left_unread():
    random = np.random.default_rng(0)
    values = (random.normal(size=20_000) * 10.0 ** random.integers(-90, 90, 20_000)).tolist()
    cells = [form % value for form in ("%r", "%.18e", "%.3E") for value in values]
    cells += [f"{value:.{digits}f}" for digits in (0, 4, 17) for value in random.normal(size=999)]
    cells += ["9007199254740993", "9" * 19, "9" * 20, "0." + "0" * 30 + "1", "1e400", "5.", ".5"]
    rows = scanned("\n".join(cells) + "\n", [True])
    is_read = ~np.isnan(rows.numbers[:, 0])
    assert rows.numbers[is_read, 0].tolist() == np.array(list(map(float, cells)))[is_read].tolist()
    assert rows.unread_at.tolist() == np.flatnonzero(~is_read).tolist()
    assert is_read.mean() > 0.99


def test_what_is_not_a_whole_number_is_left_unread():
    cells = ["-", ".", "e5", "1e", "1e+", "1.2.3", "1 2", "--1", "1x", "0x10"]
    rows = scanned("\n".join(cells) + "\n", [True])
    assert rows.distinct(rows.unread)[0] == cells


@settings(max_examples=300, deadline=None, derandomize=True)
@given(st.text('1.e-a",\n ', max_size=40), st.lists(st.booleans(), min_size=1, max_size=3))
def test_any_text_is_scanned_to_its_end_and_no_line_is_used_twice(text, is_number):
    rows = scanned(text + "\n", is_number)
    lines = [line for first, last in rows.lines for line in range(first, last + 1)]
    assert len({*lines, *rows.refused}) == len(lines) + len(rows.refused)
    assert rows.next_line == 1 + (text + "\n")[: rows.stop].count("\n")
    assert rows.stop > 0


@settings(max_examples=100, deadline=None, derandomize=True)
@given(st.lists(st.tuples(st.text('ab",\né'), st.floats(-1e6, 1e6)), min_size=1))
def test_the_csv_module_agrees(records):
    file = io.StringIO()
    csv.writer(file, lineterminator="\n").writerows((t, f"{x:.6f}") for t, x in records)
    rows = scanned(file.getvalue(), [False, True])
    cells, codes = rows.distinct(rows.texts[0])
    assert [cells[code] for code in codes] == [text.strip() for text, _ in records]
    assert rows.numbers[:, 0].tolist() == [float(f"{x:.6f}") for _, x in records]

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy import nan
from numpy.testing import assert_array_equal

from timbercube.inputs import cells


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        (["1", "-2.5", "+3", ".5", "1e-3", "1.5E+02", "", None], [1, -2.5, 3, 0.5, 0.001, 150, nan, nan]),
        (["−25.1", "– 3", " 7\u00a0", "1 234.5", "1'234"], [-25.1, -3, 7, 1234.5, 1234]),
        (["12,5", "1,234", "−0,5", "1\u00a0520,5", "1,5E-3"], [12.5, 1.234, -0.5, 1520.5, 0.0015]),
        (["1,234.5", "2,000", "1,000,000"], [1234.5, 2000, 1e6]),
        (["1.234,5", "2.000"], [1234.5, 2000]),
        (["1,234"], [nan]),
        (["1,234", "12.5", "1.234"], [nan, 12.5, 1.234]),
        (["1.234", "12,5"], [nan, 12.5]),
        (["12,5", "3.25", "1.234"], [12.5, 3.25, 1.234]),
        (["nan", "inf", "1e999", "-", "1.2.3", "2021-03-04", "12 5", "12.5¹", "(3)", "4"], [nan] * 9 + [4]),
    ],
)
def test_numbers_as_people_write_them(written, expected):
    assert_array_equal(cells.numbers(pa.array(written)), expected)


def test_semicolons_settle_a_comma_only_when_the_cells_do_not():
    assert_array_equal(cells.numbers(pa.array(["1,234", "980"]), decimal_comma=True), [1.234, 980])
    assert_array_equal(cells.numbers(pa.array(["1,234", "9.5"]), decimal_comma=True), [nan, 9.5])
    assert_array_equal(cells.numbers(pa.array(["1.234", "980"]), decimal_comma=True), [1.234, 980])


def test_one_typed_point_does_not_spoil_a_sheet_of_commas():
    assert_array_equal(cells.numbers(pa.array(["0,5", "3.5"] + ["1,234"] * 20)), [0.5, 3.5] + [1.234] * 20)


def test_columns_read_together_share_their_decimal_mark_and_report_what_is_left():
    read = cells.read_numbers([pa.array([2, np.inf]), pa.array(["1,234", " n.d. "]), pa.array(["0,5", " "])])
    assert_array_equal(read.values, [[2, nan], [1.234, nan], [0.5, nan]])
    assert read.unread.tolist() == [1, 3]
    assert read.written.to_pylist() == ["inf", "n.d."]


@pytest.mark.parametrize(
    ("column", "expected"),
    [
        (pa.array([" 007 ", "NA", None, '="012"', "=1+1", "'=1+1"]), ["007", "NA", "", "012", "=1+1", "=1+1"]),
        (pa.array([7.0, 7.5, nan, None, 123456789012.0]), ["7", "7.5", "", "", "123456789012"]),
        (pa.array([7, None]), ["7", ""]),
        (pa.array(["a", None]).dictionary_encode(), ["a", ""]),
        (pa.nulls(1), [""]),
    ],
)
def test_ids_stay_text(column, expected):
    assert cells.text(column).to_pylist() == expected


@given(st.lists(st.floats(allow_nan=False, allow_infinity=False)), st.sampled_from(".,"), st.integers(0, 2))
def test_every_float_comes_back_exactly_with_either_mark(values, mark, skipped):
    column = pa.array(["n.d."] * skipped + [repr(value).replace(".", mark) for value in values], pa.string())
    assert_array_equal(cells.numbers(column[skipped:], decimal_comma=mark == ","), values)


@given(st.lists(st.text("0123456789.,-+eE −<n/'", max_size=7), min_size=1))
def test_no_filled_cell_is_lost_in_silence(written):
    read = cells.read_numbers([pa.array(written)])
    lost = [at for at, cell in enumerate(written) if cell.strip() and np.isnan(read.values[0, at])]
    assert read.unread.tolist() == lost


def test_an_accent_is_the_same_however_it_was_typed():
    assert cells.text(pa.array(["Pa\u0308rnu", "P\u00e4rnu"])).to_pylist() == ["P\u00e4rnu"] * 2

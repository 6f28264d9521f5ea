import numpy as np
import pytest

from timbercube.inference.origin.lab_values.plausibility import implausible, missing_codes, plausible_range

RNG = np.random.default_rng(0)
WOOD = {
    "d2H": RNG.normal(-85, 12, 200),
    "d13C": RNG.normal(-26, 1, 200),
    "Sr": RNG.lognormal(np.log(6), 0.5, 200),
    "K": RNG.lognormal(np.log(500), 0.4, 200),
    "Ca": RNG.lognormal(np.log(6000), 0.4, 200),
}


def with_value(analyte, value, rows):
    column = WOOD[analyte].copy()[:, None]
    column[:rows] = value
    return column, plausible_range(column, [analyte], np.array([not analyte.startswith("d")]))


@pytest.mark.parametrize("rows", [3, 40, 130])
@pytest.mark.parametrize(
    ("analyte", "code"),
    [("Sr", 99999), ("Sr", 999.9), ("K", 9999), ("Ca", 9.96921e36), ("d2H", 999), ("d13C", -99.9), ("d13C", 0)],
)
def test_a_code_is_told_however_often_it_is_written_and_no_real_value_goes_in_its_place(analyte, code, rows):
    column, limits = with_value(analyte, code, rows)
    for found in (missing_codes(column.astype(np.float32), limits.astype(np.float32)), implausible(column, limits)):
        assert np.flatnonzero(found).tolist() == list(range(rows))


@pytest.mark.parametrize(("analyte", "value", "rows"), [("d2H", -99.9, 5), ("Ca", 9999, 5), ("K", 9999, 1)])
def test_a_value_that_wood_can_have_is_no_code(analyte, value, rows):
    assert not implausible(*with_value(analyte, value, rows)).any()


def test_a_slipped_unit_is_no_code():
    column, limits = with_value("Sr", 6140, 1)
    assert (implausible(column, limits).sum(), missing_codes(column, limits).sum()) == (1, 0)


def test_a_round_number_is_no_code():
    assert not missing_codes(np.array([[10.0], [100], [1000]]), np.array([[0.1], [2]])).any()

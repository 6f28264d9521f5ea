import numpy as np
import pytest

from timbercube.inputs.lab import LabTable, read_samples


@pytest.mark.parametrize(
    ("headers", "row", "deviations"),
    [
        ("d18O,Sr", "24 ± 3,50", [1.5, 0]),
        ("d18O,Sr", "24+/-3‰,50 ± 10%", [1.5, 2.5]),
        ("d18O,Sr (ppb)", "24,50000 ± 4000", [0, 2]),
        ("d18O,d18O SD,Sr,Sr error", "24,0.3,50,4", [0.3, 2]),
        ("d18O,1s,Sr,2σ", "24,0.3,50,4", [0.3, 2]),
        ("d18O,±,Sr,RSD", "24,0.3,50,4", [0.15, 2]),
        ("d18O,Sr (ppm),Sr uncertainty (%)", "24,50,10", [0, 2.5]),
        ("d18O,Sr (%),Sr SD (%)", "24,0.005,0.0002", [0, 2]),
        ("d18O,Sr (ppm),Sr SD (ppb)", "24,50,2000", [0, 2]),
        ("d18O,Sr,U (k=1)", "24,50,2", [0, 2]),
        ("d18O,Sr,Sr SD", "24,<5,2", [0, 0]),
        ("d18O ± SD,Sr,Sr Error1s", "24 ± 3,50,2", [3, 2]),
    ],
)
def test_a_stated_uncertainty_is_one_deviation_in_the_cubes_unit(samples, headers, row, deviations):
    table = samples(f"id,{headers}\na,{row}\n")
    assert (table.rows.fault[0], table.columns_ignored) == ("", [])
    np.testing.assert_allclose(table.uncertainty[0], deviations, rtol=1e-6)


def test_uncertainty_stays_with_its_sample(files):
    sheets = {"irms.csv": "id,d18O\nS-1,24\nS-2,25 ± 2\n", "xrf.csv": "id,Sr\nS-2,50 ± 8\nS-1,40\n"}
    table = read_samples(files(sheets), ["d18O", "Sr"], {})
    both = table.take(np.array([1, 0, 1]))
    assert LabTable.from_arrow(both.to_arrow(), table.analytes).uncertainty.tolist() == [[1, 4], [0, 0], [1, 4]]

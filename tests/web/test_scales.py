import pytest

from timbercube.tiles.scales import Ramp


@pytest.mark.parametrize(
    ("scale", "value", "label"),
    [
        (Ramp("viridis", 4.8e-6, 4.8e-3, log=True), 4.8e-6, "0.0000048"),
        (Ramp("viridis", 4.8e-6, 4.8e-3, log=True), 3e-41, "under 0.0000048"),
        (Ramp("viridis", 2, 40, log=True), 1.234, "1.23"),
        (Ramp("viridis", -0.3, 0.3), -5.5e-17, "0"),
        (Ramp("viridis", 0.0001, 0.0009), 0.000456, "0.000456"),
        (Ramp("viridis", 0.7091, 0.7099), 0.709234, "0.709234"),
    ],
)
def test_a_label_has_no_exponent_and_no_run_of_noise(scale, value, label):
    assert scale.label(value) == label

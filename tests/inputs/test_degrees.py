import math

import pytest

from timbercube.inputs.positions import to_degrees


@pytest.mark.parametrize(
    "cell",
    [
        "52 15 36S",
        "S52 15 36",
        "-52 15 36",
        "52:15:36 S",
        "52°15.6'S",
        "52º 15´ 36´´ s",
        "52d15m36s S",
        "−52,26",
        "52 15,6 S",
    ],
)
def test_angles_as_field_teams_write_them(cell):
    assert to_degrees(cell, "NS") == pytest.approx(-52.26)


@pytest.mark.parametrize(
    "cell", ["", "S", "52.5 24.1", "52 75 00", "-52 S", "52 E", "N 52 S", "52 15 36 10", "5 800 000"]
)
def test_anything_else_is_no_angle(cell):
    assert math.isnan(to_degrees(cell, "NS"))


def test_the_s_of_seconds_is_not_south():
    assert to_degrees("52d15m36s", "NS") == pytest.approx(52.26)

import numpy as np
import pytest
from scipy import stats

from timbercube.inference.origin.lab_values.bridge import Bridge
from timbercube.inference.origin.lab_values.comparability import Labs, MapScale, Use
from timbercube.inference.origin.lab_values.sources import Offset, Source

WOOD, CELLULOSE = "whole wood", "cellulose"
PIECES = np.random.default_rng(0).uniform(10, 30, (12, 2))


def test_an_offset_is_the_mean_difference_with_its_standard_error_and_ignores_a_slip():
    theirs = PIECES * [1, 2] + np.random.default_rng(1).normal([4, 0], 0.3, PIECES.shape)
    slipped = np.vstack([theirs, [99999, 99999]])
    home, away = Source("Home", ""), Source("Away", "")
    bridge = Bridge.fit(["d18O", "Sr"], {home: np.vstack([PIECES, [20, 20]]), away: slipped})
    for analyte, differences in (("d18O", (theirs - PIECES)[:, 0]), ("Sr", np.log(theirs / PIECES)[:, 1])):
        offset = bridge.offset(analyte, away, home)
        assert (offset.shift, offset.error) == pytest.approx((differences.mean(), stats.sem(differences)))
        assert bridge.offset(analyte, home, away).shift == -offset.shift


def bridged(*sources):
    return Labs(bridge=Bridge.fit(["d18O", "Sr"], {Source(*each): PIECES + n for n, each in enumerate(sources)}))


BY_MATERIAL, BY_LAB = bridged(("", WOOD), ("", CELLULOSE)), bridged(("Home", ""), ("Away", ""))


@pytest.mark.parametrize(
    ("reference", "analyte", "sample", "labs", "use"),
    [
        (WOOD, "d18O", ("HOME", ""), Labs(), Use.AS_MEASURED),
        (WOOD, "d18O", ("", CELLULOSE), Labs(comparable=True), Use.LEFT_OUT_FOR_MATERIAL),
        (WOOD, "Sr", ("", "bark"), Labs(), Use.LEFT_OUT_FOR_MATERIAL),
        (WOOD, "Sr", ("Away", WOOD), Labs(), Use.LEFT_OUT_FOR_LAB),
        (WOOD, "d18O", ("Away", ""), Labs(), Use.DOUBTED),
        (WOOD, "d34S", ("Away", ""), Labs(), Use.AS_MEASURED),
        (WOOD, "d18O", ("Away", WOOD), Labs(), Use.AS_MEASURED),
        ("", "d18O", ("Away", WOOD), Labs(), Use.DOUBTED),
        ("", "d18O", ("Home", WOOD), Labs(), Use.AS_MEASURED),
        ("", "Sr", ("Home", "charcoal"), Labs(), Use.DOUBTED),
        ("", "d18O", ("", CELLULOSE), BY_MATERIAL, Use.BRIDGED),
        ("", "d18O", ("", WOOD), BY_MATERIAL, Use.AS_MEASURED),
        (WOOD, "d18O", ("", ""), BY_MATERIAL, Use.AS_MEASURED),
        (WOOD, "d18O", ("Away", ""), BY_MATERIAL, Use.DOUBTED),
        (WOOD, "Sr", ("Away", CELLULOSE), BY_MATERIAL, Use.LEFT_OUT_FOR_MATERIAL),
        (WOOD, "Sr", ("away", ""), BY_LAB, Use.BRIDGED),
        (WOOD, "Sr", ("Third", ""), BY_LAB, Use.LEFT_OUT_FOR_LAB),
        (WOOD, "Sr", ("", ""), BY_LAB, Use.AS_MEASURED),
        (WOOD, "d18O", ("Away", CELLULOSE), BY_LAB, Use.LEFT_OUT_FOR_MATERIAL),
    ],
)
def test_what_becomes_of_a_value_depends_on_its_lab_and_material(reference, analyte, sample, labs, use):
    scale = MapScale("Home", ["Home"], {analyte: reference} if reference else {}, {})
    assert scale.treatment(analyte, Source(*sample), labs).use == use


def test_a_references_second_lab_is_shifted_and_an_unnamed_one_is_not_trusted():
    scale = MapScale("Home", ["Away", "Home"], {}, {("Sr", Source("away", "")): Offset(0.4, 0.05)})
    away, home, unnamed = (scale.treatment("Sr", Source(lab, ""), Labs()) for lab in ("Away", "Home", ""))
    assert (away.use, away.shift, away.noise) == (Use.BRIDGED, 0.4, 0.05)
    assert (home.use, unnamed.use) == (Use.AS_MEASURED, Use.LEFT_OUT_FOR_LAB)

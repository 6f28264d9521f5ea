import pytest

from timbercube.inference.origin.lab_values.comparability import Labs, MapScale, Use
from timbercube.inference.origin.lab_values.sources import Offset, Source


@pytest.mark.parametrize(("shift", "use"), [(1.5, Use.DOUBTED), (0.1, Use.AS_MEASURED)])
def test_a_third_lab_is_doubted_on_an_isotope_that_the_references_own_labs_differ_on(shift, use):
    offsets = {("d18O", Source("east", "whole wood")): Offset(shift, 0.15)}
    scale = MapScale("West", ["West", "East"], {"d18O": "whole wood"}, offsets)
    assert scale.treatment("d18O", Source("Third", "whole wood"), Labs()).use == use
    assert scale.treatment("d18O", Source("West", "whole wood"), Labs()).use == Use.AS_MEASURED

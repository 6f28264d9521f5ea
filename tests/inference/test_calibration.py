import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from timbercube.inference.origin.fit.calibration import Ranks
from timbercube.inference.origin.lab_values.plausibility import implausible, plausible_range
from timbercube.inference.origin.testing.verdicts import benjamini_hochberg


def test_independent_scores_give_the_conformal_p_value():
    ranks = Ranks.of(np.arange(99.0), np.arange(99))
    np.testing.assert_allclose(ranks.p_value(np.array([3.0, 48.0, 200.0])), [0.05, 0.5, 1])


def test_trees_that_repeat_their_site_count_as_one():
    repeated = Ranks.of(np.repeat(np.arange(20.0), 10), np.repeat(np.arange(20), 10))
    assert repeated.p_value(np.array([-1e-9])) == pytest.approx(1 / 21, rel=0.05)


def test_false_alarms_stay_at_alpha_when_sites_share_their_errors():
    rng, site, rates = np.random.default_rng(0), np.repeat(np.arange(25), 12), []
    for _ in range(300):
        scores = rng.standard_normal(25)[site] + rng.standard_normal(len(site))
        rates.append(stats.norm.cdf(Ranks.of(scores, site).threshold(0.05), scale=np.sqrt(2)))
    assert 0.025 < np.mean(rates) < 0.055


@given(st.floats(1e-9, 0.99))
def test_the_threshold_inverts_the_p_value_even_below_the_lowest_score(alpha):
    ranks = Ranks.of(np.random.default_rng(0).standard_normal(60), np.arange(60))
    assert ranks.p_value(np.array([ranks.threshold(alpha)])) == pytest.approx(alpha)


@given(st.lists(st.floats(0, 1), min_size=1, max_size=30))
def test_q_values_match_scipy(p_values):
    np.testing.assert_allclose(
        benjamini_hochberg(np.array(p_values)), stats.false_discovery_control(p_values), atol=1e-12
    )


def test_slips_are_implausible_and_distant_wood_is_not():
    rng = np.random.default_rng(0)
    reference = np.column_stack([rng.lognormal(2, 0.5, 200), rng.normal(-90, 15, 200)])
    reference[:5, 0] *= 1000
    limits = plausible_range(reference, ["Sr", "d2H"], np.array([True, False]))
    assert np.flatnonzero(implausible(reference, limits).any(axis=1)).tolist() == [0, 1, 2, 3, 4]
    assert implausible(reference[5:] * [1000, -1], limits).all()
    assert not implausible(np.array([[150, -10], [0.4, -190]]), limits).any()

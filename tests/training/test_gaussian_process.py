import gpytorch
import numpy as np
import pytest
import torch
from scipy import stats

from benchmarks.baselines import adam_fit
from timbercube.inference.origin.fit.model import BY_SLAB
from timbercube.inference.origin.fit.positions import BETWEEN, NEAR, OUTSIDE, Hull, ranked_among
from timbercube.training.origin import kernels
from timbercube.training.origin.folds import calibration_folds, find_sites
from timbercube.training.origin.gaussian_process import Processes
from timbercube.training.origin.isoscape import Isoscape, TrainingSet
from timbercube.training.origin.kernels import Places, two_range_kernels
from timbercube.training.origin.published import PublishedProcess, starting_kernels
from timbercube.training.origin.residuals import LocalSpread, StudentT


def field(lon, lat):
    return np.sin(lon / 2) + np.cos(lat / 1.5)


def survey(count, seed=0):
    rng = np.random.default_rng(seed)
    lon, lat = rng.uniform(20, 30, count), rng.uniform(50, 60, count)
    return Places(lon, lat, rng.standard_normal((count, 1, 1))), field(lon, lat) + 0.3 * rng.standard_normal(count)


def test_the_closed_form_matches_a_gpytorch_model_with_gaps_and_a_trend():
    (places, values), (new, _) = survey(80), survey(10, 1)
    values += places.trends[:, 0, 0]
    values[::7] = np.nan
    fitted = Processes.fit(two_range_kernels(1200, (0,)), places, np.arange(80), values[:, None], [(0,)])
    process, known = fitted.each[0], ~np.isnan(values)
    assert process.trend == [0]

    def inputs(at):
        return torch.from_numpy(np.column_stack([at.xyz, np.ones(len(at)), at.trends[:, 0]]))

    class Model(gpytorch.models.ExactGP):
        def forward(self, x):
            linear = (1 + process.noise) * x[:, 3:] @ x[:, 3:].T
            covariance = process.variance * (process.spectrum.kernel.module(x[:, :3]).to_dense() + linear)
            return gpytorch.distributions.MultivariateNormal(0 * x[:, 0], covariance + 1e-10 * torch.eye(len(x)))

    noise = gpytorch.likelihoods.GaussianLikelihood().double()
    noise.noise = process.settings["noise"]
    with torch.no_grad():
        expected = noise(Model(inputs(places[known]), torch.from_numpy(values[known]), noise).eval()(inputs(new)))
    mean, variance = fitted.predict(new)
    np.testing.assert_allclose(mean[:, 0], expected.mean, atol=1e-5)
    np.testing.assert_allclose(variance[:, 0], expected.variance, rtol=1e-4)


@pytest.mark.parametrize("gaps", [[3, 17], slice(1, None, 2)], ids=["few gaps", "many gaps"])
@pytest.mark.parametrize("exact_up_to", [1200, 10])
def test_leave_site_out_residuals_match_refitting_without_each_site(gaps, exact_up_to, monkeypatch):
    monkeypatch.setattr(kernels, "EXACT_UP_TO", exact_up_to)
    places, values = survey(40)
    values[gaps] = np.nan
    site, places = np.sort(np.arange(40) % 17), places[np.r_[0, 0, 0, 3, 3, 5:40]]
    fitted = Processes.fit(two_range_kernels(1200, (0.5,)), places, site, values[:, None])
    process, (residuals, variances) = fitted.each[0], fitted.left_out(site)
    covariance = process.spectrum.kernel(places, places) + 0.5 * (site[:, None] == site) + 1 + process.noise
    covariance += process.noise * np.eye(40)
    for row in np.flatnonzero(~np.isnan(values)):
        rest = (site != site[row]) & ~np.isnan(values)
        weights = np.linalg.solve(covariance[np.ix_(rest, rest)], covariance[rest, row])
        assert residuals[row, 0] == pytest.approx(values[row] - weights @ values[rest], abs=1e-4)
        assert variances[row, 0] == pytest.approx(
            process.variance * (covariance[row, row] - weights @ covariance[rest, row]), rel=1e-4
        )
    new = survey(3, 1)[0]
    rest, across = ~np.isnan(values), process.spectrum.kernel(new, places) + 1 + process.noise
    weights = np.linalg.solve(covariance[np.ix_(rest, rest)], values[rest])
    np.testing.assert_allclose(fitted.predict(new)[0][:, 0], across[:, rest] @ weights, atol=1e-4)


@pytest.mark.parametrize("exact_up_to", [1000, 100])
def test_a_known_field_and_its_noise_are_recovered_also_through_inducing_points(exact_up_to, monkeypatch):
    monkeypatch.setattr(kernels, "EXACT_UP_TO", exact_up_to)
    monkeypatch.setattr(kernels, "RANK", 150)
    (places, values), (new, _) = survey(400), survey(200, 1)
    fitted = Processes.fit(two_range_kernels(1200, (0,)), places, np.arange(400), values[:, None], [(0,)])
    mean, variance = fitted.predict(new)
    assert np.std(mean[:, 0] - field(new.lon, new.lat)) < 0.15
    assert 0.28 < np.sqrt(np.median(variance)) < 0.4
    assert fitted.each[0].trend == []


def test_the_published_fit_reaches_the_adam_recipes_marginal_likelihood():
    places, values = survey(90)
    values = stats.zscore(values)
    start = Processes.fit(starting_kernels(places), places, np.arange(90), values[:, None]).each[0]
    model = PublishedProcess(places, values, start).model
    departures, covariance = (each.detach().numpy() for each in model.marginal())
    assert stats.multivariate_normal(cov=covariance).logpdf(departures) >= adam_fit(places.degrees, values) - 0.05


def test_the_t_is_recovered_from_rows_with_gaps():
    scatter = 0.4 * np.eye(4) + 0.6
    rows = stats.multivariate_t(shape=scatter, df=6, seed=0).rvs(4000)
    fitted = StudentT.fit(np.where(np.random.default_rng(0).random(rows.shape) < 0.25, np.nan, rows))
    assert fitted.dof in (5, 6, 8)
    np.testing.assert_allclose(fitted.scatter, scatter, atol=0.15)


@pytest.mark.parametrize("varies", [True, False])
def test_spread_and_correlation_vary_by_place_only_where_they_truly_do(varies):
    places, _ = survey(600)
    rng, east, site = np.random.default_rng(1), (places.lon > 25) & varies, np.arange(600)
    shared, ends = rng.standard_normal(600), Places.at(np.array([21, 29]), np.array([55, 55]), 0).xyz
    rows = 0.5 * rng.standard_normal((600, 2)) + np.column_stack([shared, np.where(east, -shared, shared)])
    zones = StudentT.fit(rows).by_zone(places.xyz, site, ends, 1200)
    assert (zones[0, 0, 1] > 0.3 and zones[1, 0, 1] < -0.3) if varies else (zones[0] == zones[1]).all()
    factor = LocalSpread.fit(places.xyz, site, (shared * np.where(east, 3, 1))[:, None], 1200)[0].at(ends)[:, 0]
    assert factor[1] / factor[0] > 2 if varies else (factor == 1).all()


def test_no_fold_splits_a_site_and_trees_at_one_point_are_one_site():
    places, _ = survey(60)
    xyz, names = places.xyz[np.arange(120) // 2], np.array([f"tree {row}" for row in range(120)])
    site = find_sites(xyz, names)
    assert len(set(site)) == 60
    folds = calibration_folds(xyz, site)
    assert (sum(held for held, kind in folds if kind != BY_SLAB) == 2).all()
    assert [held.sum() for held, kind in folds if kind == BY_SLAB] == [36] * 4
    assert not any(set(site[held]) & set(site[~held]) for held, _ in folds)


def test_sites_with_no_close_pairs_do_not_take_noise_for_pattern():
    lon, lat = (axis.ravel() for axis in np.meshgrid(np.arange(20.0, 30, 2), np.arange(50.0, 60, 2)))
    places, noise = Places.at(lon, lat, 12), np.random.default_rng(0).standard_normal((25, 12))
    samples = TrainingSet(places, places, np.arange(25), field(lon, lat)[:, None] + 0.7 * noise, np.zeros(12, bool))
    isoscape = Isoscape(samples, False, places.xyz[:1])
    assert (isoscape.surface(places).sd.mean(axis=0) * isoscape.transform.scale).min() > 0.4


def test_many_rows_at_few_sites_do_not_make_the_map_certain_of_a_sites_own_quirk():
    rng, (sites, _) = np.random.default_rng(0), survey(24)
    site = np.repeat(np.arange(24), [400] + [50] * 23)
    places = Places.at(sites.lon[site], sites.lat[site], 1)
    # Each stand strays by 1 and each tree by 0.5. Place explains nothing.
    values = (rng.standard_normal(24)[site] + 0.5 * rng.standard_normal(len(site)))[:, None]
    isoscape = Isoscape(TrainingSet(places, places, site, values, np.zeros(1, bool)), False, places.xyz[:1])
    assert isoscape.settings[0]["site_share"] == 0.5
    assert (isoscape.surface(places).sd * isoscape.transform.scale).min() > 0.75


def test_ground_is_near_a_sample_between_samples_or_outside_them_all():
    outline = Hull.around(Places.at(np.array([20.0, 30, 20, 30]), np.array([50.0, 50, 60, 60]), 1).xyz, 50)
    ground = Places.at(np.array([19.8, 25, 17]), np.array([49.9, 55, 55]), 1).xyz
    assert outline.position(ground, np.array([18, 640, 590])).tolist() == [NEAR, BETWEEN, OUTSIDE]


def test_ranks_are_among_samples_in_the_same_position_and_within_reach_unless_those_are_too_few():
    site = np.repeat(np.arange(120), 8)
    position = np.where(site < 50, NEAR, BETWEEN)
    assert set(site[ranked_among(NEAR, position, 3.0 * site, site, 300)]) == set(range(50))
    assert set(site[ranked_among(BETWEEN, position, 3.0 * site, site, 300)]) == set(range(50, 101))
    assert set(site[ranked_among(OUTSIDE, position, 3.0 * site, site, 300)]) == set(range(50, 90))
    assert set(site[ranked_among(NEAR, position, 100.0 * site, site, 300)]) == set(range(10))

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from timbercube.inference.origin.fit.likelihood import Field, Likelihood, Surface


def problem(seed, size, samples):
    rng = np.random.default_rng(seed)
    roots = rng.standard_normal((3, size, 2 * size))
    mean, sd = rng.standard_normal((12, size)), rng.uniform(0.3, 1, (12, size))
    surface = Surface(mean.astype("f4"), sd.astype("f4"), rng.integers(3, size=12))
    columns = np.sort(rng.permutation(size)[: rng.integers(1, size + 1)])
    return roots @ roots.mT / (2 * size), surface, columns, rng.standard_normal((samples, len(columns))).astype("f4")


@given(st.integers(0, 999), st.integers(1, 20), st.sampled_from([1, 7]), st.sampled_from([4, 5, 60, np.inf]))
def test_the_likelihood_matches_scipys_multivariate_t(seed, size, samples, dof):
    scatter, surface, columns, values = problem(seed, size, samples)
    found = Field(Likelihood(scatter, dof, columns), surface)(values)
    for cell in range(len(surface)):
        sd = surface.sd[cell, columns].astype(float)
        shape = scatter[surface.zone[cell]][np.ix_(columns, columns)] * np.outer(sd, sd)
        expected = stats.multivariate_t(surface.mean[cell, columns], shape, df=dof).logpdf(values)
        np.testing.assert_allclose(found[:, cell], expected, rtol=1e-4, atol=1e-3)


@pytest.mark.parametrize("dof", [4, 5, 14, 60, np.inf])
@pytest.mark.parametrize("sharpness", [1, 0.55])
@pytest.mark.parametrize("size", [1, 2, 9])
def test_the_shortcuts_on_costs_agree_with_plain_logarithms(dof, sharpness, size):
    scatter, surface, columns, values = problem(size, size, 30)
    likelihood = Likelihood(scatter, dof, columns, sharpness)
    logs = Field(Likelihood(scatter, dof, columns), surface)(values).astype(float) * likelihood.sharpness
    costs = Field(likelihood, surface).costs(values)
    by_sample, by_cell = np.median(logs, axis=1), np.linspace(-1, 1, len(surface))
    assert (likelihood.exceeds(costs, by_sample, by_cell) == (logs > by_sample[:, None] + by_cell)).all()
    expected = np.exp(logs - logs.max(axis=1, keepdims=True))
    np.testing.assert_allclose(likelihood.relative(costs, costs.min(axis=1)), expected, rtol=2e-3, atol=1e-12)


@given(st.integers(0, 999), st.integers(2, 12), st.sampled_from([2, 9, 130]), st.sampled_from([4, 60, np.inf]))
def test_blanks_are_integrated_out_as_scipy_does_on_the_other_analytes(seed, size, samples, dof):
    scatter, surface, columns, values = problem(seed, size, samples)
    # Many samples with the same blanks take a path of their own.
    blank = np.random.default_rng(seed).random((1 if samples > 100 else samples, len(columns))) < 0.4
    blank[:, 0] = False
    values, likelihood = np.where(blank, np.nan, values), Likelihood(scatter, dof, columns, 0.7)
    found = Field(likelihood, surface)(values)
    for row, cell in np.ndindex(2, len(surface)):
        has = ~np.isnan(values[row])
        sd = surface.sd[cell, columns[has]].astype(float)
        shape = scatter[surface.zone[cell]][np.ix_(columns[has], columns[has])] * np.outer(sd, sd)
        expected = stats.multivariate_t(surface.mean[cell, columns[has]], shape, df=dof).logpdf(values[row, has])
        assert found[row, cell] == pytest.approx(expected * likelihood.sharpness, rel=1e-4, abs=2e-3)


@given(st.integers(0, 999), st.integers(1, 12), st.sampled_from([4, 60, np.inf]), st.sampled_from([1, 0.7]))
def test_one_samples_map_is_the_same_on_a_surface_laid_out_by_zone(seed, size, dof, sharpness):
    scatter, surface, columns, (values,) = problem(seed, size, 1)
    values[1:][np.random.default_rng(seed).random(len(columns) - 1) < 0.2] = np.nan
    likelihood = Likelihood(scatter, dof, columns, sharpness)
    expected = likelihood.paired(values, surface)
    np.testing.assert_allclose(likelihood.at_every_cell(values, surface), expected, rtol=1e-4, atol=2e-3)

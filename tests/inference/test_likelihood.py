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


@given(st.integers(0, 999), st.integers(2, 12), st.sampled_from([4, 60, np.inf]))
def test_a_values_surprise_is_what_the_density_gains_without_it(seed, size, dof):
    scatter, surface, columns, values = problem(seed, size, 12)
    values[:, 2:][np.random.default_rng(seed).random(values[:, 2:].shape) < 0.2] = np.nan
    plain, sharpened = (Likelihood(scatter, dof, columns, sharpness) for sharpness in (1, 0.7))
    without = plain.paired(np.where(np.arange(len(columns)) == 0, np.nan, values), surface)
    found = sharpened.surprises(values, surface)[:, 0]
    np.testing.assert_allclose(found, without - plain.paired(values, surface), rtol=2e-3, atol=5e-3)

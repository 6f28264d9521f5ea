import numpy as np
import pytest

from timbercube.atlas import Atlas
from timbercube.cube.ragged import Ragged
from timbercube.inference.origin.decision import decide
from timbercube.inference.origin.fit.measurements import Measurements
from timbercube.inference.origin.testing.claims import Claims
from timbercube.inference.origin.testing.verdicts import NOT_REJECTED, REJECTED


@pytest.fixture(scope="module")
def birch(cube):
    return Atlas.open(cube)[0]


@pytest.fixture(scope="module")
def honest(study, birch):
    """Trees from all over the map, and the cell that each grew in."""
    lon, lat = study.anywhere(3000, seed=11)
    cells = birch.cube.grid.cell_at(lon, lat)
    values = study.trees(lon, lat, seed=11)[birch.analytes].to_numpy(np.float32)
    return values[birch.within_reach[cells]], cells[birch.within_reach[cells]]


def decided(genus, values, cells, plots=None, of_sample=None, noise=0):
    """Each of `cells` is a plot. Unless `plots` lists other claims, each sample claims the plot of its own position."""
    ids, position = np.unique(cells, return_inverse=True)
    ones, each = np.ones(len(cells), int), np.arange(len(cells))
    plots, of_sample = (Ragged.from_counts(ones, each), each) if plots is None else (plots, of_sample)
    claims = Claims(of_sample, plots, Ragged.from_counts(ones, position), ones > 0, genus.cells(ids))
    measured = Measurements.plain(values)
    measured.noise[:] = noise
    return decide(genus.panels, measured, claims, 0.05)


@pytest.mark.parametrize("blank", [0.15, 0.4])
def test_scattered_blanks_keep_false_alarms_at_alpha_whatever_else_is_in_the_batch(birch, honest, blank):
    values, cells = honest
    values = np.where(np.random.default_rng(0).random(values.shape) < blank, np.nan, values)
    p_value = decided(birch, values, cells).found.p_value
    assert 0.025 < np.mean(p_value <= 0.05) < 0.065
    alone = [decided(birch, values[[row]], cells[[row]]).found.p_value[0] for row in range(20)]
    np.testing.assert_allclose(alone, p_value[:20], rtol=2e-3)


@pytest.mark.parametrize("lacking", [["d2H"], ["d2H", "d18O"], ["Rb", "Sr", "Pb"]])
def test_a_sheet_that_always_lacks_the_same_analytes_stays_at_alpha_too(birch, honest, lacking):
    values = np.where(np.isin(birch.analytes, lacking), np.nan, honest[0])
    assert 0.02 < np.mean(decided(birch, values, honest[1]).found.p_value <= 0.05) < 0.07


def test_added_noise_is_allowed_for(birch, honest):
    noise = np.where(np.isin(birch.analytes, ["d18O", "d34S"]), 2.0, 0)
    values = honest[0] + noise * np.random.default_rng(0).standard_normal(honest[0].shape)
    unaware, aware = (decided(birch, values, honest[1], noise=each) for each in (0, noise))
    assert np.mean(aware.verdict == REJECTED) < 0.065 < 0.085 < np.mean(unaware.verdict == REJECTED)


@pytest.mark.parametrize("samples", [2, 150])
def test_each_of_many_plots_that_share_cells_fares_as_a_claim_of_its_own(birch, honest, samples):
    rng = np.random.default_rng(0)
    values, cells = honest[0][:samples].copy(), rng.choice(honest[1][:60], 200)
    together = decided(birch, values, cells, Ragged(np.array([0, 200]), np.arange(200)), np.zeros(samples, int))
    rows = np.arange(samples)[:10]
    apart = decided(birch, np.repeat(values[rows], 200, axis=0), np.tile(cells, len(rows)))
    p_value = apart.found.p_value.reshape(-1, 200)
    # A gross error is looked for at the best cell of the whole claim, so a few plots fare otherwise on their own.
    assert np.isclose(together.found.plot_p_value[: p_value.size], p_value.ravel(), rtol=2e-3).mean() > 0.96
    assert (together.plot_verdict[: p_value.size] == apart.verdict).mean() > 0.99
    assert {REJECTED, NOT_REJECTED} <= set(apart.verdict)
    assert together.found.best_plot[rows].tolist() == p_value.argmax(axis=1).tolist()
    assert set(together.found.cells_claimed) == {len(set(cells))}
